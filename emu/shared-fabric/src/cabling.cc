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
  if (subnet_ != nullptr) return subnet_->ChangeCable(node, request);
  // Generated topologies call a host "node7", and the same name works here.
  uint32_t number = 0;
  if (!absl::SimpleAtoi(absl::StripPrefix(node, "node"), &number) || number - 1 >= kSharedNodes) {
    return absl::NotFoundError(
        absl::StrFormat("there is no node '%s'; on Ethernet a cable goes by its host, from 1 to %d",
                        node, kSharedNodes));
  }
  if (request.port - 1 >= kMaxPortsOfNode) {
    return absl::NotFoundError(absl::StrFormat("there is no port %d; a node's go from 1 to %d",
                                               request.port, kMaxPortsOfNode));
  }
  const uint32_t port_id = PortId(number, request.port - 1);
  PhysicalLayer& cable = directory_.StationOf(port_id).cable;
  const bool had_link = cable.can_train();
  AfterChange(port_id, had_link, cable.Apply(request.change));
  return absl::OkStatus();
}

absl::Status Cabling::MoveCard(const message::MoveCard& request) {
  if (!wick::internal::IsSharedPortId(request.port_id) ||
      wick::internal::IsVirtualPortId(request.port_id)) {
    return absl::NotFoundError("there is no such port");
  }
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
  if (subnet_ != nullptr || wick::internal::IsVirtualPortId(port_id)) return;
  for (const uint32_t each : {port_id, PartnerOf(port_id)}) FollowHost(each);
}

void Cabling::FollowHost(uint32_t port_id) {
  Station& station = directory_.StationOf(port_id);
  if (subnet_ != nullptr) {
    subnet_->HoldDown(port_id, station.is_removed());
    return directory_.AnnounceTo(port_id);
  }
  const bool had_link = station.cable.can_train();
  const bool is_off = station.is_removed() || station.interface.load().is_down ||
                      directory_.StationOf(FirstOfPair(port_id)).bond_interface.load().is_down;
  AfterChange(port_id, had_link, station.cable.HoldDown(is_off));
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
