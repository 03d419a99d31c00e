#include "wick/internal/shared_fabric/fabric_memory.h"

#include "wick/status_macros.h"

namespace wick::emu::internal {

absl::StatusOr<std::unique_ptr<FabricMemory>> FabricMemory::Map(const ServiceClient& service) {
  WICK_ASSIGN_OR_RETURN(auto subnet, SharedSubnet::Map(service));
  WICK_ASSIGN_OR_RETURN(const Message reply,
                        service.Exchange(Message::Of(message::MapDirectory{})));
  if (reply.fds.empty()) {
    return absl::ResourceExhaustedError("too many files are open; see 'ulimit -n'");
  }
  WICK_ASSIGN_OR_RETURN(auto directory,
                        wick::internal::Mapping::Shared(reply.fds[0].get(), 0, sizeof(Directory),
                                                        "the fabric's shared memory"));
  return std::unique_ptr<FabricMemory>(new FabricMemory(std::move(directory), std::move(subnet)));
}

const PhysicalLayer& FabricMemory::CableOf(uint32_t port_id) const {
  return subnet_ ? subnet_->ports[subnet_->PortOf(port_id)].physical
                 : directory().StationOf(wick::internal::PhysicalPortId(port_id)).cable;
}

bool FabricMemory::IsRemoved(uint32_t port_id) const {
  return directory().StationOf(wick::internal::PhysicalPortId(port_id)).is_removed();
}

}  // namespace wick::emu::internal
