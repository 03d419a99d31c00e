// Adaptive routing, and Ethernet on a topology.
#include "streams.h"

namespace wick::testing {
namespace {

using emu::LinkType;
using Load = emu::Switches::Load;

// Hosts 1 to 4 are on the first leaf, whose ports 5 to 8 lead to the four spines.
class Steered : public ::testing::TestWithParam<LinkType> {
 protected:
  static Streams TwoLeaves(const emu::SwitchOptions& switches) {
    return {{.link = GetParam(), .topology = "leaf-spine:2,4,4", .switches = switches}, 8};
  }
  static std::vector<uint64_t> Uplinks(Streams& streams) {
    std::vector<uint64_t> packets;
    for (uint32_t port = 5; port <= 8; ++port)
      packets.push_back(streams.Counter("leaf1", port, "PortXmitPkts"));
    return packets;
  }
};

TEST_P(Steered, AQpThatTakesAnyOrderUsesEveryUplink) {
  Streams streams = TwoLeaves({.adaptive_routing = true});
  streams.Add(1, 5, {.out_of_order = true});
  streams.Start(1);
  streams.ExpectAllToArrive();
  EXPECT_THAT(Uplinks(streams), ::testing::Each(64));
}

TEST_P(Steered, AnyOtherKeepsToOne) {
  Streams streams = TwoLeaves({.adaptive_routing = true});
  streams.Add(1, 5);
  streams.Start(1);
  streams.ExpectAllToArrive();
  EXPECT_THAT(Uplinks(streams), ::testing::UnorderedElementsAre(256, 0, 0, 0));
}

TEST_P(Steered, ItKeepsAwayFromALongQueueAndNothingIsSentAgain) {
  Streams streams = TwoLeaves({.adaptive_routing = true});
  for (const uint32_t from : {2, 3, 4}) streams.Add(from, 6);
  streams.Add(1, 5, {.out_of_order = true});
  Must(streams.fabric.switches().ChangeCable({"leaf1", 5}, {.width = 1}));
  streams.Start(2);
  streams.ExpectAllToArrive();
  EXPECT_GT(streams.fabric.adapter(5).counters().early_packets, 0);
  EXPECT_EQ(streams.fabric.adapter(1).counters().retransmits, 0);
}

TEST_P(Steered, ALongWriteLandsAheadOfAPacketThatIsLate) {
  Streams streams = TwoLeaves({.adaptive_routing = true});
  auto& [sender, receiver, writes] = streams.Add(1, 5, {.out_of_order = true});
  streams.fabric.Inject({.action = emu::PacketFault::Action::kDelay,
                         .skip = 1,
                         .count = 1,
                         .delay = std::chrono::microseconds(80)});
  streams.Start(1);
  streams.fabric.RunFor(absl::Microseconds(70));
  EXPECT_FALSE(SameBytes(sender, 4096, receiver, 4096, 4096));
  EXPECT_TRUE(SameBytes(sender, 8192, receiver, 8192, Streams::kBytes - 8192));
  EXPECT_FALSE(sender.cq.Poll());
  streams.ExpectAllToArrive();
  EXPECT_EQ(streams.fabric.adapter(1).counters().retransmits, 0);
}

TEST_P(Steered, SwitchesGoRoundDeadLinksBeforeTheSweep) {
  Streams streams = TwoLeaves({.adaptive_routing = true, .sweep_delay = std::chrono::seconds(100)});
  for (uint32_t from = 1; from <= 4; ++from)
    streams.Add(from, from + 4, {.out_of_order = from == 1});
  // A spine has only one way down, so it must send those packets back.
  for (const emu::Switches::Place& place :
       {emu::Switches::Place{"leaf1", 5}, {"leaf2", 6}, {"leaf2", 7}}) {
    Must(streams.fabric.switches().SetLink(place, false));
  }
  const absl::Duration start = streams.fabric.elapsed();
  streams.Start(1);
  streams.ExpectAllToArrive();
  EXPECT_LT(streams.fabric.elapsed() - start, absl::Milliseconds(5));
  EXPECT_EQ(streams.Total(&Load::lost_packets), 0);
}

INSTANTIATE_TEST_SUITE_P(BothLinks, Steered,
                         ::testing::Values(LinkType::kInfiniBand, LinkType::kRoce),
                         [](const auto& each) {
                           return each.param == LinkType::kRoce ? "roce" : "ib";
                         });

TEST(StaticRoutes, LosePacketsUntilTheSweep) {
  Streams streams(
      {.topology = "leaf-spine:2,2,2", .switches = {.sweep_delay = std::chrono::milliseconds(5)}},
      4);
  streams.Add(1, 3);
  streams.Add(2, 4);
  Must(streams.fabric.switches().SetLink({"leaf1", 3}, false));
  streams.Start(1);
  streams.fabric.RunFor(absl::Milliseconds(5));
  const uint64_t lost = streams.Total(&Load::lost_packets);
  EXPECT_GT(lost, 0);
  streams.ExpectAllToArrive();
  EXPECT_EQ(streams.Total(&Load::lost_packets), lost);
}

TEST(EthernetTopology, AHostsPortFollowsItsCableWhetherOrNotItIsTimed) {
  for (const bool timed : {true, false}) {
    Streams streams({.link = LinkType::kRoce, .topology = "leaf-spine:2,1,1", .timed = timed}, 2);
    streams.Add(1, 2);
    streams.fabric.CutLink(2);
    EXPECT_EQ(Must(streams.fabric.device(2).QueryPort()).state, fw::PortState::kDown);
    streams.fabric.MendLink(2);
    Must(streams.fabric.device(2).WaitForPort());
    streams.Start(1);
    streams.ExpectAllToArrive();
    EXPECT_EQ(streams.Counter("spine1", 1, "PortRcvPkts"), 256);
  }
}

TEST(EthernetTopology, RawFramesCrossIt) {
  Streams streams({.link = LinkType::kRoce, .topology = "leaf-spine:2,1,1"}, 2);
  const EthernetPort near = Must(EthernetPort::Create(streams.fabric.device(1)));
  const EthernetPort far = Must(EthernetPort::Create(streams.fabric.device(2)));
  // The question is flooded, and the answer goes by the links.
  EXPECT_EQ(Must(near.Resolve(NodeGid(2))), streams.fabric.adapter(2).mac());
  EXPECT_EQ(streams.Counter("spine1", 2, "PortRcvPkts"), 1);
}

}  // namespace
}  // namespace wick::testing
