#include "cabling.h"

#include "absl/strings/numbers.h"
#include "absl/strings/str_format.h"
#include "absl/strings/strip.h"
#include "wick/status_macros.h"

namespace wick::emu::internal {
namespace {

using wick::internal::kMaxPortsOfNode;
using wick::internal::PortId;

uint32_t FirstOfPair(uint32_t port_id) { return std::min(port_id, PartnerOf(port_id)); }

}  // namespace

absl::Status Cabling::ChangeCable(const std::string& node, const message::ChangeCable& request) {
  WICK_RETURN_IF_ERROR(CheckCableChange(request.change));
  if (subnet_ != nullptr) return ChangeWiredCable(node, request);
  // Generated topologies call a host "node7", and the same name works here.
  uint32_t number = 0;
  if (!absl::SimpleAtoi(absl::StripPrefix(node, "node"), &number) ||
      number - 1 >= directory_.nodes) {
    return absl::NotFoundError(
        absl::StrFormat("there is no node '%s'; on Ethernet a cable goes by its host, from 1 to %d",
                        node, directory_.nodes));
  }
  if (request.port - 1 >= kMaxPortsOfNode) {
    return absl::NotFoundError(absl::StrFormat("there is no port %d; a node's go from 1 to %d",
                                               request.port, kMaxPortsOfNode));
  }
  ChangeStation(PortId(number, request.port - 1), request.change);
  return absl::OkStatus();
}

// An Ethernet adapter knows only its station's cable, so that repeats the topology's.
absl::Status Cabling::ChangeWiredCable(const std::string& node,
                                       const message::ChangeCable& request) {
  const Subnet& subnet = subnet_->subnet();
  const CableChange& change = request.change;
  WICK_ASSIGN_OR_RETURN(const u32 port, subnet.FindPort(node, request.port));
  subnet_->ChangeCable(port, change);
  if (!is_ethernet()) return absl::OkStatus();
  if (const uint32_t near = subnet.PortIdOf(port)) ChangeStation(near, change);
  if (const uint32_t far = subnet.PortIdOf(subnet.ports[port].peer))
    ChangeStation(far, {.is_cut = change.is_cut, .fec = change.fec, .width = change.width});
  FollowCable(port);
  return absl::OkStatus();
}

void Cabling::ChangeStation(uint32_t port_id, const CableChange& change) {
  PhysicalLayer& cable = directory_.StationOf(port_id).cable;
  const bool had_link = cable.can_train();
  AfterChange(port_id, had_link, cable.Apply(change));
}

absl::Status Cabling::MoveCard(const message::MoveCard& request) {
  WICK_RETURN_IF_ERROR(directory_.CheckPort(request.port_id));
  if (wick::internal::IsVirtualPortId(request.port_id))
    return absl::NotFoundError("there is no such port");
  if (subnet_ != nullptr) WICK_RETURN_IF_ERROR(subnet_->subnet().CheckPort(request.port_id));
  if (!directory_.StationOf(request.port_id).was_used) {
    return absl::NotFoundError("nothing has used that port, so it has no card to move");
  }
  std::vector<uint32_t> ports = {request.port_id};
  if (directory_.StationOf(request.port_id).is_of_two) ports.push_back(PartnerOf(request.port_id));
  for (const uint32_t port_id : ports) {
    Station& station = directory_.StationOf(port_id);
    if (station.is_removed() != request.is_removed) ++station.removals;
    FollowHost(port_id);
  }
  return absl::OkStatus();
}

// An InfiniBand port does not depend on its IPoIB device.
void Cabling::FollowInterfaces(uint32_t port_id) {
  if (!is_ethernet() || wick::internal::IsVirtualPortId(port_id)) return;
  for (const uint32_t each : {port_id, PartnerOf(port_id)}) FollowHost(each);
}

void Cabling::FollowWiring(uint32_t port_id) {
  const uint32_t node = wick::internal::NodeOfPortId(port_id);
  if (!is_ethernet() || subnet_ == nullptr || subnet_->subnet().CablesOf(node) != 0) return;
  PhysicalLayer& cable = directory_.StationOf(node).cable;
  if (cable.can_train()) cable.HoldDown(true);
}

bool Cabling::IsOff(uint32_t port_id) const {
  const Station& station = directory_.StationOf(port_id);
  if (station.is_removed()) return true;
  return is_ethernet() &&
         (station.interface.load().is_down ||
          directory_.StationOf(FirstOfPair(port_id)).bond_interface.load().is_down);
}

void Cabling::FollowHost(uint32_t port_id) {
  if (subnet_ == nullptr) return HoldStation(port_id, IsOff(port_id));
  subnet_->HoldDown(port_id, IsOff(port_id));
  if (is_ethernet() && subnet_->subnet().CheckPort(port_id).ok())
    FollowCable(subnet_->subnet().PortOf(port_id));
  directory_.AnnounceTo(port_id);
}

// A host at either end has a link only while the topology's is up.
void Cabling::FollowCable(u32 port) {
  const Subnet& subnet = subnet_->subnet();
  for (const u32 end : {port, subnet.ports[port].peer}) {
    if (const uint32_t port_id = subnet.PortIdOf(end)) HoldStation(port_id, !subnet.IsUp(end));
  }
}

void Cabling::HoldStation(uint32_t port_id, bool is_held) {
  PhysicalLayer& cable = directory_.StationOf(port_id).cable;
  const bool had_link = cable.can_train();
  AfterChange(port_id, had_link, cable.HoldDown(is_held));
}

void Cabling::AfterChange(uint32_t port_id, bool had_link, bool trains_again) {
  if (had_link && trains_again) ++directory_.StationOf(port_id).cable.link_downs();
  const uint32_t first = FirstOfPair(port_id);
  std::atomic<uint8_t>& active = directory_.StationOf(first).active_in_bond;
  const auto has_link = [&](uint32_t index) {
    return directory_.StationOf(first + PortId(0, index)).cable.can_train();
  };
  if (!has_link(active) && has_link(1 - active)) active = 1 - active;
  directory_.AnnounceTo(port_id);
}

}  // namespace wick::emu::internal
