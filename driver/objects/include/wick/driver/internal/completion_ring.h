// The polling side of the data path.
#pragma once

#include "wick/driver/internal/receive_ring.h"
#include "wick/driver/internal/send_ring.h"
#include "wick/fw/cqe.h"

namespace wick::internal {

struct DeviceState;

struct QpRings {
  SendRing send;
  ReceiveRing receive;
  SharedRing* shared = nullptr;
};

class CompletionRing {
 public:
  CompletionRing() = default;
  // `qps` finds a QP by the user index in its CQEs.
  CompletionRing(uint8_t* ring, uint32_t entries, uint32_t* record, QpRings* const* qps,
                 DataPathObserver* observer, DeviceState* device);

  WICK_INLINE bool Poll(Completion& completion) {
    for (;;) {
      const uint32_t index = consumed_;
      const fw::Cqe& cqe = Entry(index);
      const uint32_t last = LastWord(cqe, index);
      // The usual case: a new, uncompressed CQE of a successful request has all these bits clear.
      if ((last & Word(fw::Cqe()
                           .set_owner(true)
                           .set_format(fw::CqeFormat::kCompressed)
                           .set_opcode(fw::CqeOpcode::kInvalid))) == 0) [[likely]] {
        DmaReadBarrier();  // The rest of the entry is valid only once the owner bit is.
        TakeRequest(cqe, WithLastWord(last).wqe_counter(), completion);
        TakeResult(cqe, completion);
        return Consume(index);
      }
      if (!IsReady(index)) {
        if (observer_ == nullptr || !observer_->OnEmptyPoll() || !IsReady(index)) return false;
      }
      DmaReadBarrier();
      if (cqe.format() == fw::CqeFormat::kCompressed) [[unlikely]]
        Expand(index);
      if (Take(cqe, completion)) return Consume(index);
      Consume(index);
    }
  }

  // For a queue that reads its entries itself, and has none compressed.
  bool PollEntry(fw::Cqe& cqe);
  // Keeps a signature error for the key that its CQE names.
  [[gnu::cold]] void NoteSignatureError(const fw::Cqe& cqe) const;

  const uint32_t& consumed() const { return consumed_; }
  WICK_INLINE bool IsReady(uint32_t index) const {
    const fw::Cqe last = WithLastWord(LastWord(Entry(index), index));
    return !last.owner() && last.opcode() != fw::CqeOpcode::kInvalid;
  }

  // Drops the completions of a QP that the adapter has let go of.
  void Forget(uint32_t user_index);

 private:
  static constexpr size_t kUserIndexWord = 0x20 / 4, kLastWord = sizeof(fw::Cqe) / 4 - 1;

  WICK_INLINE fw::Cqe& Entry(uint32_t index) const { return ring_[index & mask_]; }

  // Hands the entry back to the adapter. It always gives true, for Poll to return.
  WICK_INLINE bool Consume(uint32_t index) {
    consumed_ = index + 1;
    DmaReadBarrier();  // The adapter may overwrite the entry as soon as the record passes it.
    StoreOnce(record_, fw::Be32((index + 1) & fw::kRingIndexMask));
    return true;
  }

  // Turns the compressed run that starts at an entry into ordinary entries, in their places.
  void Expand(uint32_t index);
  WICK_INLINE static uint32_t Word(const fw::Cqe& cqe) { return cqe.w[kLastWord]; }
  WICK_INLINE static fw::Cqe WithLastWord(uint32_t word) {
    fw::Cqe cqe;
    cqe.w[kLastWord] = word;
    return cqe;
  }
  // An entry's last dword, read once, with the owner bit clear if the entry is of this lap.
  WICK_INLINE uint32_t LastWord(const fw::Cqe& entry, uint32_t index) const {
    return LoadOnce<uint32_t>(&entry.w[kLastWord]) ^ (index & entries_) * owner_scale_;
  }

  // Remembers the last QP. That trades a load, which the processor would wait for, for a branch
  // that it predicts.
  WICK_INLINE QpRings& QpOf(const fw::Cqe& cqe) {
    if (cqe.w[kUserIndexWord] != recent_word_) [[unlikely]] {
      recent_word_ = cqe.w[kUserIndexWord];
      recent_ = qps_[cqe.user_index()];
    }
    return *recent_;
  }

