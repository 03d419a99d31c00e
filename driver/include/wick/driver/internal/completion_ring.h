// The polling side of the data path.
#pragma once

#include "wick/driver/internal/receive_ring.h"
#include "wick/driver/internal/send_ring.h"
#include "wick/fw/cqe.h"

namespace wick::internal {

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
                 DataPathObserver* observer);

  WICK_INLINE std::optional<Completion> Poll() {
    const uint32_t index = consumed_;
    if (!IsReady(index)) {
      if (observer_ == nullptr) [[likely]] return std::nullopt;
      observer_->OnEmptyPoll();
      if (!IsReady(index)) return std::nullopt;
    }
    DmaReadBarrier();  // The rest of the entry is valid only once the owner bit is.
    const Completion completion = Take(Entry(index));
    consumed_ = index + 1;
    DmaReadBarrier();  // The adapter may overwrite the entry as soon as the record passes it.
    StoreOnce(record_, fw::Be32((index + 1) & 0xffffff));
    return completion;
  }

  uint32_t consumed() const { return consumed_; }
  WICK_INLINE bool IsReady(uint32_t index) const {
    constexpr size_t kLast = sizeof(fw::Cqe) / 4 - 1;
    fw::Cqe cqe;
    cqe.w[kLast] = LoadOnce<uint32_t>(&Entry(index).w[kLast]);
    return cqe.owner() == ((index & entries_) != 0) && cqe.opcode() != fw::CqeOpcode::kInvalid;
  }

  // Drops the completions of a QP that the adapter has let go of.
  void Forget(uint32_t user_index);

 private:
  WICK_INLINE fw::Cqe& Entry(uint32_t index) const { return ring_[index & (entries_ - 1)]; }

  WICK_INLINE static Completion::Kind KindOf(fw::WqeOpcode opcode) {
    using enum fw::WqeOpcode;
    switch (opcode) {
      case kWrite:
      case kWriteImmediate: return Completion::Kind::kWrite;
      case kRead: return Completion::Kind::kRead;
      case kCompareSwap: return Completion::Kind::kCompareSwap;
      case kFetchAdd: return Completion::Kind::kFetchAdd;
      default: return Completion::Kind::kSend;
    }
  }

  WICK_INLINE Completion Take(const fw::Cqe& cqe) {
    using enum fw::CqeOpcode;
    QpRings& qp = *qps_[cqe.user_index()];
    const fw::CqeOpcode opcode = cqe.opcode();
    Completion completion{.qpn = cqe.qpn()};
    if (opcode == kRequest || opcode == kRequestError) {
      completion.id = qp.send.Complete(cqe.wqe_counter());
      completion.kind = KindOf(cqe.wqe_opcode());
    } else {
      completion.id =
          qp.shared != nullptr ? qp.shared->Complete(cqe.wqe_counter()) : qp.receive.Complete();
      completion.kind = opcode == kWriteImmediate ? Completion::Kind::kWriteReceived
                                                  : Completion::Kind::kReceive;
      if (opcode == kWriteImmediate || opcode == kSendImmediate) {
        completion.immediate = cqe.immediate();
      }
      completion.source_qpn = cqe.source_qpn();
      completion.source_lid = cqe.slid();
      completion.has_grh = cqe.grh() != 0;
    }
    if (opcode >= kRequestError) [[unlikely]] {
      completion.syndrome = cqe.syndrome();
      completion.vendor_syndrome = cqe.vendor_syndrome();
    } else {
      completion.timestamp = cqe.timestamp();
      completion.length = cqe.byte_cnt();
    }
    return completion;
  }

  fw::Cqe* ring_ = nullptr;
  uint32_t entries_ = 0;
  uint32_t consumed_ = 0;
  uint32_t* record_ = nullptr;
  QpRings* const* qps_ = nullptr;
  DataPathObserver* observer_ = nullptr;
};

}  // namespace wick::internal
