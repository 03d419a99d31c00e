// InfiniBand's congestion control, as a manager sets it up. All zeros is off, so these may lie in a
// subnet's untouched memory.
#pragma once

#include <array>

#include "wick/internal/wire/vocabulary.h"

namespace wick::emu::internal {

// When a switch's port sets the FECN bit of the packets that it sends.
struct PortMarking {
  u8 threshold;      // From 1, for a queue that is nearly full, to 15, for one that has just begun.
  u8 packet_size;    // Shorter packets are spared. It counts blocks of 64 bytes.
  u16 marking_rate;  // How many packets pass between two marks, on average.
  bool marks_as_victim;  // Also while the queue only waits for credits.
};

// How an adapter's port slows a QP whose packets were marked. Each QP has an index into `delays`.
struct CongestionTables {
  struct Level {
    u16 timer;    // The index falls by one this often. It counts 1.024 us.
    u8 increase;  // Each BECN raises it by this much.
    u8 trigger_threshold, least_index;
  };

  u16 port_control, control_map;
  std::array<Level, 16> levels;  // By service level.
  u16 last_index;
  // The pause after a packet is its own time, shifted right by the top two bits, times the rest.
  std::array<u16, 128> delays;
};

}  // namespace wick::emu::internal
