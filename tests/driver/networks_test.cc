// RoCE on networks as they are: with a standard MTU, and with routers.
#include "driver/ethernet_support.h"
#include "wick/internal/os/files.h"
#include "wick/trace.h"

namespace wick::testing {
namespace {

const Gid kRouter = emu::EthernetNetwork::RouterAddress();

FabricOptions Network(const emu::EthernetNetwork& network) {
  return {.link = emu::LinkType::kRoce, .ethernet = network};
}

fw::Syndrome Write(Fabric& fabric, uint32_t size) {
  auto [alice, bob] = fabric.ConnectedPair();
  FillRandom(MutableBytes(alice.memory).first(size), 1);
  Must(alice.qp.Write(alice.mr.Slice(0, size), bob.mr.Remote()));
  const Completion completion = alice.Wait();
  EXPECT_EQ(SameBytes(alice, 0, bob, 0, size), completion.ok());
  return completion.syndrome;
}

TEST(Networks, AStandardSwitchCarriesLargeMessagesOnceOneEndLowersItsMtu) {
  Fabric jumbo(Network({.switch_mtu = 1500}));
  EXPECT_EQ(Write(jumbo, 1024), fw::Syndrome{});
  EXPECT_EQ(Write(jumbo, 2048), fw::Syndrome::kRetriesExceeded);

  Fabric standard(Network({.switch_mtu = 1500}));
  const PortInfo port = Must(standard.AddDevice({.mtu = 1500}).QueryPort());
  EXPECT_EQ(std::pair(port.ethernet_mtu, port.mtu), std::pair(1500U, 1024U));
  EXPECT_EQ(Write(standard, 100'000), fw::Syndrome{});
}

TEST(Networks, ASwitchsMtuCountsAsIpLinkDoes) {
  Fabric fabric(Network({.switch_mtu = 1500}));
  Station alice(fabric.AddDevice()), bob(fabric.AddDevice());
  const Rule rule = Must(Rule::Steer(bob.port, {.protocol = IpProtocol::kUdp}, bob.rx));
  for (const size_t size : {1473, 1472}) {
    Must(alice.tx.Send(Must(UdpFrame(alice.At(1), bob.At(2), Octets(size)))));
  }
  EXPECT_EQ(Must(bob.rx.Wait(absl::Seconds(1))).udp_payload().size(), 1472);
}

TEST(Networks, ATraceRecordsItsNetwork) {
  const auto folder = Must(internal::ScratchFolder::CreateTemporary());
  FabricOptions options = Network({.switch_mtu = 1500, .has_router = true});
  options.trace = folder.path() / "trace";
  Fabric(options).AddDevice();
  const auto reader = Must(trace::Reader::Open(options.trace));
  EXPECT_EQ(reader.settings().at("switch_mtu"), "1500");
  EXPECT_EQ(reader.settings().at("router"), "yes");
}

TEST(Networks, ARouterIsCrossedByWayOfTheGateway) {
  Fabric unaided(Network({.has_router = true}));
  EXPECT_EQ(Write(unaided, 8), fw::Syndrome::kRetriesExceeded);

  Fabric fabric(Network({.has_router = true}));
  for (int node = 1; node <= 2; ++node) fabric.AddDevice({.gateway = kRouter});
  EXPECT_EQ(Write(fabric, 100'000), fw::Syndrome{});
  auto [alice, bob] = fabric.ConnectedPair({.qp = {.transport = Transport::kUd}});
  bob.PostReceives(1);
  alice.Send("routed");
  fabric.RunFor(absl::Milliseconds(1));
  EXPECT_THAT(bob.Received(), ElementsAre("routed"));
  fabric.CloseDevices();
  EXPECT_THAT(fabric.Violations(), IsEmpty());
}

TEST(Networks, AnyStationCanBeTheGatewayAndItsQuestionsAreAnswered) {
  Fabric fabric(Network({}));
  Station router(fabric.AddDevice());
  const Device& device = fabric.AddDevice({.roce_address = Ip("10.0.0.2"), .gateway = NodeGid(1)});
  EXPECT_FALSE(router.port.Resolve(Ip("10.0.0.2"), absl::Milliseconds(1)).ok());
  Must(device.Progress());
  EXPECT_EQ(Must(router.port.Resolve(Ip("10.0.0.2"))), Must(device.QueryPort()).mac);
}

TEST(Networks, OptionsThatCannotWorkAreRefusedByName) {
  const auto error = [](emu::LinkType link, const DeviceOptions& options) {
    Fabric fabric({.link = link});
    return ErrorOf(Device::Open(Must(fabric.host().Open(fabric.host().AddNode())), options));
  };
  using enum emu::LinkType;
  EXPECT_THAT(error(kRoce, {.mtu = 300}), HasSubstr("the MTU"));
  EXPECT_THAT(error(kRoce, {.mtu = 20'000}), HasSubstr("the MTU"));
  EXPECT_THAT(error(kRoce, {.pkey = 1}), HasSubstr("no partitions"));
  EXPECT_THAT(error(kRoce, {.gateway = Ip("fd00::1")}), HasSubstr("IPv4"));
  EXPECT_THAT(error(kInfiniBand, {.gateway = kRouter}), HasSubstr("takes no gateway"));
  EXPECT_THAT(error(kInfiniBand, {.pkey = 0x8000}), HasSubstr("names no partition"));

  Fabric fabric(Network({.has_router = true}));
  Endpoint alice(fabric.AddDevice({.gateway = Ip("198.18.9.9")})), bob(fabric.AddDevice());
  EXPECT_ERROR(alice.qp.Connect(Must(bob.qp.Address())), "198.18.9.9 did not answer ARP");
}

TEST(Networks, AddressHandlesCostNoCommandsUntilThePortChanges) {
  Fabric fabric({.topology = "fat-tree:4"});
  auto [alice, bob] = fabric.ConnectedPair({.qp = {.transport = Transport::kUd}});
  const QpAddress address = Must(bob.qp.Address());
  const auto commands_for = [&](int handles) {
    const uint64_t before = fabric.adapter(1).counters().commands;
    while (handles-- > 0) AddressHandle::Create(fabric.device(1), address).IgnoreError();
    return fabric.adapter(1).counters().commands - before;
  };
  EXPECT_EQ(commands_for(1000), 0);
  Must(fabric.switches().SetLink({"node1", 1}, false));
  EXPECT_GT(commands_for(1), 0);
}

}  // namespace
}  // namespace wick::testing
