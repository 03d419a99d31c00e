// TcpConnection, but for its prepared sends.
#include "tcp_state.h"

namespace wick {
namespace {

TcpAddress AddressOf(const internal::tcp::Path::End& end) {
  return {Ipv4Gid(end.address), end.port, end.mac};
}

}  // namespace

internal::TcpConnectionState::~TcpConnectionState() {
  stack->core().Release(socket);
  if (fast_path) *fast_path = {};
  stack->Work();
}

uint64_t TcpConnection::id() const { return state_->socket.id(); }
TcpAddress TcpConnection::local() const { return AddressOf(state_->socket.path().local); }
TcpAddress TcpConnection::remote() const { return AddressOf(state_->socket.path().remote); }
TcpState TcpConnection::state() const { return state_->socket.state(); }
const absl::Status& TcpConnection::status() const { return state_->socket.status(); }
TcpInfo TcpConnection::info() const { return state_->Current().info(); }
bool TcpConnection::is_at_end() const { return state_->socket.is_at_end(); }
size_t TcpConnection::send_room() const { return state_->Current().send_room(); }

absl::Status TcpConnection::WaitUntilOpen(absl::Duration timeout) {
  WICK_RETURN_IF_ERROR(state_->stack->Await(timeout, "the connection did not open", [this] {
    return state_->socket.is_open() || state() == TcpState::kClosed;
  }));
  return status();
}

TcpReceived TcpConnection::Peek() const {
  return {state_->socket.Peek(), state_->socket.timestamp};
}

void TcpConnection::Consume(size_t size) {
  internal::tcp::Socket& socket = state_->Current();
  if (!socket.Consume(std::min(size, socket.Peek().size()))) return;
  // The peer hears of the new window at the stack's next turn, or from a send that is fired first.
  state_->stack->core().MarkBusy(socket);
  if (state_->fast_path) state_->RefreshFastPath();
}

size_t TcpConnection::Send(Bytes bytes) {
  const size_t taken = state_->Current().Write(bytes);
  if (taken != 0) state_->Transmit();
  return taken;
}

void TcpConnection::Shutdown() {
  state_->Current().Shutdown();
  state_->Transmit();
}

void TcpConnection::Abort() {
  state_->Current().Abort(absl::CancelledError("the program reset the connection"));
  state_->Transmit();
}

}  // namespace wick
