// Frames on their way across Ethernet links that take time.
#pragma once

#include <map>
#include <vector>

#include "wick/emu/ethernet_network.h"

namespace wick::emu::internal {

class TimedLinks {
 public:
  struct Frame {
    std::vector<uint8_t> bytes;
    uint32_t source;
    bool is_plain;  // It is not RoCE.
  };

  explicit TimedLinks(const EthernetTiming& timing) : timing_(timing) {}

  void Send(Time now, Frame frame);
  // The next that has reached its receiver.
  std::optional<Frame> TakeArrived(Time now);
  Time NextDeadline() const;

 private:
  // Puts a frame on a cable that may still be busy, and gives the time at which all of it is
  // across.
  Time Cross(Time now, Time& free_at, const Frame& frame) const;

  const EthernetTiming timing_;
  // When each cable is next free: to the switch by its sender, and from it by the address it
  // serves.
  std::map<uint32_t, Time> inward_;
  std::map<Mac, Time> outward_;
  std::multimap<Time, Frame> to_switch_, to_port_;
};

}  // namespace wick::emu::internal
