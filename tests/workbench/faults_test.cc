// The grammar of faults, and what each does.
#include "support/support.h"

namespace wick::testing {
namespace {

TEST(FaultGrammar, AMistakeIsPointedAt) {
  for (const auto& [spec, words] : std::map<std::string, std::string>{
           {"", "unknown fault ''"},
           {"drop=0.1,dorp=1", "the fault 'dorp=1' is wrong: unknown fault 'dorp'"},
           {"drop", "needs a probability"},
           {"drop=nan", "needs a probability"},
           {"drop@0", "@ needs a number from 1"},
           {"drop=1:qp=0x1000000", "qp needs a number"},
           {"drop=1:opcode=sned", "opcode needs send"},
           {"drop=1:for=1s", "it has no 'for'"},
           {"delay=1:for=5", "for needs a time"},
           {"fail:command=CREATE_QQ", "no command is called CREATE_QQ"},
           {"flap=0.5", "it takes a time"},
           {"fatal:node=0", "node needs a number"}}) {
    EXPECT_ERROR(emu::ParseFaults(spec), words);
  }
}

TEST(FaultGrammar, APacketIsChosenByPlaceNodeQpAndOpcode) {
  Fabric fabric;
  auto [alice, bob] = fabric.ConnectedPair();
  const auto of_another_qp = fabric.Inject("drop=1:qp=0xabcde");
  const auto of_another_node = fabric.Inject("drop=1:node=3");
  const auto reads = fabric.Inject("corrupt=1:opcode=read");
  const auto third =
      fabric.Inject("Drop@3 : node=1 : opcode=write : qp=" + std::to_string(bob.qp.number()));
  for (uint64_t count = 1; count <= 5; ++count) {
    Must(alice.qp.Write(Inline("x"), bob.mr.Remote()));
    EXPECT_OK(alice.Wait().status());
    EXPECT_EQ(third.times_fired(), count >= 3 ? 1 : 0);
  }
  EXPECT_EQ(alice.retransmits(), 1);
  EXPECT_EQ(of_another_qp.times_fired() + of_another_node.times_fired() + reads.times_fired(), 0);
}

TEST(FaultGrammar, ACommandFailsOrHangs) {
  Fabric fabric;
  const Device& device = fabric.AddDevice(
      {.command_timeout = absl::Seconds(1), .on_warning = [](std::string_view) {}});
  const auto failed = fabric.Inject("fail@2:command=alloc_pd:status=0xf");
  EXPECT_OK(Pd::Create(device));
  EXPECT_ERROR(Pd::Create(device), "NO_RESOURCES");
  EXPECT_OK(Pd::Create(device));
  EXPECT_EQ(failed.times_fired(), 1);
  fabric.Inject("hang:command=CREATE_CQ");
  EXPECT_ERROR(Cq::Create(device), "timed out");
}

TEST(FaultGrammar, AFlapTakesOneLinkDownForItsTime) {
  Fabric fabric({.strict = false});
  auto [alice, bob] = fabric.ConnectedPair();
  const auto flap = fabric.Inject("flap:node=2:at=1s:for=500ms");
  fabric.RunFor(absl::Milliseconds(1100));
  EXPECT_EQ(Must(fabric.device(1).QueryPort()).state, fw::PortState::kActive);
  EXPECT_EQ(Must(fabric.device(2).QueryPort()).state, fw::PortState::kDown);
  Must(alice.qp.Write(Inline("x"), bob.mr.Remote()));
  EXPECT_OK(alice.Wait().status());
  EXPECT_GE(alice.retransmits(), 1);
  EXPECT_EQ(flap.times_fired(), 1);
}

TEST(FaultGrammar, AFatalErrorStrikesUnlessItIsCleared) {
  Fabric fabric;
  const Device& device = fabric.AddDevice();
  fabric.Inject("fatal:at=1s");
  fabric.ClearFaults();
  fabric.RunFor(absl::Seconds(2));
  EXPECT_OK(device.Progress());
  fabric.Inject("fatal");
  EXPECT_ERROR(device.Progress(), "fatal error");
}

}  // namespace
}  // namespace wick::testing
