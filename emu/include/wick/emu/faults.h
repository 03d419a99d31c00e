// Faults that can be injected into the wire and into an adapter.
#pragma once

#include <functional>
#include <optional>
#include <string_view>
#include <vector>

#include "absl/status/statusor.h"
#include "wick/emu/time.h"
#include "wick/emu/transport_headers.h"

namespace wick::emu {

struct PacketInfo {
  uint32_t source_node;  // Zero for a frame from outside.
  TransportHeaders headers;
  uint32_t payload_size;
  Bytes frame{};  // Of a plain Ethernet frame, whose headers above are zero.
};

using PacketFilter = std::function<bool(const PacketInfo&)>;

struct PacketFault {
  enum class Action : uint8_t {
    kDrop,
    kDelay,
    kDuplicate,
    kReorder,  // Holds the packet until its sender's next one has passed, or for `delay`.
    kCorrupt,  // Flips one bit that a CRC covers.
  };

  Action action = Action::kDrop;
  PacketFilter filter{};  // Every packet if empty.
  double probability = 1;
  uint64_t skip = 0;            // Spares this many packets that pass the filter.
  uint64_t count = UINT64_MAX;  // Fires at most this often.
  Time delay = std::chrono::microseconds(100);
};

// Takes "drop=0.01,duplicate=0.1". The other names are delay, reorder and corrupt.
absl::StatusOr<std::vector<PacketFault>> ParseFaults(std::string_view spec);

struct DeviceFault {
  enum class Kind : uint8_t {
    kHangCommand,         // The next command never completes.
    kLateCommand,         // The next command completes after `delay`.
    kStallHealth,         // The firmware stops, and so does the health counter.
    kTripHealth,          // The health buffer shows a fatal error.
    kVanish,              // Reads give all ones and writes are lost. No reset helps.
    kDmaFault,            // Every DMA fails until a reset.
    kRefuseFastTeardown,  // The next one is refused.
    kStuckInitializing,   // The firmware never boots, even after a reset.
  };

  Kind kind;
  std::optional<uint16_t> opcode{};  // Narrows a fault on a command.
  Time delay = std::chrono::seconds(90);
};

}  // namespace wick::emu
