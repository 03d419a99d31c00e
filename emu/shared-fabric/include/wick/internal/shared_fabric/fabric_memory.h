// A fabric's shared memory, for one who looks at it without taking a seat.
#pragma once

#include "wick/internal/shared_fabric/shared_subnet.h"

namespace wick::emu::internal {

class FabricMemory {
 public:
  static absl::StatusOr<std::unique_ptr<FabricMemory>> Map(const ServiceClient& service);

  Directory& directory() const { return *reinterpret_cast<Directory*>(directory_.bytes()); }
  bool is_ethernet() const { return directory().link == LinkType::kRoce; }
  // Null on Ethernet without a topology.
  SharedSubnet* subnet() const { return subnet_.get(); }
  // Says why a port cannot be used.
  absl::Status CheckPort(uint32_t port_id) const;
  // The fabric must have that port.
  const PhysicalLayer& CableOf(uint32_t port_id) const;
  bool IsRemoved(uint32_t port_id) const;

 private:
  FabricMemory(wick::internal::Mapping directory, std::unique_ptr<SharedSubnet> subnet)
      : directory_(std::move(directory)), subnet_(std::move(subnet)) {}

  wick::internal::Mapping directory_;
  std::unique_ptr<SharedSubnet> subnet_;
};

}  // namespace wick::emu::internal
