#include "subnet_service.h"

#include "wick/internal/network/manager.h"
#include "wick/status_macros.h"

namespace wick::emu::internal {

absl::StatusOr<std::unique_ptr<SubnetService>> SubnetService::Create(const Topology& topology,
                                                                     bool has_manager, u32 lmc,
                                                                     Directory& directory,
                                                                     PortAgent& agent) {
  WICK_ASSIGN_OR_RETURN(auto subnet, SharedSubnet::Create(topology));
  if (has_manager) StartManager(*subnet, lmc);
  return std::unique_ptr<SubnetService>(new SubnetService(std::move(subnet), directory, agent));
}

SubnetService::SubnetService(std::unique_ptr<SharedSubnet> subnet, Directory& directory,
                             PortAgent& agent)
    : subnet_(std::move(subnet)),
      directory_(directory),
      agent_(agent),
      management_(*subnet_, {std::bind_front(&SubnetService::Deliver, this),
                             std::bind_front(&Directory::AnnounceTo, &directory), nullptr,
                             std::bind_front(&Directory::Now, &directory)}) {}

void SubnetService::Deliver(u32 port_id, const Packet& packet) {
  if (!directory_.HasPort(port_id)) return;
  // A router passes on a copy, which has the same payload.
  if (carried_ != nullptr && packet.payload.data() == carried_->payload.data()) {
    return agent_.Carry(sender_, FunctionAt(port_id, packet), packet);
  }
  // An agent's answer has no GRH, but is for the virtual function that has just asked.
  const bool is_answer =
      carried_ != nullptr && wick::internal::PhysicalPortId(sender_port_) == port_id;
  agent_.Carry(0, is_answer ? sender_port_ : port_id, packet);
}

void SubnetService::Carry(MemberId from, u32 port_id, const Packet& packet) {
  const Route route = ParseRoute(packet);
  const u32 port = port_id != 0                        ? subnet_->PortOf(port_id)
                   : route.framing == Framing::kGlobal ? subnet_->PortOfGid(route.sgid)
                                                       : subnet_->PortOfLid(route.slid);
  if (port == kNoPort) return;
  carried_ = &packet;
  sender_ = from;
  sender_port_ = port_id;
  management_.Carry(port, packet);
  carried_ = nullptr;
}

void SubnetService::HoldDown(u32 port_id, bool is_held) {
  if (subnet_->CheckPort(port_id).ok()) management_.HoldDown(subnet_->PortOf(port_id), is_held);
}

void SubnetService::CleanUpAfter(MemberId member, u32 port_id) {
  const u32 index = subnet_->PortOf(port_id);
  const SubnetPort& port = subnet_->ports[index];
  if (port.capability_owner == member) {
    management_.SetCapabilities(index, port.info.capability_mask() & ~mad::kSoftwareCapabilities);
  }
}

}  // namespace wick::emu::internal
