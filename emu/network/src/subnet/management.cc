#include "wick/internal/network/management.h"

#include "subnet/congestion_agent.h"
#include "wick/emu/route.h"
#include "wick/emu/transport_headers.h"
#include "wick/internal/network/manager.h"

namespace wick::emu::internal {
namespace {

constexpr u32 kMadOctets = 288;  // With its headers and ICRC.
constexpr u16 kLinkTrap = 128, kCapabilityTrap = 144;
constexpr u8 kVendorClass = 0x0a;
constexpr u8 kUrgentNotice = 1, kInformationalNotice = 4;

bool IsGetOrSet(const mad::Mad& mad) {
  return mad.method() == mad::kGet || mad.method() == mad::kSet;
}

// The switches carry their vendor's id, so ibdiagnet and vendstat ask them for its general
// information. They have a device id and a board id, and no firmware.
u16 AnswerAsVendor(const SubnetNode& node, mad::Mad& mad) {
  constexpr u16 kGeneralInfo = 0x17;
  constexpr size_t kDeviceIdAt = 0x22, kBoardIdAt = 0x50;
  if (mad.method() != mad::kGet) return mad::kBadAttribute;
  const MutableBytes bytes = fw::AsMutableBytes(mad);
  std::ranges::fill(bytes.subspan(mad::kHeaderBytes), 0);
  if (mad.attribute() == mad::kClassPortInfo) return mad::kFine;
  if (mad.attribute() != kGeneralInfo) return mad::kBadAttribute;
  fw::Store(&bytes[kDeviceIdAt], fw::Be16(node.device_id));
  std::ranges::copy(std::string_view("WICK_SWITCH"), &bytes[kBoardIdAt]);
  return mad::kFine;
}

}  // namespace

void Management::Carry(u32 from, const Packet& packet) {
  TransportHeaders headers;
  ReadTransport(packet, headers);
  const Cargo cargo = Cargo::Of(packet);
  const u32 qpn = headers.bth.dest_qpn();
  if (headers.service() != Service::kUd || packet.payload_size != mad::kBytes ||
      cargo.is_smp != (qpn == 0)) {
    return;
  }
  mad::Mad mad;
  auto at = fw::AsMutableBytes(mad).begin();
  for (const Bytes piece : packet.payload) at = std::ranges::copy(piece, at).out;
  const Envelope envelope = {
      ParseRoute(packet).slid, cargo.dlid, headers.source_qpn, qpn, cargo.pkey, cargo.level};
  if (cargo.is_smp && mad.management_class() == mad::kDirectRouted) {
    CarryDirected(from, envelope, mad);
  } else if (const u32 to = subnet_.Forward(from, cargo); to != kNoPort) {
    const bool is_for_agent =
        cargo.is_smp || (mad.management_class() == mad::kPerformance && IsGetOrSet(mad)) ||
        IsForCongestionAgent(mad) ||
        (mad.management_class() == kVendorClass && IsGetOrSet(mad) && subnet_.IsSwitch(to)) ||
        (mad.management_class() == mad::kAdministration && subnet_.ports[to].has_builtin_manager);
    if (is_for_agent) {
      Arrive(to, envelope, mad);
    } else if (subnet_.IsRouter(to)) {
      Packet routed = packet;
      const u32 far = subnet_.PortIdOf(subnet_.PassRouters(to, routed));
      if (far != 0) hosts_.deliver(far, routed);
    } else if (const u32 port_id = subnet_.PortIdOf(to)) {
      hosts_.deliver(port_id, packet);
    }
  }
  Settle();
}

void Management::Send(u32 from, const Envelope& envelope, const mad::Mad& mad) {
  const Cargo cargo = {envelope.dlid,     envelope.pkey, envelope.level,
                       envelope.qpn == 0, mad::kBytes,   kMadOctets};
  Deliver(subnet_.Forward(from, cargo), envelope, mad);
}

void Management::Arrive(u32 port, const Envelope& envelope, const mad::Mad& mad) {
  const Envelope back = {envelope.dlid,       envelope.slid, envelope.qpn,
                         envelope.source_qpn, envelope.pkey, envelope.level};
  mad::Mad answer = mad;
  if (envelope.qpn == 0) {
    if (!IsForAgent(port, mad)) return Deliver(port, envelope, mad);
    if (AnswerSmp(port, answer, envelope.slid, /*checks_key=*/true)) Send(port, back, answer);
  } else if (IsForCongestionAgent(mad)) {
    if (const auto reply = AskCongestionAgent(subnet_, port, mad, hosts_.now()))
      Send(port, back, *reply);
  } else if (mad.management_class() == mad::kPerformance ||
             mad.management_class() == kVendorClass) {
    const u16 status = mad.management_class() == kVendorClass
                           ? AnswerAsVendor(subnet_.NodeAt(port), answer)
                           : AccessCounters(subnet_, port, answer);
    Send(port, back, answer.set_status(status).set_method(mad::kGet | mad::kResponse));
  } else {
    for (const mad::Mad& each : administrator_.Answer(envelope.slid, mad)) Send(port, back, each);
  }
}

void Management::Deliver(u32 port, const Envelope& envelope, const mad::Mad& mad) const {
  const u32 port_id = subnet_.PortIdOf(port);
  if (port_id == 0) return;
  const Bytes payload = fw::AsBytes(mad);
  Packet packet{};
  packet.payload = {&payload, 1};
  packet.payload_size = mad::kBytes;
  RouteHeader({.dlid = envelope.dlid,
               .slid = envelope.slid,
               .lane = envelope.qpn == 0 ? kManagementLane : u8{0},
               .service_level = envelope.level})
      .CopyTo(packet);
  TransportHeaders headers;
  headers.bth = Bth()
                    .set_opcode(MakeOpcode(Service::kUd, Operation::kSendOnly))
                    .set_pkey(envelope.pkey)
                    .set_dest_qpn(envelope.qpn);
  headers.qkey = envelope.qpn == 0 ? 0 : mad::kGeneralQkey;
  headers.source_qpn = envelope.source_qpn;
  WriteTransport(headers, packet);
  SealRoute(packet);
  hosts_.deliver(port_id, packet);
}

// A manager that runs on the node answers for itself.
bool Management::IsForAgent(u32 port, const mad::Mad& smp) const {
  const bool has_manager = (subnet_.ports[port].info.capability_mask() & mad::kIsManager) != 0;
  if (smp.attribute() == mad::kManagerInfo && has_manager &&
      !subnet_.ports[port].has_builtin_manager) {
    return false;
  }
  return IsGetOrSet(smp) || smp.method() == mad::kTrapRepress;
}

// Crosses one link. An adapter's programs know their port as port 1, whatever its number.
u32 Management::Hop(u32 at, u8 number) const {
  const SubnetNode& node = subnet_.NodeAt(at);
  const bool is_switch = subnet_.IsSwitch(at);
  if (is_switch ? number == 0 || number > node.port_count
                : number != 1 && number != subnet_.ports[at].number) {
    return kNoPort;
  }
  const u32 out = is_switch ? node.first_port + number : at;
  if (!subnet_.IsUp(out)) return kNoPort;
  subnet_.Count(out, 1, kMadOctets);
  return subnet_.ports[out].peer;
}

u32 Management::WalkBack(u32 from, mad::Mad& smp) const {
  const mad::Data path = smp.return_path();
  for (u32 hop = smp.hop_count(); hop > 0 && from != kNoPort; --hop) from = Hop(from, path[hop]);
  smp.set_hop_pointer(smp.hop_count() != 0 ? 1 : 0);
  return from;
}

// A route may start with a part that goes by LID, as far as some switch.
void Management::CarryDirected(u32 from, const Envelope& envelope, mad::Mad smp) {
  const Envelope permissive = {mad::kPermissiveLid, mad::kPermissiveLid};
  if (smp.hop_count() >= kMaxDirectedHops) return;
  u32 at = from;
  if (!smp.is_returning()) {
    if (smp.directed_slid() != mad::kPermissiveLid) {
      at = subnet_.Forward(from, {envelope.dlid, 0, 0, true, mad::kBytes, kMadOctets});
    }
    const mad::Data path = smp.path();
    mad::Data way_back = smp.return_path();
    for (u32 hop = 1; hop <= smp.hop_count() && at != kNoPort; ++hop) {
      at = hop == 1 || subnet_.IsSwitch(at) ? Hop(at, path[hop]) : kNoPort;
      if (at != kNoPort) way_back[hop] = subnet_.ports[at].number;
    }
    if (at == kNoPort) return;
    smp.set_return_path(way_back).set_hop_pointer(smp.hop_count());
    if (!IsForAgent(at, smp)) return Deliver(at, permissive, smp);
    if (!AnswerSmp(at, smp, mad::kPermissiveLid, /*checks_key=*/true)) return;
    smp.set_is_returning(true);
  }
  at = WalkBack(at, smp);
  if (at == kNoPort || smp.directed_slid() == mad::kPermissiveLid) {
    return Deliver(at, permissive, smp);
  }
  at = subnet_.EndPort(at);
  Send(at, {subnet_.ports[at].info.lid(), smp.directed_slid()}, smp.set_hop_pointer(0));
}

std::optional<mad::Mad> Management::Ask(u32 port, mad::Mad request, bool checks_key) {
  if (IsForCongestionAgent(request))
    return AskCongestionAgent(subnet_, port, request, hosts_.now());
  if (!mad::IsSubnetClass(request.management_class())) {
    const bool counts = request.management_class() == mad::kPerformance && IsGetOrSet(request);
    const u16 status = counts ? AccessCounters(subnet_, port, request) : u16{mad::kBadAttribute};
    return request.set_status(status).set_method(mad::kGet | mad::kResponse);
  }
  const bool is_answered = AnswerSmp(port, request, mad::kPermissiveLid, checks_key);
  Settle();
  return is_answered ? std::optional(request) : std::nullopt;
}

void Management::ChangeCable(u32 port, const CableChange& change) {
  const u32 peer = subnet_.ports[port].peer;
  const bool near_trains = subnet_.ports[port].physical.Apply(change);
  const bool far_trains = subnet_.ports[peer].physical.Apply(
      {.is_cut = change.is_cut, .fec = change.fec, .width = change.width});
  if (near_trains || far_trains) to_retrain_.push_back(port);
  for (const u32 end : {port, peer}) NoteChange(end);
  Settle();
}

void Management::HoldDown(u32 port, bool is_held) {
  if (subnet_.ports[port].physical.HoldDown(is_held)) to_retrain_.push_back(port);
  Settle();
}

void Management::SetCapabilities(u32 port, u32 mask) {
  mad::PortInfo& info = subnet_.ports[port].info;
  if (info.capability_mask() == mask) return;
  info.set_capability_mask(mask);
  traps_.push_back({port, mad::Notice()
                              .set_type(kInformationalNotice)
                              .set_trap(kCapabilityTrap)
                              .set_lid(info.lid())
                              .set_capability_mask(mask)});
  Settle();
}

void Management::NoteChange(u32 port) const {
  subnet_.NoteChange();
  if (const u32 port_id = subnet_.PortIdOf(port)) hosts_.on_change(port_id);
}

void Management::Retrain(u32 port) {
  const u32 peer = subnet_.ports[port].peer;
  if (peer == kNoPort) return;
  const bool was_up = subnet_.IsUp(port);
  subnet_.Train(port);
  if (subnet_.manager_port() != kNoPort) hosts_.sweep ? hosts_.sweep() : Sweep(subnet_);
  for (const u32 end : {port, peer}) {
    NoteChange(end);
    if (!subnet_.IsSwitch(end) || !(was_up || subnet_.IsUp(end))) continue;
    const u32 inner = subnet_.EndPort(end);
    traps_.push_back({inner, mad::Notice()
                                 .set_type(kUrgentNotice)
                                 .set_trap(kLinkTrap)
                                 .set_switch_lid(subnet_.ports[inner].info.lid())});
  }
}

void Management::Settle() {
  for (const u32 port : std::exchange(to_retrain_, {})) Retrain(port);
  for (auto& [port, notice] : std::exchange(traps_, {})) {
    const mad::PortInfo& info = subnet_.ports[port].info;
    if (info.manager_lid() == 0 || subnet_.manager_port() != kNoPort) continue;
    notice.set_is_generic(true)
        .set_producer(static_cast<u8>(subnet_.NodeAt(port).kind))
        .set_issuer_lid(info.lid());
    Send(port, {info.lid(), info.manager_lid()},
         mad::Mad()
             .set_base_version(1)
             .set_management_class(mad::kLidRouted)
             .set_class_version(1)
             .set_method(mad::kTrap)
             .set_transaction(++traps_sent_)
             .set_attribute(mad::kNotice)
             .set_data(std::bit_cast<mad::Data>(notice)));
  }
}

}  // namespace wick::emu::internal
