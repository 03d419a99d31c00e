// The stretch between senders and their switch, where taps see packets, faults strike them, and
// an EthernetNetwork has its say. It has no clock: its owner gives it the time.
#pragma once

#include <functional>
#include <vector>

#include "wick/emu/ethernet_network.h"
#include "wick/internal/network/fault_injector.h"
#include "wick/internal/network/timed_links.h"

namespace wick::emu::internal {

class Wire {
 public:
  // The switch. `source` is whatever Carry was given.
  struct FarEnd {
    virtual void Forward(uint32_t source, const Packet& packet) = 0;
    // The frame's CRC is wrong, so its receiver would count it and throw it away.
    virtual void ForwardDamaged(uint32_t source, Bytes frame, const Packet& as_sent) = 0;
    // The router has answered the sender.
    virtual void Return(uint32_t source, const Packet& frame) = 0;
    virtual bool HasNode(uint32_t node) const = 0;

   protected:
    ~FarEnd() = default;
  };
  // With this above a port's id, a source stands for a capture that plays straight into that port.
  // Taps and faults have their say, and the network has none.
  static constexpr uint32_t kReplay = 1 << 24;
  static bool IsReplay(uint32_t source) { return source / kReplay == 1; }

  using Tap = std::function<void(Time, Bytes frame)>;

  Wire(LinkType link, const EthernetNetwork& network, uint64_t seed, FarEnd& far_end)
      : is_watched_(network != EthernetNetwork()),
        link_(link),
        network_(network),
        far_end_(far_end),
        faults_(seed) {}

  // Gives a handle for `times_fired`.
  size_t AddFault(PacketFault fault);
  void ClearFaults() { faults_.Clear(); }
  uint64_t times_fired(size_t fault) const { return faults_.times_fired(fault); }
  void AddTap(Tap tap);
  void TakeTime(const EthernetTiming& timing);
  // Without a tap, a fault, a timing, an MTU or a router, a sender may go straight to the far end.
  bool is_watched() const { return is_watched_; }

  // Faults tell senders apart by their node, and the far end by their source.
  void Carry(uint32_t node, uint32_t source, const Packet& packet);
  void SetClock(Time now) { now_ = std::max(now_, now); }
  // Lets go of the packets that faults and links have held for long enough. Call it between
  // transmissions, since they may be for an adapter that has just sent.
  void ReleaseHeld();
  Time NextDeadline() const {
    return std::min(faults_.NextDeadline(), links_ ? links_->NextDeadline() : kNever);
  }

 private:
  void Forward(uint32_t source, const Packet& packet);
  // Takes a frame that is known to be sound.
  void Arrive(uint32_t source, Bytes frame, bool is_plain);
  void ForwardFrame(uint32_t source, Bytes frame, const Packet& as_sent);

  bool is_watched_;
  const LinkType link_;
  const EthernetNetwork network_;
  FarEnd& far_end_;
  Time now_{};
  FaultInjector faults_;
  std::vector<Tap> taps_;
  std::optional<TimedLinks> links_;
};

}  // namespace wick::emu::internal
