#include "wick/emu/fabric.h"

#include <utility>

#include "absl/strings/str_format.h"
#include "wick/arp.h"
#include "wick/emu/frame.h"
#include "wick/emu/route.h"
#include "wick/internal/adapter/card.h"
#include "wick/internal/adapter/connection_book.h"
#include "wick/internal/network/ethernet_switch.h"
#include "wick/internal/network/wire.h"
#include "wick/internet.h"
#include "wick/node_address.h"

namespace wick::emu {
namespace {

using wick::internal::NodeOfPortId;
using wick::internal::PortId;

constexpr uint32_t kTurnsPerRound = 4;
constexpr size_t kMaxPortsOfNode = 16;
constexpr uint32_t kOutside = 0, kRouterPort = internal::EthernetSwitch::kLastPort - 1;

}  // namespace

struct Fabric::Parts final : internal::Wire::FarEnd {
  explicit Parts(Fabric& owner)
      : fabric(owner),
        wire(owner.link(),
             owner.link() == LinkType::kRoce ? owner.options_.ethernet : EthernetNetwork(),
             owner.options_.seed, *this),
        random(~owner.options_.seed) {}

  void Forward(uint32_t source, const Packet& packet) override { fabric.Deliver(source, packet); }
  void ForwardDamaged(uint32_t source, Bytes frame, const Packet& as_sent) override {
    fabric.DeliverDamaged(source, frame, as_sent);
  }
  void Return(uint32_t /*source*/, const Packet& frame) override {
    fabric.SwitchFrame(kRouterPort, frame);
  }

  Fabric& fabric;
  internal::Wire wire;
  internal::Random random;
  std::shared_ptr<internal::ConnectionBook> connections =
      std::make_shared<internal::ConnectionBook>();
  internal::EthernetSwitch ethernet;
};

// A port of a card with its physical function, and the port of the switch that it is cabled to.
class Fabric::Cable final : public Link {
 public:
  Cable(Fabric& owner, uint32_t port_id, const AdapterConfig& config, Bus& bus)
      : fabric(owner),
        wire(owner.wire()),
        id(port_id),
        strict(config.options.strict),
        adapter(config, bus, *this),
        mac(adapter.mac()) {}

  void Send(const Packet& packet) override {
    if (wire.is_watched()) [[unlikely]]
      return fabric.Carry(id, packet);
    if (LinkOf(packet.framing) == LinkType::kRoce) {
      return MacWordOf(packet) == recent_mac ? recent->adapter.Receive(packet)
                                             : SendToNewMac(packet);
    }
    if (Cable* destination = fabric.Destination(packet)) [[likely]] {
      return destination->adapter.Receive(packet);
    }
    fabric.Deliver(id, packet);
  }

  // The destination's address in the upper six bytes.
  static uint64_t MacWordOf(const Packet& packet) {
    return fw::Load<uint64_t>(packet.header) << 16;
  }

  [[gnu::noinline]] void SendToNewMac(const Packet& packet) {
    Cable* const destination = fabric.Destination(packet);
    if (destination == nullptr) return fabric.Deliver(id, packet);
    recent_mac = MacWordOf(packet);
    recent = destination;
    destination->adapter.Receive(packet);
  }

  void SendFrame(const PlainFrame& frame) override {
    if (const auto answer = fabric.AnswerArp(id, FrameOf(frame))) {
      return adapter.Receive(PlainFrame(*answer));
    }
    fabric.Carry(id, frame);
  }
  void OnTakesFrames(bool takes) override {
    takes_frames = takes;
    if (fabric.trunk_ != nullptr) fabric.trunk_->OnTakesFrames(takes);
  }
  void OnWork() override {
    if (std::exchange(is_ready, true)) return;
    next_ready = nullptr;
    *fabric.ready_tail_ = this;
    fabric.ready_tail_ = &next_ready;
  }

  void OnCarrier(bool up) override { fabric.OnCarrier(*this, up); }

  bool IsReceiverStopped(const Packet& packet) override {
    return fabric.trunk_ != nullptr && fabric.trunk_->IsReceiverStopped(packet);
  }

