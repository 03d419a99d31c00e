#include "monitor/buffer_checker.h"

#include <isa-l/crc.h>

#include "wick/internal/adapter/kindnesses.h"

namespace wick::emu::internal {
namespace {

bool Names(SegmentList list, u32 key) {
  for (u32 i = 0; i < list.count; ++i) {
    const u8* at = list.bytes + size_t{i} * fw::kSegmentBytes;
    const auto header = fw::Load<fw::InlineHeader>(at);
    const u32 lkey = fw::Load<fw::DataSegment>(at).lkey();
    if (header.is_inline() && !list.is_receive) {
      i += fw::InlineSegments(header.byte_count()) - 1;
    } else if (lkey == key || lkey == fw::kEndOfListKey) {
      return lkey == key;
    }
  }
  return false;
}

// Whether a posted receive names the key. The queue is a copy, since walking it uses it up.
bool HasReceiveOf(ReceiveQueue queue, u32 key) {
  ReceiveWqe wqe;
  for (u32 left = std::min<u32>(queue.Available(), queue.size()); left > 0; --left) {
    if (queue.Fetch(queue.Take(), wqe) && Names(wqe.segments, key)) return true;
  }
  return false;
}

}  // namespace

bool BufferChecker::Load(const Qp& qp, u16 index, WqeBytes& bytes, SendWqe& wqe) const {
  if (!qp.requester.queue().Fetch(index, bytes)) return false;
  wqe = {bytes.bytes, bytes.control(), qp.service};
  return Decode(wqe, qp.number, index) == nullptr;
}

std::optional<u32> BufferChecker::SumOf(const Qp& qp, const SendWqe& wqe) {
  constexpr u64 kStep = 64 << 10;
  if ((wqe.kind & (trait::kSend | trait::kWrite)) == 0 || wqe.length == 0 ||
      wqe.length > qp.max_message ||
      (wqe.pieces == 1 && fw::Load<fw::InlineHeader>(wqe.data.bytes).is_inline())) {
    return std::nullopt;
  }
  const bool spares_tail = wqe.kind == trait::kWrite &&
                           wqe.length > kindness::kUncheckedTailBytes &&
                           !engine_.core.config.options.check_last_word;
  const u64 length = wqe.length - (spares_tail ? kindness::kUncheckedTailBytes : 0);
  u32 sum = 0;
  for (u64 done = 0; done < length; done += kStep) {
    pieces_.Clear();
    if (engine_.objects.keys.Resolve(wqe.data, done, std::min(kStep, length - done),
                                     {qp.uses.pd.get(), qp.number, right::kLocalRead},
                                     pieces_) != KeyFault::kNone) {
      return std::nullopt;
    }
    for (const Bytes piece : pieces_.view()) sum = crc32_gzip_refl(sum, piece.data(), piece.size());
  }
  return sum;
}

// An unsignalled request is left alone: a program may know by its peer's answer that it is done.
void BufferChecker::OnDoorbell(const Qp& qp) {
  u16 posted = 0;
  if (qp.state != fw::QpState::kRts || !qp.requester.queue().ReadRecord(posted)) return;
  Watch& watch = watches_[qp.number];
  WqeBytes bytes;
  SendWqe wqe;
  // Earlier work may yet fill a buffer, or give a key its memory.
  const auto has_earlier = [&](u16 index) {
    return wqe.control.fence() != fw::Fence::kNone && index != qp.requester.oldest_index();
  };
  for (u16 left = posted - watch.next; left != 0 && left <= qp.requester.queue().blocks();
       left = posted - watch.next) {
    const u16 index = watch.next;
    if (!Load(qp, index, bytes, wqe) || wqe.blocks > left) break;
    watch.next += wqe.blocks;
    if (!wqe.control.signaled() || has_earlier(index)) continue;
    if (const auto sum = SumOf(qp, wqe)) watch.sums.emplace_back(index, *sum);
  }
  watch.next = posted;
}

void BufferChecker::OnCompleted(const Qp& qp, u16 index) {
  auto& sums = watches_[qp.number].sums;
  if (sums.empty() || sums.front().first != index) return;
  const u32 before = sums.front().second;
  sums.pop_front();
  WqeBytes bytes;
  SendWqe wqe;
  if (!Load(qp, index, bytes, wqe) || SumOf(qp, wqe).value_or(before) == before) return;
  engine_.core.Violation({"QP", qp.number},
                         "the buffer of send WQE %d changed while it was in flight, so %s may have "
                         "got either version, or parts of both",
                         index, qp.is_datagram() ? "its receiver" : qp.PeerName());
}

std::optional<u16> BufferChecker::FindSend(const Qp& qp, u32 key) const {
  WqeBytes bytes;
  SendWqe wqe;
  u16 index = qp.requester.oldest_index();
  for (int left = static_cast<u16>(qp.requester.posted_index() - index);
       left > 0 && Load(qp, index, bytes, wqe); left -= wqe.blocks, index += wqe.blocks) {
    if (wqe.kind != 0 && Names(wqe.data, key)) return index;
  }
  return std::nullopt;
}

void BufferChecker::BeforeDestroying(const Mkey& key) const {
  const u32 lkey = key.number << 8 | key.variant;
  const Core& core = engine_.core;
  const SharedReceiveQueue* last_shared = nullptr;
  engine_.objects.qps.ForEach([&](const Qp& qp) {
    if (qp.state == fw::QpState::kReset || qp.state == fw::QpState::kError) return;
    const SharedReceiveQueue* shared = qp.uses.srq.get();
    if (const auto index = FindSend(qp, lkey)) {
      core.Violation({"key", lkey}, "it was deregistered while send WQE %d of QP %#x was in flight",
                     *index, qp.number);
    } else if (qp.is_datagram()) {
      // A program cannot know when the last datagram has come, and UCX frees such receives' memory
      // first.
      return;
    } else if ((qp.own_receives && HasReceiveOf(*qp.own_receives, lkey)) ||
               (shared != nullptr && std::exchange(last_shared, shared) != shared &&
                HasReceiveOf(shared->queue, lkey))) {
      core.Violation({"key", lkey}, "it was deregistered while a receive for QP %#x still named it",
                     qp.number);
    }
  });
}

}  // namespace wick::emu::internal
