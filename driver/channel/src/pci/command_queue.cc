#include "wick/internal/channel/command_queue.h"

#include "absl/strings/str_format.h"
#include "wick/driver/internal/barriers.h"
#include "wick/fw/decode.h"
#include "wick/internal/channel/health.h"

namespace wick::internal {
namespace {

// The part of a command or reply that its Nth mailbox carries.
template <class Span>
Span PartFor(Span message, size_t block) {
  const Span rest = message.subspan(fw::kInlineCommandBytes + block * fw::kMailboxDataBytes);
  return rest.first(std::min<size_t>(rest.size(), fw::kMailboxDataBytes));
}

// Lays out a chain of `count` mailboxes from block `first` on. Gives its address.
uint64_t WriteChain(const DmaMemory* memory, size_t first, size_t count, Bytes data,
                    uint8_t token) {
  if (count == 0) return 0;
  const uint64_t start = memory->iova + first * fw::kMailboxAlignment;
  for (size_t i = 0; i < count; ++i) {
    uint8_t* block = memory->bytes + (first + i) * fw::kMailboxAlignment;
    std::memset(block, 0, fw::kMailboxDataBytes);
    if (!data.empty()) std::ranges::copy(PartFor(data, i), block);
    auto control = fw::MailboxControl()
                       .set_next(i + 1 < count ? start + (i + 1) * fw::kMailboxAlignment : 0)
                       .set_block_number(i)
                       .set_token(token);
    control.set_ctrl_signature(fw::Signature(fw::AsBytes(control)));
    // The control part now XORs to 0xff, so the block's own signature need only cancel the data.
    control.set_signature(~fw::Signature({block, fw::kMailboxDataBytes}));
    fw::Store(block + fw::kMailboxDataBytes, control);
  }
  return start;
}

}  // namespace

absl::Status CommandQueue::Start() {
  const auto shape = ReadAs<fw::CommandQueueLow>(function_, fw::reg::kCommandQueueLow);
  const uint32_t count = 1U << shape.log_slots(), stride = 1U << shape.log_stride();
  if (count < 2 || count > 32 || stride < sizeof(fw::CommandEntry) ||
      count * stride > fw::kPageSize) {
    return absl::UnimplementedError(
        absl::StrFormat("the firmware asks for %d command slots of %d bytes, which Wick cannot use",
                        count, stride));
  }
  WICK_ASSIGN_OR_RETURN(page_, dma_.Allocate(fw::kPageSize));
  slots_.resize(count);
  for (size_t i = 0; i < count; ++i) slots_[i].entry = page_->bytes + i * stride;
  function_.WriteRegister(fw::reg::kCommandQueueHigh, page_->iova >> 32);
  function_.WriteRegister(fw::reg::kCommandQueueLow, static_cast<uint32_t>(page_->iova));
  return absl::OkStatus();
}

bool CommandQueue::DeviceOwns(const Slot& slot) {
  constexpr size_t kLast = sizeof(fw::CommandEntry) / 4 - 1;
  fw::CommandEntry entry;
  entry.w[kLast] = LoadOnce<uint32_t>(slot.entry + kLast * 4);
  return entry.ownership();
}

bool CommandQueue::HasAbandoned() const {
  if (!ever_abandoned_) return false;
  for (size_t i = 0; i < slots_.size(); ++i) {
    if ((awaited_ >> i & 1) == 0 && DeviceOwns(slots_[i])) return true;
  }
  return false;
}

// A slot that timed out, and its mailboxes, stay the device's until it really completes.
absl::StatusOr<size_t> CommandQueue::FindSlot(Lane lane) const {
  const size_t last = slots_.size() - 1;
  const bool pages = lane == Lane::kPages;
  for (size_t i = pages ? last : 0; i < (pages ? last + 1 : last); ++i) {
    if (!DeviceOwns(slots_[i])) return i;
  }
  return absl::UnavailableError("every command slot is held by a command that timed out");
}

absl::Status CommandQueue::Post(size_t index, Bytes input, size_t output_size) {
  Slot& slot = slots_[index];
  const size_t inputs = fw::MailboxesFor(input.size()), outputs = fw::MailboxesFor(output_size);
  const size_t needed = (inputs + outputs) * fw::kMailboxAlignment;
  if (needed > (slot.mailboxes ? slot.mailboxes->size : 0)) {
    WICK_ASSIGN_OR_RETURN(slot.mailboxes, dma_.Allocate(std::bit_ceil(needed)));
  }
  token_ = token_ % 255 + 1;
  fw::ByteArray<fw::kInlineCommandBytes> head{};
  std::copy_n(input.begin(), std::min(input.size(), head.size()), head.begin());
  auto entry =
      fw::CommandEntry()
          .set_type(fw::kCommandEntryType)
          .set_input_length(input.size())
          .set_input_mailbox(WriteChain(slot.mailboxes.get(), 0, inputs, input, token_))
          .set_input(head)
          .set_output_mailbox(WriteChain(slot.mailboxes.get(), inputs, outputs, {}, token_))
          .set_output_length(output_size)
          .set_token(token_)
          .set_ownership(true);
  fw::Store(slot.entry, entry.set_signature(fw::Signature(fw::AsBytes(entry))));
  MmioWriteBarrier();  // The device reads the entry as soon as it is rung.
  function_.WriteRegister(fw::reg::kCommandDoorbell, 1U << index);
  return absl::OkStatus();
}

absl::Status CommandQueue::Await(const Slot& slot, absl::Duration timeout,
                                 const WhileWaiting& while_waiting) {
  const absl::Time deadline = function_.Now() + timeout;
  // Most commands take microseconds, and a few take seconds.
  for (absl::Duration pause = absl::Microseconds(4); DeviceOwns(slot);
       pause = std::min(pause * 2, absl::Milliseconds(20))) {
    WICK_RETURN_IF_ERROR(while_waiting());
    if (!DeviceOwns(slot)) break;
    if (function_.Now() >= deadline) {
      return absl::DeadlineExceededError(
          absl::StrFormat("the command timed out after %s; check the IOMMU's log in 'dmesg', then "
                          "reopen the device",
                          absl::FormatDuration(timeout)));
    }
    function_.WaitUntil(std::min(deadline, function_.Now() + pause), -1);
  }
  DmaReadBarrier();  // The reply is valid only once the owner bit is clear.
  return absl::OkStatus();
}

absl::Status CommandQueue::Collect(const Slot& slot, Bytes input, MutableBytes output) {
  const auto entry = fw::Load<fw::CommandEntry>(slot.entry);
  if (entry.status() != fw::DeliveryStatus::kOk) {
    const auto [name, hint] = fw::Explain(entry.status());
    return absl::InternalError(
        absl::StrFormat("%s was not delivered: %s; %s", fw::DescribeCommand(input), name, hint));
  }
  std::copy_n(entry.output().begin(), std::min<size_t>(output.size(), fw::kInlineCommandBytes),
              output.begin());
  const size_t first = fw::MailboxesFor(input.size());
  for (size_t i = 0; i < fw::MailboxesFor(output.size()); ++i) {
    const MutableBytes part = PartFor(output, i);
    std::memcpy(part.data(), slot.mailboxes->bytes + (first + i) * fw::kMailboxAlignment,
                part.size());
  }
  return CheckReply(input, output);
}

absl::Status CommandQueue::Execute(Lane lane, Bytes input, MutableBytes output,
                                   absl::Duration timeout, const WhileWaiting& while_waiting) {
  WICK_ASSIGN_OR_RETURN(const size_t index, FindSlot(lane));
  WICK_RETURN_IF_ERROR(Post(index, input, output.size()));
  awaited_ |= 1U << index;
  const absl::Status waited = Await(slots_[index], timeout, while_waiting);
  awaited_ &= ~(1U << index);
  if (waited.ok()) return Collect(slots_[index], input, output);
  ever_abandoned_ = true;
  return Annotate(waited, fw::CommandName(fw::Load<fw::CommandHeader>(input.data()).opcode()));
}

}  // namespace wick::internal
