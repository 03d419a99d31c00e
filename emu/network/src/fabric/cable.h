// What a Fabric is made of: its wire and switch, and a cable for each function.
#pragma once

#include <set>
#include <utility>

#include "wick/emu/fabric.h"
#include "wick/emu/route.h"
#include "wick/internal/adapter/card.h"
#include "wick/internal/adapter/connection_book.h"
#include "wick/internal/network/ethernet_switch.h"
#include "wick/internal/network/wire.h"

namespace wick::emu {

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
    fabric.SwitchFrame(internal::EthernetSwitch::kLastPort - 1, frame);
  }
  bool HasNode(uint32_t node) const override { return fabric.FirstOf(node) != nullptr; }

  Fabric& fabric;
  internal::Wire wire;
  internal::Random random;
  std::shared_ptr<internal::ConnectionBook> connections =
      std::make_shared<internal::ConnectionBook>();
  internal::EthernetSwitch ethernet;
  // Only the adapters that are awake are told the time. The others wait here for their deadlines,
  // by their places among the cables.
  std::vector<Cable*> awake;
  std::set<std::pair<Time, size_t>> alarms;
};

// A function of a card, and the port of the switch that it is cabled to. A virtual function only
// sends by it: what comes for that goes to its physical function, and on through the card.
class Fabric::Cable final : public Link {
 public:
  Cable(Fabric& owner, uint32_t port_id, const AdapterConfig& config, Bus& bus)
      : fabric(owner),
        wire(owner.wire()),
        id(port_id),
        strict(config.options.strict),
        card(config.card),
        card_port(config.port),
        adapter(config, bus, *this),
        mac(adapter.mac()) {}

  void Send(const Packet& packet) override;
  void SendToNewMac(const Packet& packet);
  void SendFrame(const PlainFrame& frame) override {
    if (const auto answer = fabric.AnswerArp(this, FrameOf(frame))) {
      return physical->adapter.Receive(PlainFrame(*answer));
    }
    fabric.Carry(id, frame);
  }
  void OnTakesFrames(bool takes) override {
    takes_frames = takes;
    if (Trunk* trunk = fabric.TrunkAt(side)) trunk->OnTakesFrames(takes);
  }
  void OnWork() override {
    if (std::exchange(is_ready, true)) return;
    next_ready = nullptr;
    *fabric.ready_tail_ = this;
    fabric.ready_tail_ = &next_ready;
  }

  void OnCarrier(bool up) override { fabric.OnCarrier(*this, up); }

  bool IsReceiverStopped(const Packet& packet) override {
    Trunk* trunk = fabric.TrunkAt(side);
    return trunk != nullptr && trunk->IsReceiverStopped(packet);
  }

  Time OnWake() override {
    fabric.parts_->awake.push_back(this);
    return fabric.now_;
  }

  Time NextDeadline() { return std::min(activate_at, adapter.NextDeadline()); }
  bool is_virtual() const { return physical != this; }

  Fabric& fabric;
  const internal::Wire& wire;
  const uint32_t id;  // See PortId.
  const size_t place = fabric.cables_.size();
  const bool strict;
  const std::shared_ptr<internal::Card> card;
  const uint32_t card_port;
  Cable* physical = this;
  size_t side = 0;  // Which trunk it uses.
  uint16_t lid = 0;
  Time activate_at = kNever, alarm_at = kNever;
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

}  // namespace wick::emu
