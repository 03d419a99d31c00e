// Raw Ethernet: queues of whole frames, and the rules that steer frames to them.
#pragma once

#include <map>

#include "wick/driver/device.h"
#include "wick/driver/internal/frame_rings.h"
#include "wick/driver/memory.h"

namespace wick {
namespace internal {
struct EthernetPortState;
struct RxQueueState;
struct TxQueueState;
struct RuleState;
struct TcpPortState;
class HostStack;
}  // namespace internal

struct EthernetOptions {
  // A TAP device to make or to attach to. It gets the port's addresses, and every frame that no
  // rule takes. It is not used on devx:, where the kernel's network device gets those.
  std::string tap{};
  uint8_t tap_prefix_length = 24;
  // The port's IPv4 address on each VLAN where that is not its usual one. On devx:, the kernel's
  // VLAN devices have the addresses, and any given here must agree with them.
  std::map<uint16_t, Gid> vlan_addresses{};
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

// For as long as it exists, neither the kernel nor another of the port's stacks uses a TCP port.
class TcpPortReservation : public internal::Handle<internal::TcpPortState> {
  using Handle::Handle;
  friend class EthernetPort;
};

// The port of a device in Ethernet mode. Where a VLAN is asked for, zero means untagged.
// Any thread may call it.
class EthernetPort : public internal::Handle<internal::EthernetPortState> {
 public:
  static absl::StatusOr<EthernetPort> Create(const Device& device,
                                             const EthernetOptions& options = {});

  // Another handle on the same port.
  EthernetPort Share() const;
  const Device& device() const { return device_; }

  const Mac& mac() const;
  const Gid& ip() const;  // See DeviceOptions::roce_address.
  absl::StatusOr<Gid> AddressOnVlan(uint16_t vlan) const;
  uint32_t max_frame_bytes() const;

  // Asks by ARP for a neighbour's IPv4 address. A group's needs no asking.
  absl::StatusOr<Mac> Resolve(const Gid& neighbour,
                              absl::Duration timeout = absl::Seconds(5)) const;
  absl::StatusOr<Mac> ResolveOnVlan(uint16_t vlan, const Gid& neighbour,
                                    absl::Duration timeout = absl::Seconds(5)) const;
  // Answers ARP and IGMP, and moves frames to and from the TAP device. With nothing to do, it
  // sleeps for up to `wait`. Call it when idle, or from a thread of its own.
  absl::Status Serve(absl::Duration wait = absl::ZeroDuration()) const;
  // For an event loop: readable when Serve has something to do. Call that once a second besides.
  absl::StatusOr<int> event_fd() const;
  absl::StatusOr<EthernetCounters> QueryCounters() const;

  // Pins memory from which this port's TxQueues can send without a copy.
  absl::StatusOr<Mr> Register(const void* address, size_t size) const;
  // For a TCP stack. It fails with AlreadyExists if the port is in use.
  absl::StatusOr<TcpPortReservation> ReserveTcpPort(uint16_t vlan, uint16_t port) const;

 private:
  EthernetPort(std::shared_ptr<internal::EthernetPortState> state, const Device& device,
               std::shared_ptr<internal::HostStack> stack)
      : Handle(std::move(state)), device_(device.Share()), stack_(std::move(stack)) {}
  friend class Rule;
  friend class RxQueue;

  Device device_;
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
  // Gives how many it stored. They are all good for as long as the first one is.
  [[nodiscard]] WICK_INLINE size_t PollBatch(std::span<Frame> frames) {
    return ring_->Poll(frames);
  }
  // Sleeps until there is a frame, and serves the port meanwhile. Fails if the time runs out, or if
  // the queue or the device does.
  absl::StatusOr<Frame> Wait(absl::Duration timeout);

  // For an event loop, as on a Cq: Arm, wait for event_fd, TakeEvent, poll until empty, and again.
  void Arm();
  absl::StatusOr<int> event_fd();
  absl::StatusOr<bool> TakeEvent();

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
  // The adapter spaces the queue's frames to keep to this rate. Zero is no limit.
  uint32_t kilobits_per_second = 0;
};

struct [[nodiscard]] BatchResult {
  size_t sent = 0;
  PostResult result = PostResult::kOk;  // Of the first frame that did not go.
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

  // Send and Fire copy the frame, so it may change as soon as they return.
  PostResult Send(Bytes frame, Checksums checksums = Checksums::kByAdapter) {
    return ring_->Send(frame, checksums);
  }
  WICK_INLINE PostResult Fire(const PreparedFrame& frame) { return ring_->Fire(WqeOf(frame)); }
  // Runs Fire's code over the same memory, to keep both in the caches, and sends nothing.
  PostResult Warm(const PreparedFrame& frame) { return ring_->Warm(WqeOf(frame)); }
  // As Warm, for any code that fires one frame. That code is not run if the queue is full.
  PostResult Rehearse(absl::FunctionRef<PostResult()> fire) { return ring_->Rehearse(fire); }

