// The requester's way with short WQEs. It sends the same packets and writes the same completions as
// its way with all others, but asks only once for a whole run what cannot change within one.
#include "transport/engine.h"
#include "transport/requester.h"

namespace wick::emu::internal {

// No read holds later requests back, nothing is being sent again, and no ring's worth of single
// packets could close the window of PSNs.
bool Requester::MaySendShort() const {
  return short_word_ != 0 && awaiting_data_ == 0 && next_wqe_psn_ == unsent_psn_ &&
         ((unsent_psn_ - oldest_psn_) & kPsnMask) < kPsnWindow - UINT16_MAX;
}

template <fw::WqeOpcode kOpcode>
WICK_INLINE bool Requester::Match(ShortWqe<kOpcode>& wqe, const u8* block, u16 index) const {
  return wqe.Match(block, short_word_, index, qp_.mtu());
}

template <fw::WqeOpcode kOpcode>
WICK_INLINE Requester::Summary Requester::Summarize(const ShortWqe<kOpcode>& wqe) {
  return {.packets = 1,
          .length = wqe.length(),
          .opcode = kOpcode,
          .blocks = 1,
          .signaled = wqe.signaled()};
}

// Null leaves the key's fault, or a buffer in several pieces, to the decoder's way.
template <fw::WqeOpcode kOpcode>
WICK_INLINE const u8* Requester::FindPayload(const ShortWqe<kOpcode>& wqe) {
  if (wqe.is_inline()) return wqe.inline_bytes();
  return engine_.objects.keys.ResolveInPage(wqe.buffer().lkey(), wqe.buffer().addr(), wqe.length(),
                                            {qp_.uses.pd.get(), qp_.number, right::kLocalRead});
}

// False if the packet was looped back, and has failed this very QP.
WICK_INLINE bool Requester::AfterShortPacket() {
  if (qp_.state != fw::QpState::kRts) [[unlikely]]
    return false;
  ++next_;
  next_wqe_psn_ = next_psn_;
  --engine_.scheduler.budget;
  return true;
}

template <fw::WqeOpcode kOpcode>
WICK_INLINE bool Requester::SendShortAs(const u8* block, u32 more) {
  ShortWqe<kOpcode> wqe;
  if (!Match(wqe, block, next_)) return false;
  const u8* bytes = FindPayload(wqe);
  if (bytes == nullptr) return false;
  Bytes piece(bytes, wqe.length());
  Packet packet;
  packet.payload = {&piece, 1};
  packet.payload_size = wqe.length();

  constexpr bool kIsWrite = ShortWqe<kOpcode>::kIsWrite;
  TransportHeaders headers;
  headers.bth =
      qp_.StartBth(Service::kRc, kIsWrite ? Operation::kWriteOnly : Operation::kSendOnly, next_psn_)
          .set_solicited(wqe.solicited())
          .set_ack_request(true);
  if constexpr (kIsWrite) {
    headers.address = wqe.remote().raddr();
    headers.rkey = wqe.remote().rkey();
    headers.length = wqe.length();
  }
  if (next_ == oldest_) oldest_summary_ = Summarize(wqe);
  unsent_psn_ = next_psn_ = PsnAdd(next_psn_, 1);
  qp_.SendToPeer(headers, packet);
  if (!AfterShortPacket()) return true;
  AwaitAnswer();
  if (more == 0 || !qp_.has_short_cut()) return true;

  // That packet is now the template for the rest.
  u8* const psn_place = packet.header + packet.transport_offset + sizeof(Bth) - sizeof(u32);
  for (; more != 0 && engine_.scheduler.budget > 0 && wqe.MatchNext(next_); --more) {
    if ((bytes = FindPayload(wqe)) == nullptr) break;
    piece = {bytes, wqe.length()};
    const u32 psn_word = Bth().set_ack_request(true).set_psn(next_psn_).w[2];
    if constexpr (kIsWrite) {
      // A RETH starts as a remote segment does. All goes in one store, since a load that spans
      // several would stall.
      using Words [[gnu::vector_size(16)]] = u32;
      const fw::RemoteSegment remote = wqe.remote();
      Store(psn_place, Words{psn_word, remote.w[0], remote.w[1], remote.w[2]});
    } else {
      Store(psn_place, psn_word);
    }
    unsent_psn_ = next_psn_ = PsnAdd(next_psn_, 1);
    qp_.SendLikeLast(packet);
    if (!AfterShortPacket()) break;
  }
  return true;
}

WICK_INLINE bool Requester::SendShort(const u8* block, u32 more) {
  return fw::Load<fw::ControlSegment>(block).opcode() == fw::WqeOpcode::kWrite
             ? SendShortAs<fw::WqeOpcode::kWrite>(block, more)
             : SendShortAs<fw::WqeOpcode::kSend>(block, more);
}

void Requester::SendShortRun() {
  auto& copy = engine_.blueflame;
  while (engine_.scheduler.budget > 0 && next_ != posted_ && qp_.state == fw::QpState::kRts) {
    const bool is_copied = copy.qp == &qp_ && copy.index == next_;
    const u8* block = is_copied ? copy.bytes : queue_.BlockAt(next_);
    const u32 later = static_cast<u16>(posted_ - next_) - 1;
    const u32 more = later == 0 || is_copied ? 0 : std::min(later, queue_.BlocksAfter(next_));
    if (block == nullptr || !SendShort(block, more)) return;
    if (is_copied) {
      copy.qp = nullptr;
      ++engine_.core.counters.blueflame_wqes;
    }
  }
}

bool Requester::SendAtOnce(const u8* copy) {
  const u16 end = next_ + 1;
  u16 record = 0;
  if (next_ != posted_ || !IsFreeToSend() || !MaySendShort() || !queue_.ReadRecord(record) ||
      record != end || static_cast<u16>(end - oldest_) > queue_.blocks()) {
    return false;
  }
  posted_ = end;
  if (!SendShort(copy, /*more=*/0)) {
    posted_ = next_;
    return false;
  }
  ++engine_.core.counters.blueflame_wqes;
  return true;
}

template <fw::WqeOpcode kOpcode>
WICK_INLINE bool Requester::CompleteShortAs(const u8* block, u32 more) {
  ShortWqe<kOpcode> wqe;
  if (!Match(wqe, block, oldest_)) return false;
  const fw::Cqe like = CqeOf(Summarize(wqe));
  do {
    oldest_psn_ = unacked_psn_ = PsnAdd(oldest_psn_, 1);
    const u16 index = oldest_++;
    ++qp_.counters->sent;
    if (wqe.signaled()) {
      fw::Cqe cqe = like;
      qp_.PushCqe(*qp_.uses.send_cq, cqe.set_wqe_counter(index), {});
      if (qp_.state != fw::QpState::kRts) break;
    }
  } while (more-- != 0 && wqe.MatchNext(oldest_));
  return true;
}

void Requester::CompleteShortRun(u32 before_psn) {
  if (short_word_ == 0 || oldest_psn_ != unacked_psn_) return;
  while (unacked_psn_ != before_psn && oldest_ != posted_ && qp_.state == fw::QpState::kRts) {
    const u8* block = queue_.BlockAt(oldest_);
    const u32 answered =
        std::min<u32>((before_psn - unacked_psn_) & kPsnMask, static_cast<u16>(posted_ - oldest_));
    const u32 more = std::min(answered - 1, queue_.BlocksAfter(oldest_));
    if (block == nullptr || !(fw::Load<fw::ControlSegment>(block).opcode() == fw::WqeOpcode::kWrite
                                  ? CompleteShortAs<fw::WqeOpcode::kWrite>(block, more)
                                  : CompleteShortAs<fw::WqeOpcode::kSend>(block, more))) {
      return;
    }
  }
}

}  // namespace wick::emu::internal
