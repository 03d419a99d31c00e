#include "transport/early_requests.h"

#include "transport/engine.h"

namespace wick::emu::internal {
namespace {

constexpr int32_t kMostAhead = 1024;
constexpr Time kPatience = 100us;

}  // namespace

EarlyRequests::EarlyRequests(Engine& engine, Qp& qp)
    : engine_(engine), qp_(qp), timer_(engine.core.timers, [this] { OnTimer(); }) {}

bool EarlyRequests::Place(const Packet& packet, const TransportHeaders& headers) {
  if ((headers.traits() & trait::kWrite) == 0 || !qp_.context.rwe() || qp_.responder.is_failing())
    return false;
  const auto offset_in = [&](const Write& write) {
    return u64{(headers.bth.psn() - write.first_psn) & kPsnMask} << qp_.mtu_shift;
  };
  const auto write = std::ranges::find_if(
      writes_, [&](const Write& each) { return offset_in(each) < each.length; });
  if (write == writes_.end()) return false;
  const u64 offset = offset_in(*write);
  if (packet.payload_size != std::min<u64>(qp_.mtu(), write->length - offset)) return false;
  SpanList& target = engine_.incoming;
  target.Clear();
  // A key that transforms its bytes needs them in order.
  if (engine_.objects.keys.Resolve(write->rkey, write->address + offset, packet.payload_size,
                                   {qp_.uses.pd.get(), qp_.number, right::kRemoteWrite},
                                   target) != KeyFault::kNone ||
      target.has_stages() || engine_.core.dma.is_observed()) {
    return false;
  }
  target.Fill(packet.payload);
  return true;
}

void EarlyRequests::NoteWrite(const TransportHeaders& headers) {
  const u32 expected = qp_.responder.expected_psn(), psn = headers.bth.psn();
  std::erase_if(writes_, [&](const Write& each) {
    return each.first_psn == psn ||
           PsnDistance(PsnAdd(each.first_psn, qp_.PacketsFor(each.length)), expected) <= 0;
  });
  writes_.push_back({psn, headers.address, headers.rkey, headers.length});
}

// A packet that has been placed keeps its size, and passes all checks with no bytes to store.
void EarlyRequests::Execute(const Request& request) {
  request.packet.Visit([&](Packet packet) {
    TransportHeaders headers;
    ReadTransport(packet, headers);
    packet.payload_size += request.placed_bytes;
    qp_.responder.OnOffloadedRequest(packet, headers);
  });
}

void EarlyRequests::OnRequest(const Packet& packet, const TransportHeaders& headers) {
  const u32 psn = headers.bth.psn(), before = qp_.responder.expected_psn();
  const int32_t ahead = PsnDistance(psn, before);
  const bool starts_write = (~headers.traits() & (trait::kWrite | trait::kFirst)) == 0;
  if (starts_write && ahead >= 0 && ahead < kMostAhead) NoteWrite(headers);
  if (ahead > 0 && ahead < kMostAhead) {
    if (!by_psn_.contains(psn)) {
      TouchPayload(packet);
      Packet kept = packet;
      if (Place(packet, headers)) {
        kept.payload = {};
        kept.payload_size = 0;
      }
      by_psn_.emplace(psn, Request{StoredPacket(kept), packet.payload_size - kept.payload_size});
      ++engine_.core.counters.early_packets;
    }
    if (!timer_.armed()) timer_.Arm(engine_.core.now + kPatience);
    return;
  }
  // A copy may be left from a turn at which the QP was not ready for it.
  by_psn_.erase(psn);
  qp_.responder.OnOffloadedRequest(packet, headers);
  while (qp_.can_receive()) {
    const auto next = by_psn_.find(qp_.responder.expected_psn());
    if (next == by_psn_.end()) break;
    const u32 taken = next->first;
    Execute(next->second);
    by_psn_.erase(taken);
  }
  if (qp_.responder.expected_psn() == before) return;
  by_psn_.empty() ? timer_.Cancel() : timer_.Arm(engine_.core.now + kPatience);
}

// To the responder, a request that is ahead is the cause for a NAK.
void EarlyRequests::OnTimer() {
  std::erase_if(by_psn_, [&](const auto& each) {
    return PsnDistance(each.first, qp_.responder.expected_psn()) <= 0;
  });
  if (!by_psn_.empty() && qp_.can_receive() && !engine_.core.halted())
    Execute(by_psn_.begin()->second);
}

}  // namespace wick::emu::internal
