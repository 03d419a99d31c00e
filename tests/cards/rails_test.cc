// Several ports in a host: each on its own cable, or striped.
#include <set>

#include "cards/card_support.h"
#include "wick/striping.h"

namespace wick::testing {
namespace {

using Rails = OnEitherLink;
WICK_ON_EITHER_LINK(Rails);

TEST_P(Rails, EachPortOfACardHasItsOwnCable) {
  Fabric fabric({.link = GetParam(), .ports = 2});
  fabric.AddDevice();
  fabric.AddDevice();
  Connection first(fabric.device(1), fabric.device(2));
  const Device second_port = fabric.OpenFunction(1, 1);
  Connection second(second_port, fabric.OpenFunction(2, 1));
  EXPECT_EQ(second.Write(), kDelivered);

  fabric.CutLink(1, 2);
  EXPECT_FALSE(IsActive(second_port));
  EXPECT_EQ(second.Write(), fw::Syndrome::kRetriesExceeded);
  EXPECT_EQ(first.Write(), kDelivered);

  fabric.MendLink(1, 2);
  Must(second_port.WaitForPort());
  EXPECT_EQ(Connection(second_port, fabric.device(2)).Write(), kDelivered);
  EXPECT_THAT(fabric.Violations(), IsEmpty());
}

TEST_P(Rails, EightCardsHaveAddressesOfTheirOwn) {
  Fabric fabric({.link = GetParam(), .cards = 8, .ports = 2});
  std::set<Gid> addresses = {Must(fabric.AddDevice().QueryPort()).gid};
  for (uint32_t function = 1; function < 16; ++function) {
    const Device device = fabric.OpenFunction(1, function);
    addresses.insert(Must(device.QueryPort()).gid);
    EXPECT_EQ(Connection(device, fabric.device(1)).Write(8), kDelivered);
  }
  EXPECT_EQ(addresses.size(), 16);
  EXPECT_THROW(fabric.OpenFunction(1, 16), Error);
  EXPECT_THROW(fabric.CutLink(1, 17), Error);
}

// Two hosts, a rail between each pair of their ports, and a buffer on each.
struct StripedHosts {
  struct Lane {
    Lane(const Device& from, const Device& to, MutableBytes here, MutableBytes there)
        : ends(from, to, {.connect = {.retry_count = 1}, .memory_bytes = 64}),
          local(Must(Mr::Register(ends.near.pd, here.data(), here.size(), Access::kAll))),
          remote(Must(Mr::Register(ends.far.pd, there.data(), there.size(), Access::kAll))) {}

    Connection ends;
    Mr local, remote;
  };

  StripedHosts(emu::LinkType link, size_t size)
      : here(size), there(size), fabric({.link = link, .ports = 2}) {
    fabric.AddDevice();
    lanes.emplace_back(fabric.device(1), fabric.AddDevice(), here, there);
    lanes.emplace_back(fabric.OpenFunction(1, 1), fabric.OpenFunction(2, 1), here, there);
    for (Lane& lane : lanes)
      rails.push_back({lane.ends.near.qp, lane.ends.near.cq, lane.local, lane.remote.Remote()});
  }

  StripedTransfer Start(const StripingOptions& options = {}) {
    return Must(StripedTransfer::Create(rails, here.data(), here.size(), options));
  }
  absl::Status Finish(StripedTransfer& transfer) {
    return transfer.Wait(fabric.device(1), absl::Seconds(60));
  }

  std::vector<uint8_t> here, there;
  Fabric fabric;
  std::deque<Lane> lanes;
  std::vector<Rail> rails;
};

void StripeAcrossACut(emu::LinkType link, size_t size, bool reads) {
  StripedHosts hosts(link, size);
  FillRandom(reads ? hosts.there : hosts.here, 1);
  StripedTransfer transfer = hosts.Start({.reads = reads});
  while (transfer.bytes_done() < size / 2) Must(transfer.Progress());
  hosts.fabric.CutLink(2, 1);
  EXPECT_OK(hosts.Finish(transfer));
  EXPECT_TRUE(hosts.here == hosts.there);
  EXPECT_ERROR(transfer.report(0).failure, "retr");
  EXPECT_OK(transfer.report(1).failure);
  EXPECT_NEAR(static_cast<double>(transfer.report(0).bytes) / static_cast<double>(size), 0.25, 0.1);
  EXPECT_EQ(transfer.report(0).bytes + transfer.report(1).bytes, size);
}

TEST_P(Rails, AStripedTransferEndsOnTheSurvivor) {
  for (const bool reads : {false, true}) StripeAcrossACut(GetParam(), (32 << 20) + 5, reads);
}

TEST(Striping, AGibibyteArrivesWholeAcrossACut) {
  StripeAcrossACut(emu::LinkType::kInfiniBand, size_t{1} << 30, false);
}

TEST(Striping, ItFailsOnceNoRailIsLeft) {
  StripedHosts hosts(emu::LinkType::kRoce, 8 << 20);
  StripedTransfer transfer = hosts.Start();
  for (const uint32_t port : {1, 2}) hosts.fabric.CutLink(1, port);
  EXPECT_ERROR(hosts.Finish(transfer), "rail");
}

TEST(Striping, ABufferOutsideARegionIsRefused) {
  StripedHosts hosts(emu::LinkType::kRoce, 4096);
  EXPECT_ERROR(StripedTransfer::Create(hosts.rails, hosts.here.data(), 4097), "region");
  EXPECT_ERROR(StripedTransfer::Create({}, hosts.here.data(), 4096), "rail");
}

}  // namespace
}  // namespace wick::testing
