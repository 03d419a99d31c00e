// A packet in flight, and the link that carries it.
#pragma once

#include <span>

#include "wick/fw/layout.h"

namespace wick::emu {

enum class LinkType : uint8_t { kInfiniBand, kRoce };

// What precedes the base transport header.
enum class Framing : uint8_t {
  kLocal,     // LRH
  kGlobal,    // LRH, GRH
  kRoceV1,    // Ethernet, GRH
  kRoceIpv4,  // Ethernet, IPv4, UDP
  kRoceIpv6,  // Ethernet, IPv6, UDP
};

constexpr LinkType LinkOf(Framing framing) {
  return framing <= Framing::kGlobal ? LinkType::kInfiniBand : LinkType::kRoce;
}

// The header's real bytes, and a view of the payload that is good for one delivery.
// Padding and CRCs are added when it becomes a frame.
struct Packet {
  static constexpr uint32_t kMaxHeaderBytes = 128;

  alignas(16) uint8_t header[kMaxHeaderBytes];
  Framing framing;
  uint8_t network_offset;    // Of the GRH or IP header.
  uint8_t transport_offset;  // Of the BTH.
  uint8_t header_size;
  uint32_t payload_size;
  uint32_t size;  // Of all, padding and ICRC included. Set when the route is sealed or located.
  std::span<const Bytes> payload;
};

// An adapter's view of its cable.
class Link {
 public:
  // May deliver at once, even to the sender. It never asks the sender to transmit.
  virtual void Send(const Packet& packet) = 0;
  // The adapter was idle and now wants Transmit to be called.
  virtual void OnWork() = 0;
  // The adapter switched its port on or off.
  virtual void OnCarrier(bool up) = 0;
  // A QP has joined a multicast group.
  virtual void OnMulticastJoin() {}
  // Whether the packet's receiver stands still with packets unread, as in a debugger. Its peers'
  // ACK timers then start over.
  virtual bool IsReceiverStopped(const Packet& /*packet*/) { return false; }

 protected:
  ~Link() = default;
};

}  // namespace wick::emu
