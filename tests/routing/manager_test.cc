// The built-in manager's routes, and the check that judges them.
#include "wick/internal/network/manager.h"

#include <random>
#include <set>

#include "absl/strings/str_format.h"
#include "support/support.h"
#include "wick/internal/network/owned_subnet.h"
#include "wick/internal/network/route_check.h"

namespace wick::testing {
namespace {

using emu::Topology;
using emu::internal::RouteCheck;
using emu::internal::Subnet;

class Routed {
 public:
  explicit Routed(const Topology& topology, uint32_t lmc = 0)
      : owned_(topology), subnet(*owned_), hosts(topology.Hosts()) {
    StartManager(subnet, lmc);
  }
  explicit Routed(const std::string& source, uint32_t lmc = 0)
      : Routed(Must(Topology::Load(source)), lmc) {}

  void Cut(uint32_t port) {
    subnet.ports[port].physical.Apply({.is_cut = true});
    subnet.Train(port);
    Sweep(subnet);
  }

  Subnet::Exits Way(uint32_t from, uint32_t to, uint8_t offset = 0) const {
    Subnet::Exits exits;
    EXPECT_TRUE(TracePath(subnet, subnet.PortOf(from), subnet.PortOf(to), 0, offset, exits));
    return exits;
  }

  // Of all pairs of hosts: the most links of one, and the most that share a link between switches.
  std::pair<size_t, uint32_t> LongestAndBusiest() const {
    size_t longest = 0;
    std::vector<uint32_t> loads(subnet.ports.size());
    for (const uint32_t from : hosts) {
      for (const uint32_t to : hosts) {
        const Subnet::Exits exits = Way(from, to);
        longest = std::max(longest, exits.size());
        for (size_t i = 1; i + 1 < exits.size(); ++i) ++loads[exits[i]];
      }
    }
    return {longest, std::ranges::max(loads)};
  }

  void ExpectSound() const {
    const RouteCheck check = CheckRoutes(subnet, nullptr);
    EXPECT_EQ(check.unreachable, 0U);
    EXPECT_EQ(check.unreachable_switches, 0U);
    EXPECT_EQ(check.loop.size(), 0U);
    EXPECT_GE(check.pairs, hosts.size() * (hosts.size() - 1));
  }

 private:
  emu::internal::OwnedSubnet owned_;