  WICK_INLINE static Completion::Kind KindOf(fw::WqeOpcode opcode) {
    using enum fw::WqeOpcode;
    switch (opcode) {
      case kWrite:
      case kWriteImmediate: return Completion::Kind::kWrite;
      case kRead: return Completion::Kind::kRead;
      case kCompareSwap:
      case kMaskedCompareSwap: return Completion::Kind::kCompareSwap;
      case kFetchAdd:
      case kMaskedFetchAdd: return Completion::Kind::kFetchAdd;
      case kSetPsv:
      case kUmr: return Completion::Kind::kChangeKey;
      case kMemoryMove: return Completion::Kind::kCopy;
      default: return Completion::Kind::kSend;
    }
  }

  WICK_INLINE void TakeRequest(const fw::Cqe& cqe, uint16_t block, Completion& completion) {
    completion = {
        .id = QpOf(cqe).send.Complete(block), .qpn = cqe.qpn(), .kind = KindOf(cqe.wqe_opcode())};
  }

  WICK_INLINE void TakeReceive(const fw::Cqe& cqe, Completion& completion) {
    using enum fw::CqeOpcode;
    QpRings& qp = QpOf(cqe);
    const fw::CqeOpcode opcode = cqe.opcode();
    completion = {
        .id = qp.shared != nullptr ? qp.shared->Complete(cqe.wqe_counter()) : qp.receive.Complete(),
        .qpn = cqe.qpn(),
        .kind = opcode == kWriteImmediate ? Completion::Kind::kWriteReceived
                                          : Completion::Kind::kReceive,
        .source_qpn = cqe.source_qpn(),
        .source_lid = cqe.slid(),
        .has_grh = cqe.grh() != 0};
    if (opcode == kWriteImmediate || opcode == kSendImmediate)
      completion.immediate = cqe.immediate();
    if (opcode == kSendInvalidate) completion.invalidated_rkey = cqe.immediate();
  }

  WICK_INLINE static void TakeResult(const fw::Cqe& cqe, Completion& completion) {
    completion.timestamp = cqe.timestamp();
    completion.length = cqe.byte_cnt();
  }

  // False for an entry that is not for the program to see.
  WICK_INLINE bool Take(const fw::Cqe& cqe, Completion& completion) {
    using enum fw::CqeOpcode;
    const fw::CqeOpcode opcode = cqe.opcode();
    if (opcode >= kWriteImmediate && opcode <= kSendInvalidate) [[likely]] {
      TakeReceive(cqe, completion);
      TakeResult(cqe, completion);
      return true;
    }
    if (opcode == kRequest || opcode == kRequestError) {
      TakeRequest(cqe, cqe.wqe_counter(), completion);
    } else if (opcode == kReceiveError) {
      TakeReceive(cqe, completion);
    } else {
      if (opcode == kSignatureError) NoteSignatureError(cqe);
      return false;
    }
    if (opcode == kRequest) {
      TakeResult(cqe, completion);
      return true;
    }
    completion.syndrome = cqe.syndrome();
    completion.vendor_syndrome = cqe.vendor_syndrome();
    // A shared queue gives back a buffer that took a page fault, and the sender tries again.
    if (cqe.vendor_syndrome() != fw::VendorSyndrome::kPageFault ||
        cqe.syndrome() != fw::Syndrome::kRemoteAborted || opcode != kReceiveError ||
        recent_->shared == nullptr) {
      return true;
    }
    recent_->shared->PostLastAgain();
    return false;
  }

  fw::Cqe* ring_ = nullptr;
  uint32_t entries_ = 0, mask_ = 0;
  uint32_t owner_scale_ = 0;  // Moves an index's lap bit to the owner bit's place.
  uint32_t recent_word_ = ~0U;
  QpRings* recent_ = nullptr;
  uint32_t consumed_ = 0;
  uint32_t* record_ = nullptr;
  QpRings* const* qps_ = nullptr;
  DataPathObserver* observer_ = nullptr;
  DeviceState* device_ = nullptr;
};

}  // namespace wick::internal
