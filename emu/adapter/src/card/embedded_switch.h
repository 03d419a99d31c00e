// The switch inside a card, between a port's physical function, its virtual functions and its
// cable.
#pragma once

#include <deque>

#include "card/port.h"

namespace wick::emu::internal {

// What the card keeps of a virtual function. To that function's own Port it is the subnet, and
// shows it the physical port under the function's own GUIDs.
class VirtualFunction final : public Attachment {
 public:
  VirtualFunction(Port& uplink, const Profile& model, LinkType link, const PortIdentity& identity);
  VirtualFunction(const VirtualFunction&) = delete;

  // Call it after a change to the GUIDs, or to the physical port.
  void Refresh();
  void Enable(bool enables);

  Port port;
  bool is_present = false;  // SR-IOV shows it on the bus.
  bool is_enabled = false;  // The physical function has enabled it, and supplied its pages.
  u64 node_guid, port_guid;
  fw::EswVportContext vlan{};
  // One of the two flags has changed.
  std::function<void()> on_change = [] {};

 private:
  void Fit(const Profile& /*model*/) override {}
  PhysicalLayer& cable() override { return uplink_.cable(); }
  u32 generation() const override { return generation_; }
  View Read() const override;
  const CongestionTables& congestion_tables() const override { return uplink_.congestion_tables(); }
  std::optional<mad::Mad> Ask(const mad::Mad&, bool) override { return std::nullopt; }
  void CountViolations(u16, u16) override {}
  void ChangeCapabilities(u32, u32) override {}

  Port& uplink_;
  u32 generation_ = 1;
};

class EmbeddedSwitch {
 public:
  EmbeddedSwitch(Port& uplink, const Profile& model, LinkType link,
                 std::span<const PortIdentity> identities);

  // Shows the first `count` functions on the bus, and takes the rest off it.
  void SetCount(size_t count);
  void FollowUplink();
  // Null unless an enabled function has the address.
  const VirtualFunction* Find(const Mac& mac) const;

  // Takes a packet from the cable. True if it was a virtual function's alone.
  bool Receive(const Packet& packet) const { return Forward(packet, nullptr); }
  // Takes a function's packet, and passes it to `cable` unless it stays on the card. `sender` is
  // null for the physical function.
  void Send(const VirtualFunction* sender, const Packet& packet, Link& cable) const;

  std::deque<VirtualFunction> functions;

 private:
  const VirtualFunction* AddresseeOf(const Packet& packet) const;
  bool IsForPhysicalFunction(const Packet& packet) const;
  bool Forward(const Packet& packet, const VirtualFunction* sender) const;

  Port& uplink_;
};

// A function's way to the cable, through the embedded switch.
class SwitchedLink final : public Link {
 public:
  SwitchedLink(const EmbeddedSwitch& embedded, const VirtualFunction* sender, Link& cable)
      : switch_(embedded), sender_(sender), cable_(cable) {}

  void Send(const Packet& packet) override { switch_.Send(sender_, packet, cable_); }
  void SendFrame(const PlainFrame& frame) override { switch_.Send(sender_, frame, cable_); }
  void OnWork() override { cable_.OnWork(); }
  void OnCarrier(bool up) override { cable_.OnCarrier(up); }
  void OnTakesFrames(bool takes) override { cable_.OnTakesFrames(takes); }

 private:
  const EmbeddedSwitch& switch_;
  const VirtualFunction* const sender_;
  Link& cable_;
};

}  // namespace wick::emu::internal
