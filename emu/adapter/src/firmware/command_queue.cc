#include "firmware/command_queue.h"

namespace wick::emu::internal {
namespace {

using fw::DeliveryStatus;

constexpr u32 kMinLength = sizeof(fw::CommandHeader);
constexpr u32 kMaxLength = 256 << 20;
constexpr u32 kFirstPointerAlignment = 512;
constexpr u8 kCheckSignatures = 3;

// Thrown while a command is read, and caught where its slot is finished.
struct Undeliverable {
  DeliveryStatus status;
  const char* rule;
};

void Expect(bool holds, DeliveryStatus status, const char* rule) {
  if (!holds) throw Undeliverable{status, rule};
}

void CheckEntry(const fw::CommandEntry& entry, bool is_signed) {
  constexpr u32 kReservedInFirst = fw::Be32(0x00ffffff), kReservedInLast = fw::Be32(0x0000ff00);
  Expect(entry.type() == fw::kCommandEntryType, DeliveryStatus::kBadType, "its type is not 7");
  Expect((entry.w[0] & kReservedInFirst) == 0 && (entry.w[15] & kReservedInLast) == 0,
         DeliveryStatus::kReservedNotZero, "a reserved bit of its entry is set");
  Expect(entry.input_length() >= kMinLength && entry.input_length() <= kMaxLength,
         DeliveryStatus::kBadInputLength, "its input length is not 8 bytes to 256 MiB");
  Expect(entry.output_length() >= kMinLength && entry.output_length() <= kMaxLength,
         DeliveryStatus::kBadOutputLength, "its output length is not 8 bytes to 256 MiB");
  Expect(!is_signed || fw::Signature(fw::AsBytes(entry)) == 0, DeliveryStatus::kBadSignature,
         "its entry's signature is wrong");
}

struct Mailbox {
  u64 address;
  u8* bytes;
};

// Checks a chain of mailboxes, and gives each block. Of an output's, only the control part is read.
std::vector<Mailbox> WalkChain(Dma& dma, const fw::CommandEntry& entry, bool output,
                               bool is_signed) {
  const auto bad_pointer =
      output ? DeliveryStatus::kBadOutputPointer : DeliveryStatus::kBadInputPointer;
  const size_t count = fw::MailboxesFor(output ? entry.output_length() : entry.input_length());
  std::vector<Mailbox> blocks;
  for (u64 address = output ? entry.output_mailbox() : entry.input_mailbox();
       blocks.size() < count;) {
    Expect(address != 0,
           output ? DeliveryStatus::kBadOutputLength : DeliveryStatus::kBadInputLength,
           "a chain of mailboxes ends before its length does");
    Expect(address % (blocks.empty() ? kFirstPointerAlignment : fw::kMailboxAlignment) == 0 &&
               address % fw::kPageSize + fw::kMailboxBytes <= fw::kPageSize,
           bad_pointer, "a mailbox is not aligned");
    u8* block = dma.MapUncached(address, output);
    const u32 unread = output ? fw::kMailboxDataBytes : 0;
    Expect(block != nullptr &&
               dma.WillRead(address + unread, {block + unread, fw::kMailboxBytes - unread},
                            Purpose::kMailbox),
           DeliveryStatus::kFirmwareError, "a mailbox is not mapped for DMA");
    const auto control = Load<fw::MailboxControl>(block + fw::kMailboxDataBytes);
    Expect(control.block_number() == blocks.size(), DeliveryStatus::kBadBlockNumber,
           "a mailbox's number is not its place in the chain");
    Expect(control.token() == entry.token(), DeliveryStatus::kBadToken,
           "a mailbox's token is not the entry's");
    Expect(!is_signed || output || fw::Signature({block, fw::kMailboxBytes}) == 0,
           DeliveryStatus::kBadSignature, "a mailbox's signature is wrong");
    blocks.push_back({address, block});
    address = control.next();
  }
  return blocks;
}

// Pairs each block with its part of a command or reply.
template <class Copy>
void ForEachBlock(const std::vector<Mailbox>& blocks, MutableBytes message, Copy copy) {
  size_t at = fw::kInlineCommandBytes;
  for (const Mailbox& block : blocks) {
    copy(block, message.subspan(at, std::min<size_t>(fw::kMailboxDataBytes, message.size() - at)));
    at += fw::kMailboxDataBytes;
  }
}

}  // namespace

CommandQueue::Slot::Slot(CommandQueue& queue, u32 slot_index)
    : index(slot_index), start(queue.core_.timers, [&queue, this] { queue.Run(*this); }) {}

CommandQueue::CommandQueue(Firmware& firmware)
    : firmware_(firmware),
      core_(firmware.core),
      log_slots_(core_.strict() ? core_.random.Between(1, 5) : 5),
      log_stride_(core_.strict() ? core_.random.Between(6, 7) : 6) {
  for (u32 index = 0; index < 1U << log_slots_; ++index) slots_.emplace_back(*this, index);
}

void CommandQueue::OnDoorbell(u32 slots) {
  for (; slots != 0; slots &= slots - 1) {
    const u32 index = std::countr_zero(slots);
    if (index >= slots_.size() || slots_[index].busy || address_ == 0) {
      core_.Violation({"command slot", index}, "it was rung, but %s",
                      address_ == 0            ? "the queue has no address"
                      : index >= slots_.size() ? "does not exist"
                                               : "the device still owns it");
    } else {
      Accept(slots_[index]);
    }
  }
}

void CommandQueue::Accept(Slot& slot) {
  const u8* entry = core_.dma.MapToRead(AddressOf(slot), sizeof(slot.entry), Purpose::kCommand);
  if (entry == nullptr) {
    core_.Violation({"command slot", slot.index}, "it cannot be read: %s",
                    core_.pci.bus_master() ? "it is not mapped for DMA" : "bus mastering is off");
    return;
  }
  slot.entry = Load<fw::CommandEntry>(entry);
  if (!slot.entry.ownership()) {
    core_.Violation({"command slot", slot.index}, "it was rung without its owner bit set");
    return;
  }
  slot.busy = true;
  // How to announce completion is decided now, so that the command that creates the EQ is not
  // announced on it.
  slot.by_event = firmware_.engine.objects.events.Wanted(fw::EventType::kCommandDone);
  const Time delay = DrawFault(slot);
  if (delay == Time::zero()) {
    Run(slot);
  } else if (delay != kNever) {
    slot.start.Arm(core_.now + delay);
  }
}

// Gives how long the command is to take.
Time CommandQueue::DrawFault(Slot& slot) {
  using enum DeviceFault::Kind;
  const DeviceFault* fault =
      core_.faults.ForCommand(Load<fw::CommandHeader>(slot.entry.input().data()).opcode());
  const bool fails = fault != nullptr && fault->kind == kFailCommand;
  slot.injected = fails ? fault->status : fw::CommandStatus::kOk;
  if (fault == nullptr || fails) return core_.Jitter(200us);
  return fault->kind == kHangCommand ? kNever : fault->delay;
}

void CommandQueue::Run(Slot& slot) {
  if (core_.halted()) return;
  fw::CommandEntry& entry = slot.entry;
  const bool is_signed = firmware_.caps.general.cmdif_checksum() == kCheckSignatures;
  try {
    CheckEntry(entry, is_signed);
    const auto input_blocks = WalkChain(core_.dma, entry, false, is_signed);
    const auto output_blocks = WalkChain(core_.dma, entry, true, is_signed);
    std::vector<u8> input(entry.input_length()), output(entry.output_length());
    std::copy_n(entry.input().begin(), std::min(entry.input_length(), fw::kInlineCommandBytes),
                input.begin());
    ForEachBlock(input_blocks, input, [](const Mailbox& block, MutableBytes part) {
      std::memcpy(part.data(), block.bytes, part.size());
    });

    slot.awaits_pages = !firmware_.Execute(input, output, slot.injected);
    if (slot.awaits_pages) return;

    ForEachBlock(output_blocks, output, [&](const Mailbox& block, Bytes part) {
      std::memcpy(block.bytes, part.data(), part.size());
      core_.dma.Wrote(block.address, part, Purpose::kMailbox);
    });
    output.resize(std::max<size_t>(output.size(), fw::kInlineCommandBytes));
    Finish(slot, DeliveryStatus::kOk, Load<fw::ByteArray<16>>(output.data()));
    if (Load<fw::CommandHeader>(input.data()).opcode() != fw::ManagePages::kOpcode) return;
  } catch (const Undeliverable& failure) {
    core_.Emit(Report::Kind::kRefusedCommand, {"command slot", slot.index}, failure.rule);
    return Finish(slot, failure.status, {});
  }
  for (Slot& other : slots_) {
    if (other.awaits_pages) Run(other);
  }
}

void CommandQueue::Finish(Slot& slot, DeliveryStatus status, const fw::ByteArray<16>& output) {
  slot.busy = slot.awaits_pages = false;
  u8* host = core_.dma.MapToWrite(AddressOf(slot));
  if (const Dma::Peeking peeking(core_.dma);
      host == nullptr ||
      !core_.dma.WillRead(AddressOf(slot), {host, sizeof(slot.entry)}, Purpose::kCommand)) {
    core_.Violation({"command slot", slot.index}, "it was unmapped while the device owned it");
    return;
  }
  if (std::memcmp(host, slot.entry.w, sizeof(slot.entry)) != 0) {
    core_.Violation({"command slot", slot.index}, "it was changed while the device owned it");
  }
  slot.entry.set_output(output).set_status(status).set_ownership(false).set_signature(0);
  Dma::Publish(host, slot.entry.set_signature(fw::Signature(fw::AsBytes(slot.entry))));
  core_.dma.Wrote(AddressOf(slot), {host, sizeof(slot.entry)}, Purpose::kCommand);
  if (slot.by_event) {
    firmware_.engine.objects.events.Raise(
        fw::Eqe().set_type(fw::EventType::kCommandDone).set_command_slots(1U << slot.index));
  }
}

}  // namespace wick::emu::internal
