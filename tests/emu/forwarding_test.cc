// The forwarding core by itself, and the same subnet crossed with time and without.
#include "support/support.h"
#include "wick/internal/network/ethernet_switch.h"

namespace wick::testing {
namespace {

using emu::internal::EthernetSwitch;
using ::testing::Optional;

class Switch : public ::testing::Test {
 protected:
  std::optional<uint32_t> Forward(uint32_t in, const Mac& from, const Mac& to) {
    const std::array addresses = {to, from};
    return switch_->Forward(in, emu::PlainFrame(fw::AsBytes(addresses)),
                            [](uint32_t port_id) { return port_id <= 2; });
  }

  const Mac alice_ = {2, 0, 0, 0, 0, 1}, bob_ = {0xfe, 0xff, 0xff, 0xff, 0xff, 0xff};
  std::unique_ptr<EthernetSwitch> switch_ = std::make_unique<EthernetSwitch>();
};

TEST_F(Switch, FloodsUntilItHasHeardAStationAndFollowsItsMoves) {
  EXPECT_EQ(Forward(0, alice_, bob_), std::nullopt);
  EXPECT_THAT(Forward(EthernetSwitch::kLastPort, bob_, alice_), Optional(0));
  EXPECT_THAT(Forward(7, alice_, bob_), Optional(EthernetSwitch::kLastPort));
  EXPECT_THAT(Forward(1, bob_, alice_), Optional(7));
}

TEST_F(Switch, KnowsCabledAdaptersUnheardAndNeverLearnsAGroup) {
  EXPECT_THAT(Forward(1, alice_, internal::NodeMac(2)), Optional(2));
  EXPECT_EQ(Forward(1, alice_, internal::NodeMac(3)), std::nullopt);
  EXPECT_EQ(Forward(1, alice_, Mac{}), std::nullopt);
  Forward(1, internal::kBroadcastMac, alice_);
  EXPECT_EQ(Forward(2, alice_, internal::kBroadcastMac), std::nullopt);
}

TEST_F(Switch, AFullTableFloodsButNeverMisleads) {
  constexpr uint32_t kStations = 20'000;
  const auto station = [](uint32_t i) {
    return Mac{2, 1, 0, 0, static_cast<uint8_t>(i >> 8), static_cast<uint8_t>(i)};
  };
  for (uint32_t i = 0; i < kStations; ++i) Forward(i, station(i), alice_);
  for (uint32_t i = 0; i < kStations; ++i) ASSERT_EQ(Forward(0, alice_, station(i)).value_or(i), i);
}

struct Crossing {
  absl::Duration took;
  std::map<std::string, uint64_t> counters;  // Of the receiver's port.
};

Crossing WriteAcrossAFatTree(bool timed) {
  constexpr uint32_t kBytes = 1 << 20, kFarNode = 9;
  Fabric fabric({.strict = false, .topology = "fat-tree:16", .timed = timed});
  for (uint32_t node = 1; node <= kFarNode; ++node) fabric.AddDevice();
  Endpoint sender(fabric.device(1)), receiver(fabric.device(kFarNode));
  Connect(sender, receiver);
  FillRandom(sender.memory, 1);
  const absl::Duration start = fabric.elapsed();
  Must(sender.qp.Write(sender.mr.Slice(0, kBytes), receiver.mr.Remote()));
  EXPECT_OK(sender.Wait().status());
  EXPECT_TRUE(SameBytes(sender, 0, receiver, 0, kBytes));
  return {fabric.elapsed() - start, Must(fabric.switches().Counters({std::to_string(kFarNode)}))};
}

TEST(Subnet, CarriesAndCountsAlikeWithTimeAndWithout) {
  const Crossing timed = WriteAcrossAFatTree(true), untimed = WriteAcrossAFatTree(false);
  EXPECT_GT(timed.took, absl::Microseconds(20));
  EXPECT_EQ(untimed.took, absl::ZeroDuration());
  for (const char* name : {"PortRcvData", "PortRcvPkts"}) {
    EXPECT_NE(untimed.counters.at(name), 0);
    EXPECT_EQ(untimed.counters.at(name), timed.counters.at(name));
  }
}

TEST(Subnet, WithoutTimeAKnownRouteEndsWithItsCable) {
  Fabric fabric({.topology = "fat-tree:16", .timed = false});
  auto [alice, bob] = fabric.ConnectedPair();
  Must(alice.qp.Write(alice.mr.Slice(0, 8), bob.mr.Remote()));
  EXPECT_OK(alice.Wait().status());
  Must(fabric.switches().SetLink({"2"}, /*up=*/false));
  Must(alice.qp.Write(alice.mr.Slice(0, 8), bob.mr.Remote()));
  EXPECT_FALSE(alice.Wait().status().ok());
}

}  // namespace
}  // namespace wick::testing
