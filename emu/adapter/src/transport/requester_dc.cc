// A DC initiator's connection, which follows the address in each WQE.
#include "transport/engine.h"
#include "transport/requester.h"

namespace wick::emu::internal {

WICK_COLD bool Requester::Connect(const fw::AddressVector& vector) {
  // What is outstanding must first be answered by the present target.
  if (next_ != oldest_ || link_ == DcLink::kConnecting) return false;
  if (link_ != DcLink::kMustAskAgain) {
    Disconnect();
    target_ = vector;
    qp_.Aim(PathOf(vector, engine_.port.is_ethernet()), dc::kUnassigned);
    qp_.dc_header = Dceth()
                        .set_direction(dc::kToTarget)
                        .set_source_qpn(qp_.number)
                        .set_dctn(vector.dqp())
                        .set_target_id(dc::kUnassigned)
                        .set_initiator_id(engine_.NextDcConnectionId());
    Start(unsent_psn_);
  }
  link_ = DcLink::kConnecting;
  if (qp_.ack_timeout != Time::zero()) timer_.Arm(engine_.core.now + qp_.ack_timeout);
  TransportHeaders headers;
  headers.bth = qp_.StartBth(Service::kDc, Operation::kConnect, next_psn_).set_ack_request(true);
  headers.connect_flags = dc::kConnectFlags;
  headers.dc_key = target_.dc_key();
  SendControl(headers);
  return false;
}

// Nothing answers it. If it is lost, the target keeps the connection until it needs the room.
void Requester::Disconnect() {
  if (std::exchange(link_, DcLink::kNone) != DcLink::kConnected) return;
  TransportHeaders headers;
  headers.bth = qp_.StartBth(Service::kDc, Operation::kDisconnect, unsent_psn_);
  SendControl(headers);
}

void Requester::SendControl(TransportHeaders& headers) {
  Packet packet;
  packet.payload_size = 0;
  qp_.SendToPeer(headers, packet);
}

WICK_COLD void Requester::OnLinkAnswer(const Packet& packet) {
  TransportHeaders headers;
  ReadTransport(packet, headers);
  if (headers.operation() != Operation::kAck || headers.bth.psn() != oldest_psn_) return;
  if (headers.syndrome == aeth::kConnected && link_ != DcLink::kConnected) {
    link_ = DcLink::kConnected;
    qp_.dc_header.set_target_id(headers.dc.target_id());
    qp_.Aim(qp_.context.primary_address_path(), headers.dc.source_qpn());
    Start(PsnAdd(oldest_psn_, 1));
    retries_ = 0;
  } else if (headers.syndrome == aeth::kNotConnected && link_ == DcLink::kConnected &&
             retries_ == 0 && unacked_psn_ == oldest_psn_) {
    // The target has dropped the connection, so connect again. That is safe only before any retry,
    // after which the request might have been carried out already.
    link_ = DcLink::kNone;
    Rewind();
  } else {
    return;
  }
  timer_.Cancel();
  engine_.scheduler.MarkReady(qp_);
}

}  // namespace wick::emu::internal
