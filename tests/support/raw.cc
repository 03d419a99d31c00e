#include "support/raw.h"

#include <linux/pci_regs.h>

namespace wick::testing {

BareFunction::BareFunction(Fabric& fabric, const emu::FunctionOptions& options)
    : function(Must(fabric.host().Open(fabric.host().AddNode(options)))),
      fabric_(fabric),
      memory_(Must(internal::Mapping::Anonymous(kBytes))) {
  Must(function->MapDma(At(0), kPages, kIova, true));
  Must(function->MapDma(At(kPages), kBytes - kPages, kIova + kPages, true));
}

void BareFunction::Start() {
  fabric_.RunFor(absl::Seconds(1));
  function->WriteConfig(PCI_COMMAND, PCI_COMMAND_MEMORY | PCI_COMMAND_MASTER);
  function->WriteRegister(fw::reg::kCommandQueueHigh, kIova >> 32);
  function->WriteRegister(fw::reg::kCommandQueueLow, 0);
  fabric_.RunFor(absl::Seconds(1));
}

fw::CommandEntry BareFunction::Prepare(Bytes input, size_t output_size) {
  constexpr uint8_t kToken = 9;
  std::vector<uint8_t> padded(input.begin(), input.end());
  padded.resize(kOutput);
  for (const auto& [start, size] : {std::pair{kInput, input.size()}, {kOutput, output_size}}) {
    for (size_t i = 0; i < fw::MailboxesFor(size); ++i) {
      const size_t block = start + i * fw::kMailboxAlignment;
      std::copy_n(&padded[16 + i * fw::kMailboxDataBytes], fw::kMailboxDataBytes, At(block));
      fw::Store(At(block + fw::kMailboxDataBytes),
                fw::MailboxControl()
                    .set_next(kIova + block + fw::kMailboxAlignment)
                    .set_block_number(i)
                    .set_token(kToken));
    }
  }
  return fw::CommandEntry()
      .set_type(fw::kCommandEntryType)
      .set_input_length(input.size())
      .set_input_mailbox(kIova + kInput)
      .set_input(fw::Load<fw::ByteArray<16>>(padded.data()))
      .set_output_length(output_size)
      .set_output_mailbox(kIova + kOutput)
      .set_token(kToken)
      .set_ownership(true);
}

fw::CommandEntry BareFunction::Ring(const fw::CommandEntry& entry) {
  fw::Store(At(0), entry);
  function->WriteRegister(fw::reg::kCommandDoorbell, 1);
  fabric_.RunFor(absl::Seconds(1));
  return fw::Load<fw::CommandEntry>(At(0));
}

absl::Status BareFunction::Execute(Bytes input, MutableBytes output) {
  const fw::CommandEntry done = Ring(Prepare(input, output.size()));
  if (done.ownership() || done.status() != fw::DeliveryStatus::kOk) {
    return absl::InternalError("the command was not delivered");
  }
  for (size_t i = 0; i < output.size(); ++i) {
    const size_t at = i - 16;
    output[i] =
        i < 16 ? done.output()[i] : *At(kOutput + at / 512 * fw::kMailboxAlignment + at % 512);
  }
  return internal::CheckReply(input, output);
}

void BareFunction::GivePages(uint16_t stage) {
  const size_t count = Do(*this, fw::QueryPages().set_op_mod(stage)).num_pages();
  Do(*this, fw::ManagePages().set_op_mod(fw::kGivePages).set_input_num_entries(count),
     ListBytes(internal::PageList(kIova + next_page_, count * fw::kPageSize)));
  next_page_ += count * fw::kPageSize;
}

void BareFunction::Enable() {
  Start();
  Do(*this, fw::EnableHca());
  Do(*this, fw::SetIssi().set_current_issi(1));
  GivePages(fw::kBootPages);
}

}  // namespace wick::testing
