// TcpStack and TcpListener.
#include "absl/strings/str_format.h"
#include "tcp_state.h"

namespace wick {

absl::StatusOr<TcpStack> TcpStack::Create(const EthernetPort& port,
                                          const TcpStackOptions& options) {
  constexpr uint32_t kHeaderBytes = internal::tcp::kIpHeaderBytes + internal::tcp::kTcpHeaderBytes;
  WICK_ASSIGN_OR_RETURN(const Gid address, port.AddressOnVlan(options.vlan));
  if (!IsIpv4(address)) {
    return absl::FailedPreconditionError("TCP needs an IPv4 address, and the port has " +
                                         FormatGid(address));
  }
  if (options.max_connections == 0)
    return absl::InvalidArgumentError("max_connections must be at least 1");
  WICK_ASSIGN_OR_RETURN(const PortInfo info, port.device().QueryPort());
  const uint32_t mtu =
      std::min(info.ethernet_mtu,
               port.max_frame_bytes() - internal::kEthernetHeaderBytes - internal::kVlanTagBytes);
  if (mtu < kHeaderBytes + internal::tcp::kSmallestMss) {
    return absl::FailedPreconditionError(
        absl::StrFormat("the port's MTU of %d is too small for TCP", mtu));
  }
  WICK_ASSIGN_OR_RETURN(RxQueue receiver, RxQueue::Create(port, options.receive));
  WICK_ASSIGN_OR_RETURN(TxQueue sender, TxQueue::Create(port, options.send));
  return TcpStack(std::make_shared<internal::TcpStackState>(
      port.Share(), std::move(receiver), std::move(sender), options,
      internal::tcp::Host::Config{port.mac(), Ipv4Of(address), options.vlan,
                                  static_cast<uint16_t>(mtu - kHeaderBytes),
                                  options.max_connections}));
}

absl::StatusOr<TcpListener> TcpStack::Listen(uint16_t port, const TcpOptions& options,
                                             uint32_t backlog) {
  if (port == 0) return absl::InvalidArgumentError("a listener needs a port from 1 to 65535");
  WICK_RETURN_IF_ERROR(state_->ClaimPort(port).status());
  const absl::StatusOr<uint64_t> id = state_->core().Listen(port, options, backlog);
  state_->ReleaseUnusedPorts();
  WICK_RETURN_IF_ERROR(id.status());
  return TcpListener(std::make_shared<internal::TcpListenerState>(state_, port, *id));
}

absl::StatusOr<TcpConnection> TcpStack::Connect(const TcpAddress& to, const TcpOptions& options,
                                                uint16_t from_port) {
  if (!internal::IsIpv4Station(to.ip) || to.port == 0) {
    return absl::InvalidArgumentError(absl::StrFormat(
        "%s:%d is not a host's IPv4 address with a port", FormatGid(to.ip), to.port));
  }
  WICK_RETURN_IF_ERROR(internal::tcp::CheckOptions(options));
  Mac next_hop = to.mac;
  if (next_hop == Mac{}) {
    WICK_ASSIGN_OR_RETURN(next_hop, state_->port.ResolveOnVlan(state_->vlan, to.ip));
  }
  WICK_ASSIGN_OR_RETURN(const uint16_t port, state_->ClaimPort(from_port));
  const auto socket = state_->core().Connect(port, {next_hop, Ipv4Of(to.ip), to.port}, options);
  state_->ReleaseUnusedPorts();
  WICK_RETURN_IF_ERROR(socket.status());
  auto connection = std::make_shared<internal::TcpConnectionState>(state_, **socket);
  connection->Transmit();
  return TcpConnection(std::move(connection));
}

std::optional<uint64_t> TcpStack::Poll() {
  // So that a flood of segments with no news cannot keep the caller from its other work.
  constexpr int kMostFrames = 64;
  internal::tcp::Host& core = state_->core();
  for (int frames = 0; frames < kMostFrames; ++frames) {
    if (const std::optional<uint64_t> id = core.TakeNews()) return id;
    state_->Work();
    if (!state_->ReceiveOne()) break;
  }
  return core.TakeNews();
}

absl::StatusOr<uint64_t> TcpStack::Wait(absl::Duration timeout) {
  std::optional<uint64_t> id;
  WICK_RETURN_IF_ERROR(state_->Await(timeout, "no connection had news", [&] {
    id = state_->core().TakeNews();
    return id.has_value();
  }));
  return id.value_or(0);
}

absl::Status TcpStack::Flush(absl::Duration timeout) {
  return state_->Await(timeout, "not all was acknowledged", [this] {
    return std::ranges::all_of(state_->core().sockets(), [](const auto& each) {
      return !each.second.is_open() || each.second.is_drained();
    });
  });
}

void TcpStack::Arm() { state_->receiver.Arm(); }
absl::StatusOr<int> TcpStack::event_fd() { return state_->receiver.event_fd(); }
absl::StatusOr<bool> TcpStack::TakeEvent() { return state_->receiver.TakeEvent(); }
absl::Duration TcpStack::time_to_next_timer() { return state_->TimeToNextTimer(); }

bool TcpStack::PollSent(TcpSent& sent) {
  for (SentFrame frame; state_->sender.PollSent(frame);) {
    const internal::TcpSendLog::Entry& entry = state_->log.For(frame.number);
    if (entry.frame != frame.number) continue;
    sent = {entry.connection, entry.end, frame.timestamp, entry.is_retransmission};
    return true;
  }
  return false;
}

std::string TcpStack::Dump() {
  const auto name = [](const internal::tcp::Path::End& end) {
    return absl::StrFormat("%s:%d", FormatGid(Ipv4Gid(end.address)), end.port);
  };
  std::string text;
  for (const auto& [id, socket] : state_->core().sockets()) {
    absl::StrAppendFormat(&text, "id=%d local=%s remote=%s vlan=%d %s\n", id,
                          name(socket.path().local), name(socket.path().remote), socket.path().vlan,
                          socket.info().ToString());
  }
  return text;
}

absl::Status TcpStack::status() const {
  WICK_RETURN_IF_ERROR(state_->receiver.status());
  return state_->sender.status();
}

internal::TcpListenerState::~TcpListenerState() {
  stack->core().StopListening(port);
  stack->Work();
  stack->ReleaseUnusedPorts();
}

uint64_t TcpListener::id() const { return state_->id; }

std::optional<TcpConnection> TcpListener::Accept() {
  internal::tcp::Socket* const socket = state_->stack->core().Accept(state_->port);
  if (socket == nullptr) return std::nullopt;
  return TcpConnection(std::make_shared<internal::TcpConnectionState>(state_->stack, *socket));
}

}  // namespace wick
