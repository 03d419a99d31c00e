#include "wick/internal/objects/management_queue.h"

#include "wick/internal/objects/qp_state.h"

namespace wick::internal {

absl::StatusOr<ManagementQueue> ManagementQueue::Create(const Device& device, const Pd& pd,
                                                        uint32_t number, QpOptions options) {
  WICK_ASSIGN_OR_RETURN(Cq receives, Cq::Create(device, {options.receive_depth}));
  WICK_ASSIGN_OR_RETURN(Cq sends, Cq::Create(device, {options.receive_depth}));
  options.transport = Transport::kUd;
  WICK_ASSIGN_OR_RETURN(
      auto qp, CreateQp({.pd = StateOf(pd),
                         .send_cq = StateOf(sends),
                         .receive_cq = StateOf(receives),
                         .management = number == 0 ? fw::ServiceType::kQp0 : fw::ServiceType::kQp1},
                        options));
  return ManagementQueue(std::move(receives), std::move(sends), std::move(qp));
}

absl::Status ManagementQueue::PostReceive(const Sge& buffer, uint64_t id) {
  return ToStatus(qp_->rings.receive.Post({&buffer, 1}, id));
}

void ManagementQueue::Send(const fw::AddressVector& to, Bytes message) {
  while (send_cq_.Poll()) {
  }
  (void)qp_->rings.send.Post(fw::WqeOpcode::kSend, kCanSendTo,
                             Inline(message.data(), message.size()), {}, to);
}

void ManagementQueue::OnEvent(const fw::Eqe& event) { qp_->device->Dispatch(event); }

}  // namespace wick::internal
