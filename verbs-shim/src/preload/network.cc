// Shows the nodes' addresses, and keeps socket calls on them off the host's network.
#include <ifaddrs.h>
#include <linux/netlink.h>
#include <netinet/in.h>

#include <cstdlib>
#include <cstring>

#include "preload/preload.h"

namespace wick::shim {
namespace {

constexpr uint32_t kNodeNetwork = 0xc6120000, kLoopbackNetwork = 0x7f000000;

// A copy of a socket address in which 198.18.0.N has become 127.0.0.N.
class LocalAddress {
 public:
  LocalAddress(const void* address, socklen_t size) : address_(address) {
    if (address == nullptr || size < sizeof(sockaddr_in) || size > sizeof(copy_)) return;
    memcpy(&copy_, address, size);
    const bool is_mapped = copy_.any.ss_family == AF_INET6 && size >= sizeof(sockaddr_in6) &&
                           IN6_IS_ADDR_V4MAPPED(&copy_.v6.sin6_addr);
    if (copy_.any.ss_family != AF_INET && !is_mapped) return;
    uint32_t& ip = is_mapped ? copy_.v6.sin6_addr.s6_addr32[3] : copy_.v4.sin_addr.s_addr;
    const uint32_t node = ntohl(ip) - kNodeNetwork;
    if (node == 0 || node >= UINT8_MAX || Tree() == nullptr) return;
    ip = htonl(kLoopbackNetwork + node);
    address_ = &copy_;
  }
  LocalAddress(const LocalAddress&) = delete;

  const void* get() const { return address_; }

 private:
  const void* address_;
  union {
    sockaddr_storage any;
    sockaddr_in v4;
    sockaddr_in6 v6;
  } copy_;
};

// Goes before the host's list, so that a search by name finds a node's address first.
struct NodeInterfaces {
  struct Entry {
    ifaddrs link;
    sockaddr_in address, mask, broadcast;
    char name[IFNAMSIZ];
  };

  Entry entries[kMaxAdapters];
  ifaddrs* hosts;
};

sockaddr* Fill(sockaddr_in& address, uint32_t ip) {
  address.sin_family = AF_INET;
  address.sin_addr.s_addr = htonl(ip);
  return reinterpret_cast<sockaddr*>(&address);
}

// Only ours has its first name in that place.
bool IsOurList(const ifaddrs* list) {
  return list != nullptr &&
         list->ifa_name == reinterpret_cast<const NodeInterfaces::Entry*>(list)->name;
}

}  // namespace

// On a host with real adapters, an answer by netlink would hide the tree.
WICK_WRAPPER(int, socket, int family, int type, int protocol) {
  if (family == AF_NETLINK && protocol == NETLINK_RDMA && Tree() != nullptr) {
    return AsLibc(-EPROTONOSUPPORT);
  }
  return WICK_NEXT(socket)(family, type, protocol);
}

WICK_WRAPPER(int, bind, int fd, const void* address, socklen_t size) {
  return WICK_NEXT(bind)(fd, LocalAddress(address, size).get(), size);
}

WICK_WRAPPER(int, connect, int fd, const void* address, socklen_t size) {
  return WICK_NEXT(connect)(fd, LocalAddress(address, size).get(), size);
}

WICK_WRAPPER(ssize_t, sendto, int fd, const void* bytes, size_t count, int flags,
             const void* address, socklen_t size) {
  return WICK_NEXT(sendto)(fd, bytes, count, flags, LocalAddress(address, size).get(), size);
}

WICK_WRAPPER(ssize_t, sendmsg, int fd, const msghdr* message, int flags) {
  if (message == nullptr || message->msg_name == nullptr) {
    return WICK_NEXT(sendmsg)(fd, message, flags);
  }
  const LocalAddress address(message->msg_name, message->msg_namelen);
  msghdr moved = *message;
  moved.msg_name = const_cast<void*>(address.get());
  return WICK_NEXT(sendmsg)(fd, &moved, flags);
}

WICK_WRAPPER(int, getifaddrs, ifaddrs** list) {
  const int result = WICK_NEXT(getifaddrs)(list);
  const Settings* settings = result == 0 ? CurrentSettings() : nullptr;
  auto* ours = static_cast<NodeInterfaces*>(settings != nullptr ? calloc(1, sizeof(NodeInterfaces))
                                                                : nullptr);
  if (ours == nullptr) return result;
  ours->hosts = *list;
  for (uint32_t i = settings->adapter_count; i-- > 0;) {
    const Settings::Adapter& adapter = settings->adapters[i];
    NodeInterfaces::Entry& entry = ours->entries[i];
    entry.link.ifa_name = static_cast<char*>(memcpy(entry.name, adapter.interface, IFNAMSIZ));
    entry.link.ifa_flags = IFF_UP | IFF_BROADCAST | IFF_RUNNING | IFF_MULTICAST;
    entry.link.ifa_addr = Fill(entry.address, adapter.address);
    entry.link.ifa_netmask = Fill(entry.mask, 0xffff0000);
    entry.link.ifa_broadaddr = Fill(entry.broadcast, adapter.address | 0xffff);
    entry.link.ifa_next = *list;
    *list = &entry.link;
  }
  return 0;
}

WICK_WRAPPER(void, freeifaddrs, ifaddrs* list) {
  auto* ours = IsOurList(list) ? reinterpret_cast<NodeInterfaces*>(list) : nullptr;
  WICK_NEXT(freeifaddrs)(ours != nullptr ? ours->hosts : list);
  free(ours);
}

}  // namespace wick::shim
