#pragma once

#include "queues/event_queue.h"
#include "queues/placement.h"

namespace wick::emu::internal {

class CompletionQueue : public Object {
 public:
  static constexpr u32 kLongestRun = 64;

  CompletionQueue(Core& core, Events& events, const fw::CqContext& context, Placement placement,
                  Ref<EventQueue> eq, Ref<Uar> uar, std::function<void(CompletionQueue&)> on_run);

  // `scattered` is a payload that rides in the entry: in its first half if the CQE's format says
  // so, and otherwise wherever it fits. False if the CQ has failed.
  [[nodiscard]] WICK_INLINE bool Push(fw::Cqe& cqe, Bytes scattered = {}) {
    u8* slot = ((produced_ - consumed_) & fw::kRingIndexMask) < room_ ? Slot(produced_) : nullptr;
    if (slot == nullptr) [[unlikely]]
      return PushSlowly(cqe, scattered);
    Write(slot, cqe, scattered, core_.ClockTicks());
    NotifyIfArmed();
    return true;
  }
  // A CQ that compresses keeps back a run of like completions, and calls `on_run` at the first.
  // EndRun writes them out, and must be called once the work at hand is done.
  void EndRun();

  void OnDoorbell(const Uar& uar, const fw::CqDoorbell& doorbell);
  void Moderate(const fw::CqContext& context, u32 select);
  // False if the entries not yet polled would not fit.
  [[nodiscard]] bool Resize(const fw::CqContext& context, Placement placement);

  // Takes a queue's ts_format and its capability. All of a CQ's entries follow the latest call.
  void ChooseClock(u8 asked, u8 offered);

  u32 longest_run = kLongestRun;

  u32 entry_bytes() const { return entry_bytes_; }
  fw::CqContext Query();

 private:
  enum class Armed : u8 { kNo, kSolicited, kAny };

  // The last 64 bytes of an entry, which hold the CQE. Null for a DMA fault.
  WICK_INLINE u8* Slot(u32 index) { return core_.dma.MapToWrite(AddressOf(index)); }
  WICK_INLINE u64 AddressOf(u32 index) const {
    return placement_.ring.AddressOf(u64{(index & (size_ - 1)) + 1} * entry_bytes_ -
                                     sizeof(fw::Cqe));
  }
  // Reports a store to a slot, if DMA is observed. Push's fast path need not, since it is off then.
  void Wrote(u32 index, const u8* slot, Purpose purpose = Purpose::kCqe) {
    if (core_.dma.is_observed())
      core_.dma.Wrote(AddressOf(index), {slot, sizeof(fw::Cqe)}, purpose, number);
  }
  WICK_INLINE void Write(u8* slot, fw::Cqe& cqe, Bytes scattered, const u64& timestamp) {
    if (!scattered.empty()) [[unlikely]]
      Scatter(scattered, slot, cqe);
    const bool is_error = cqe.opcode() >= fw::CqeOpcode::kRequestError;
    if (!is_error) cqe.set_timestamp(timestamp);
    Dma::Publish(slot, cqe.set_owner(produced_ & size_));
    ++produced_;
    if (is_error || cqe.solicited()) solicited_up_to_ = produced_;
  }
  WICK_INLINE void NotifyIfArmed() {
    if (armed_ != Armed::kNo) [[unlikely]]
      NotifyIfDue();
  }
  WICK_APART bool PushSlowly(fw::Cqe cqe, Bytes scattered);
  bool WriteOrFail(fw::Cqe cqe, Bytes scattered);
  bool IsRunFull() const;
  void WriteCompressed();
  u8* SlotOrFail();
  static void Scatter(Bytes payload, u8* slot, fw::Cqe& cqe);
  u32 Widen(u32 consumer_index) const;
  u32 Unpolled();
  bool IsAheadOfRecord(const fw::CqDoorbell& doorbell);
  void Fail(fw::CqError error, const char* rule);
  void NotifyIfDue();
  void Notify();
  void RepeatIfUnpolled();

  Core& core_;
  const u64* clock_ = &core_.ClockTicks();
  Placement placement_;
  u32 size_;
  // How many unpolled entries Push's fast path allows. It is `size_`, or zero if the CQ compresses,
  // keeps real time, is monitored or has failed.
  u32 room_;
  u32 entry_bytes_;
  u32 produced_ = 0;
  u32 consumed_ = 0;  // As last read from the record.
  u32 solicited_up_to_ = 0;
  Armed armed_ = Armed::kNo;
  u32 armed_at_ = 0;
  std::optional<u32> notified_up_to_;
  u8 sequence_ = 0;
  bool sequence_fired_ = false;
  Events& events_;
  fw::CqContext context_;
  Ref<EventQueue> eq_;
  Ref<Uar> uar_;
  Timer moderation_, repetition_;
  std::function<void(CompletionQueue&)> on_run_;
  std::vector<fw::Cqe> run_;
};

}  // namespace wick::emu::internal
