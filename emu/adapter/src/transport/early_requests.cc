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
  if (headers.operation() != Operation::kWriteOnly || !qp_.context.rwe() ||
      headers.length != packet.payload_size || headers.length > qp_.mtu()) {
    return false;
  }
  u8* const target =
      engine_.objects.keys.ResolveInPage(headers.rkey, headers.address, headers.length,
                                         {qp_.uses.pd.get(), qp_.number, right::kRemoteWrite});
  if (target != nullptr) Flatten(packet.payload, target);
  return target != nullptr;
}

void EarlyRequests::Execute(const Request& request) {
  request.packet.Visit([&](Packet packet) {
    TransportHeaders headers;
    ReadTransport(packet, headers);
    if (request.is_placed) {
      packet.payload = {};
      packet.payload_size = headers.length = 0;
    }
    qp_.responder.OnOffloadedRequest(packet, headers);
  });
}

void EarlyRequests::OnRequest(const Packet& packet, const TransportHeaders& headers) {
  const u32 psn = headers.bth.psn(), before = qp_.responder.expected_psn();
  if (const int32_t ahead = PsnDistance(psn, before); ahead > 0 && ahead < kMostAhead) {
    if (!by_psn_.contains(psn)) {
      TouchPayload(packet);
      const bool is_placed = Place(packet, headers);
      by_psn_.emplace(psn, Request{StoredPacket(packet), is_placed});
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
