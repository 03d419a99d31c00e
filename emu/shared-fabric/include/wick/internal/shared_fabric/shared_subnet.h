// The subnet of a fabric across processes, as one of them has it mapped. An Ethernet fabric with a
// topology has one too, for its cables and routes.
#pragma once

#include "wick/internal/network/subnet.h"
#include "wick/internal/os/mapping.h"
#include "wick/internal/shared_fabric/messages.h"

namespace wick::emu::internal {

class SharedSubnet final : public Subnet {
 public:
  static absl::StatusOr<std::unique_ptr<SharedSubnet>> Create(const Topology& topology);
  // Asks the service for it. Null on Ethernet without a topology.
  static absl::StatusOr<std::unique_ptr<SharedSubnet>> Map(const ServiceClient& service);

  // Fails unless the topology has that node, and a cable for that port of it.
  absl::Status CheckPort(u32 port_id) const;

  UniqueFd memory;  // Only its creator keeps it.

 private:
  template <class... Args>
  explicit SharedSubnet(wick::internal::Mapping mapping, const Args&... args)
      : Subnet(mapping.bytes(), args...), mapping_(std::move(mapping)) {}

  wick::internal::Mapping mapping_;
};

}  // namespace wick::emu::internal
