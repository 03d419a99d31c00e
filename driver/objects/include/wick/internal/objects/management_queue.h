// QP 0 or QP 1, with its CQs: a UD QP for management datagrams, which the public Qp cannot be.
#pragma once

#include "wick/driver/qp.h"

namespace wick::internal {

class ManagementQueue {
 public:
  // `number` is 0 or 1. Of the options, it takes the depths, the inline size and the Q_Key.
  static absl::StatusOr<ManagementQueue> Create(const Device& device, const Pd& pd, uint32_t number,
                                                QpOptions options);

  absl::Status PostReceive(const Sge& buffer, uint64_t id);
  // If the send queue is full, the message is lost, as on a wire.
  void Send(const fw::AddressVector& to, Bytes message);
  // For a caller who has diverted the device's events: one about `receive_cq`.
  void OnEvent(const fw::Eqe& event);

  Cq receive_cq;

 private:
  ManagementQueue(Cq receives, Cq sends, std::shared_ptr<QpState> qp)
      : receive_cq(std::move(receives)), send_cq_(std::move(sends)), qp_(std::move(qp)) {}

  Cq send_cq_;
  std::shared_ptr<QpState> qp_;
};

}  // namespace wick::internal
