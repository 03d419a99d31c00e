#include "wick/emu/fabric.h"

#include <map>
#include <utility>

#include "absl/strings/str_format.h"
#include "fabric/fault_injector.h"
#include "wick/arp.h"
#include "wick/emu/frame.h"
#include "wick/emu/route.h"
#include "wick/internal/adapter/connection_book.h"
#include "wick/internet.h"
#include "wick/node_address.h"

namespace wick::emu {
namespace {

constexpr uint32_t kTurnsPerRound = 4;
constexpr uint32_t kOutside = 0;
constexpr size_t kMaxStations = 1 << 16;

}  // namespace

struct Fabric::Wire {
  explicit Wire(uint64_t seed) : faults(seed), random(~seed) {}

  internal::FaultInjector faults;
  internal::Random random;
  std::shared_ptr<internal::ConnectionBook> connections =
      std::make_shared<internal::ConnectionBook>();
  std::map<Mac, uint32_t> stations;  // Where each was last heard: a node, outside or the trunk.
};

// An adapter with its cable and switch port.
class Fabric::Node final : public Link {
 public:
  Node(Fabric& owner, uint32_t node, const AdapterOptions& options, Bus& bus)
      : fabric(owner),
        number(node),
        strict(options.strict),
        adapter({.options = options,
                 .link = owner.options_.link,
                 .node = node,
                 .seed = owner.options_.seed,
                 .report = owner.options_.report,
                 .connections = owner.wire_->connections},
                bus, *this),
        mac(adapter.mac()) {}

  void Send(const Packet& packet) override {
    if (fabric.watched_) [[unlikely]]
      return fabric.Carry(number, packet);
    if (Node* destination = fabric.Destination(packet)) [[likely]] {
      return destination->adapter.Receive(packet);
    }
    fabric.Deliver(number, packet);
  }

