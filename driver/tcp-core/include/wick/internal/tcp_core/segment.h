// TCP segments over IPv4 and Ethernet. The checksums are left to whoever moves the frames.
#pragma once

#include <chrono>
#include <optional>
#include <tuple>

#include "wick/internet.h"

namespace wick::internal::tcp {

// Since any fixed moment.
using Time = std::chrono::nanoseconds;
inline constexpr Time kNever = Time::max();

inline constexpr uint8_t kFin = 0x01, kSyn = 0x02, kReset = 0x04, kPush = 0x08, kAck = 0x10;
inline constexpr uint32_t kIpHeaderBytes = 20, kTcpHeaderBytes = 20, kMostOptionBytes = 40;
inline constexpr uint32_t kMostHeaderBytes =
    kEthernetHeaderBytes + kVlanTagBytes + kIpHeaderBytes + kTcpHeaderBytes + kMostOptionBytes;
inline constexpr uint8_t kLargestWindowScale = 14;
// A segment of this size still has room for data beside its options.
inline constexpr uint16_t kSmallestMss = 64;

// The two ends of a connection, as this host sees them.
struct Path {
  struct End {
    Mac mac{};
    uint32_t address = 0;
    uint16_t port = 0;
  };
  using Key = std::tuple<uint16_t, uint16_t, uint32_t, uint16_t>;

  Key key() const { return {local.port, remote.port, remote.address, vlan}; }

  End local, remote;
  uint16_t vlan = 0;  // Zero for untagged frames.
};

struct Segment {
  struct Block {
    uint32_t start, end;
  };
  static constexpr size_t kMostBlocks = 4;

  bool Has(uint8_t flag) const { return (flags & flag) != 0; }
  // How many sequence numbers it takes.
  uint32_t length() const { return payload.size() + (Has(kSyn) ? 1 : 0) + (Has(kFin) ? 1 : 0); }
  uint32_t sack_bytes() const { return sack_count != 0 ? 4 + sack_count * sizeof(Block) : 0; }

  uint32_t sequence = 0, ack = 0;
  uint8_t flags = 0;
  uint16_t window = 0;
  // These three options go only with a SYN.
  std::optional<uint16_t> mss{};
  std::optional<uint8_t> window_scale{};
  bool permits_sack = false;
  std::array<Block, kMostBlocks> sacks{};
  uint8_t sack_count = 0;
  Bytes payload{};
};

// False unless the frame holds a whole segment. `path.local` is its destination.
bool ParseFrame(Bytes frame, Path& path, Segment& segment);
// Writes the headers of a frame with this much payload, and gives their size.
size_t WriteHeaders(const Path& path, const Segment& segment, size_t payload_size, uint8_t* frame);

}  // namespace wick::internal::tcp
