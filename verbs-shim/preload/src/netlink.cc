// Lets the stand-in kernel answer NETLINK_RDMA, and add the adapters to rtnetlink and devlink.
#include <linux/netlink.h>
#include <sys/syscall.h>
#include <unistd.h>

#include "preload.h"

namespace wick::shim {
namespace {

// A bit for each descriptor that may be a netlink socket, so that all others cost no system call.
constexpr unsigned kMarkedDescriptors = 1 << 16;
std::atomic<uint64_t> netlink_marks[kMarkedDescriptors / 64];

void Mark(unsigned fd, bool is_netlink) {
  if (fd >= kMarkedDescriptors) return;
  const uint64_t bit = uint64_t{1} << fd % 64;
  is_netlink ? netlink_marks[fd / 64] |= bit : netlink_marks[fd / 64] &= ~bit;
}

int SocketOption(int fd, int name) {
  int value = -1;
  socklen_t size = sizeof(value);
  getsockopt(fd, SOL_SOCKET, name, &value, &size);
  return value;
}

// The descriptor may have been closed and given out again since it was marked.
bool IsAnswered(int fd) {
  if (!MayBeNetlink(fd) || CurrentSettings() == nullptr) return false;
  const int saved = errno;
  const int protocol =
      SocketOption(fd, SO_DOMAIN) == AF_NETLINK ? SocketOption(fd, SO_PROTOCOL) : -1;
  const bool is_one = protocol == NETLINK_ROUTE || protocol == NETLINK_GENERIC;
  errno = saved;
  if (!is_one) Mark(fd, false);
  return is_one;
}

// Makes a call with one buffer through `call`, which takes a message.
template <class Call>
ssize_t AsMessage(const void* bytes, size_t size, void* address, socklen_t* address_size,
                  Call call) {
  iovec piece = {const_cast<void*>(bytes), size};
  msghdr message{};
  message.msg_iov = &piece;
  message.msg_iovlen = 1;
  message.msg_name = address;
  message.msg_namelen = address != nullptr ? *address_size : 0;
  const ssize_t result = call(message);
  if (result >= 0 && address != nullptr) *address_size = message.msg_namelen;
  return result;
}

}  // namespace

bool MayBeNetlink(int fd) {
  const auto at = static_cast<unsigned>(fd);
  return fd >= 0 && (at >= kMarkedDescriptors ||
                     (netlink_marks[at / 64].load(std::memory_order_relaxed) >> at % 64 & 1) != 0);
}

bool IsRdmaNetlink(int fd) {
  struct stat file;
  return IsAnswered(fd) && syscall(SYS_fstat, fd, &file) == 0 &&
         (file.st_mode & ALLPERMS) == kRdmaNetlinkMode;
}

// Any kernel has NETLINK_ROUTE, and lets anyone use it. The host's own RDMA devices stay hidden.
WICK_WRAPPER(int, socket, int family, int type, int protocol) {
  if (family != AF_NETLINK || Tree() == nullptr) return WICK_NEXT(socket)(family, type, protocol);
  const int fd =
      WICK_NEXT(socket)(family, type, protocol == NETLINK_RDMA ? NETLINK_ROUTE : protocol);
  if (fd < 0) return fd;
  if (protocol == NETLINK_RDMA) fchmod(fd, kRdmaNetlinkMode);
  Mark(fd, true);
  return fd;
}

ssize_t SendOnNetlink(int fd, const msghdr& message) {
  const auto* to = static_cast<const sockaddr_nl*>(message.msg_name);
  if (to != nullptr && message.msg_namelen >= sizeof(*to) && to->nl_family == AF_NETLINK) {
    if (to->nl_pid != 0) return -ENOTTY;
    Mark(fd, true);  // It may be a copy, or have come from another process.
  }
  if (!IsAnswered(fd)) return -ENOTTY;
  const bool is_rdma = IsRdmaNetlink(fd);
  const SystemCall entered;
  return entered.kernel() != nullptr ? entered.kernel()->SendNetlink(fd, is_rdma, message)
                                     : -ENOTTY;
}

ssize_t SendOnNetlink(int fd, const void* bytes, size_t size, const void* address,
                      socklen_t address_size) {
  return AsMessage(bytes, size, const_cast<void*>(address), &address_size,
                   [&](const msghdr& message) { return SendOnNetlink(fd, message); });
}

WICK_WRAPPER(ssize_t, send, int fd, const void* bytes, size_t size, int flags) {
  const ssize_t result = MayBeNetlink(fd) ? SendOnNetlink(fd, bytes, size, nullptr, 0) : -ENOTTY;
  return result != -ENOTTY ? AsLibc(result) : WICK_NEXT(send)(fd, bytes, size, flags);
}

WICK_WRAPPER(ssize_t, recv, int fd, void* bytes, size_t size, int flags) {
  if (MayBeNetlink(fd)) return recvfrom(fd, bytes, size, flags, nullptr, nullptr);
  return WICK_NEXT(recv)(fd, bytes, size, flags);
}

namespace {

ssize_t ReceiveOnNetlink(int fd, msghdr& message, int flags) {
  if (!IsAnswered(fd)) return -ENOTTY;
  for (;;) {
    struct {
      nlmsghdr header;
      nlmsgerr error;
    } next{};
    // This waits as the program's own call would, as to O_NONBLOCK, signals and cancellation.
    if (WICK_NEXT(recv)(fd, &next, sizeof(next), MSG_PEEK | (flags & MSG_DONTWAIT)) < 0) {
      return -errno;
    }
    if (next.header.nlmsg_type != NLMSG_ERROR || next.error.msg.nlmsg_type != NLMSG_NOOP ||
        next.header.nlmsg_seq != kNetlinkToken) {
      return -ENOTTY;
    }
    const SystemCall entered;
    if (entered.kernel() == nullptr) return -ENOTTY;
    const ssize_t result = entered.kernel()->ReceiveNetlink(fd, message, flags);
    if (result != -ENOTTY) return result;
  }
}

}  // namespace

ssize_t ReceiveOnNetlink(int fd, void* bytes, size_t size, int flags, void* address,
                         socklen_t* address_size) {
  return AsMessage(bytes, size, address, address_size,
                   [&](msghdr& message) { return ReceiveOnNetlink(fd, message, flags); });
}

WICK_WRAPPER(ssize_t, recvmsg, int fd, msghdr* message, int flags) {
  const bool may_be_ours = MayBeNetlink(fd) && message != nullptr;
  const ssize_t result = may_be_ours ? ReceiveOnNetlink(fd, *message, flags) : -ENOTTY;
  return result != -ENOTTY ? AsLibc(result) : WICK_NEXT(recvmsg)(fd, message, flags);
}

WICK_WRAPPER(ssize_t, recvfrom, int fd, void* bytes, size_t size, int flags, void* address,
             socklen_t* address_size) {
  const ssize_t result =
      MayBeNetlink(fd) ? ReceiveOnNetlink(fd, bytes, size, flags, address, address_size) : -ENOTTY;
  return result != -ENOTTY ? AsLibc(result)
                           : WICK_NEXT(recvfrom)(fd, bytes, size, flags, address, address_size);
}

// What fortified programs call. A buffer that is too small is libc's to report.
WICK_WRAPPER(ssize_t, __recv_chk, int fd, void* bytes, size_t size, size_t room, int flags) {
  return size <= room ? Wrapped_recv(fd, bytes, size, flags)
                      : WICK_NEXT(__recv_chk)(fd, bytes, size, room, flags);
}
WICK_WRAPPER(ssize_t, __recvfrom_chk, int fd, void* bytes, size_t size, size_t room, int flags,
             void* address, socklen_t* address_size) {
  return size <= room
             ? Wrapped_recvfrom(fd, bytes, size, flags, address, address_size)
             : WICK_NEXT(__recvfrom_chk)(fd, bytes, size, room, flags, address, address_size);
}

namespace {

// A signal handler may call these, and dlsym is not safe there.
[[gnu::constructor]] void FindSignalSafeSocketCalls() {
  const int saved = errno;
  Wrapped_send(-1, nullptr, 0, 0);
  Wrapped_recv(-1, nullptr, 0, 0);
  Wrapped_recvfrom(-1, nullptr, 0, 0, nullptr, nullptr);
  Wrapped_recvmsg(-1, nullptr, 0);
  errno = saved;
}

}  // namespace
}  // namespace wick::shim
