// Raw Ethernet: queues of whole frames, and the rules that steer frames to them.
#pragma once

#include "wick/driver/device.h"
#include "wick/driver/internal/frame_rings.h"

namespace wick {
namespace internal {
struct EthernetPortState;
struct RxQueueState;
struct TxQueueState;
struct RuleState;
class HostStack;
}  // namespace internal

struct EthernetOptions {
  // A TAP device to make or to attach to. It gets the port's addresses, and every frame that no
  // rule takes. It is not used on devx:, where the kernel's network device gets those.
  std::string tap{};
  uint8_t tap_prefix_length = 24;
};

// Under the names that `ethtool -S` gives them. The first member counts only this port's RxQueues.
struct EthernetCounters {
  uint64_t rx_out_of_buffer = 0;
  uint64_t rx_steer_missed_packets = 0;
  uint64_t rx_packets_phy = 0;
  uint64_t rx_undersize_pkts_phy = 0;
  uint64_t rx_oversize_pkts_phy = 0;
  uint64_t rx_crc_errors_phy = 0;
  uint64_t rx_discards_phy = 0;
  uint64_t tx_packets_phy = 0;
  uint64_t tx_discards_phy = 0;
  uint64_t tx_errors_phy = 0;
};

// The port of a device in Ethernet mode. Any thread may call it.
class EthernetPort : public internal::Handle<internal::EthernetPortState> {
 public:
  static absl::StatusOr<EthernetPort> Create(const Device& device,
                                             const EthernetOptions& options = {});

  const Mac& mac() const;
  const Gid& ip() const;  // See DeviceOptions::roce_address.
  uint32_t max_frame_bytes() const;

  // Asks by ARP for a neighbour's IPv4 address. A group's needs no asking.
  absl::StatusOr<Mac> Resolve(const Gid& neighbour,
                              absl::Duration timeout = absl::Seconds(5)) const;
  // Answers ARP and IGMP, and moves frames to and from the TAP device. With nothing to do, it
  // sleeps for up to `wait`. Call it when idle, or from a thread of its own.
  absl::Status Serve(absl::Duration wait = absl::ZeroDuration()) const;
  absl::StatusOr<EthernetCounters> QueryCounters() const;

 private:
  using Handle::Handle;
  friend class Rule;

  std::shared_ptr<internal::HostStack> stack_;
};

struct RxQueueOptions {
  uint32_t depth = 1024;  // Rounded up to a power of two.
  // A Frame is good until this many more have been polled, or dropped as oversize.
  uint32_t kept_frames = 1;
};

// One thread at a time may use it.
class RxQueue : public internal::Handle<internal::RxQueueState> {
 public:
  static absl::StatusOr<RxQueue> Create(const EthernetPort& port,
                                        const RxQueueOptions& options = {});

  // Makes no copy, allocation, lock or system call.
  [[nodiscard]] WICK_INLINE bool Poll(Frame& frame) { return ring_->Poll(frame); }
  // Sleeps until there is a frame. Fails if the time runs out, or if the queue or the device does.
  absl::StatusOr<Frame> Wait(absl::Duration timeout);
  // How many frames were dropped for being longer than a buffer, which the port's MTU sized.
  uint64_t oversize_frames() const { return ring_->oversize_frames; }
  // A queue that has failed gives no more frames. This says why.
  absl::Status status() const { return ring_->completions.status(ring_->consumed); }

 private:
  using Handle::Handle;

  internal::FrameReceiveRing* ring_ = nullptr;
};

struct TxQueueOptions {
  uint32_t depth = 256;  // Rounded up to a power of two.
};

struct SentFrame {
  uint64_t number = 0;     // Of the queue's frames, counted from 0.
  uint64_t timestamp = 0;  // In the adapter's ticks: see Clock.
};

// One thread at a time may use it. Sending makes no allocation, lock or system call.
class TxQueue : public internal::Handle<internal::TxQueueState> {
 public:
  static absl::StatusOr<TxQueue> Create(const EthernetPort& port,
                                        const TxQueueOptions& options = {});

