// A packet in flight, and the link that carries it.
#pragma once

#include <algorithm>
#include <span>

#include "wick/emu/time.h"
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
  kPlain,     // No RDMA at all: see PlainFrame.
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

// An Ethernet frame without its FCS, as a packet. Its payload is the whole frame in one piece, and
// its header a copy of the two addresses.
class PlainFrame : public Packet {
 public:
  static constexpr uint32_t kMaxBytes = 10240;  // More than any port takes.

  explicit PlainFrame(Bytes frame) : Packet{}, bytes_(frame) {
    framing = Framing::kPlain;
    header_size = 2 * sizeof(Mac);
    size = payload_size = static_cast<uint32_t>(frame.size());
    payload = {&bytes_, 1};
    std::copy_n(frame.begin(), std::min<size_t>(frame.size(), header_size), header);
  }
  PlainFrame(const PlainFrame&) = delete;
  PlainFrame& operator=(const PlainFrame&) = delete;

 private:
  Bytes bytes_;
};

inline bool IsPlain(const Packet& packet) { return packet.framing == Framing::kPlain; }
// These two need a plain frame.
inline Bytes FrameOf(const Packet& packet) {
  return packet.payload.empty() ? Bytes() : packet.payload[0];
}
inline Mac SourceMac(const Packet& packet) { return fw::Load<Mac>(packet.header + sizeof(Mac)); }

// An adapter's view of its cable.
class Link {
 public:
  // May deliver at once, even to the sender. It never asks the sender to transmit.
  virtual void Send(const Packet& packet) = 0;
  // For the later packets of a connection's burst, which have the size and the destination of the
  // last one sent. So the link need not find their way again.
  virtual void SendLikeLast(const Packet& packet) { Send(packet); }
  // The adapter was idle and now wants Transmit to be called.
  virtual void OnWork() = 0;
  // The adapter switched its port on or off.
  virtual void OnCarrier(bool up) = 0;
  // A QP has joined a multicast group.
  virtual void OnMulticastJoin() {}
  // Sends a plain frame, and may deliver it at once. LoopFrame is for a frame to the port itself,
  // which other functions may share.
  virtual void SendFrame(const PlainFrame& frame) = 0;
  virtual void LoopFrame(const PlainFrame& /*frame*/) {}
  // The adapter has got its first flow table, or lost its last.
  virtual void OnTakesFrames(bool /*takes*/) {}
  // Whether the packet's receiver stands still with packets unread, as in a debugger. Its peers'
  // ACK timers then start over.
  virtual bool IsReceiverStopped(const Packet& /*packet*/) { return false; }
  // Something has reached an adapter that was asleep. Gives the time.
  virtual Time OnWake() { return {}; }

 protected:
  ~Link() = default;
};

}  // namespace wick::emu
