// Keeps a TCP port for one stack alone.
#include <netinet/in.h>

#include "absl/strings/str_format.h"
#include "host_stack.h"
#include "wick/tap_device.h"

namespace wick {
namespace internal {

struct TcpPortState : Child {
  TcpPortState() = default;
  TcpPortState(const TcpPortState&) = delete;
  ~TcpPortState() {
    if (stack) stack->tcp_ports.erase(key);
  }

  std::shared_ptr<HostStack> stack;
  std::pair<uint16_t, uint16_t> key;
  UniqueFd socket;
};

namespace {

// The kernel gives nobody else a port that a socket is bound to, even if that never listens.
absl::StatusOr<UniqueFd> BindInKernel(const Gid& address, uint16_t port) {
  UniqueFd bound(socket(AF_INET, SOCK_STREAM | SOCK_CLOEXEC, 0));
  const sockaddr name = SocketAddress(Ipv4Of(address), port);
  // The address of a device that is down, or that `wick run` shows, is not among the kernel's.
  const int any_address = 1;
  if (bound.valid() &&
      setsockopt(bound.get(), IPPROTO_IP, IP_FREEBIND, &any_address, sizeof(any_address)) == 0 &&
      bind(bound.get(), &name, sizeof(name)) == 0) {
    return bound;
  }
  if (errno == EADDRINUSE) {
    return absl::AlreadyExistsError(
        absl::StrFormat("a socket of the kernel's has TCP port %d", port));
  }
  return absl::ErrnoToStatus(errno,
                             absl::StrFormat("cannot reserve TCP port %d with the kernel", port));
}

}  // namespace
}  // namespace internal

absl::StatusOr<TcpPortReservation> EthernetPort::ReserveTcpPort(uint16_t vlan,
                                                                uint16_t port) const {
  WICK_RETURN_IF_ERROR(internal::CheckRange("the TCP port", port, 1, UINT16_MAX));
  WICK_ASSIGN_OR_RETURN(const Gid address, AddressOnVlan(vlan));
  const internal::Lock lock(state_->device->mutex);
  auto state = internal::MakeState<internal::TcpPortState>(state_->device);
  state->key = {vlan, port};
  if (!stack_->tcp_ports.insert(state->key).second) {
    return absl::AlreadyExistsError(absl::StrFormat("another stack has TCP port %d", port));
  }
  state->stack = stack_;
  if (stack_->shares_with_kernel()) {
    WICK_ASSIGN_OR_RETURN(state->socket, internal::BindInKernel(address, port));
  }
  return TcpPortReservation(std::move(state));
}

}  // namespace wick
