// A packet on its way through links and switches that take time.
#pragma once

#include <bit>
#include <list>
#include <memory>

#include "wick/internal/network/subnet.h"
#include "wick/internal/wire/pieces.h"

namespace wick::emu::internal {

// Ethernet's priorities. On InfiniBand they are the data lanes, and then a twin of each that only
// adaptive routing uses.
inline constexpr u8 kQueueLanes = 8;
static_assert(kQueueLanes == 2 * kSubnetLanes);

// A lane of a port that sends, and so also the buffer at the far end of its cable.
struct Channel {
  bool operator==(const Channel&) const = default;

  u32 port = kNoPort;
  u8 lane = 0;
};

struct Flight {
  template <class Visitor>
  void Visit(Visitor visit) const {
    const Bytes bytes(payload.get(), packet.payload_size);
    Packet whole = packet;
    whole.payload = {&bytes, bytes.empty() ? 0U : 1U};
    visit(whole);
  }

  Packet packet;  // Its headers alone.
  Cargo cargo;
  std::shared_ptr<u8[]> payload;
  u32 hops = 0;
  u64 flow = 0;  // The same for all packets that must stay in order.
  u8 priority = 0;
  bool may_overtake = false;
  bool is_detoured = false;  // The tables would lead it back to a dead link.
  Channel came_by{};         // Whose buffer it takes up.
  // Shared by the copies of a multicast packet in one switch. The last to leave frees the buffer.
  std::shared_ptr<void> siblings{};
};

// A flight moves from list to list by splicing, so a list of one stands for the flight itself.
using Flights = std::list<Flight>;

// Flights that have ended. The latest is used again first, since it is still in the cache.
class SpareFlights {
 public:
  Flights Make(const Packet& sent, const Cargo& cargo) {
    Flights one;
    if (Flights& spares = by_size_[ClassOf(sent.payload_size)]; !spares.empty()) {
      one.splice(one.end(), spares, spares.begin());
    } else {
      one.emplace_back().payload.reset(new u8[size_t{1} << ClassOf(sent.payload_size)]);
    }
    Flight& flight = one.front();
    flight = {.packet = sent, .cargo = cargo, .payload = std::move(flight.payload)};
    Flatten(sent.payload, flight.payload.get());
    flight.packet.payload = {};
    return one;
  }

  void Keep(Flights& one) {
    if (one.front().payload.use_count() != 1) return;
    Flights& spares = by_size_[ClassOf(one.front().packet.payload_size)];
    spares.splice(spares.begin(), one);
  }

 private:
  // A payload's buffer has two to the power of this many bytes.
  static u32 ClassOf(u32 bytes) { return std::bit_width(std::max(bytes, 1U) - 1); }

  std::array<Flights, 33> by_size_;
};

}  // namespace wick::emu::internal