  Fabric& fabric;
  const internal::Wire& wire;
  const uint32_t id;  // See PortId.
  const bool strict;
  uint16_t lid = 0;
  Time activate_at = kNever;
  bool takes_frames = false;
  bool is_ready = false;
  Cable* next_ready = nullptr;
  Cable* next_of_node = nullptr;
  // Where the last RoCE packet went. A cable keeps its address for good.
  uint64_t recent_mac = 1;
  Cable* recent = nullptr;
  Adapter adapter;
  const Mac mac;
};

Fabric::Fabric(FabricOptions options)
    : options_(std::move(options)), parts_(std::make_unique<Parts>(*this)) {
  if (options_.topology) switches_ = std::make_unique<Switches>(*options_.topology, options_.timed);
  if (options_.ethernet_timing && link() == LinkType::kRoce)
    wire().TakeTime(*options_.ethernet_timing);
}

Fabric::~Fabric() = default;

Adapter& Fabric::AddAdapter(uint32_t node, const AdapterOptions& options, Bus& bus) {
  return *AddCard(node, options, std::array{&bus}).value().front();
}

absl::StatusOr<std::vector<Adapter*>> Fabric::AddCard(uint32_t node, const AdapterOptions& options,
                                                      std::span<Bus* const> buses) {
  if (buses.empty() || buses.size() > internal::Card::kMaxPorts) {
    return absl::InvalidArgumentError(
        absl::StrFormat("a card has one port or two, not %d", buses.size()));
  }
  uint32_t first = 0;
  for (const Cable* each = FirstOf(node); each != nullptr; each = each->next_of_node) ++first;
  const size_t most = switches_ ? 1 : kMaxPortsOfNode;
  if (first + buses.size() > most) {
    return absl::FailedPreconditionError(
        absl::StrFormat("node %d would have %d ports, and this fabric cables at most %d", node,
                        first + buses.size(), most));
  }

  std::vector<internal::PortIdentity> identities;
  for (uint32_t i = 0; i < buses.size(); ++i) {
    identities.push_back(internal::PlannedIdentity(PortId(node, first + i)));
  }
  AdapterConfig config = {
      .options = options,
      .link = link(),
      .node = node,
      .seed = options_.seed,
      .report = options_.report,
      .connections = parts_->connections,
      .card = std::make_shared<internal::Card>(options.profile, link(), identities)};
  std::vector<Adapter*> functions;
  for (; config.port < buses.size(); ++config.port) {
    config.process = static_cast<uint16_t>(first + config.port);
    Cable& cable = *cables_.emplace_back(std::make_unique<Cable>(
        *this, PortId(node, first + config.port), config, *buses[config.port]));
    Plug(cable);
    functions.push_back(&cable.adapter);
  }
  return functions;
}

void Fabric::Plug(Cable& cable) {
  const uint32_t node = NodeOfPortId(cable.id);
  cable.adapter.AdvanceTo(now_);
  if (node >= by_node_.size()) by_node_.resize(node + 1);
  Cable** last = &by_node_[node];
  while (*last != nullptr) last = &(*last)->next_of_node;
  *last = &cable;
  if (switches_) return switches_->Attach(node, cable.adapter);
  if (link() != LinkType::kInfiniBand) return;
  // A first port takes its node's number, or the next that is free. Other ports count down from the
  // top, where they take no later node's LID.
  const int step = cable.id == node ? 1 : -1;
  auto lid = static_cast<uint16_t>(cable.id == node ? node : kMaxNodes);
  for (int tries = 0; tries <= UINT16_MAX && !MoveToLid(cable, lid).ok(); ++tries) lid += step;
}

absl::Status Fabric::SetLid(uint32_t node, uint16_t lid) {
  Cable* const cable = FirstOf(node);
  if (cable == nullptr) return absl::NotFoundError(absl::StrFormat("no node %d exists", node));
  return MoveToLid(*cable, lid);
}

absl::Status Fabric::MoveToLid(Cable& cable, uint16_t lid) {
  if (switches_) return absl::FailedPreconditionError("a topology's LIDs are fixed");
  if (link() != LinkType::kInfiniBand || lid == 0 || lid >= kManagerLid) {
    return absl::InvalidArgumentError(
        absl::StrFormat("%#x is not a LID that a port can have", lid));
  }
  // ConnectTrunk empties the table, so it may lack the old LID too.
  by_lid_.resize(std::max<size_t>(by_lid_.size(), std::max(lid, cable.lid) + 1));
  if (by_lid_[lid] != nullptr && by_lid_[lid] != &cable) {
    return absl::AlreadyExistsError(
        absl::StrFormat("node %d has LID %#x", NodeOfPortId(by_lid_[lid]->id), lid));
  }
  by_lid_[cable.lid] = nullptr;
  by_lid_[lid] = &cable;
  cable.lid = lid;
  if (options_.subnet_manager && cable.activate_at == kNever) {
    cable.adapter.ConfigurePort(lid, kManagerLid, fw::PortState::kActive);
  }
  return absl::OkStatus();
}

void Fabric::OnCarrier(Cable& cable, bool up) {
  cable.activate_at = kNever;
  if (!up || switches_ || (link() == LinkType::kInfiniBand && !options_.subnet_manager)) return;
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

std::optional<std::vector<uint8_t>> Fabric::AnswerArp(uint32_t source, Bytes frame) const {
  const std::optional<Gid> address = wick::internal::ArpQuestion(frame);
  if (!address || options_.ethernet.has_router) return std::nullopt;
  std::optional<Mac> mac;
  if (const uint32_t node = wick::internal::NodeOfGid(*address);
      node != 0 && node != source && trunk_ != nullptr && !trunk_->HasOwnStack(node)) {
    mac = wick::internal::NodeMac(node);
  }
  for (const auto& cable : cables_) {
    const std::optional<Mac> own = cable->adapter.FindMac(*address);
    if (own) mac = cable->takes_frames || cable->id == source ? std::nullopt : own;
  }
  if (!mac) return std::nullopt;
  return wick::internal::ArpAnswer(frame, *mac);
}

bool Fabric::HasAddress(const Gid& address) const {
  return std::ranges::any_of(
      cables_, [&](const auto& cable) { return cable->adapter.FindMac(address).has_value(); });
}

void Fabric::FromOutside(Bytes frame) {
  if (const auto answer = AnswerArp(kOutside, frame)) {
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

void Fabric::SwitchFrame(uint32_t source, const Packet& frame) {
  constexpr uint32_t kTrunkPort = internal::EthernetSwitch::kLastPort;
  const uint32_t in = source == kFromTrunk ? kTrunkPort : source;
  const std::optional<uint32_t> only = parts_->ethernet.Forward(
      in, frame, [&](uint32_t /*port_id*/) { return Destination(frame) != nullptr; });
  const auto leads_to = [&](uint32_t port) { return port != in && only.value_or(port) == port; };
  for (const auto& cable : cables_) {
    if (leads_to(cable->id)) cable->adapter.Receive(frame);
  }
  if (has_outside() && leads_to(kOutside)) ToOutside(FrameOf(frame));
  if (trunk_ != nullptr && leads_to(kTrunkPort)) trunk_->SendFrame(frame);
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

[[gnu::noinline]] void Fabric::Carry(uint32_t source, const Packet& packet) {
  wire().Carry(source == kFromTrunk ? source : NodeOfPortId(source), source, packet);
}

[[gnu::noinline]] void Fabric::Deliver(uint32_t source, const Packet& packet) {
  if (internal::Wire::IsReplay(source))
    return FirstOf(source - internal::Wire::kReplay)->adapter.Receive(packet);
  if (IsPlain(packet)) return SwitchFrame(source, packet);
  if (Cable* destination = Destination(packet)) return destination->adapter.Receive(packet);
  if (switches_) return switches_->Send(source, packet);
  const bool has_lids = link() == LinkType::kInfiniBand;
  const bool is_directed =
      has_lids && DestinationLid(packet) == wick::internal::mad::kPermissiveLid;
  if ((IsMulticast(packet) && !is_directed) || (has_lids && source == kFromTrunk)) {
    for (const auto& cable : cables_) cable->adapter.Receive(packet);
  }
  if (has_outside() && source != kOutside) ToOutside(ToFrame(packet));
  if (trunk_ != nullptr && source != kFromTrunk) trunk_->Send(packet);
}

void Fabric::DeliverDamaged(uint32_t source, Bytes frame, const Packet& as_sent) {
  if (internal::Wire::IsReplay(source)) {
    FirstOf(source - internal::Wire::kReplay)->adapter.CountBadFrame();
  } else if (IsPlain(as_sent) && IsMulticast(as_sent)) {
    for (const auto& cable : cables_) {
      if (cable->id != source) cable->adapter.CountBadFrame();
    }
  } else if (Cable* destination = Destination(as_sent)) {
    destination->adapter.CountBadFrame();
  } else if (IsPlain(as_sent)) {
    return;  // Passed on without its FCS, it would look whole.
  } else if (has_outside() && source != kOutside) {
    ToOutside(frame);
  } else if (trunk_ != nullptr && source != kFromTrunk) {
    trunk_->CountBadFrame(as_sent);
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

void Fabric::AdvanceTo(Time now) {
  now_ = std::max(now_, now);
  wire().SetClock(now_);
  if (switches_) {
    for (const auto& cable : cables_) cable->adapter.SetClock(now_);
    switches_->AdvanceTo(now_);
  }
  for (const auto& cable : cables_) {
    cable->adapter.AdvanceTo(now_);
    if (cable->activate_at <= now_) {
      cable->activate_at = kNever;
      cable->adapter.ConfigurePort(cable->lid, cable->lid != 0 ? kManagerLid : 0,
                                   fw::PortState::kActive);
    }
  }
  wire().ReleaseHeld();
}

Time Fabric::NextDeadline() {
  Time next = wire().NextDeadline();
  if (switches_) next = std::min(next, switches_->NextDeadline());
  for (const auto& cable : cables_) {
    next = std::min({next, cable->activate_at, cable->adapter.NextDeadline()});
  }
  return next;
}

}  // namespace wick::emu
