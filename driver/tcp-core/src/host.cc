#include "wick/internal/tcp_core/host.h"

#include "absl/strings/str_format.h"
#include "wick/status_macros.h"

namespace wick::internal::tcp {

absl::StatusOr<TcpOptions> Host::Complete(TcpOptions options) const {
  WICK_RETURN_IF_ERROR(CheckOptions(options));
  if (options.mss > config_.mss) {
    return absl::InvalidArgumentError(
        absl::StrFormat("mss is %d, but the port's MTU allows only %d", options.mss, config_.mss));
  }
  if (options.mss == 0) options.mss = config_.mss;
  return options;
}

absl::StatusOr<uint64_t> Host::Listen(uint16_t port, const TcpOptions& options, size_t backlog) {
  WICK_ASSIGN_OR_RETURN(const TcpOptions completed, Complete(options));
  if (backlog == 0) return absl::InvalidArgumentError("a listener's backlog must be at least 1");
  if (!listeners_.emplace(port, Listener{next_id_, completed, backlog}).second) {
    return absl::AlreadyExistsError(absl::StrFormat("TCP port %d has a listener already", port));
  }
  return next_id_++;
}

void Host::StopListening(uint16_t port) {
  for (auto& [id, socket] : sockets_) {
    if (socket.owner != Socket::Owner::kListener || socket.path().local.port != port) continue;
    socket.Abort(absl::CancelledError("its listener has gone"));
    Release(socket);
  }
  listeners_.erase(port);
}

Socket* Host::Accept(uint16_t port) {
  Listener& listener = listeners_.at(port);
  if (listener.queue.empty()) return nullptr;
  Socket& socket = *listener.queue.front();
  listener.queue.pop_front();
  --listener.held;
  socket.owner = Socket::Owner::kProgram;
  Announce(socket);  // Data may have come meanwhile.
  return &socket;
}

Socket* Host::Add(const Path& path, const TcpOptions& options) {
  if (by_path_.size() >= config_.max_connections) {
    // The oldest in TIME-WAIT makes way.
    const auto oldest = std::ranges::find_if(sockets_, [](const auto& each) {
      return each.second.state() == TcpState::kTimeWait && each.second.holds_path;
    });
    if (oldest == sockets_.end()) return nullptr;
    GiveUpPath(oldest->second);
  }
  const uint64_t id = next_id_++;
  Socket& socket =
      sockets_.try_emplace(id, id, path, options, config_.pick_sequence()).first->second;
  by_path_[path.key()] = &socket;
  MarkBusy(socket);
  return &socket;
}

absl::StatusOr<Socket*> Host::Connect(uint16_t port, const Path::End& remote,
                                      const TcpOptions& options) {
  WICK_ASSIGN_OR_RETURN(const TcpOptions completed, Complete(options));
  const Path path = {{config_.mac, config_.address, port}, remote, config_.vlan.value_or(0)};
  if (by_path_.contains(path.key())) {
    return absl::AlreadyExistsError(absl::StrFormat(
        "TCP port %d has a connection to that peer already, if only in TIME-WAIT", port));
  }
  if (Socket* socket = Add(path, completed)) return socket;
  return absl::ResourceExhaustedError(absl::StrFormat(
      "all %d connections that max_connections allows are in use", by_path_.size()));
}

void Host::Release(Socket& socket) {
  socket.owner = Socket::Owner::kNobody;
  socket.on_change = nullptr;
  socket.Abandon();
  MarkBusy(socket);
}

void Host::ReceiveForListener(const Path& path, const Segment& segment) {
  const auto found = listeners_.find(path.local.port);
  if (found == listeners_.end() || segment.Has(kAck)) {
    Refuse(path, segment, output_);
    return;
  }
  // A SYN that finds no room gets no answer, so that its sender tries again.
  Listener& listener = found->second;
  if ((segment.flags & (kSyn | kReset | kFin)) != kSyn || listener.held == listener.backlog) {
    return;
  }
  Socket* const socket = Add(path, listener.options);
  if (socket == nullptr) return;
  ++listener.held;
  socket->owner = Socket::Owner::kListener;
  socket->OnSyn(segment);
}

void Host::Receive(Bytes frame, Time now, uint64_t timestamp) {
  KeepReceived();
  Path path;
  Segment segment;
  if (!ParseFrame(frame, path, segment) || path.local.address != config_.address ||
      path.local.mac != config_.mac || path.vlan != config_.vlan.value_or(path.vlan) ||
      IsGroupMac(path.remote.mac) || !IsIpv4Station(path.remote.address)) {
    return;
  }
  const auto found = by_path_.find(path.key());
  Socket* const socket = found != by_path_.end() ? found->second : nullptr;
  if (socket == nullptr || socket->state() == TcpState::kClosed || socket->YieldsTo(segment)) {
    if (socket != nullptr) GiveUpPath(*socket);
    return ReceiveForListener(path, segment);
  }
  const size_t unread = socket->unread();
  if (!socket->Receive(segment, now)) Refuse(path, segment, output_);
  if (socket->unread() > unread) socket->timestamp = timestamp;
  viewer_ = socket;
  MarkBusy(*socket);
  // An answer to data waits for the next Work, so that the program sees the data first.
  socket->unread() == unread ? Transmit(*socket, now) : NoteChange(*socket);
}

void Host::KeepReceived() {
  if (viewer_ != nullptr) std::exchange(viewer_, nullptr)->KeepReceived();
}

void Host::Announce(Socket& socket) {
  if (socket.owner == Socket::Owner::kProgram) {
    if (!std::exchange(socket.is_announced, true)) news_.Push(socket.id());
  } else if (socket.owner == Socket::Owner::kListener && socket.is_open() &&
             !std::exchange(socket.is_queued, true)) {
    Listener& listener = listeners_.at(socket.path().local.port);
    listener.queue.push_back(&socket);
    if (!std::exchange(listener.is_announced, true)) news_.Push(listener.id);
  }
}

std::optional<uint64_t> Host::TakeNews() {
  while (!news_.empty()) {
    const uint64_t id = news_.Pop();
    if (const auto found = sockets_.find(id); found != sockets_.end()) {
      found->second.is_announced = false;
      if (found->second.owner == Socket::Owner::kProgram) return id;
    }
    for (auto& [port, listener] : listeners_) {
      if (listener.id == id && std::exchange(listener.is_announced, false)) return id;
    }
  }
  return std::nullopt;
}

void Host::MarkBusy(Socket& socket) {
  if (!std::exchange(socket.is_busy, true)) busy_.Push(&socket);
}

void Host::Transmit(Socket& socket, Time now) {
  if (!socket.Transmit(now, output_)) MarkBusy(socket);
  next_timer_ = std::min(next_timer_, socket.deadline());
  NoteChange(socket);
}

void Host::NoteChange(Socket& socket) {
  if (socket.on_change) socket.on_change();
  if (socket.TakeNews()) Announce(socket);
}

void Host::GiveUpPath(Socket& socket) {
  if (std::exchange(socket.holds_path, false)) by_path_.erase(socket.path().key());
  socket.EndTimeWait();
  MarkBusy(socket);
}

// The socket has closed, and has nothing left to send.
void Host::Retire(Socket& socket) {
  if (std::exchange(socket.holds_path, false)) by_path_.erase(socket.path().key());
  if (socket.owner == Socket::Owner::kListener && !socket.is_queued) {
    --listeners_.at(socket.path().local.port).held;
  } else if (socket.owner != Socket::Owner::kNobody) {
    return;
  }
  sockets_.erase(socket.id());
}

void Host::Work(Time now) {
  KeepReceived();
  if (now >= next_timer_) {
    next_timer_ = kNever;
    for (auto& [id, socket] : sockets_) {
      if (now < socket.deadline()) {
        next_timer_ = std::min(next_timer_, socket.deadline());
        continue;
      }
      socket.AdvanceTo(now);
      MarkBusy(socket);
    }
  }
  for (size_t count = busy_.size(); count != 0; --count) {
    Socket& socket = *busy_.Pop();
    socket.is_busy = false;
    Transmit(socket, now);
    if (socket.state() == TcpState::kClosed && !socket.is_busy) Retire(socket);
  }
}

bool Host::UsesPort(uint16_t port) const {
  const auto first = by_path_.lower_bound({port, 0, 0, 0});
  return listeners_.contains(port) ||
         (first != by_path_.end() && std::get<0>(first->first) == port);
}

void Host::AbortAll(Time now) {
  for (auto& [id, socket] : sockets_) {
    if (!socket.has_delivered_all()) socket.Abort(absl::CancelledError("its stack has gone"));
    socket.Transmit(now, output_);
  }
}

}  // namespace wick::internal::tcp
