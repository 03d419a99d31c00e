// The other side of an Ethernet session in a test: an exchange, a feed, or any host on the switch.
#pragma once

#include "wick/driver/tcp_info.h"
#include "wick/testing.h"

namespace wick::internal {
class PeerStation;
namespace tcp {
struct Socket;
}
}  // namespace wick::internal

namespace wick::testing {

// Filters for faults on plain frames.
bool kTcpSegment(const emu::PacketInfo& packet);
PacketFilter OnVlan(uint16_t vlan);

struct PeerOptions {
  Gid ip = NodeGid(254);  // It answers ARP for this address, on any VLAN.
  uint16_t mtu = 1500;
  bool keeps_frames = true;  // For Peer::frames.
};

// It takes no time, and acts whenever the program polls or waits or the test lets time pass. Its
// handlers run inside the emulator: they may use peers and their connections, but not the fabric or
// any device. The test may call it too, while no other thread uses the fabric.
class Peer {
 public:
  struct SeenFrame {
    absl::Duration time;
    std::vector<uint8_t> bytes;
  };

  // The peer's end of a TCP connection. It lasts as long as the peer does.
  class Connection {
   public:
    Connection(internal::PeerStation& station, internal::tcp::Socket& socket)
        : station_(station), socket_(socket) {}

    // It takes any amount.
    void Send(Bytes bytes);
    void Send(std::string_view text) {
      Send({reinterpret_cast<const uint8_t*>(text.data()), text.size()});
    }
    // Ends its stream, after what has been sent.
    void Close();
    void Reset();
    // Whether the program has closed its side, and `received` has all that it sent.
    bool has_ended() const;
    const absl::Status& status() const;
    TcpInfo info() const;

    std::string received;  // New bytes are added to it. A handler erases what it has dealt with.

   private:
    friend class internal::PeerStation;
    void Read();
    void Flush();

    internal::PeerStation& station_;
    internal::tcp::Socket& socket_;
    std::string unsent_;
    bool closes_ = false;
  };

  explicit Peer(Fabric& fabric, const PeerOptions& options = {});

  UdpAddress Address(uint16_t port) const;
  // The time that Fabric::elapsed gives, for handlers too.
  absl::Duration now() const;

  // Each fills in the frame's IP, UDP and TCP checksums, unless it is told not to.
  void Send(Bytes frame, Checksums checksums = Checksums::kByAdapter) {
    SendAt(now(), frame, checksums);
  }
  void SendAt(absl::Duration time, Bytes frame, Checksums checksums = Checksums::kByAdapter);
  // Actions for the same time run in the order in which they were given.
  void At(absl::Duration time, std::function<void()> action);
  void After(absl::Duration delay, std::function<void()> action) {
    At(now() + delay, std::move(action));
  }

  // The frames that have come for it or for a group, and a handler for each further one.
  const std::vector<SeenFrame>& frames() const;
  void OnFrame(std::function<void(Bytes frame)> handler);
  // Accepts every connection to the port. The handler runs when one has opened, when bytes have
  // come, and when it has ended or failed.
  void Listen(uint16_t port, std::function<void(Connection&)> handler,
              const TcpOptions& options = {});

 private:
  std::shared_ptr<internal::PeerStation> station_;
};

}  // namespace wick::testing
