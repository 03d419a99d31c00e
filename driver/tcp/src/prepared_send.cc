// Prepared sends, which go round the core and tell it afterwards.
#include "absl/strings/str_format.h"
#include "tcp_state.h"

namespace wick {
namespace internal {

void TcpConnectionState::RefreshFastPath() {
  const MutableBytes space = socket.SpaceForImmediate();
  fast_path->room = space.size();
  if (space.empty()) return;
  const tcp::Segment header = socket.NextHeader();
  constexpr uint32_t kSizeAndFlags = tcp::kTcpHeaderBytes / 4 << 28 | (tcp::kAck | tcp::kPush)
                                                                          << 16;
  fast_path->header = {fw::Be32(header.sequence), fw::Be32(header.ack),
                       fw::Be32(kSizeAndFlags | header.window), 0};
  fast_path->copy_to = space.data();
  fast_path->end = socket.bytes_written();
}

}  // namespace internal

absl::StatusOr<PreparedSend> TcpConnection::Prepare(Bytes message) {
  namespace tcp = internal::tcp;
  tcp::Socket& socket = state_->Current();
  if (!socket.CanSend()) {
    return absl::FailedPreconditionError(
        absl::StrFormat("a connection in state %s cannot send", ToString(state())));
  }
  const size_t most = std::min<size_t>(PreparedSend::kMaxBytes, socket.mss());
  if (message.empty() || message.size() > most) {
    return absl::InvalidArgumentError(
        absl::StrFormat("a prepared message has 1 to %d bytes, not %d", most, message.size()));
  }
  if (!state_->fast_path) {
    state_->fast_path = std::make_shared<internal::TcpFastPath>(
        internal::TcpFastPath{.queue = &state_->stack->sender,
                              .connection = id(),
                              .log = &state_->stack->log,
                              .owner = state_.get()});
    socket.TouchSendBuffer();
    socket.on_change =
        std::bind_front(&internal::TcpConnectionState::RefreshFastPath, state_.get());
    state_->RefreshFastPath();
  }
  std::array<uint8_t, PreparedFrame::kMaxBytes> bytes{};
  const size_t header = tcp::WriteHeaders(socket.path(), {}, message.size(), bytes.data());
  std::ranges::copy(message, &bytes[header]);
  WICK_ASSIGN_OR_RETURN(const auto frame,
                        PreparedFrame::Create(Bytes(bytes).first(header + message.size())));
  return PreparedSend(frame, message.size(), state_->fast_path);
}

PreparedSend::PreparedSend(const PreparedFrame& frame, size_t size,
                           std::shared_ptr<internal::TcpFastPath> path)
    : PreparedFrame(frame), path_(std::move(path)), capacity_(size) {
  static_assert(internal::kEthernetHeaderBytes + kVlanTagSize + kHeaderBytes + kMaxBytes ==
                PreparedFrame::kMaxBytes);
  wqe_.payload_offset += wqe_.payload_size - size;
  wqe_.payload_size = size;
}

PostResult PreparedSend::Fire() {
  const internal::TcpFastPath& path = *path_;
  if (wqe_.payload_size > path.room) [[unlikely]]
    return FireByBuffer();
  fw::Store(Before(sizeof(path.header)), path.header);
  return AfterDoorbell(path.queue->Fire(*this));
}

PostResult PreparedSend::AfterDoorbell(PostResult of_queue) {
  if (of_queue != PostResult::kOk) [[unlikely]]
    return FireByBuffer();
  internal::TcpFastPath& path = *path_;
  const uint32_t size = wqe_.payload_size;
  path.header[0] = fw::Be32(fw::Be32(path.header[0]) + size);
  path.room -= size;
  path.end += size;
  const uint64_t frame = path.queue->sent() - 1;
  path.log->For(frame) = {frame, path.connection, path.end, false};
  if (path.firings++ == 0) path.next_fired = std::exchange(path.log->fired, &path);
  std::memcpy(std::exchange(path.copy_to, path.copy_to + size), Before(0), size);
  return PostResult::kOk;
}

PostResult PreparedSend::FireByBuffer() {
  internal::TcpConnectionState* const owner = path_->owner;
  if (owner == nullptr || !owner->socket.CanSend()) return PostResult::kNotConnected;
  if (owner->Current().send_room() < payload().size()) return PostResult::kQueueFull;
  owner->socket.Write(payload());
  owner->Transmit();
  return PostResult::kOk;
}

PostResult PreparedSend::Warm() {
  internal::TcpFastPath& path = *path_;
  if (path.owner == nullptr || !path.owner->socket.CanSend()) return PostResult::kNotConnected;
  // A message that would wait in the send buffer has no fast path to warm.
  if (wqe_.payload_size > path.room) return PostResult::kOk;
  return path.queue->Rehearse([&] {
    internal::TcpSendLog::Entry& entry = path.log->For(path.queue->sent());
    const std::tuple before = {path, entry, path.log->fired};
    const PostResult result = Fire();
    std::tie(path, entry, path.log->fired) = before;
    return result;
  });
}

}  // namespace wick
