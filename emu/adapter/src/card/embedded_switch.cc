#include "card/embedded_switch.h"

#include <utility>

#include "absl/functional/function_ref.h"
#include "wick/emu/frame.h"
#include "wick/emu/route.h"
#include "wick/internet.h"

namespace wick::emu::internal {
namespace {

using PacketTaker = absl::FunctionRef<void(const Packet&)>;
using wick::internal::kVlanTagBytes;

constexpr size_t kTagOffset = 2 * sizeof(Mac);
constexpr int kPriorityShift = 13;

// Nothing for a packet without a tag. A tag may have the id zero.
std::optional<u16> VlanOf(const Packet& packet) {
  const auto header =
      wick::internal::ReadLinkHeader(IsPlain(packet) ? FrameOf(packet) : Bytes(packet.header));
  if (!header || header->size == wick::internal::kEthernetHeaderBytes) return std::nullopt;
  return header->vlan;
}

// Passes on a frame that has gained or lost a tag. RoCE's CRC does not cover the tag.
void PassEdited(const Packet& original, Bytes frame, PacketTaker take) {
  IsPlain(original) ? take(PlainFrame(frame)) : take(ParsedFrame(LinkType::kRoce, frame).packet());
}

// Passes on a function's packet, with its VLAN's tag if it is held to one. It may then send on no
// other VLAN, so a packet with a tag of its own is dropped.
void PassTagged(const fw::EswVportContext& vlan, const Packet& packet, PacketTaker take) {
  if (vlan.vport_cvlan_insert() == 0) return take(packet);
  if (VlanOf(packet)) return;
  std::vector<u8> frame = ToFrame(packet);
  const auto tag = frame.insert(frame.begin() + kTagOffset, kVlanTagBytes, 0);
  wick::internal::Put32(&*tag, u32{wick::internal::kVlanEthertype} << 16 |
                                   vlan.cvlan_pcp() << kPriorityShift | vlan.cvlan_id());
  PassEdited(packet, frame, take);
}

// A function that is held to a VLAN gets only that VLAN's packets, and without their tags.
void GiveToFunction(const VirtualFunction& function, const Packet& packet) {
  if (!function.vlan.vport_cvlan_strip()) return function.port.take(packet);
  if (VlanOf(packet) != function.vlan.cvlan_id()) return;
  std::vector<u8> frame = ToFrame(packet);
  frame.erase(frame.begin() + kTagOffset, frame.begin() + kTagOffset + kVlanTagBytes);
  if (IsPlain(packet)) frame.resize(std::max<size_t>(frame.size(), wick::internal::kShortestFrame));
  PassEdited(packet, frame, function.port.take);
}

}  // namespace

VirtualFunction::VirtualFunction(Port& uplink, const Profile& model, LinkType link,
                                 const PortIdentity& identity)
    : port(model, link, identity),
      node_guid(identity.guid),
      port_guid(identity.guid),
      uplink_(uplink) {
  port.Attach(*this);
}

Attachment::View VirtualFunction::Read() const {
  mad::PortInfo info = uplink_.DescribeLink();
  info.set_state(uplink_.state())
      .set_physical_state(uplink_.physical_state())
      .set_lid(uplink_.lid())
      .set_lmc(uplink_.lmc())
      .set_manager_lid(uplink_.manager_lid())
      .set_gid_prefix(fw::Be64(Load<u64>(uplink_.GidAt(0).data())));
  return {info, uplink_.pkeys(), port_guid, node_guid, 0};
}

void VirtualFunction::Refresh() {
  ++generation_;
  port.Sync();
}

void VirtualFunction::Enable(bool enables) {
  if (std::exchange(is_enabled, enables) != enables) on_change();
}

EmbeddedSwitch::EmbeddedSwitch(Port& uplink, const Profile& model, LinkType link,
                               std::span<const PortIdentity> identities)
    : uplink_(uplink) {
  uplink.embedded_switch = this;
  for (const PortIdentity& each : identities) functions.emplace_back(uplink, model, link, each);
}

void EmbeddedSwitch::SetCount(size_t count) {
  for (size_t i = 0; i < functions.size(); ++i) {
    VirtualFunction& function = functions[i];
    if (std::exchange(function.is_present, i < count) == (i < count)) continue;
    function.is_enabled = false;
    function.on_change();
  }
}

void EmbeddedSwitch::FollowUplink() {
  for (VirtualFunction& each : functions) each.Refresh();
}

const VirtualFunction* EmbeddedSwitch::Find(const Mac& mac) const {
  const auto found = std::ranges::find_if(functions, [&](const VirtualFunction& each) {
    return each.is_enabled && each.port.mac() == mac;
  });
  return found != functions.end() ? &*found : nullptr;
}

// On InfiniBand all of a port's functions share its LIDs, and only a GRH tells them apart.
const VirtualFunction* EmbeddedSwitch::AddresseeOf(const Packet& packet) const {
  if (uplink_.is_ethernet()) return Find(DestinationMac(packet));
  if (packet.framing != Framing::kGlobal || !uplink_.HasLid(DestinationLid(packet))) return nullptr;
  const Gid gid = DestinationGid(packet);
  const auto found = std::ranges::find_if(functions, [&](const VirtualFunction& each) {
    return each.is_enabled && each.port.GidAt(0) == gid;
  });
  return found != functions.end() ? &*found : nullptr;
}

bool EmbeddedSwitch::IsForPhysicalFunction(const Packet& packet) const {
  return uplink_.is_ethernet() ? DestinationMac(packet) == uplink_.mac()
                               : uplink_.HasLid(DestinationLid(packet));
}

bool EmbeddedSwitch::Forward(const Packet& packet, const VirtualFunction* sender) const {
  if (IsMulticast(packet)) {
    for (const VirtualFunction& each : functions) {
      if (each.is_enabled && &each != sender) GiveToFunction(each, packet);
    }
    return false;
  }
  const VirtualFunction* addressee = AddresseeOf(packet);
  if (addressee != nullptr) GiveToFunction(*addressee, packet);
  return addressee != nullptr;
}

void EmbeddedSwitch::Send(const VirtualFunction* sender, const Packet& packet, Link& cable) const {
  const fw::EswVportContext vlan = sender != nullptr ? sender->vlan : fw::EswVportContext();
  PassTagged(vlan, packet, [&](const Packet& tagged) {
    const bool is_multicast = IsMulticast(tagged);
    // The fabric gives an RDMA multicast back to its sender's port, where all functions get it.
    if (is_multicast && !IsPlain(tagged)) return cable.Send(tagged);
    if (Forward(tagged, sender)) return;
    if (sender != nullptr && (is_multicast || IsForPhysicalFunction(tagged))) {
      uplink_.take(tagged);
      if (!is_multicast) return;
    }
    IsPlain(tagged) ? cable.SendFrame(PlainFrame(FrameOf(tagged))) : cable.Send(tagged);
  });
}

}  // namespace wick::emu::internal
