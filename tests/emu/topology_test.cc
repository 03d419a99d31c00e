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
       {"\xef\xbb\xbf" + clean, clean + "\x1a", with("\n", "\r\n"), with("\t", "   "),
        with("\n", " \t\n  "), with("\n", "\n\n# A remark.\n"), with("=", " = "),
        with("\"left\"[", "\"LEFT\" ["), shouted, std::string(absl::StripAsciiWhitespace(clean))}) {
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
  EXPECT_ERROR(with("\"beta\"[2]", "\"gamma\"[2]"), "net:5: unknown node \"gamma\"");
  EXPECT_ERROR(with("0xbb00", "0xaa00"), "net:19: duplicate GUID 0xaa00, which \"alpha\" has");
  EXPECT_ERROR(with("(bb02)", "(aa02)"), "net:20: duplicate GUID 0xaa02");
  EXPECT_ERROR(with("\"beta\"[2]", "\"beta\"[3]"), "net:5: \"beta\" has no port 3");
  EXPECT_ERROR(with("Ca\t2 \"beta\"", "Hub\t2 \"beta\""), "net:19: expected Switch");
  EXPECT_ERROR(Topology::Parse("", "net"), "net: it has no adapter");
  EXPECT_ERROR(Topology::Load("/"), "cannot be read");
  EXPECT_ERROR(Topology::Load("/dev/zero"), "128 MiB");
}

std::vector<std::string> WarningsOf(const std::string& text, Topology& topology) {
  std::vector<std::string> warnings;
  topology = Must(
      Topology::Parse(text, "net", [&](const std::string& each) { warnings.push_back(each); }));
  return warnings;
}

TEST(Topology, NoRateIsReplacedInSilence) {
  Topology topology;
  const auto with = [&](const char* from, const char* to) {
    return WarningsOf(absl::StrReplaceAll(SampleTopology(), {{from, to}}), topology);
  };
  EXPECT_THAT(WarningsOf(SampleTopology(), topology), IsEmpty());
  EXPECT_THAT(
      with("4xNDR", "4xGDR"),
      ElementsAre("net:6: the rate '4xGDR' is unknown, and is ignored (and 1 more like it)"));
  EXPECT_THAT(with("4xNDR", "3xEDR"), ElementsAre(HasSubstr("'3xEDR' is unknown")));
  EXPECT_THAT(with("4xNDR", "4xFDR10"), ElementsAre(HasSubstr("FDR10 runs as QDR")));
  EXPECT_THAT(
      with("\"left\"[4]\t\t# 4xNDR", "\"left\"[4] w=1"),
      ElementsAre(HasSubstr("line 6 makes this link 4xNDR, not 1xHDR, so it takes the lower")));
  EXPECT_EQ(topology.nodes[0].ports[4].rate.width, 1);
}

TEST(Topology, TheToolsOwnRemarksAreSkippedWithAWarning) {
  const Topology clean = Must(Topology::Parse(SampleTopology(), "clean"));
  for (const std::string remark :
       {"ibwarn: [812] _do_madrpc: recv failed: Connection timed out\n",
        "libibnetdisc/query_smp.c:197; umad (DR path slid 0; dlid 0; 0,1,7 Attr 0x11:0) bad status "
        "110; Connection timed out\n"}) {
    Topology topology;
    EXPECT_THAT(WarningsOf(remark + SampleTopology(), topology),
                ElementsAre(HasSubstr("net:1: ibnetdiscover's own remark is skipped")));
    EXPECT_EQ(topology, clean);
  }
}

TEST(Topology, LimitsAreCheckedBeforeMemoryIsSpent) {
  const auto with_nodes = [](const std::string& kind) {
    std::string text;
    for (int i = 0; i < 50'000; ++i) text += kind + " \"n" + std::to_string(i) + "\"\n";
    return Topology::Parse(text, "net");
  };
  EXPECT_ERROR(with_nodes("Hca 1"), "net:49152: a topology has at most 49151 nodes");
  EXPECT_ERROR(with_nodes("Switch 254"), "net:4129: a topology has at most 1048576 ports");
}

TEST(Topology, NamesStayTextInADrawing) {
  const Topology topology = Must(Topology::Parse(R"(Hca 1 "a" # "R&D &lt; \N "one"")"
                                                 "\nHca 1 \"b\"\n[1] \"a\"[1]",
                                                 "net"));
  EXPECT_THAT(topology.ToGraphviz(), HasSubstr(R"(label="R&amp;D &amp;lt; \\N \"one\"")"));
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