 public:
  Subnet& subnet;
  const std::vector<uint32_t> hosts;
};

std::vector<std::string> ManySizes() {
  std::vector<std::string> sources = {"torus:122", "torus:3x4x5", "torus:2x2x2x3x5", "torus:8x8",
                                      "star:5"};
  for (int a = 1; a <= 7; ++a) {
    sources.push_back(absl::StrFormat("hypercube:%d", a));
    sources.push_back(absl::StrFormat("fat-tree:%d", a * a));
    for (int b = 1; b <= 6; ++b) sources.push_back(absl::StrFormat("torus:%dx%d", a, b));
    for (int b = 1; b <= 3; ++b) {
      sources.push_back(absl::StrFormat("leaf-spine:%d,%d,3", a, b));
      if (a <= 5) sources.push_back(absl::StrFormat("dragonfly:%d,2,%d", a, b));
    }
  }
  return sources;
}

TEST(Manager, RoutesEveryGeneratorWhollyAndWithoutALoop) {
  for (const std::string& source : ManySizes()) {
    SCOPED_TRACE(source);
    for (const uint32_t lmc : {0, 1}) Routed(source, lmc).ExpectSound();
  }
}

TEST(Manager, KeepsPathsShortAndSpread) {
  using Figures = std::pair<size_t, uint32_t>;
  EXPECT_EQ(Routed("hypercube:6").LongestAndBusiest(), Figures(8, 32));
  EXPECT_EQ(Routed("torus:4x4x4").LongestAndBusiest(), Figures(8, 32));
  EXPECT_EQ(Routed("torus:6").LongestAndBusiest().first, 6U);
  EXPECT_EQ(Routed("dragonfly:4,2,2").LongestAndBusiest(), Figures(5, 68));
  EXPECT_EQ(Routed("leaf-spine:4,2,8").LongestAndBusiest(), Figures(4, 96));
  EXPECT_EQ(Routed("fat-tree:128").LongestAndBusiest(), Figures(6, 124));
}

TEST(Manager, KnowsATorusInAnyOrderOfItsNodes) {
  const Topology plain = Must(Topology::Load("torus:3x4x5"));
  Topology turned = plain;
  std::ranges::reverse(turned.nodes);
  for (Topology::Node& node : turned.nodes) {
    for (Topology::Port& port : std::span(node.ports).subspan(1))
      port.peer = turned.nodes.size() - 1 - port.peer;
  }
  EXPECT_EQ(Routed(turned).LongestAndBusiest(), Routed(plain).LongestAndBusiest());
}

// Shortest paths between the aggregation nodes of spines would close a loop.
TEST(Manager, SpreadsOverAllSpinesAndParallelLinksOfADump) {
  std::string text;
  for (int i = 0; i < 6; ++i) {
    absl::StrAppendFormat(
        &text, "Ca 1 \"a%d\" # \"Aggregation Node\"\n[1] \"s%d\"[17]\nSwitch 17 \"s%d\"\n", i, i,
        i);
    if (i >= 4) continue;
    for (int up = 0; up < 8; ++up)
      absl::StrAppendFormat(&text, "[%d] \"s%d\"[%d]\n", 9 + up, 4 + up / 4, 4 * i + up % 4 + 1);
    for (int host = 1; host <= 8; ++host)
      absl::StrAppendFormat(&text, "Ca 1 \"h%d.%d\"\n[1] \"s%d\"[%d]\n", i, host, i, host);
  }
  const Routed routed(Must(Topology::Parse(text, "dump")));
  routed.ExpectSound();
  EXPECT_EQ(routed.LongestAndBusiest(), (std::pair<size_t, uint32_t>(4, 24)));
}

TEST(Manager, StaysFreeOfLoopsAsLinksAreCut) {
  std::mt19937 random(1);
  // No three cuts part any of these.
  for (const char* source : {"torus:5x6", "torus:4x4x3", "hypercube:5", "dragonfly:4,1,2",
                             "leaf-spine:5,4,2", "fat-tree:128"}) {
    for (int round = 0; round < 3; ++round) {
      Routed routed(source, round % 2);
      const Subnet& subnet = routed.subnet;
      for (int cuts = 0; cuts < 3;) {
        const uint32_t port = random() % subnet.ports.size(), peer = subnet.ports[port].peer;
        if (peer == emu::internal::kNoPort || !subnet.IsSwitch(port) || !subnet.IsSwitch(peer))
          continue;
        SCOPED_TRACE(absl::StrFormat("%s, cut %d at %s", source, ++cuts, subnet.NameOf(port)));
        routed.Cut(port);
        routed.ExpectSound();
      }
    }
  }
}

TEST(Manager, GivesEachLidOfAPortItsOwnPath) {
  for (const auto& [source, lmc] :
       {std::pair("fat-tree:16", 2), {"leaf-spine:2,8,8", 3}, {"hypercube:4", 1}}) {
    const Routed routed(source, lmc);
    EXPECT_EQ(routed.subnet.ports[routed.subnet.PortOf(3)].info.lid(), 3 << lmc);
    std::set<Subnet::Exits> ways;
    for (uint8_t offset = 0; offset >> lmc == 0; ++offset) ways.insert(routed.Way(1, 16, offset));
    EXPECT_EQ(ways.size(), 1U << lmc) << source;
  }
  EXPECT_ERROR(emu::internal::CheckLmc(Must(Topology::Load("fat-tree:1024")), 6),
               "needs 65919 LIDs");
}

TEST(RouteCheck, FindsTheLoopOfARingOnItsOwnLane) {
  const Routed routed("torus:5");
  const Subnet& subnet = routed.subnet;
  // Every packet goes clockwise.
  for (uint32_t at = 1; at <= 5; ++at) {
    const auto table = subnet.LinearTable(subnet.NodeAt(subnet.ports[subnet.PortOf(at)].peer));
    for (uint32_t lid = 1; lid <= 5; ++lid) table[lid] = ~(lid == at ? 1 : 2);
  }
  const emu::internal::PathLevels two = {[](uint32_t, uint32_t, uint8_t) { return 2; }};
  const RouteCheck check = CheckRoutes(subnet, &two);
  EXPECT_EQ(check.unreachable, 0U);
  ASSERT_EQ(check.loop.size(), 5U);
  for (size_t i = 0; i < 5; ++i) {
    EXPECT_EQ(check.loop[i].lane, 2);
    EXPECT_EQ(subnet.ports[subnet.ports[check.loop[i].port].peer].node,
              subnet.ports[check.loop[(i + 1) % 5].port].node);
  }
  // Paths across the ring's end take other levels, so that no lane is used all the way round.
  const emu::internal::PathLevels parted = {[&](uint32_t from, uint32_t to, uint8_t) {
    return from < to ? 0 : std::max(subnet.NodeAt(to).number, 2U) - 1;
  }};
  EXPECT_EQ(CheckRoutes(subnet, &parted).loop.size(), 0U);
}

TEST(RouteCheck, SeesThatADragonflyNeedsItsLaneMaps) {
  const Routed routed("dragonfly:4,1,2");
  for (auto& node : routed.subnet.nodes) routed.subnet.ResetLanes(node);
  EXPECT_FALSE(CheckRoutes(routed.subnet, nullptr).loop.empty());
}

TEST(RouteCheck, SaysWhereEachPairIsLost) {
  Routed routed("leaf-spine:2,1,2");
  const Subnet& subnet = routed.subnet;
  const auto expect = [&](uint64_t pairs, const char* cause) {
    const RouteCheck check = CheckRoutes(subnet, nullptr);
    EXPECT_EQ(check.unreachable, pairs);
    EXPECT_THAT(check.examples.at(0).cause, HasSubstr(cause));
  };
  const uint32_t down = Must(subnet.FindPort("spine1", 2));
  uint8_t& entry = subnet.LinearTable(subnet.NodeAt(down))[3];
  entry = 0;
  expect(2, "\"spine1\" has no route to LID 3");
  entry = ~1;
  expect(2, "LID 3 goes round in a circle");
  entry = ~2;
  subnet.SetLane(down - 1, down, 0, 15);
  expect(4, "gives service level 0 the lane 15");
  routed.Cut(subnet.PortOf(1));
  expect(6, "\"node1\"[1] is down");
}

}  // namespace
}  // namespace wick::testing
