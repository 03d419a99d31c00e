#include "support/support.h"
#include "wick/emu/topology.h"

namespace wick::testing {
namespace {

using emu::Topology;

TEST(Generators, MakeTheirShapesAndReadThemBack) {
  struct Shape {
    const char* source;
    size_t hosts, switches, links_between_switches;
  };
  for (const auto& [source, hosts, switches, links] :
       {Shape{"torus:4x4x4", 64, 64, 192}, Shape{"torus:6", 6, 6, 6}, Shape{"torus:2x1x3", 6, 6, 9},
        Shape{"torus:1", 1, 1, 0}, Shape{"Torus:3X3x3x3", 81, 81, 324},
        Shape{"hypercube:6", 64, 64, 192}, Shape{"dragonfly:4,2,2", 72, 36, 9 * 6 + 36},
        Shape{"dragonfly:1,1,1", 2, 2, 1}, Shape{"leaf-spine:8,2,16", 128, 10, 16}}) {
    const Topology topology = Must(Topology::Load(source));
    size_t ends = 0;
    for (const Topology::Node& node : topology.nodes) {
      for (const Topology::Port& port : std::span(node.ports).subspan(1)) {
        ASSERT_NE(port.peer, Topology::kUnwired) << source;
        if (node.is_switch && topology.nodes[port.peer].is_switch) ++ends;
      }
    }
    EXPECT_EQ(topology.Hosts().size(), hosts) << source;
    EXPECT_EQ(topology.nodes.size(), hosts + switches) << source;
    EXPECT_EQ(ends, 2 * links) << source;
    EXPECT_EQ(Must(Topology::Parse(topology.ToText(), source)), topology);
  }
}

TEST(Generators, TakeRatesForHostsAndUplinks) {
  const auto rates = [](const std::string& words) {
    const Topology topology = Must(Topology::Load("leaf-spine:2,1,2:" + words));
    return std::pair(topology.nodes[0].ports[1].rate.data_gbps(),
                     topology.nodes.back().ports[1].rate.data_gbps());
  };
  EXPECT_EQ(rates("25G:100g"), std::pair(25., 100.));
  EXPECT_EQ(rates("50G:200G"), std::pair(50., 200.));
  EXPECT_EQ(rates("400G"), std::pair(400., 400.));
  EXPECT_EQ(rates("400G:800G"), std::pair(400., 800.));
  EXPECT_EQ(rates("4xNDR:split"), std::pair(200., 400.));
  EXPECT_EQ(rates("split"), std::pair(100., 200.));
  EXPECT_EQ(Must(Topology::Load("leaf-spine:3,1,2")).nodes[3].ports[1].peer, 7U);
}

TEST(Generators, RefuseImpossibleDimensionsWithTheCause) {
  for (const auto& [source, cause] : std::map<std::string, std::string>{
           {"torus:4x0x4", "a dimension is zero"},
           {"torus:", "'' is no whole number"},
           {"torus:4x-4", "'-4' is no whole number"},
           {"torus:4,4", "'4,4' is no whole number"},
           {"torus:100x100x100", "a subnet has only 49151"},
           {"torus:4294967297", "a subnet has only 49151"},
           {"torus:124", "64 links apart"},
           {"hypercube:15", "a subnet has only 49151"},
           {"hypercube:64", "a subnet has only 49151"},
           {"hypercube:99999999999999999999999", "a subnet has only 49151"},
           {"dragonfly:4,2", "it takes 3 numbers, not 2"},
           {"dragonfly:200,50,50", "each switch would need 299 ports"},
           {"dragonfly:32,16,16", "a subnet has only 49151"},
           {"dragonfly:150,1,1", "at most 1048576 in all"},
           {"leaf-spine:255,2,2", "each spine would need 255 ports"},
           {"leaf-spine:2,2,253", "each leaf would need 255 ports"},
           {"leaf-spine:2,2,2:40G", "'40g' is no rate"},
           {"torus:4:100G:400G", "too many rates"},
           {"star:4:1xSDR:split", "only a port of four lanes"},
           {"mesh:4x4", "dragonfly:A,P,H or a file"}}) {
    EXPECT_ERROR(Topology::Load(source), cause);
  }
}

TEST(SplitPorts, GoByTheirNumbersOrTheirLabels) {
  const auto port_of = [](const std::string& label) -> absl::StatusOr<int> {
    const auto topology =
        Topology::Parse("Switch 129 \"s\"\nCa 1 \"h\"\n[1] \"s\"" + label + " # 2xNDR", "net");
    if (!topology.ok()) return topology.status();
    EXPECT_EQ(topology->nodes[1].ports[1].rate.width, 2);
    return topology->nodes[1].ports[1].peer_port;
  };
  EXPECT_EQ(Must(port_of("[128]")), 128);
  EXPECT_EQ(Must(port_of("[7][ext 3]")), 7);
  EXPECT_EQ(Must(port_of("[40/1]")), 79);
  EXPECT_EQ(Must(port_of("[1/16/1]")), 31);
  EXPECT_EQ(Must(port_of("[1/32/2/2]")), 128);
  for (const char* label : {"[1/2/3]", "[2/2/1]", "[0/1]", "[1/]", "[1/1/1/1/1]"}) {
    EXPECT_ERROR(port_of(label), "net:3: expected a link");
  }
}

}  // namespace
}  // namespace wick::testing
