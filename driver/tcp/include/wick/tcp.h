// TCP over IPv4, on a port's raw queues. docs/tcp.md is the guide.
//
// One thread at a time may use a stack, together with its listeners, connections and prepared
// sends. A stack has no thread of its own: it receives, acknowledges and retransmits only while it
// is polled or waited for.
#pragma once

#include "wick/driver/internal/tcp_fast_path.h"
#include "wick/driver/tcp_info.h"

namespace wick {
namespace internal {
class TcpStackState;
struct TcpListenerState;
}  // namespace internal

// As for UDP: an IPv4 address, a port, and the MAC address of the next hop.
using TcpAddress = UdpAddress;

// A message in a segment that is built ahead of time. It may be patched, resized and fired any
// number of times, and Patch counts from the message's first byte.
class PreparedSend : private PreparedFrame {
 public:
  // One of up to 168 bytes goes through BlueFlame.
  static constexpr size_t kMaxBytes = 424;

  using PreparedFrame::Patch, PreparedFrame::payload;

  // False, with nothing changed, if the size is zero or above that of the message it was prepared
  // from. Bytes beyond the size keep their values.
  [[nodiscard]] WICK_INLINE bool Resize(size_t size) {
    if (size == wqe_.payload_size) return true;
    if (size == 0 || size > capacity_) return false;
    wqe_.payload_size = size;
    internal::SizeFrameWqe(wqe_, wqe_.payload_offset - internal::kWqeFrameOffset + size);
    internal::Put16(Before(kToIpLength), kHeaderBytes + size);
    return true;
  }

  // Adds the message to the stream, whole or not at all. It leaves at once unless a window is full
  // or older bytes wait, and then it waits in the send buffer. kQueueFull means that the send
  // buffer has no room.
  [[gnu::noinline]] PostResult Fire();
  // Runs Fire's code over the same memory, to keep both in the caches, and sends nothing.
  PostResult Warm();

 private:
  friend class TcpConnection;
  // The IP and TCP headers, and how far before the message the IP packet's length lies.
  static constexpr size_t kHeaderBytes = 40, kToIpLength = 38;

  PreparedSend(const PreparedFrame& frame, size_t size,
               std::shared_ptr<internal::TcpFastPath> path);
  WICK_INLINE uint8_t* Before(size_t distance) {
    return wqe_.bytes + wqe_.payload_offset - distance;
  }
  // The bookkeeping that must come before the next firing. The stack does the rest at its next
  // turn.
  [[gnu::noinline]] PostResult AfterDoorbell(PostResult of_queue);
  [[gnu::noinline]] PostResult FireByBuffer();

  std::shared_ptr<internal::TcpFastPath> path_;
  size_t capacity_;
};

struct TcpReceived {
  Bytes bytes;
  // Of the latest frame that brought any, in the adapter's ticks: see Clock.
  uint64_t timestamp = 0;
};

// Destroying it closes the connection, which its stack then sees through. If any bytes are unread,
// or more come, that is a reset.
class TcpConnection : public internal::Handle<internal::TcpConnectionState> {
 public:
  // Unique among the stack's connections and listeners.
  uint64_t id() const;
  TcpAddress local() const;
  TcpAddress remote() const;
  TcpState state() const;
  // Says why the connection has failed: it was refused, was reset, or timed out.
  const absl::Status& status() const;
  TcpInfo info() const;
  // Runs the stack until the handshake is over.
  absl::Status WaitUntilOpen(absl::Duration timeout);

  // The oldest unread bytes, which may not be all of them. They are good until the stack next runs.
  // Those that came in order, with none unread before them, are a view into the receive ring.
  TcpReceived Peek() const;
  // Takes at most as many as Peek gives.
  void Consume(size_t size);
  // Whether the peer has closed its side, and all that it sent has been consumed.
  bool is_at_end() const;

  // Copies as much as the send buffer has room for, and says how much. It takes nothing before the
  // connection is open, or after Shutdown. No Nagle's algorithm holds small messages back.
  [[nodiscard]] size_t Send(Bytes bytes);
  size_t send_room() const;
  // The connection must be open, and the message must fit one segment.
  absl::StatusOr<PreparedSend> Prepare(Bytes message);
  // Ends this side's stream, after what has been sent. The peer's may go on.
  void Shutdown();
  // Resets the connection. What is unsent is lost.
  void Abort();

 private:
  using Handle::Handle;
  friend class TcpListener;
  friend class TcpStack;
};

// Destroying it resets the connections that have not been accepted.
class TcpListener : public internal::Handle<internal::TcpListenerState> {
 public:
  uint64_t id() const;
  // The oldest connection whose handshake is over. It does not wait.
  std::optional<TcpConnection> Accept();

 private:
  using Handle::Handle;
  friend class TcpStack;
};

struct TcpStackOptions {
  uint16_t vlan = 0;  // Zero is untagged.
  RxQueueOptions receive{};
  TxQueueOptions send{};
  // Those in TIME-WAIT count too, but make way for new ones. Each that Connect makes takes a
  // steering rule, of which there are about 4,000.
  uint32_t max_connections = 3000;
  // Every connection's first sequence number. Without it each is random, and on the emulator's
  // virtual clock follows from the seed.
  std::optional<uint32_t> first_sequence{};
};

// A segment with data that has left the adapter.
struct TcpSent {
  uint64_t connection = 0;
  uint64_t end = 0;        // How many bytes of the stream there are, up to and with the segment's.
  uint64_t timestamp = 0;  // In the adapter's ticks: see Clock.
  bool is_retransmission = false;
};

// It lasts until its last listener and connection are gone, and then resets what has not been
// delivered. Call Flush before that.
class TcpStack : public internal::Handle<internal::TcpStackState> {
 public:
  static absl::StatusOr<TcpStack> Create(const EthernetPort& port,
                                         const TcpStackOptions& options = {});

  // `backlog` is the most connections that are half open or wait to be accepted.
  absl::StatusOr<TcpListener> Listen(uint16_t port, const TcpOptions& options = {},
                                     uint32_t backlog = 1024);
  // Sends the SYN. Without a MAC address in `to`, it first waits for ARP to find one. Without
  // `from_port`, it picks one.
  absl::StatusOr<TcpConnection> Connect(const TcpAddress& to, const TcpOptions& options = {},
                                        uint16_t from_port = 0);

  // Does the stack's work, without waiting. It gives the id of a listener that has had new
  // connections, or of a connection that has had new bytes, new room or a new state.
  std::optional<uint64_t> Poll();
  // As Poll, but it sleeps until there is an id, and serves the port meanwhile.
  absl::StatusOr<uint64_t> Wait(absl::Duration timeout);
  // Runs until the peers have acknowledged all that has been sent, or their connections have
  // failed.
  absl::Status Flush(absl::Duration timeout);
  // For an event loop: Arm, wait for event_fd for at most time_to_next_timer, TakeEvent, poll until
  // there is nothing, and again.
  void Arm();
  absl::StatusOr<int> event_fd();
  absl::StatusOr<bool> TakeEvent();
  absl::Duration time_to_next_timer();

  // The oldest segment that has left. It need not be called: a full queue skips what has not been
  // polled.
  [[nodiscard]] bool PollSent(TcpSent& sent);
  // A line for each connection, with its addresses, state and counters.
  std::string Dump();
  // A stack whose queue has failed moves no more data. This says why.
  absl::Status status() const;

 private:
  using Handle::Handle;
};

}  // namespace wick
