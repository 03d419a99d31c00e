#include "wick/internal/shared_fabric/fabric_memory.h"

#include "whole_file.h"
#include "wick/status_macros.h"

namespace wick::emu::internal {

absl::StatusOr<std::unique_ptr<FabricMemory>> FabricMemory::Map(const ServiceClient& service) {
  WICK_ASSIGN_OR_RETURN(auto subnet, SharedSubnet::Map(service));
  WICK_ASSIGN_OR_RETURN(const Message reply,
                        service.Exchange(Message::Of(message::MapDirectory{})));
  WICK_RETURN_IF_ERROR(reply.ExpectFds(1));
  WICK_ASSIGN_OR_RETURN(auto directory, MapWholeFile(reply.fds[0]));
  return std::unique_ptr<FabricMemory>(new FabricMemory(std::move(directory), std::move(subnet)));
}

absl::Status FabricMemory::CheckPort(uint32_t port_id) const {
  WICK_RETURN_IF_ERROR(directory().CheckPort(port_id));
  return subnet_ ? subnet_->CheckPort(port_id) : absl::OkStatus();
}

const PhysicalLayer& FabricMemory::CableOf(uint32_t port_id) const {
  return is_ethernet() ? directory().StationOf(wick::internal::PhysicalPortId(port_id)).cable
                       : subnet_->ports[subnet_->PortOf(port_id)].physical;
}

bool FabricMemory::IsRemoved(uint32_t port_id) const {
  return directory().StationOf(wick::internal::PhysicalPortId(port_id)).is_removed();
}

}  // namespace wick::emu::internal
