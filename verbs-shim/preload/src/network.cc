// Keeps socket calls on the nodes' addresses off the host's network.
#include <netinet/in.h>

#include <cstring>

#include "preload.h"

namespace wick::shim {
namespace {

// The first 256 addresses of a network may lie apart from the rest.
struct Network {
  uint32_t low, high;
};

constexpr Network kNodeNetwork = {0xc6120000, 0xc6120000};
// Streams have a part of the loopback to themselves, so that their addresses can be given back as
// the nodes'. Datagrams cannot, since a socket that is bound to no address answers from 127.0.0.1.
constexpr Network kStreamNetwork = {0x7fc61200, 0x7fc70000},
                  kDatagramNetwork = {0x7f000000, 0x7f000000};

// Whether 198.18.0.0 plus this number is the fabric's. A large one has all below 198.18.255.0.
bool IsOfFabric(uint32_t number) {
  constexpr uint32_t kEnd = 0xff00;
  if (number == 0 || number >= kEnd) return false;
  if (number < UINT8_MAX) return Tree() != nullptr;
  const Settings* settings = CurrentSettings();
  return settings != nullptr && settings->node_addresses >= UINT8_MAX;
}

// A copy of a socket address, in which an IPv4 address can be moved to another network.
class SocketAddress {
 public:
  SocketAddress(const void* address, socklen_t size) {
    if (address == nullptr || size < sizeof(sockaddr_in) || size > sizeof(copy_)) return;
    memcpy(&copy_, address, size);
    if (copy_.any.ss_family == AF_INET) {
      ip_ = &copy_.v4.sin_addr.s_addr;
    } else if (copy_.any.ss_family == AF_INET6 && size >= sizeof(sockaddr_in6) &&
               IN6_IS_ADDR_V4MAPPED(&copy_.v6.sin6_addr)) {
      ip_ = &copy_.v6.sin6_addr.s6_addr32[3];
    }
  }
  SocketAddress(const SocketAddress&) = delete;

  // Its number in that network, if it stands for an address of the fabric. Else zero.
  uint32_t NumberIn(Network network) const {
    if (ip_ == nullptr) return 0;
    const uint32_t low = ntohl(*ip_) - network.low, high = ntohl(*ip_) - network.high;
    const uint32_t number = low <= UINT8_MAX ? low : high > UINT8_MAX ? high : 0;
    return IsOfFabric(number) ? number : 0;
  }
  const void* MovedTo(Network network, uint32_t number) {
    *ip_ = htonl((number <= UINT8_MAX ? network.low : network.high) + number);
    return &copy_;
  }

 private:
  uint32_t* ip_ = nullptr;
  union {
    sockaddr_storage any;
    sockaddr_in v4;
    sockaddr_in6 v6;
  } copy_;
};

bool IsStream(int fd) {
  int type = 0;
  socklen_t size = sizeof(type);
  return getsockopt(fd, SOL_SOCKET, SO_TYPE, &type, &size) == 0 && type == SOCK_STREAM;
}

// What the real kernel gets in place of a program's address.
class LocalAddress {
 public:
  LocalAddress(int fd, const void* address, socklen_t size)
      : copy_(address, size), address_(address) {
    if (const uint32_t number = copy_.NumberIn(kNodeNetwork))
      address_ = copy_.MovedTo(IsStream(fd) ? kStreamNetwork : kDatagramNetwork, number);
  }

  const void* get() const { return address_; }

 private:
  SocketAddress copy_;
  const void* address_;
};

// Makes a call that fills an address in, and turns a stand-in there into its node's address.
template <class Call>
int WithNodeAddress(void* address, const socklen_t* size, Call call) {
  const socklen_t room = address != nullptr && size != nullptr ? *size : 0;
  const int result = call();
  if (result < 0 || room == 0 || *size > room) return result;
  SocketAddress copy(address, *size);
  if (const uint32_t number = copy.NumberIn(kStreamNetwork))
    memcpy(address, copy.MovedTo(kNodeNetwork, number), *size);
  return result;
}

}  // namespace

WICK_WRAPPER(int, bind, int fd, const void* address, socklen_t size) {
  return WICK_NEXT(bind)(fd, LocalAddress(fd, address, size).get(), size);
}

WICK_WRAPPER(int, connect, int fd, const void* address, socklen_t size) {
  return WICK_NEXT(connect)(fd, LocalAddress(fd, address, size).get(), size);
}

WICK_WRAPPER(int, accept, int fd, void* address, socklen_t* size) {
  return WithNodeAddress(address, size, [&] { return WICK_NEXT(accept)(fd, address, size); });
}

WICK_WRAPPER(int, accept4, int fd, void* address, socklen_t* size, int flags) {
  return WithNodeAddress(address, size,
                         [&] { return WICK_NEXT(accept4)(fd, address, size, flags); });
}

WICK_WRAPPER(int, getsockname, int fd, void* address, socklen_t* size) {
  return WithNodeAddress(address, size, [&] { return WICK_NEXT(getsockname)(fd, address, size); });
}

WICK_WRAPPER(int, getpeername, int fd, void* address, socklen_t* size) {
  return WithNodeAddress(address, size, [&] { return WICK_NEXT(getpeername)(fd, address, size); });
}

WICK_WRAPPER(ssize_t, sendto, int fd, const void* bytes, size_t count, int flags,
             const void* address, socklen_t size) {
  const ssize_t result = SendOnNetlink(fd, bytes, count, address, size);
  if (result != -ENOTTY) return AsLibc(result);
  return WICK_NEXT(sendto)(fd, bytes, count, flags, LocalAddress(fd, address, size).get(), size);
}

WICK_WRAPPER(ssize_t, sendmsg, int fd, const msghdr* message, int flags) {
  const ssize_t result = message != nullptr ? SendOnNetlink(fd, *message) : -ENOTTY;
  if (result != -ENOTTY) return AsLibc(result);
  if (message == nullptr || message->msg_name == nullptr) {
    return WICK_NEXT(sendmsg)(fd, message, flags);
  }
  const LocalAddress address(fd, message->msg_name, message->msg_namelen);
  msghdr moved = *message;
  moved.msg_name = const_cast<void*>(address.get());
  return WICK_NEXT(sendmsg)(fd, &moved, flags);
}

}  // namespace wick::shim
