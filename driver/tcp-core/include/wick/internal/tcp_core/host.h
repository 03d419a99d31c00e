// The TCP connections and listeners of one IPv4 address. Like them, it has no I/O and no clock.
#pragma once

#include <deque>
#include <functional>
#include <map>

#include "absl/status/statusor.h"
#include "wick/internal/tcp_core/connection.h"

namespace wick::internal::tcp {

// A connection in a host. The host keeps it until it has closed and its owner has let it go.
struct Socket : Connection {
  using Connection::Connection;

  enum class Owner : uint8_t { kProgram, kListener, kNobody };
  Owner owner = Owner::kProgram;
  // Called whenever the host has given it a segment, or has had it transmit.
  std::function<void()> on_change;
  uint64_t timestamp = 0;  // Of the latest frame that gave it bytes to read.
  bool is_queued = false;  // For Accept.
  bool is_busy = false, is_announced = false, holds_path = true;
};

// A list that allocates only when it is longer than it has ever been.
template <class T>
class Fifo {
 public:
  bool empty() const { return next_ == items_.size(); }
  size_t size() const { return items_.size() - next_; }
  void Push(T item) { items_.push_back(item); }
  T Pop() {
    const T item = items_[next_++];
    if (2 * next_ >= items_.size())
      items_.erase(items_.begin(), items_.begin() + std::exchange(next_, 0));
    return item;
  }

 private:
  std::vector<T> items_;
  size_t next_ = 0;
};

class Host {
 public:
  struct Config {
    Mac mac{};
    uint32_t address = 0;
    std::optional<uint16_t> vlan{};  // Without one, it answers on any.
    uint16_t mss = 0;                // That of its port.
    size_t max_connections = 0;
    std::function<uint32_t()> pick_sequence{};
  };

  // The output must outlive it.
  Host(Config config, Output& output) : config_(std::move(config)), output_(output) {}

  // Gives the listener's id. Sockets and listeners share one series of ids, from 1.
  absl::StatusOr<uint64_t> Listen(uint16_t port, const TcpOptions& options, size_t backlog);
  // Resets the connections that have not been accepted.
  void StopListening(uint16_t port);
  // Null if none waits.
  Socket* Accept(uint16_t port);
  absl::StatusOr<Socket*> Connect(uint16_t port, const Path::End& remote,
                                  const TcpOptions& options);
  // The socket must not be used again.
  void Release(Socket& socket);

  // Takes a frame with sound checksums. It must stay as it is until the next call of Work or
  // KeepReceived.
  void Receive(Bytes frame, Time now, uint64_t timestamp = 0);
  void KeepReceived();
  // Has the next Work transmit for the socket.
  void MarkBusy(Socket& socket);
  // Transmits for a socket that the program holds, at once.
  void Transmit(Socket& socket, Time now);
  // Fires the timers that are due, and sends what waits. Sockets are destroyed only here.
  void Work(Time now);
  // Work has nothing to do before this.
  Time deadline() const { return busy_.empty() ? next_timer_ : Time::min(); }
  // The id of a socket or a listener that has had news for the program.
  std::optional<uint64_t> TakeNews();
  bool has_news() const { return !news_.empty(); }

  bool UsesPort(uint16_t port) const;
  const std::map<uint64_t, Socket>& sockets() const { return sockets_; }
  // For a host that is about to go: resets the connections whose data may not all have arrived.
  void AbortAll(Time now);

 private:
  struct Listener {
    uint64_t id;
    TcpOptions options;
    size_t backlog;
    size_t held = 0;  // Half open, or in the queue.
    std::deque<Socket*> queue{};
    bool is_announced = false;
  };

  absl::StatusOr<TcpOptions> Complete(TcpOptions options) const;
  // Null if there are too many.
  Socket* Add(const Path& path, const TcpOptions& options);
  void ReceiveForListener(const Path& path, const Segment& segment);
  void NoteChange(Socket& socket);
  void Announce(Socket& socket);
  void GiveUpPath(Socket& socket);
  void Retire(Socket& socket);

  const Config config_;
  Output& output_;
  uint64_t next_id_ = 1;
  std::map<uint64_t, Socket> sockets_;
  std::map<Path::Key, Socket*> by_path_;
  std::map<uint16_t, Listener> listeners_;
  Fifo<Socket*> busy_;
  Fifo<uint64_t> news_;
  Socket* viewer_ = nullptr;  // It may view the latest frame.
  // No timer is due before this. It is exact only just after a look at every socket.
  Time next_timer_ = kNever;
};

}  // namespace wick::internal::tcp
