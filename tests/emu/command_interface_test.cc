// What the firmware demands of start-up and of the command queue, driven by hand.
#include <linux/pci_regs.h>

#include "support/raw.h"

namespace wick::testing {
namespace {

using fw::CommandStatus;
using fw::DeliveryStatus;

class CommandInterface : public ::testing::Test {
 protected:
  Fabric fabric;
  BareFunction bare{fabric};
};

TEST_F(CommandInterface, EachDeliveryStatusHasItsCause) {
  bare.Start();
  const std::vector<uint8_t> nop = WithList(fw::Nop(), std::vector<uint8_t>(1024));
  const auto status = [&](auto spoil) {
    fw::CommandEntry entry = bare.Prepare(nop, 1040);
    spoil(entry);
    return bare.Ring(entry).status();
  };
  const auto mailbox = [&](size_t chain) -> auto& {
    return *reinterpret_cast<fw::MailboxControl*>(bare.At(chain + fw::kMailboxDataBytes));
  };
  constexpr size_t kIn = BareFunction::kInput, kOut = BareFunction::kOutput;
  using enum DeliveryStatus;
  EXPECT_EQ(status([](auto&) {}), kOk);
  EXPECT_EQ(status([](auto& e) { e.set_type(1); }), kBadType);
  EXPECT_EQ(status([](auto& e) { e.w[0] |= fw::Be32(1); }), kReservedNotZero);
  EXPECT_EQ(status([](auto& e) { e.set_input_length(4); }), kBadInputLength);
  EXPECT_EQ(status([](auto& e) { e.set_output_length(4); }), kBadOutputLength);
  EXPECT_EQ(status([&](auto&) { mailbox(kIn).set_next(0); }), kBadInputLength);
  EXPECT_EQ(status([](auto& e) { e.set_input_mailbox(e.input_mailbox() + 64); }), kBadInputPointer);
  EXPECT_EQ(status([&](auto&) { mailbox(kOut).set_next(mailbox(kOut).next() + 512); }),
            kBadOutputPointer);
  EXPECT_EQ(status([&](auto&) { mailbox(kIn + 1024).set_block_number(0); }), kBadBlockNumber);
  EXPECT_EQ(status([&](auto&) { mailbox(kOut + 1024).set_token(1); }), kBadToken);
  EXPECT_EQ(status([](auto& e) { e.set_input_mailbox(0x4000); }), kFirmwareError);
}

TEST_F(CommandInterface, SignaturesAreCheckedOnlyOnceTurnedOn) {
  bare.Enable();
  auto caps = Must(internal::QueryCaps<fw::GeneralCaps>(bare, fw::CapabilityType::kGeneral));
  Do(bare, fw::SetHcaCap(), fw::AsBytes(caps.set_cmdif_checksum(3)));
  fw::CommandEntry entry = bare.Prepare(fw::AsBytes(fw::Nop()), 16);
  EXPECT_EQ(bare.Ring(entry).status(), DeliveryStatus::kBadSignature);
  const fw::CommandEntry done = bare.Ring(entry.set_signature(fw::Signature(fw::AsBytes(entry))));
  EXPECT_EQ(done.status(), DeliveryStatus::kOk);
  EXPECT_EQ(fw::Signature(fw::AsBytes(done)), 0);
}

TEST_F(CommandInterface, NothingIsFetchedWithoutBusMastering) {
  bare.Start();
  bare.function->WriteConfig(PCI_COMMAND, PCI_COMMAND_MEMORY);
  EXPECT_TRUE(bare.Ring(bare.Prepare(fw::AsBytes(fw::Nop()), 16)).ownership());
  EXPECT_THAT(fabric.Violations(), ElementsAre(HasSubstr("bus mastering is off")));
}

TEST_F(CommandInterface, MisuseOfASlotIsReported) {
  bare.Start();
  fw::CommandEntry entry = bare.Prepare(fw::AsBytes(fw::Nop()), 16);
  bare.Ring(fw::CommandEntry(entry).set_ownership(false));
  fabric.adapter(1).Inject({emu::DeviceFault::Kind::kLateCommand});
  bare.Ring(entry);
  bare.Ring(entry.set_token(1));
  fabric.RunFor(absl::Minutes(2));
  EXPECT_THAT(fabric.Violations(),
              ElementsAre(HasSubstr("without its owner bit"), HasSubstr("still owns it"),
                          HasSubstr("changed while the device owned it")));
}

TEST_F(CommandInterface, AStrictAdapterMindsHowItGetsTheQueuesAddress) {
  const BareFunction strict(fabric, fabric.default_function());
  EXPECT_EQ(strict.function->ReadRegister(fw::reg::kInitializing) >> 31, 1);
  strict.function->WriteRegister(fw::reg::kCommandQueueLow, 0x1040);
  EXPECT_THAT(fabric.Violations(),
              ElementsAre(HasSubstr("while the firmware was initialising"),
                          HasSubstr("not aligned"), HasSubstr("before its high one")));
}

TEST_F(CommandInterface, StartUpMustKeepItsOrder) {
  bare.Start();
  const auto expect_too_early = [&](const auto& command, const char* words) {
    EXPECT_EQ(Try(bare, command).status(), CommandStatus::kBadSystemState);
    EXPECT_THAT(fabric.reports().back().rule, HasSubstr(words));
  };
  expect_too_early(fw::QueryIssi(), "ENABLE_HCA must come first");
  Do(bare, fw::EnableHca());
  expect_too_early(fw::QueryPages().set_op_mod(fw::kBootPages), "SET_ISSI must come first");
  Do(bare, fw::SetIssi().set_current_issi(1));
  expect_too_early(fw::SetHcaCap(), "6 of the boot pages");
  bare.GivePages(fw::kBootPages);
  expect_too_early(fw::InitHca(), "of the init pages");
  expect_too_early(fw::AllocPd(), "it needs INIT_HCA");
  bare.GivePages(fw::kInitPages);
  Do(bare, fw::InitHca());
  expect_too_early(fw::SetHcaCap(), "it must precede INIT_HCA");
  expect_too_early(fw::DisableHca(), "TEARDOWN_HCA must come first");
  Do(bare, fw::TeardownHca());
  Do(bare, fw::DisableHca());
  EXPECT_THAT(fabric.Violations(), ElementsAre(HasSubstr("262 pages were not taken back")));
}

TEST_F(CommandInterface, BadCommandsGetTheirStatusAndAReport) {
  bare.Enable();
  EXPECT_EQ(Try(bare, fw::Nop().set_opcode(0x7777)).status(), CommandStatus::kBadOpcode);
  EXPECT_EQ(fabric.reports().back().object, "opcode 0x7777");
  EXPECT_EQ(Try(bare, fw::Nop().set_opcode(fw::QueryIssi::kOpcode)).status(),
            CommandStatus::kBadOutputLength);
  EXPECT_EQ(
      Try(bare, fw::ManagePages().set_op_mod(fw::kGivePages).set_input_num_entries(~0U)).status(),
      CommandStatus::kBadInputLength);
  auto caps = Must(internal::QueryCaps<fw::GeneralCaps>(bare, fw::CapabilityType::kGeneral));
  EXPECT_EQ(Try(bare, fw::SetHcaCap(), fw::AsBytes(caps.set_log_max_qp(24))).status(),
            CommandStatus::kBadParameter);
  EXPECT_EQ(fabric.reports().back().rule, "log_max_qp is 24, above its maximum of 17");
}

TEST_F(CommandInterface, PagesMustBeFreshAndStayMapped) {
  bare.Enable();
  const auto give = fw::ManagePages().set_op_mod(fw::kGivePages).set_input_num_entries(1);
  constexpr uint64_t kFirst = BareFunction::kIova + BareFunction::kPages;
  for (const auto& [page, words] :
       {std::pair{kFirst, "given twice"}, {kFirst + 8, "not aligned"}, {0x5000, "not mapped"}}) {
    EXPECT_EQ(Try(bare, give, fw::AsBytes(fw::Be64(page))).status(), CommandStatus::kBadParameter);
    EXPECT_THAT(fabric.reports().back().rule, HasSubstr(words));
  }
  EXPECT_ERROR(bare.function->UnmapDma(kFirst, 4096), "not one whole mapping");
  Must(bare.function->UnmapDma(kFirst, BareFunction::kBytes - BareFunction::kPages));
  EXPECT_THAT(fabric.Violations(), ElementsAre(HasSubstr("unmapped before it was taken back")));
  EXPECT_EQ(bare.function->ReadRegister(fw::reg::kHealthBuffer + 0x3c) >> 16, 0xa);
}

TEST_F(CommandInterface, AStrictAdapterNoticesAWriteToItsPages) {
  BareFunction strict(fabric, fabric.default_function());
  strict.Enable();
  *strict.At(BareFunction::kPages) ^= 1;
  Try(strict, fw::ManagePages().set_op_mod(fw::kTakePages).set_input_num_entries(1), {}, 8);
  EXPECT_THAT(fabric.Violations(), ElementsAre(HasSubstr("while the firmware held it")));
}

TEST_F(CommandInterface, TheIommuKeepsToVfiosRules) {
  EXPECT_ERROR(bare.function->MapDma(bare.At(0), 8192, BareFunction::kIova - 4096, true),
               "mapped already");
  EXPECT_ERROR(bare.function->MapDma(bare.At(0), 4096, 0xfee00000, true),
               "outside the usable ranges");
  EXPECT_ERROR(bare.function->MapDma(bare.At(8), 4096, 0x1000, true), "whole pages");
  EXPECT_ERROR(bare.function->MapUar(0, true), "not a UAR");
}

}  // namespace
}  // namespace wick::testing
