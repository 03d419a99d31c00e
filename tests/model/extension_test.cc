// A user's own commands and registers, in C++.
#include "wick/emu/extension.h"

#include "support/support.h"
#include "wick/emulated_device.h"
#include "wick/extension_process.h"
#include "wick/fw/decode.h"
#include "wick/internal/firmware_cmds/declarations.h"

// Outside Wick's namespaces, as in a user's code.
// clang-format off
WICK_COMMAND(Double, DOUBLE, 0xb90, 0x10, (uint32_t, value, 0x08), 0x10, (uint32_t, twice, 0x0c));
WICK_GENERAL_OBJECT(Widget, WIDGET, 0x7f, widget, 0x20, (uint8_t, teeth, 0x10, 7, 0));
WICK_LAYOUT(Scratch, 8, (uint16_t, note, 0x04, 15, 0));
// clang-format on

namespace wick::testing {
namespace {

class Extending : public ::testing::Test {
 protected:
  Device Open() {
    return Must(OpenDevice("emu", {},
                           {.extension = extension,
                            .report = [this](const emu::Report& report) { rule = report.rule; }}));
  }

  std::shared_ptr<emu::Extension> extension = std::make_shared<emu::Extension>();
  std::string rule;
};

TEST_F(Extending, ACommandAndARegisterAreServedAndDecoded) {
  Must(extension->AddCommand<Double>(
      [](const Double& in, Double::Reply& out) -> emu::CommandOutcome {
        if (in.value() == 13) throw std::runtime_error("unlucky");
        out.set_twice(in.value() * 2);
        return std::nullopt;
      }));
  uint16_t kept = 0;
  Must(extension->AddRegister<Scratch>("SCRATCH", 0x9f10, [&](Scratch& value, bool is_write) {
    if (is_write) kept = value.note();
    value.set_note(kept);
    return emu::CommandOutcome();
  }));
  const Device device = Open();

  const auto command = Double().set_value(21);
  Double::Reply reply;
  Must(device.Execute(fw::AsBytes(command), fw::AsMutableBytes(reply)));
  EXPECT_EQ(fw::DescribeCommand(fw::AsBytes(command)), "DOUBLE{value=0x15}");
  EXPECT_EQ(fw::DescribeReply(fw::AsBytes(command), fw::AsBytes(reply)), "DOUBLE{twice=0x2a}");
  EXPECT_ERROR(device.Execute(fw::AsBytes(Double().set_value(13)), fw::AsMutableBytes(reply)),
               "INTERNAL_ERR");
  EXPECT_EQ(rule, "its handler threw an exception: unlucky");
  EXPECT_FALSE(device.Execute(fw::AsBytes(command).first(8), fw::AsMutableBytes(reply)).ok());
  EXPECT_EQ(rule, "its input has 8 bytes, but needs 16");

  Scratch written = Scratch().set_note(7), read;
  Must(device.AccessRegister(fw::RegisterId{0x9f10}, fw::AsMutableBytes(written), /*write=*/true));
  Must(device.AccessRegister(fw::RegisterId{0x9f10}, fw::AsMutableBytes(read)));
  EXPECT_EQ(read.note(), 7);

  // The layout is known to the whole process, but only this adapter has the command.
  EXPECT_ERROR(Must(OpenDevice("emu")).Execute(fw::AsBytes(command), fw::AsMutableBytes(reply)),
               "DOUBLE{value=0x15} failed: BAD_OP");
}

TEST_F(Extending, EachTypeOfGeneralObjectHasAHandlerOfItsOwn) {
  Must(extension->AddCommand<CreateWidget>([](const CreateWidget& in, CreateWidget::Reply& out) {
    out.set_widget(in.teeth() + 1);
    return emu::CommandOutcome();
  }));
  const Device device = Open();
  const auto command = CreateWidget().set_teeth(4);
  CreateWidget::Reply reply;
  Must(device.Execute(fw::AsBytes(command), fw::AsMutableBytes(reply)));
  EXPECT_EQ(fw::DescribeReply(fw::AsBytes(command), fw::AsBytes(reply)),
            "CREATE_WIDGET{widget=0x5}");
  EXPECT_ERROR(device.Execute(fw::AsBytes(CreateWidget(command).set_op_mod(0x7e)),
                              fw::AsMutableBytes(reply)),
               "BAD_OP");
}

TEST_F(Extending, AnOverrideMayChangeTheInputOfTheModel) {
  Must(extension->Handle("CREATE_CQ", [](emu::CommandCall& call) {
    auto command = fw::Load<fw::CreateCq>(call.input.data());
    if (command.cqc().log_cq_size() == 5) command.set_cqc(command.cqc().set_log_cq_size(31));
    fw::Store(call.input.data(), command);
    return call.run_model();
  }));
  const Device device = Open();
  EXPECT_OK(Cq::Create(device, {.depth = 63}));
  EXPECT_ERROR(Cq::Create(device, {.depth = 31}), "BAD_PARAM");
  EXPECT_THAT(rule, HasSubstr("log_cq_size is 31"));
}

TEST(Declaring, MistakesAreNamed) {
  const auto with = [](uint32_t size, std::initializer_list<fw::Field> fields) {
    return fw::DeclareCommand("BAD", 0xb91, {"", size, {fields.begin(), fields.size()}},
                              fw::ReplyHeader::kLayout);
  };
  EXPECT_ERROR(with(6, {}), "multiple of 4");
  EXPECT_ERROR(with(16, {{"far", 120, 9, nullptr}}),
               "the field far does not lie within the 16 bytes");
  EXPECT_ERROR(with(16, {{"a", 64, 1, nullptr}, {"a", 65, 1, nullptr}}), "two fields called a");
  EXPECT_ERROR(with(16, {{"two words", 64, 1, nullptr}}), "'two words' is not a name");
  EXPECT_ERROR(with(16, {{"opcode", 64, 1, nullptr}}), "called opcode already");
  EXPECT_ERROR(fw::DeclareRegister("PMTU", 0x9f11, Scratch::kLayout), "Wick has a PMTU already");
  EXPECT_ERROR(fw::DeclareRegister("PMTU", 0x5003, Scratch::kLayout),
               "PMTU has 16 bytes in Wick, not 8");
  EXPECT_ERROR(
      fw::DeclareCommand("MINE", fw::AllocPd::kOpcode, Double::kLayout, Double::Reply::kLayout),
      "is ALLOC_PD, not MINE");
  EXPECT_ERROR(fw::internal::DeclareFromText("command X 1 16 a:b"), "damaged");
  EXPECT_EQ(fw::CommandName(0xb91), "opcode 0xb91");
}

TEST(ExtensionProgram, OneThatEndsStallsOrBabblesIsNamed) {
  const auto start = [](const char* script, absl::Duration patience = absl::Minutes(1)) {
    return StartExtension({"/bin/sh", "-c", script}, patience);
  };
  EXPECT_ERROR(start("true"), "it has ended");
  EXPECT_ERROR(start("exec sleep 60", absl::Milliseconds(50)), "it has stopped answering");
  EXPECT_ERROR(start("exec yes >&0 2>&-"), "it has sent nonsense");
}

}  // namespace
}  // namespace wick::testing
