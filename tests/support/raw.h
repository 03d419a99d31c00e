// Reaches under the driver, to send the commands and WQEs that it never would.
#pragma once

#include "support/support.h"
#include "wick/fw/bar.h"
#include "wick/internal/objects/qp_state.h"

namespace wick::testing {

using internal::ControlChannel;
using internal::ListBytes;
using internal::WithList;

inline ControlChannel& ChannelOf(const Device& device) { return *StateOf(device)->channel; }

// Gives the reply whether or not the command was refused.
template <class Channel, class Command>
typename Command::Reply Try(Channel& channel, const Command& command, Bytes list = {},
                            size_t reply_room = 0) {
  std::vector<uint8_t> output(sizeof(typename Command::Reply) + reply_room, 0xee);
  channel.Execute(WithList(command, list), output).IgnoreError();
  return fw::Load<typename Command::Reply>(output.data());
}

template <class Channel, class Command>
typename Command::Reply Do(Channel& channel, const Command& command, Bytes list = {}) {
  return Must(internal::Call(channel, command, list));
}

// Posts any opcode with any segments.
template <class... Segments>
void PostRaw(Qp& qp, fw::WqeOpcode opcode, std::span<const Sge> data, const PostOptions& options,
             const Segments&... segments) {
  Must(StateOf(qp)->rings.send.Post(opcode, internal::kHasSendQueue, data, options, segments...));
}

// The start of a QP's send ring, if it has no receive ring.
inline uint8_t* SendRingOf(const Qp& qp) { return StateOf(qp)->ring->bytes(); }

// Stores bytes in a UAR page, and tells the model.
inline void StoreToUar(const internal::Doorbell& doorbell, uint32_t offset, Bytes bytes) {
  std::ranges::copy(bytes, doorbell.page->page + offset);
  doorbell.send.Announce(doorbell.page->page + offset, bytes.size());
}

// A free key that UMR requests can give memory to.
inline uint32_t MakeUmrKey(const Device& device, const Pd& pd, fw::AccessMode mode,
                           uint32_t octwords = 4) {
  const auto context = fw::MkeyContext()
                           .set_free(true)
                           .set_umr_en(true)
                           .set_lr(true)
                           .set_en_rinval(true)
                           .set_access_mode_1_0(mode)
                           .set_qpn(fw::kNoQpn)
                           .set_pd(pd.number())
                           .set_translations_octword_size(octwords);
  return Do(ChannelOf(device), fw::CreateMkey().set_mkc(context)).mkey_index() << 8;
}

// Destroys a key that a raw command made, at the end of a scope, so that its PD can go.
struct KeyOwner {
  ~KeyOwner() { Try(ChannelOf(device), fw::DestroyMkey().set_mkey_index(key >> 8)); }
  const Device& device;
  uint32_t key;
};

// A function whose firmware has not been booted, with a command queue to drive by hand.
class BareFunction {
 public:
  static constexpr uint64_t kIova = 0x7'0000'0000;
  static constexpr size_t kBytes = 8 << 20, kInput = 0x1000, kOutput = 0x8000, kPages = 0x10000;

  explicit BareFunction(Fabric& fabric, const emu::FunctionOptions& options = {});

  // Waits for the firmware, turns on bus mastering and gives the queue's address.
  void Start();
  // Lays out the mailboxes of a command, and gives an entry for them.
  fw::CommandEntry Prepare(Bytes input, size_t output_size);
  // Puts an entry in slot 0 and rings. Gives it back as it is a second later.
  fw::CommandEntry Ring(const fw::CommandEntry& entry);
  absl::Status Execute(Bytes input, MutableBytes output);
  void GivePages(uint16_t stage);
  // Starts the function, and boots it as far as the point where capabilities may be set.
  void Enable();

  uint8_t* At(size_t offset) const { return memory_.bytes() + offset; }

  std::unique_ptr<PciFunction> function;

 private:
  Fabric& fabric_;
  internal::Mapping memory_;
  size_t next_page_ = kPages;
};

}  // namespace wick::testing