  void SendFrame(const PlainFrame& frame) override {
    if (const auto answer = fabric.AnswerArp(number, FrameOf(frame))) {
      return adapter.Receive(PlainFrame(*answer));
    }
    fabric.Carry(number, frame);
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
  const uint32_t number;
  const bool strict;
  uint16_t lid = 0;
  Time activate_at = kNever;
  bool takes_frames = false;
  bool is_ready = false;
  Node* next_ready = nullptr;
  Adapter adapter;
  const Mac mac;
};

Fabric::Fabric(FabricOptions options)
    : options_(std::move(options)), wire_(std::make_unique<Wire>(options_.seed)) {
  if (options_.topology) switches_ = std::make_unique<Switches>(*options_.topology);
}

Fabric::~Fabric() = default;

Adapter& Fabric::AddAdapter(uint32_t node, const AdapterOptions& options, Bus& bus) {
  Node& added = *nodes_.emplace_back(std::make_unique<Node>(*this, node, options, bus));
  added.adapter.AdvanceTo(now_);
  if (node >= by_number_.size()) by_number_.resize(node + 1);
  by_number_[node] = &added;
  if (switches_) {
    switches_->Attach(node, added.adapter);
    return added.adapter;
  }
  // Another node may have been moved to this one's usual LID.
  for (auto lid = static_cast<uint16_t>(node); link() == LinkType::kInfiniBand; ++lid) {
    if (SetLid(node, lid).ok()) break;
  }
  return added.adapter;
}

absl::Status Fabric::SetLid(uint32_t node, uint16_t lid) {
  const auto found = std::ranges::find(nodes_, node, [](const auto& each) { return each->number; });
  if (found == nodes_.end()) return absl::NotFoundError(absl::StrFormat("no node %d exists", node));
  if (switches_) return absl::FailedPreconditionError("a topology's LIDs are fixed");
  if (link() != LinkType::kInfiniBand || lid == 0 || lid >= kManagerLid) {
    return absl::InvalidArgumentError(
        absl::StrFormat("%#x is not a LID that a port can have", lid));
  }
  Node& moved = **found;
  // ConnectTrunk empties the table, so it may lack the old LID too.
  by_lid_.resize(std::max<size_t>(by_lid_.size(), std::max(lid, moved.lid) + 1));
  if (by_lid_[lid] != nullptr && by_lid_[lid] != &moved) {
    return absl::AlreadyExistsError(
        absl::StrFormat("node %d has LID %#x", by_lid_[lid]->number, lid));
  }
  by_lid_[moved.lid] = nullptr;
  by_lid_[lid] = &moved;
  moved.lid = lid;
  if (options_.subnet_manager && moved.activate_at == kNever) {
    moved.adapter.ConfigurePort(lid, kManagerLid, fw::PortState::kActive);
  }
  return absl::OkStatus();
}

void Fabric::OnCarrier(Node& node, bool up) {
  node.activate_at = kNever;
  if (!up || switches_ || (link() == LinkType::kInfiniBand && !options_.subnet_manager)) return;
  const uint32_t micros = node.strict ? wire_->random.Between(1, 2'000'000) : 0;
  node.activate_at = now_ + std::chrono::microseconds(micros);
}

size_t Fabric::AddFault(PacketFault fault) {
  watched_ = true;
  return wire_->faults.Add(std::move(fault));
}

void Fabric::ClearFaults() { wire_->faults.Clear(); }

uint64_t Fabric::times_fired(size_t fault) const { return wire_->faults.times_fired(fault); }

void Fabric::AddTap(FrameSink tap) {
  watched_ = true;
  taps_.push_back(std::move(tap));
}

void Fabric::ConnectOutside(FrameSink sink) { outside_ = std::move(sink); }

std::optional<std::vector<uint8_t>> Fabric::AnswerArp(uint32_t source, Bytes frame) const {
  const std::optional<Gid> address = wick::internal::ArpQuestion(frame);
  if (!address) return std::nullopt;
  std::optional<Mac> mac;
  if (const uint32_t node = wick::internal::NodeOfGid(*address);
      node != 0 && node != source && trunk_ != nullptr && !trunk_->HasOwnStack(node)) {
    mac = wick::internal::NodeMac(node);
  }
  for (const auto& node : nodes_) {
    const std::optional<Mac> own = node->adapter.FindMac(*address);
    if (own) mac = node->takes_frames || node->number == source ? std::nullopt : own;
  }
  if (!mac) return std::nullopt;
  return wick::internal::ArpAnswer(frame, *mac);
}

bool Fabric::HasAddress(const Gid& address) const {
  return std::ranges::any_of(
      nodes_, [&](const auto& node) { return node->adapter.FindMac(address).has_value(); });
}

void Fabric::FromOutside(Bytes frame) {
  if (const auto answer = AnswerArp(kOutside, frame)) {
    if (outside_) outside_(now_, *answer);
    return;
  }
  const ParsedFrame parsed(link(), frame);
  if (parsed.verdict() == ParsedFrame::Verdict::kGood) {
    Carry(kOutside, parsed.packet());
  } else if (parsed.verdict() != ParsedFrame::Verdict::kNotRdma) {
    if (Node* destination = Destination(parsed.packet())) destination->adapter.CountBadFrame();
  } else if (frame.size() >= wick::internal::kEthernetHeaderBytes) {
    // A virtual NIC leaves the padding to a cable that it does not have.
    std::vector<uint8_t> padded(frame.begin(), frame.end());
    padded.resize(std::max<size_t>(frame.size(), wick::internal::kShortestFrame));
    Carry(kOutside, PlainFrame(padded));
  }
}

void Fabric::SwitchFrame(uint32_t source, const Packet& frame) {
  std::map<Mac, uint32_t>& stations = wire_->stations;
  // Without adapters, this is only a stretch of cable.
  if (!nodes_.empty() && !wick::internal::IsGroupMac(SourceMac(frame))) {
    if (stations.size() == kMaxStations) stations.clear();
    stations[SourceMac(frame)] = source;
  }
  std::optional<uint32_t> only;
  if (const Node* node = Destination(frame)) {
    only = node->number;
  } else if (const auto found = stations.find(DestinationMac(frame)); found != stations.end()) {
    only = found->second;
  }
  const auto leads_to = [&](uint32_t port) {
    return port != source && only.value_or(port) == port;
  };
  for (const auto& node : nodes_) {
    if (leads_to(node->number)) node->adapter.Receive(frame);
  }
  if (outside_ && leads_to(kOutside)) outside_(now_, FrameOf(frame));
  if (trunk_ != nullptr && leads_to(kFromTrunk)) trunk_->SendFrame(frame);
}

inline Fabric::Node* Fabric::Destination(const Packet& packet) const {
  if (LinkOf(packet.framing) == LinkType::kInfiniBand) {
    const uint16_t lid = DestinationLid(packet);
    return lid < by_lid_.size() ? by_lid_[lid] : nullptr;
  }
  // An adapter's address ends with its node's number.
  const Mac mac = DestinationMac(packet);
  const size_t number = mac[4] << 8 | mac[5];
  Node* node = number < by_number_.size() ? by_number_[number] : nullptr;
  return node != nullptr && std::memcmp(&node->mac, &mac, sizeof(mac)) == 0 ? node : nullptr;
}

[[gnu::noinline]] void Fabric::Carry(uint32_t source, const Packet& packet) {
  using enum PacketFault::Action;
  const PacketFault* fault = wire_->faults.Choose(source, packet);
  std::vector<uint8_t> frame;
  if (!taps_.empty() || (fault != nullptr && fault->action != kDrop)) frame = ToFrame(packet);
  for (const FrameSink& tap : taps_) tap(now_, frame);

  if (fault == nullptr) {
    Deliver(source, packet);
  } else if (fault->action == kDelay || fault->action == kReorder) {
    Packet route = packet;
    route.payload = {};
    return wire_->faults.Hold(now_ + fault->delay,
                              {std::move(frame), route, source, fault->action == kReorder});
  } else if (fault->action == kDuplicate) {
    DeliverFrame(source, frame, packet);
    DeliverFrame(source, frame, packet);
  } else if (fault->action == kCorrupt && IsPlain(packet)) {
    // Its FCS no longer fits.
    for (const auto& node : nodes_) {
      if (node.get() == Destination(packet) || (IsMulticast(packet) && node->number != source)) {
        node->adapter.CountBadFrame();
      }
    }
  } else if (fault->action == kCorrupt) {
    wire_->faults.Corrupt(packet, frame);
    DeliverFrame(source, frame, packet);
  }
  // Delivered after this round rather than here, where its receiver may be in mid-transmission.
  wire_->faults.ReleaseOvertaken(source, now_);
}

[[gnu::noinline]] void Fabric::Deliver(uint32_t source, const Packet& packet) {
  if (IsPlain(packet)) return SwitchFrame(source, packet);
  if (Node* destination = Destination(packet)) return destination->adapter.Receive(packet);
  if (switches_) return switches_->Send(source, packet);
  const bool has_lids = link() == LinkType::kInfiniBand;
  const bool is_directed =
      has_lids && DestinationLid(packet) == wick::internal::mad::kPermissiveLid;
  if ((IsMulticast(packet) && !is_directed) || (has_lids && source == kFromTrunk)) {
    for (const auto& node : nodes_) node->adapter.Receive(packet);
  }
  if (outside_ && source != kOutside) outside_(now_, ToFrame(packet));
  if (trunk_ != nullptr && source != kFromTrunk) trunk_->Send(packet);
}

void Fabric::DeliverFrame(uint32_t source, Bytes frame, const Packet& as_sent) {
  if (IsPlain(as_sent)) return SwitchFrame(source, PlainFrame(frame));
  const ParsedFrame parsed(link(), frame);
  if (parsed.verdict() == ParsedFrame::Verdict::kGood) {
    Deliver(source, parsed.packet());
  } else if (Node* destination = Destination(as_sent)) {
    destination->adapter.CountBadFrame();
  } else if (outside_ && source != kOutside) {
    outside_(now_, frame);
  } else if (trunk_ != nullptr && source != kFromTrunk) {
    trunk_->CountBadFrame(as_sent);
  }
}

[[gnu::noinline]] void Fabric::ReleaseHeld() {
  while (const auto held = wire_->faults.TakeDue(now_)) {
    DeliverFrame(held->source, held->frame, held->as_sent);
  }
}

bool Fabric::Run(uint32_t rounds) {
  for (; ready_head_ != nullptr && rounds > 0; --rounds) {
    Node& node = *ready_head_;
    ready_head_ = node.next_ready;
    if (ready_head_ == nullptr) ready_tail_ = &ready_head_;
    node.is_ready = false;
    if (node.adapter.Transmit(kTurnsPerRound)) node.OnWork();
    if (watched_) [[unlikely]]
      ReleaseHeld();
  }
  return has_work();
}

void Fabric::AdvanceTo(Time now) {
  now_ = std::max(now_, now);
  if (switches_) {
    for (const auto& node : nodes_) node->adapter.SetClock(now_);
    switches_->AdvanceTo(now_);
  }
  for (const auto& node : nodes_) {
    node->adapter.AdvanceTo(now_);
    if (node->activate_at <= now_) {
      node->activate_at = kNever;
      node->adapter.ConfigurePort(node->lid, node->lid != 0 ? kManagerLid : 0,
                                  fw::PortState::kActive);
    }
  }
  ReleaseHeld();
}

Time Fabric::NextDeadline() {
  Time next = wire_->faults.NextDeadline();
  if (switches_) next = std::min(next, switches_->NextDeadline());
  for (const auto& node : nodes_) {
    next = std::min({next, node->activate_at, node->adapter.NextDeadline()});
  }
  return next;
}

}  // namespace wick::emu
