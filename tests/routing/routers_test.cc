#include "support/support.h"
#include "wick/emu/route.h"
#include "wick/internal/network/manager.h"
#include "wick/internal/network/owned_subnet.h"
#include "wick/internal/network/route_check.h"

namespace wick::testing {
namespace {

using emu::Topology;
using emu::internal::kNoPort;

class Routers : public ::testing::Test {
 protected:
  Routers() { StartManager(*subnet_); }

  uint32_t Port(const std::string& node, uint32_t number) {
    return Must(subnet_->FindPort(node, number));
  }
  uint16_t Lid(uint32_t port) { return subnet_->ports[port].info.lid(); }

  // Writes from node 1 to node 4, by the routers' LIDs or else by the ports' own.
  absl::Status Write(Fabric& fabric, bool asks_for_path, uint8_t hop_limit) {
    for (int node = 1; node <= 4; ++node) fabric.AddDevice();
    Endpoint near(fabric.device(1)), far(fabric.device(4));
    const auto connect = [&](Endpoint& own, uint32_t from, Endpoint& peer, uint32_t to) {
      QpAddress address = Must(peer.qp.Address());
      const auto path = FindPath(*subnet_, subnet_->PortOf(from), subnet_->PortOf(to));
      if (asks_for_path && path) address.lid = path->dlid;
      Must(own.qp.Connect(
          address, {.retry_count = 1, .path = {.hop_limit = hop_limit, .global = asks_for_path}}));
    };
    connect(near, 1, far, 4);
    connect(far, 4, near, 1);
    FillRandom(near.memory, 1);
    Must(near.qp.Write(near.mr.Slice(0, near.memory.size()), far.mr.Remote()));
    absl::Status status = near.Wait().status();
    EXPECT_EQ(SameBytes(near, 0, far, 0, near.memory.size()), status.ok());
    return status;
  }

  const Topology topology_ = Must(Topology::Load(WICK_THREE_SUBNETS));
  emu::internal::OwnedSubnet subnet_{topology_};
};

TEST_F(Routers, AreNoHostsAndArePrintedAsRouters) {
  EXPECT_THAT(topology_.Hosts(), ElementsAre(1, 2, 3, 4));
  EXPECT_THAT(topology_.ToText(), HasSubstr("rtguid=0x2c90300100004\nRt\t2 \"near\""));
  EXPECT_EQ(Must(Topology::Parse(topology_.ToText(), "printed")), topology_);
  EXPECT_TRUE(subnet_->ToTopology().nodes[5].is_router);
  EXPECT_EQ(subnet_->NodeAt(subnet_->PortOf(4)).Description(), "four");
}

TEST_F(Routers, JoinTheDumpsOfTheirSubnets) {
  const auto dump = [](const std::string& n) {
    return "Ca 1 \"h" + n + "\"\n[1] \"r\"[" + n + "]\nrtguid=0x40\nRt 2 \"r\"\n[" + n + "](4" + n +
           ") \"h" + n + "\"[1]\n";
  };
  emu::internal::OwnedSubnet joined(Must(Topology::Parse(dump("1") + dump("2"), "both")));
  StartManager(*joined);
  const auto check = CheckRoutes(*joined, nullptr);
  EXPECT_EQ(joined->subnet_count(), 2U);
  EXPECT_EQ(check.pairs, 6U);
  EXPECT_EQ(check.unreachable, 0U);
}

TEST_F(Routers, RewriteTheLidsAndTheHopLimit) {
  const Gid target = subnet_->ports[subnet_->PortOf(4)].gid();
  EXPECT_EQ(FormatGid(target), "fec0::2:2:c903:0:4");
  emu::Packet packet{};
  emu::RouteHeader({.framing = emu::Framing::kGlobal,
                    .dlid = Lid(Port("near", 1)),
                    .slid = 1,
                    .dgid = target,
                    .hop_limit = 2})
      .CopyTo(packet);
  packet.header_size = packet.transport_offset + 12;
  ASSERT_EQ(subnet_->CrossRouter(Port("near", 1), packet), Port("near", 2));
  const emu::Route route = ParseRoute(packet);
  EXPECT_EQ(route.slid, Lid(Port("near", 2)));
  EXPECT_EQ(route.dlid, Lid(Port("far", 1)));
  EXPECT_EQ(route.hop_limit, 1);
  EXPECT_EQ(route.dgid, target);
  EXPECT_EQ(subnet_->CrossRouter(Port("far", 1), packet), kNoPort);
  EXPECT_EQ(subnet_->ports[Port("far", 1)][emu::internal::Tally::kReceiveErrors], 1U);
}

TEST_F(Routers, CarryRcDataWithTimeAndWithout) {
  for (const bool timed : {true, false}) {
    Fabric fabric({.topology = WICK_THREE_SUBNETS, .timed = timed});
    EXPECT_OK(Write(fabric, /*asks_for_path=*/true, /*hop_limit=*/3));
    EXPECT_EQ(Must(fabric.switches().Counters({"far", 2})).at("PortXmitPkts"), 256U);
  }
}

TEST_F(Routers, AWrongPathFailsAndTheReportSaysWhy) {
  for (const bool asks_for_path : {true, false}) {
    Fabric fabric({.topology = WICK_THREE_SUBNETS});
    EXPECT_FALSE(Write(fabric, asks_for_path, /*hop_limit=*/2).ok());
    EXPECT_THAT(
        fabric.reports().at(0).rule,
        HasSubstr("\"four\"[1] is in another subnet, so the path needs the router's LID, " +
                  std::to_string(Lid(Port("near", 1))) + ", and a GRH with a hop limit of 3"));
  }
}

}  // namespace
}  // namespace wick::testing
