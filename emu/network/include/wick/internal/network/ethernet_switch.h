// The forwarding decision of an Ethernet switch, which learns addresses and floods the rest. It is
// plain memory that starts out zero, so processes can share one.
#pragma once

#include <array>
#include <atomic>
#include <optional>

#include "wick/emu/route.h"
#include "wick/internet.h"
#include "wick/node_address.h"

namespace wick::emu::internal {

// A port of the switch goes by the PortId of the adapter's port that is cabled to it. Its owner may
// give other cables any other number up to kLastPort.
class EthernetSwitch {
 public:
  static constexpr uint32_t kLastPort = (1 << 24) - 1;

  // Learns that a frame's sender is behind the port `in`. Gives the one port by which the frame
  // leaves, or nothing if it is flooded. `is_cabled` says whether an adapter has a PortId.
  template <class Predicate>
  std::optional<uint32_t> Forward(uint32_t in, const Packet& frame, Predicate is_cabled) {
    if (!wick::internal::IsGroupMac(SourceMac(frame))) Learn(SourceMac(frame), in);
    const uint32_t planned = wick::internal::PortIdOfMac(DestinationMac(frame));
    return planned != 0 && is_cabled(planned) ? planned : Find(DestinationMac(frame));
  }

 private:
  // An address picks its entry by its remainder, and takes it from whichever address had it. The
  // entry holds the quotient plus one, above the port.
  static constexpr uint64_t kEntries = 4093;

  static uint64_t NumberOf(const Mac& mac) {
    return uint64_t{wick::internal::Get32(mac.data())} << 16 | wick::internal::Get16(&mac[4]);
  }
  static uint64_t TagOf(uint64_t number) { return (number / kEntries + 1) * (kLastPort + 1); }

  void Learn(const Mac& mac, uint32_t port) {
    const uint64_t number = NumberOf(mac), learnt = TagOf(number) | port;
    // An entry that is only read stays in every sender's cache.
    std::atomic<uint64_t>& entry = entries_[number % kEntries];
    if (entry.load(std::memory_order_relaxed) != learnt) entry = learnt;
  }

  std::optional<uint32_t> Find(const Mac& mac) const {
    const uint64_t number = NumberOf(mac);
    const uint64_t port =
        entries_[number % kEntries].load(std::memory_order_relaxed) ^ TagOf(number);
    return port <= kLastPort ? std::optional<uint32_t>(port) : std::nullopt;
  }

  std::array<std::atomic<uint64_t>, kEntries> entries_;
};

}  // namespace wick::emu::internal
