// One member's rings to and from the others. One thread at a time may use it, except where noted.
#pragma once

#include <deque>

#include "absl/functional/function_ref.h"
#include "wick/internal/shared_fabric/messages.h"
#include "wick/internal/shared_fabric/ring.h"

namespace wick::emu::internal {

class Peers {
 public:
  // Passes a new ring's memory on to its reader.
  using Offer = std::function<absl::Status(MemberId reader, UniqueFd memory)>;

  // The space for all rings is set aside at once, so that none lands in memory that the program
  // has unmapped but still has registered.
  static absl::StatusOr<std::unique_ptr<Peers>> Create(Directory& directory, MemberId self,
                                                       Offer offer);
  ~Peers();

  enum class Outcome : uint8_t { kSent, kQueued, kDropped };
  // What does not fit waits in this process. There is a limit to that if it is `droppable`.
  WICK_INLINE Outcome Send(MemberId to, const Packet& packet, bool droppable) {
    Outlet& outlet = outlets_[to % kMaxMembers];
    if (outlet.ready_for == to && outlet.writer.Write(packet, spare_bytes_)) [[likely]] {
      MarkWritten(outlet);
      return Outcome::kSent;
    }
    return SendSlowly(to, packet, droppable);
  }

  // Passes on a few packets from each ring, with their writer. False if there were none.
  template <class Taker>
  WICK_INLINE bool Receive(Taker&& take) {
    bool any = false;
    for (uint32_t i = 0; i < inlet_count_.load(std::memory_order_relaxed); ++i) {
      Inlet& inlet = inlets_[i];
      if (inlet.reader.next_word()->load(std::memory_order_relaxed) == 0) continue;
      any = inlet.was_read = inlet.is_lively = true;
      const auto pass = [&](const Packet& packet) { take(inlet.writer, packet); };
      for (int count = 0; count < kBatch && inlet.reader.Read(pass);) ++count;
      next_words_[i].store(inlet.reader.next_word(), std::memory_order_relaxed);
    }
    return any;
  }

  // All that a member that has gone has left in its ring.
  void ReceiveRestOf(MemberId writer, absl::FunctionRef<void(const Packet&)> take);

  // Any thread may ask.
  WICK_INLINE bool HasInput() const {
    for (uint32_t i = inlet_count_.load(std::memory_order_acquire); i-- > 0;) {
      const std::atomic<uint64_t>* word = next_words_[i].load(std::memory_order_relaxed);
      // A message often comes with an ACK, and the two lines can cross side by side.
      __builtin_prefetch(word + Record::kLine / sizeof(*word));
      if (word->load(std::memory_order_relaxed) != 0) return true;
    }
    return false;
  }

  // Hands back what has been read, and wakes those who have something new.
  void Finish();
  // Moves waiting packets into their rings, and names each reader that has room again.
  void Drain(absl::FunctionRef<void(MemberId)> on_room);
  // Any thread may ask.
  bool has_backlog() const { return has_backlog_.load(std::memory_order_relaxed); }
  // Wakes readers that seemed to be polling, but have read nothing since the last call. With
  // `all`, it does not wait to see that.
  void NudgeStragglers(bool all);
  bool HasUnread(MemberId reader) const;
  // Whether it has packets for this member that found no room, among which may be an answer.
  bool IsHoldingBack(MemberId writer) const;
  // Whether the ring to it, or the one from it, is still on its way through the service.
  bool AwaitsRing(MemberId peer) const;

  absl::Status AddInlet(MemberId writer, const UniqueFd& memory);
  // Drops the rings of members that have gone, once they are read.
  void ForgetTheDead();
  // Stops polling the rings that have been empty since the last call, so that idle peers cost
  // nothing. Their writers then bring news, which must lead to Unpark.
  void ParkTheIdle();
  void Unpark();

  // Told when a ring cannot be made.
  std::function<void(const absl::Status&)> on_failure;

 private:
  static constexpr int kBatch = 32;
  static constexpr size_t kAlwaysPolled = 4;

  struct Outlet {
    // The reader's id, or zero while packets wait, so that no new packet overtakes them.
    MemberId ready_for = 0;
    MemberId reader = 0;
    RingWriter writer;
    bool was_written = false;  // Since Finish.
    bool is_watched = false;
    uint32_t tail_seen = 0;
    std::deque<StoredPacket> backlog;
  };
  struct Inlet {
    MemberId writer;
    RingReader reader;
    bool was_read = false;  // Since Finish.
    bool is_lively = true;  // Read since ParkTheIdle.
    bool is_parked = false;
  };

  Peers(Directory& directory, MemberId self, Offer offer, uint8_t* space);

  WICK_INLINE void MarkWritten(Outlet& outlet) {
    if (!std::exchange(outlet.was_written, true)) written_.push_back(&outlet);
  }
  Outcome SendSlowly(MemberId to, const Packet& packet, bool droppable);
  absl::Status OpenOutlet(Outlet& outlet, MemberId reader);
  void CloseOutlet(Outlet& outlet);
  void PublishInlets();
  void ShareOutMemory();
  bool HasInlet(MemberId writer) const;
  Ring& RingAt(MemberId peer, bool outgoing) const;

  Directory& directory_;
  const MemberId self_;
  Offer offer_;
  uint8_t* space_;
  uint32_t spare_bytes_ = 0;
  std::vector<Inlet> inlets_;  // The first inlet_count_ are not parked.
  std::vector<Outlet*> written_, watched_, congested_;
  std::atomic<bool> has_backlog_ = false;
  std::atomic<uint32_t> inlet_count_ = 0;
  std::array<std::atomic<std::atomic<uint64_t>*>, kMaxMembers> next_words_{};
  std::array<Outlet, kMaxMembers> outlets_;
};

}  // namespace wick::emu::internal
