// An Ethernet card's two ports as one, so that RDMA goes on when either loses its link.
#pragma once

#include <memory>

#include "wick/driver/qp.h"

namespace wick {

enum class BondMode : uint8_t {
  kActiveBackup,  // One port carries all, until its link fails.
  kHashed,        // Each QP has a port, and all move to the other if one fails.
};

// All QPs belong to the first port's device, and have its address. One thread at a time may use it.
class Bond {
 public:
  // Takes the two functions of one card, in order. Under DevX the kernel's bonding does all this.
  static absl::StatusOr<Bond> Create(const Device& first, const Device& second, BondMode mode);
  Bond(Bond&&) noexcept;
  Bond& operator=(Bond&&) noexcept;
  ~Bond();

  const Device& device() const;
  // Looks at both links, and moves traffic off one that is down. Until then it is lost, and RC
  // sends it again. Call this on a port's event, or every 100 ms.
  absl::Status Progress();

  // Ports count from 1. The QP must be connected, and keeps its affinity while its port is down.
  absl::Status SetAffinity(const Qp& qp, uint8_t port) const;
  // The port that now sends for the QPs with this affinity.
  uint8_t PortFor(uint8_t affinity) const;

 private:
  struct State;
  explicit Bond(std::unique_ptr<State> state);

  std::unique_ptr<State> state_;
};

}  // namespace wick
