#include "subnet_service.h"

#include "absl/strings/str_format.h"
#include "wick/internal/network/manager.h"
#include "wick/status_macros.h"

namespace wick::emu::internal {

absl::StatusOr<std::unique_ptr<SubnetService>> SubnetService::Create(const Options& options,
                                                                     Directory& directory,
                                                                     PortAgent& agent) {
  const std::string one_switch = absl::StrFormat("star:%d", kSharedNodes);
  WICK_ASSIGN_OR_RETURN(const Topology topology,
                        Topology::Load(options.topology.empty() ? one_switch : options.topology));
  WICK_ASSIGN_OR_RETURN(auto subnet, SharedSubnet::Create(topology));
  if (options.has_manager) StartManager(*subnet);
  return std::unique_ptr<SubnetService>(new SubnetService(std::move(subnet), directory, agent));
}

SubnetService::SubnetService(std::unique_ptr<SharedSubnet> subnet, Directory& directory,
                             PortAgent& agent)
    : subnet_(std::move(subnet)),
      management_(*subnet_, {[this, &agent](u32 node, const Packet& packet) {
                               if (node <= kSharedNodes)
                                 agent.Carry(&packet == carried_ ? sender_ : 0, node, packet);
                             },
                             std::bind_front(&Directory::AnnounceTo, &directory)}) {}

void SubnetService::Carry(MemberId from, u32 node, const Packet& packet) {
  const u32 port =
      node != 0 ? subnet_->PortOfNode(node) : subnet_->PortOfLid(ParseRoute(packet).slid);
  if (port == kNoPort) return;
  carried_ = &packet;
  sender_ = from;
  management_.Carry(port, packet);
  carried_ = nullptr;
}

absl::Status SubnetService::SetLink(const std::string& node, const message::SetLink& request) {
  WICK_ASSIGN_OR_RETURN(const u32 port, subnet_->FindPort(node, request.port));
  management_.SetLink(port, request.up != 0);
  return absl::OkStatus();
}

void SubnetService::CleanUpAfter(MemberId member, u32 node) {
  const u32 index = subnet_->PortOfNode(node);
  const SubnetPort& port = subnet_->ports[index];
  if (port.capability_owner == member) {
    management_.SetCapabilities(index, port.info.capability_mask() & ~mad::kSoftwareCapabilities);
  }
}

}  // namespace wick::emu::internal
