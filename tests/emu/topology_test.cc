#include "wick/emu/topology.h"

#include <fstream>
#include <sstream>

#include "absl/strings/ascii.h"
#include "absl/strings/str_replace.h"
#include "support/support.h"
#include "wick/mad.h"

namespace wick::testing {
namespace {

using emu::Topology;

std::string SampleTopology() {
  std::ostringstream text;
  text << std::ifstream(WICK_SAMPLES "/two-switches.topology").rdbuf();
  return text.str();
}

TEST(Topology, TheSampleReadsAndIsWrittenBackTheSame) {
  const std::string text = SampleTopology();
  const Topology topology = Must(Topology::Parse(text, "sample"));
  ASSERT_EQ(topology.nodes.size(), 4U);
  EXPECT_EQ(topology.nodes[3].description, "beta mlx5_0");
  EXPECT_EQ(topology.nodes[3].ports[2], (Topology::Port{0, 2, {4, 4}, 0xbb02}));
  EXPECT_EQ(topology.ToText(), text.substr(text.find('\n') + 1));
  EXPECT_THAT(topology.ToGraphviz(), HasSubstr("n1 -- n0 [taillabel=4, headlabel=4"));
}

TEST(Topology, EachWayOfSavingReadsAsTheCleanFile) {
  const std::string clean = SampleTopology();
  const auto with = [&](const char* from, const char* to) {
    return absl::StrReplaceAll(clean, {{from, to}});
  };
  std::string shouted = clean;
  bool is_quoted = false;
  for (char& c : shouted) c = (is_quoted ^= c == '"') ? c : absl::ascii_toupper(c);
  for (const std::string& text :
       {"\xef\xbb\xbf" + clean, with("\n", "\r\n"), with("\t", "   "), with("\n", " \t\n  "),
        with("\n", "\n\n# A remark.\n"), with("=", " = "), with("\"left\"[", "\"LEFT\" ["), shouted,
        std::string(absl::StripAsciiWhitespace(clean))}) {
    EXPECT_EQ(Must(Topology::Parse(text, "saved")), Must(Topology::Parse(clean, "clean"))) << text;
  }
}

TEST(Topology, AnErrorGivesItsFileLineAndCause) {
  const auto with = [](const char* from, const char* to) {
    return Topology::Parse(absl::StrReplaceAll(SampleTopology(), {{from, to}}), "net");
  };
  EXPECT_ERROR(with("[2]\t\"beta\"", "[1]\t\"beta\""),
               "net:5: \"left\"[1] is wired twice, first on line 4");
  EXPECT_ERROR(with("\"left\"[4]", "\"left\"[3]"), "net:11: the link's ends disagree: line 6");
  EXPECT_ERROR(with("\"left\"[4]\t\t# 4xNDR", "\"left\"[4] w=1"),
               "line 6 makes it 4xNDR, not 1xHDR");
  EXPECT_ERROR(with("\"beta\"[2]", "\"gamma\"[2]"), "net:5: unknown node \"gamma\"");
  EXPECT_ERROR(with("0xbb00", "0xaa00"), "net:19: duplicate GUID 0xaa00, which \"alpha\" has");
  EXPECT_ERROR(with("(bb02)", "(aa02)"), "net:20: duplicate GUID 0xaa02");
  EXPECT_ERROR(with("\"beta\"[2]", "\"beta\"[3]"), "net:5: \"beta\" has no port 3");
  EXPECT_ERROR(with("Ca\t2 \"beta\"", "Rt\t2 \"beta\""), "net:19: expected Switch");
  EXPECT_ERROR(Topology::Parse("", "net"), "net: it has no adapter");
  EXPECT_ERROR(Topology::Load("/"), "cannot be read");
  EXPECT_ERROR(Topology::Load("/dev/zero"), "128 MiB");
}

TEST(Topology, AReservedBitIsNoWidth) {
  const auto port = wick::internal::mad::PortInfo().set_width_active(0x82).set_speed_active(1);
  EXPECT_EQ(wick::internal::mad::LinkRate::Of(port).width, 4);
}

TEST(Topology, GeneratorsStayWithinASubnet) {
  EXPECT_EQ(Must(Topology::Load("fat-tree:1024")).nodes.size(), 1024U + 320);
  EXPECT_EQ(Must(Topology::Load("Star:3:1xSDR")).nodes[0].ports[1].rate, (emu::LinkRate{1, 0}));
  EXPECT_ERROR(Topology::Load("fat-tree:48000"), "a subnet has only 49151");
  EXPECT_ERROR(Topology::Load("fat-tree:99999999999"), "a subnet has only 49151");
  EXPECT_ERROR(Topology::Load("star:255"), "at most 254 ports");
  EXPECT_ERROR(Topology::Load("star:0"), "from 1 up");
}

}  // namespace
}  // namespace wick::testing