  // For a frame in memory from EthernetPort::Register. The adapter reads it there, so it must not
  // change until PollSent has told of it or of a later frame.
  PostResult SendFrom(const Sge& frame, Checksums checksums = Checksums::kByAdapter) {
    return ring_->Send(frame, checksums);
  }
  // SendBatch and SendBatchFrom send frames in order under one doorbell, and stop at the first that
  // is refused.
  BatchResult SendBatch(std::span<const Bytes> frames,
                        Checksums checksums = Checksums::kByAdapter) {
    BatchResult batch;
    batch.result = ring_->SendBatch(frames, checksums, batch.sent);
    return batch;
  }
  BatchResult SendBatchFrom(std::span<const Sge> frames,
                            Checksums checksums = Checksums::kByAdapter) {
    BatchResult batch;
    batch.result = ring_->SendBatch(frames, checksums, batch.sent);
    return batch;
  }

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

// A VXLAN datagram, and the frame within it.
struct VxlanMatch {
  Pattern<uint32_t> vni{};  // Of 24 bits.
  Match inner{};
};

// The outer headers, over IPv4, of the frames that enter a tunnel. The adapter picks the UDP source
// port by the inner flow. A destination port of 0 stands for 4789.
struct VxlanTunnel {
  UdpAddress from{}, to{};
  uint32_t vni = 0;
};

// What the adapter does to a rule's frames, in this order. It keeps their checksums right.
struct FrameChanges {
  // Only for received frames. `leave_tunnel` needs RuleOptions::vxlan, and `pop_vlan` a match on a
  // VLAN.
  bool leave_tunnel = false;
  bool pop_vlan = false;
  // The match must name the IP version of an address, and the protocol for a port. After
  // leave_tunnel, that is the inner match.
  std::optional<Mac> source_mac{}, destination_mac{};
  std::optional<Gid> source_ip{}, destination_ip{};
  std::optional<uint16_t> source_port{}, destination_port{};
  std::optional<uint8_t> time_to_live{}, dscp{};
  // Only for sent frames.
  std::optional<uint16_t> push_vlan{};
  std::optional<VxlanTunnel> enter_tunnel{};
};

struct RuleOptions {
  uint32_t tag = 0;      // Of 24 bits. It comes back in Frame::tag.
  uint8_t priority = 0;  // From 0 to 7. Where rules overlap, the lowest number wins.
  bool counted = false;
  // For Spread. The default is the key of Microsoft's RSS specification.
  std::optional<std::array<uint8_t, 40>> hash_key{};
  // For Join. With a VLAN, it reports the group there and takes only that VLAN's frames. With a
  // source, it asks for and takes only that sender's (IGMPv3).
  uint16_t vlan = 0;
  std::optional<Gid> source{};
  // Narrows the match to VXLAN on UDP port 4789.
  std::optional<VxlanMatch> vxlan{};
  FrameChanges changes{};
};

struct RuleCounters {
  uint64_t packets = 0, bytes = 0;
};

// Holds for as long as it exists. Rules with the same match, priority and tag each get a copy,
// unless one of them changes its frames. It keeps its queues alive, and any thread may use it.
class Rule : public internal::Handle<internal::RuleState> {
 public:
  static absl::StatusOr<Rule> Steer(const EthernetPort& port, const Match& match,
                                    const RxQueue& queue, const RuleOptions& options = {});
  // Picks a queue by the Toeplitz hash of the addresses, and of the ports if the match names TCP
  // or UDP. It hashes IPv6 if the match names that, and otherwise IPv4.
  static absl::StatusOr<Rule> Spread(const EthernetPort& port, const Match& match,
                                     std::span<const RxQueue* const> queues,
                                     const RuleOptions& options = {});
  // A rule that drops everything still lets ARP and IGMP reach the host.
  static absl::StatusOr<Rule> Drop(const EthernetPort& port, const Match& match,
                                   const RuleOptions& options = {});
  // Steers an IPv4 group's datagrams, and tells the network by IGMP. Port 0 stands for any.
  static absl::StatusOr<Rule> Join(const EthernetPort& port, const UdpAddress& group,
                                   const RxQueue& queue, const RuleOptions& options = {});

  // PassSent and DropSent are for the frames that the port sends. PassSent lets them go with any
  // changes. A frame meets only one such rule, and is sent as it is if none matches.
  static absl::StatusOr<Rule> PassSent(const EthernetPort& port, const Match& match,
                                       const RuleOptions& options = {});
  static absl::StatusOr<Rule> DropSent(const EthernetPort& port, const Match& match,
                                       const RuleOptions& options = {});

  // Needs RuleOptions::counted.
  absl::StatusOr<RuleCounters> QueryCounters() const;

 private:
  using Handle::Handle;
};

}  // namespace wick
