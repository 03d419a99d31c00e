#include "wick/emu/fabric.h"

#include <utility>

#include "fabric/cable.h"
#include "wick/arp.h"
#include "wick/emu/frame.h"
#include "wick/internet.h"
#include "wick/node_address.h"

namespace wick::emu {
namespace {

constexpr uint32_t kTurnsPerRound = 4;
constexpr uint32_t kOutside = 0;

bool IsFromTrunk(uint32_t source) {
  return Fabric::kFromTrunk - source < wick::internal::kMaxPortsOfNode;
}

}  // namespace

Fabric::Fabric(FabricOptions options)
    : options_(std::move(options)), parts_(std::make_unique<Parts>(*this)) {
  if (options_.topology) {
    switches_ = std::make_unique<Switches>(
        *options_.topology,
        Switches::Setup{link(), options_.timed, options_.seed, options_.switches});
  }
  if (options_.ethernet_timing && link() == LinkType::kRoce)
    wire().TakeTime(*options_.ethernet_timing);
}

Fabric::~Fabric() = default;

void Fabric::OnCarrier(Cable& cable, bool up) {
  cable.activate_at = kNever;
  const bool is_left_down =
      link() == LinkType::kInfiniBand
          ? switches_ || !options_.subnet_manager
          : switches_ && switches_->CablesOf(wick::internal::NodeOfPortId(cable.id)) == 0;
  if (!up || is_left_down || cable.is_virtual()) return;
  const uint32_t micros = cable.strict ? parts_->random.Between(1, 2'000'000) : 0;
  cable.activate_at = now_ + std::chrono::microseconds(micros);
}

internal::Wire& Fabric::wire() const { return parts_->wire; }

bool Fabric::is_watched() const { return wire().is_watched(); }

size_t Fabric::AddFault(PacketFault fault) { return wire().AddFault(std::move(fault)); }
void Fabric::ClearFaults() { wire().ClearFaults(); }
uint64_t Fabric::times_fired(size_t fault) const { return wire().times_fired(fault); }
void Fabric::AddTap(FrameSink tap) { wire().AddTap(std::move(tap)); }

void Fabric::ConnectOutside(FrameSink sink) { outside_ = std::move(sink); }

void Fabric::ToOutside(Bytes frame) const {
  for (const FrameSink& listener : listeners_) listener(now_, frame);
  if (outside_) outside_(now_, frame);
}

void Fabric::PlayInto(uint32_t node, Bytes frame) {
  wire().Carry(kOutside, internal::Wire::kReplay + node, PlainFrame(frame));
}

std::optional<std::vector<uint8_t>> Fabric::AnswerArp(const Cable* asker, Bytes frame) const {
  const std::optional<Gid> address = wick::internal::ArpQuestion(frame);
  if (!address || options_.ethernet.has_router) return std::nullopt;
  std::optional<Mac> mac;
  const uint32_t port_id =
      trunks_.empty() ? 0 : wick::internal::PortIdOfGid(*address, trunks_[0]->CountNodes());
  if (port_id != 0 && FindCable(port_id) == nullptr && !trunks_[0]->HasOwnStack(port_id)) {
    mac = wick::internal::NodeMac(port_id);
  }
  for (const auto& cable : cables_) {
    const std::optional<Mac> own = cable->adapter.FindMac(*address);
    if (own) mac = cable->takes_frames || cable.get() == asker ? std::nullopt : own;
  }
  if (!mac) return std::nullopt;
  return wick::internal::ArpAnswer(frame, *mac);
}

bool Fabric::HasAddress(const Gid& address) const {
  return std::ranges::any_of(
      cables_, [&](const auto& cable) { return cable->adapter.FindMac(address).has_value(); });
}

void Fabric::FromOutside(Bytes frame) {
  if (const auto answer = AnswerArp(nullptr, frame)) {
    return ToOutside(*answer);
  }
  const ParsedFrame parsed(link(), frame);
  if (parsed.verdict() == ParsedFrame::Verdict::kGood) {
    Carry(kOutside, parsed.packet());
  } else if (parsed.verdict() != ParsedFrame::Verdict::kNotRdma) {
    if (Cable* destination = Destination(parsed.packet())) destination->adapter.CountBadFrame();
  } else if (frame.size() >= wick::internal::kEthernetHeaderBytes) {
    // A virtual NIC does not pad short frames, as a real one does.
    std::vector<uint8_t> padded(frame.begin(), frame.end());
    padded.resize(std::max<size_t>(frame.size(), wick::internal::kShortestFrame));
    Carry(kOutside, PlainFrame(padded));
  }
}

size_t Fabric::SideOf(uint32_t source) const {
  if (trunks_.size() <= 1) return 0;
  if (IsFromTrunk(source)) return kFromTrunk - source;
  const Cable* cable = FindCable(source);
  return cable != nullptr ? cable->side : 0;
}

void Fabric::SwitchFrame(uint32_t source, const Packet& frame) {
  constexpr uint32_t kTrunkPort = internal::EthernetSwitch::kLastPort;
  const uint32_t in = IsFromTrunk(source) ? kTrunkPort : source;
  const size_t side = SideOf(source);
  const std::optional<uint32_t> only = parts_->ethernet.Forward(
      in, frame, [&](uint32_t /*port_id*/) { return Destination(frame) != nullptr; });
  const auto leads_to = [&](uint32_t port, size_t its_side) {
    return port != in && (only ? *only == port : its_side == side);
  };
  for (const auto& cable : cables_) {
    if (leads_to(cable->id, cable->side) && !cable->is_virtual()) cable->adapter.Receive(frame);
  }
  if (has_outside() && leads_to(kOutside, 0)) ToOutside(FrameOf(frame));
  if (Trunk* trunk = TrunkAt(side); trunk && leads_to(kTrunkPort, side)) trunk->SendFrame(frame);
}

inline Fabric::Cable* Fabric::Destination(const Packet& packet) const {
  if (LinkOf(packet.framing) == LinkType::kInfiniBand) {
    const uint16_t lid = DestinationLid(packet);
    return lid < by_lid_.size() ? by_lid_[lid] : nullptr;
  }
  const Mac mac = DestinationMac(packet);
  Cable* cable = FirstOf(wick::internal::PresumedNodeOfMac(mac));
  while (cable != nullptr && std::memcmp(&cable->mac, &mac, sizeof(mac)) != 0) {
    cable = cable->next_of_node;
  }
  return cable;
}

// The destination's address in the upper six bytes.
static uint64_t MacWordOf(const Packet& packet) { return fw::Load<uint64_t>(packet.header) << 16; }

void Fabric::Cable::Send(const Packet& packet) {
  if (wire.is_watched()) [[unlikely]]
    return fabric.Carry(id, packet);
  if (LinkOf(packet.framing) == LinkType::kRoce) {
    return MacWordOf(packet) == recent_mac ? recent->adapter.Receive(packet) : SendToNewMac(packet);
  }
  if (Cable* destination = fabric.Destination(packet)) [[likely]] {
    return destination->adapter.Receive(packet);
  }
  fabric.Deliver(id, packet);
}

[[gnu::noinline]] void Fabric::Cable::SendToNewMac(const Packet& packet) {
  Cable* const destination = fabric.Destination(packet);
  if (destination == nullptr || fabric.switches_) return fabric.Deliver(id, packet);
  recent_mac = MacWordOf(packet);
  recent = destination;
  destination->adapter.Receive(packet);
}

[[gnu::noinline]] void Fabric::Carry(uint32_t source, const Packet& packet) {
  wire().Carry(IsFromTrunk(source) ? kFromTrunk : wick::internal::NodeOfPortId(source), source,
               packet);
}

[[gnu::noinline]] void Fabric::Deliver(uint32_t source, const Packet& packet) {
  if (internal::Wire::IsReplay(source))
    return FirstOf(source - internal::Wire::kReplay)->adapter.Receive(packet);
  const bool has_lids = link() == LinkType::kInfiniBand;
  Cable* const destination = Destination(packet);
  // An Ethernet topology carries what goes from one adapter to another. All else skips it.
  if (switches_ && (has_lids || (destination != nullptr && FindCable(source) != nullptr))) {
    return switches_->Send(source, packet);
  }
  if (IsPlain(packet)) return SwitchFrame(source, packet);
  if (destination != nullptr) return destination->adapter.Receive(packet);
  const bool is_directed =
      has_lids && DestinationLid(packet) == wick::internal::mad::kPermissiveLid;
  const bool is_for_all =
      (IsMulticast(packet) && !is_directed) || (has_lids && IsFromTrunk(source));
  const size_t side = SideOf(source);
  for (const auto& cable : cables_) {
    if (cable->is_virtual() || cable->side != side) continue;
    if (is_for_all) {
      cable->adapter.Receive(packet);
    } else if (!has_lids &&
               cable->card->HasVirtualFunctionAt(cable->card_port, DestinationMac(packet))) {
      return cable->adapter.Receive(packet);
    }
  }
  if (has_outside() && source != kOutside && side == 0) ToOutside(ToFrame(packet));
  if (Trunk* trunk = TrunkAt(side); trunk && !IsFromTrunk(source)) trunk->Send(packet);
}

void Fabric::DeliverDamaged(uint32_t source, Bytes frame, const Packet& as_sent) {
  if (internal::Wire::IsReplay(source)) {
    FirstOf(source - internal::Wire::kReplay)->adapter.CountBadFrame();
  } else if (IsPlain(as_sent) && IsMulticast(as_sent)) {
    for (const auto& cable : cables_) {
      if (cable->id != source && !cable->is_virtual()) cable->adapter.CountBadFrame();
    }
  } else if (Cable* destination = Destination(as_sent)) {
    destination->adapter.CountBadFrame();
  } else if (IsPlain(as_sent)) {
    return;  // Passed on without its FCS, it would look whole.
  } else if (has_outside() && source != kOutside) {
    ToOutside(frame);
  } else if (Trunk* trunk = TrunkAt(SideOf(source)); trunk && !IsFromTrunk(source)) {
    trunk->CountBadFrame(as_sent);
  }
}

bool Fabric::Run(uint32_t rounds) {
  for (; ready_head_ != nullptr && rounds > 0; --rounds) {
    Cable& cable = *ready_head_;
    ready_head_ = cable.next_ready;
    if (ready_head_ == nullptr) ready_tail_ = &ready_head_;
    cable.is_ready = false;
    if (cable.adapter.Transmit(kTurnsPerRound)) cable.OnWork();
    if (cable.wire.is_watched()) [[unlikely]]
      wire().ReleaseHeld();
  }
  return has_work();
}

}  // namespace wick::emu
