#include "reduction/switch_qp.h"

#include "wick/emu/route.h"
#include "wick/internal/net/reduction_messages.h"
#include "wick/internal/wire/pieces.h"

namespace wick::emu::internal {
namespace {

// The wait doubles with each retry, so the QP gives up after eight seconds.
constexpr Time kFirstTimeout = 1ms;
constexpr u32 kMostRetries = 12;

}  // namespace

void SwitchQp::Send(TransportHeaders& headers, Operation operation, u32 psn, Bytes payload) const {
  Packet packet{};
  packet.payload = {&payload, payload.empty() ? 0U : 1U};
  packet.payload_size = payload.size();
  RouteHeader({.dlid = peer_.lid, .slid = own_.lid}).CopyTo(packet);
  headers.bth = Bth()
                    .set_opcode(MakeOpcode(Service::kRc, operation))
                    .set_migrated(true)
                    .set_pkey(0xffff)
                    .set_dest_qpn(peer_.qpn)
                    .set_ack_request(operation != Operation::kAck)
                    .set_psn(psn);
  WriteTransport(headers, packet);
  SealRoute(packet);
  send_(packet);
}

void SwitchQp::SendRequest(size_t index) const {
  TransportHeaders headers;
  Send(headers, Operation::kSendOnly, PsnAdd(oldest_psn_, index), unacknowledged_[index]);
}

void SwitchQp::Answer(u8 syndrome, u32 psn) const {
  TransportHeaders headers;
  headers.syndrome = syndrome;
  headers.msn = messages_ & kPsnMask;
  Send(headers, Operation::kAck, psn, {});
}

void SwitchQp::Post(Time now, Message message) {
  if (unacknowledged_.empty()) deadline_ = now + kFirstTimeout;
  unacknowledged_.push_back(std::move(message));
  SendRequest(unacknowledged_.size() - 1);
}

void SwitchQp::Retry(Time now) {
  deadline_ = ++retries_ <= kMostRetries ? now + kFirstTimeout * (1 << retries_) : kNever;
  if (deadline_ == kNever) return;
  for (size_t index = 0; index < unacknowledged_.size(); ++index) SendRequest(index);
}

void SwitchQp::OnPacket(Time now, const Packet& packet) {
  TransportHeaders headers;
  ReadTransport(packet, headers);
  if (headers.service() != Service::kRc || ParseRoute(packet).slid != peer_.lid) return;
  headers.operation() == Operation::kAck ? OnAnswer(now, headers) : OnRequest(packet, headers);
}

void SwitchQp::OnRequest(const Packet& packet, const TransportHeaders& headers) {
  const int32_t ahead = PsnDistance(headers.bth.psn(), expected_psn_);
  if (ahead < 0) return Answer(aeth::kNoCredits, PsnAdd(expected_psn_, kPsnMask));
  if (ahead > 0) {
    if (!std::exchange(is_gap_reported_, true)) Answer(aeth::kSequenceNak, expected_psn_);
    return;
  }
  if (headers.operation() != Operation::kSendOnly ||
      packet.payload_size < sizeof(wick::internal::reduction::Header) ||
      received.size() >= wick::internal::reduction::kWindow) {
    return Answer(aeth::kInvalidRequestNak, expected_psn_);
  }
  Flatten(packet.payload, received.emplace_back(packet.payload_size).data());
  is_gap_reported_ = false;
  ++messages_;
  Answer(aeth::kNoCredits, std::exchange(expected_psn_, PsnAdd(expected_psn_, 1)));
}

void SwitchQp::OnAnswer(Time now, const TransportHeaders& headers) {
  const bool is_ack = (headers.syndrome & aeth::kKindMask) == aeth::kAck;
  const int32_t done = PsnDistance(headers.bth.psn(), oldest_psn_) + (is_ack ? 1 : 0);
  if (done < 0 || static_cast<size_t>(done) > unacknowledged_.size()) return;
  if (done > 0) {
    unacknowledged_.erase(unacknowledged_.begin(), unacknowledged_.begin() + done);
    oldest_psn_ = PsnAdd(oldest_psn_, done);
    retries_ = 0;
    deadline_ = unacknowledged_.empty() ? kNever : now + kFirstTimeout;
  }
  if (headers.syndrome == aeth::kSequenceNak && !unacknowledged_.empty()) Retry(now);
}

}  // namespace wick::emu::internal
