// Faults that can be injected into the wire and into an adapter.
#pragma once

#include <functional>
#include <optional>
#include <string>
#include <string_view>
#include <variant>
#include <vector>

#include "absl/status/statusor.h"
#include "wick/emu/time.h"
#include "wick/emu/transport_headers.h"
#include "wick/fw/codes.h"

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
    kMark,     // Sets ECN's mark or FECN, as a congested switch would.
  };

  Action action = Action::kDrop;
  PacketFilter filter{};  // Every packet if empty.
  double probability = 1;
  uint64_t skip = 0;            // Spares this many packets that pass the filter.
  uint64_t count = UINT64_MAX;  // Fires at most this often.
  Time delay = std::chrono::microseconds(100);
};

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
    kFailCommand,         // The next command is refused with `status`.
    kFlapLink,            // The link is down for `delay`.
  };

  Kind kind;
  std::optional<uint16_t> opcode{};  // Narrows a fault on a command.
  Time delay = std::chrono::seconds(90);

  // For a fault on commands, these three mean what they do in a PacketFault.
  double probability = 1;
  uint64_t skip = 0;
  uint64_t count = 1;
  fw::CommandStatus status = fw::CommandStatus::kInternalError;
  // A fault that is not on commands strikes this long after it is injected.
  Time after{};

  bool hits_commands() const {
    return kind == Kind::kFailCommand || kind == Kind::kHangCommand || kind == Kind::kLateCommand;
  }
};

// One item of the grammar in docs/workbench.md.
struct Fault {
  std::string text;
  std::variant<PacketFault, DeviceFault> what{};
  std::optional<uint32_t> node{};
};

// Takes the likes of "drop=0.01,corrupt@5:opcode=ack,flap:node=2:at=1s".
absl::StatusOr<std::vector<Fault>> ParseFaults(std::string_view spec);

class Adapter;
class Fabric;
namespace internal {
class Wire;
}

// Gives faults to a wire and to adapters, whichever come first, and counts them. What is attached
// must outlive its use. Its calls reach into what is attached, so none may come while that works.
class FaultSet {
 public:
  void Add(const std::vector<Fault>& faults);
  void Attach(Fabric& wire);
  void Attach(internal::Wire& wire);
  void Attach(uint32_t node, Adapter& adapter);
  // Also ends those that were injected otherwise. The counts stay.
  void Clear();

  size_t size() const { return entries_.size(); }
  const std::string& text(size_t fault) const { return entries_.at(fault).fault.text; }
  uint64_t times_fired(size_t fault) const;

 private:
  struct Entry {
    Fault fault;
    bool is_cleared = false;
    std::vector<std::function<uint64_t()>> counters{};
  };

  static void Give(Entry& entry, internal::Wire& wire);
  static void Give(Entry& entry, uint32_t node, Adapter& adapter);

  std::vector<Entry> entries_;
  internal::Wire* wire_ = nullptr;
  std::vector<std::pair<uint32_t, Adapter*>> adapters_;
};

}  // namespace wick::emu