  // Both copy the frame, so it may change as soon as they return.
  PostResult Send(Bytes frame, Checksums checksums = Checksums::kByAdapter) {
    return ring_->Send(frame, checksums);
  }
  WICK_INLINE PostResult Fire(const PreparedFrame& frame) { return ring_->Fire(WqeOf(frame)); }
  // Runs Fire's code over the same memory, to keep both in the caches, and sends nothing.
  PostResult Warm(const PreparedFrame& frame) { return ring_->Warm(WqeOf(frame)); }

  // The number of the next frame.
  uint64_t sent() const { return ring_->sent(); }
  // The oldest frame that has left. It need not be called: a full queue skips what has not been
  // polled.
  [[nodiscard]] bool PollSent(SentFrame& frame) {
    return ring_->PollSent(frame.number, frame.timestamp);
  }
  // A queue that has failed fills up. This says why.
  absl::Status status() const { return ring_->status(); }

 private:
  using Handle::Handle;

  internal::FrameSendRing* ring_ = nullptr;
};

// Matches the bits of a value that its mask has: all of them, unless one is given.
template <class T>
struct Pattern {
  Pattern() = default;                 // Matches anything.
  Pattern(T wanted) : value(wanted) {  // NOLINT(google-explicit-constructor)
    std::memset(&mask, 0xff, sizeof(mask));
  }
  Pattern(T wanted, T bits) : value(wanted), mask(bits) {}

  T value{}, mask{};
};

enum class IpProtocol : uint8_t { kAny = 0, kIcmp = 1, kIgmp = 2, kTcp = 6, kUdp = 17 };

// A frame must fit every field. An IPv4 address and its mask are both as ParseGid gives them.
struct Match {
  Pattern<Mac> source_mac{}, destination_mac{};
  Pattern<uint16_t> vlan{};  // The id in an 802.1Q tag.
  Pattern<uint16_t> ethertype{};
  Pattern<Gid> source_ip{}, destination_ip{};
  IpProtocol protocol = IpProtocol::kAny;
  Pattern<uint16_t> source_port{}, destination_port{};  // They need kTcp or kUdp.
};

struct RuleOptions {
  uint32_t tag = 0;      // Of 24 bits. It comes back in Frame::tag.
  uint8_t priority = 0;  // From 0 to 7. Where rules overlap, the lowest number wins.
  bool counted = false;
  // For Spread. The default is the key of Microsoft's RSS specification.
  std::optional<std::array<uint8_t, 40>> hash_key{};
};

struct RuleCounters {
  uint64_t packets = 0, bytes = 0;
};

// Holds for as long as it exists. Rules with the same match, priority and tag each get a copy.
// It keeps its queues alive, and any thread may use it.
class Rule : public internal::Handle<internal::RuleState> {
 public:
  static absl::StatusOr<Rule> Steer(const EthernetPort& port, const Match& match,
                                    const RxQueue& queue, const RuleOptions& options = {});
  // Picks a queue by the Toeplitz hash of the addresses, and of the ports if the match names TCP
  // or UDP. It hashes IPv6 if the match names that, and otherwise IPv4.
  static absl::StatusOr<Rule> Spread(const EthernetPort& port, const Match& match,
                                     std::span<const RxQueue* const> queues,
                                     const RuleOptions& options = {});
  static absl::StatusOr<Rule> Drop(const EthernetPort& port, const Match& match,
                                   const RuleOptions& options = {});
  // Steers an IPv4 group's datagrams, and tells the network by IGMP. Port 0 stands for any.
  static absl::StatusOr<Rule> Join(const EthernetPort& port, const UdpAddress& group,
                                   const RxQueue& queue, const RuleOptions& options = {});

  // Needs RuleOptions::counted.
  absl::StatusOr<RuleCounters> QueryCounters() const;

 private:
  using Handle::Handle;
};

}  // namespace wick
