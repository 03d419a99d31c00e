// The subnet of a fabric across processes, as one of them has it mapped.
#pragma once

#include "wick/internal/network/subnet.h"
#include "wick/internal/shared_fabric/messages.h"

namespace wick::emu::internal {

class SharedSubnet final : public Subnet {
 public:
  static absl::StatusOr<std::unique_ptr<SharedSubnet>> Create(const Topology& topology);
  // Asks the service for it. Null if the fabric is Ethernet.
  static absl::StatusOr<std::unique_ptr<SharedSubnet>> Map(const ServiceClient& service);
  ~SharedSubnet();

  absl::Status CheckNode(u32 node) const;

  UniqueFd memory;  // Only its creator keeps it.

 private:
  template <class... Args>
  explicit SharedSubnet(MutableBytes mapping, const Args&... args)
      : Subnet(mapping.data(), args...), mapping_(mapping) {}

  MutableBytes mapping_;
};

}  // namespace wick::emu::internal
