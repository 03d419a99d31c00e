// Shows the adapters' network devices to the calls that name or list interfaces. No call on one of
// them reaches the real kernel.
#include <ifaddrs.h>
#include <linux/if_link.h>
#include <linux/netlink.h>
#include <linux/sockios.h>
#include <netinet/in.h>
#include <netpacket/packet.h>
#include <sys/ioctl.h>
#include <sys/syscall.h>
#include <unistd.h>

#include <cstddef>
#include <cstdlib>
#include <cstring>

#include "preload.h"

namespace wick::shim {
namespace {

constexpr int kNoAdapter = -1;

uint32_t AdapterCount() {
  return CurrentSettings() != nullptr ? CurrentSettings()->adapter_count : 0;
}

// As in Linux, what follows a colon is an address's label.
int AdapterNamed(const char* name, size_t longest = IFNAMSIZ) {
  for (uint32_t i = 0; i < AdapterCount(); ++i) {
    const char* ours = CurrentSettings()->adapters[i].interface;
    const size_t length = strlen(ours);
    if (length <= longest && strncmp(name, ours, length) == 0 &&
        (length == longest || name[length] == '\0' || name[length] == ':')) {
      return static_cast<int>(i);
    }
  }
  return kNoAdapter;
}

int AdapterWithIndex(uint32_t index) {
  if (AdapterCount() == 0) return kNoAdapter;
  const uint32_t adapter = index - CurrentSettings()->interface_index;
  return adapter < AdapterCount() ? static_cast<int>(adapter) : kNoAdapter;
}

bool TakesInterfaceRequest(unsigned long request) {
  return (request >= SIOCGIFNAME && request <= SIOCWANDEV && request != SIOCGIFCONF) ||
         request == SIOCGIFMAP || request == SIOCSIFMAP || request == SIOCSHWTSTAMP ||
         request == SIOCGHWTSTAMP;
}

sockaddr* Fill(sockaddr_in& address, uint32_t ip) {
  address = {AF_INET, 0, {htonl(ip)}, {}};
  return reinterpret_cast<sockaddr*>(&address);
}

int ListAddresses(int fd, ifconf* list) {
  const int room = list->ifc_len;
  if (syscall(SYS_ioctl, fd, SIOCGIFCONF, list) != 0) return -errno;
  for (uint32_t i = 0; i < CurrentSettings()->device_count; ++i) {
    // Without a buffer, the call only gives the size that it needs.
    if (list->ifc_buf != nullptr) {
      if (room - list->ifc_len < static_cast<int>(sizeof(ifreq))) break;
      ifreq entry{};
      memcpy(entry.ifr_name, CurrentSettings()->adapters[i].interface, IFNAMSIZ);
      Fill(*reinterpret_cast<sockaddr_in*>(&entry.ifr_addr),
           CurrentSettings()->adapters[i].address);
      memcpy(list->ifc_buf + list->ifc_len, &entry, sizeof(entry));
    }
    list->ifc_len += sizeof(ifreq);
  }
  return 0;
}

// Goes before the host's list, so that a search for any address finds a node's first.
struct NodeInterfaces {
  // libc's sockaddr_ll is too short for IPoIB's addresses.
  union HardwareAddress {
    sockaddr_ll link;
    uint8_t bytes[offsetof(sockaddr_ll, sll_addr) + Interface::kLongestAddress];
  };
  struct Entry {
    ifaddrs ip, link;
    sockaddr_in address, mask, broadcast;
    HardwareAddress hardware, hardware_broadcast;
    rtnl_link_stats statistics;
    char name[IFNAMSIZ];
  };

  Entry entries[kMaxAdapters];
  ifaddrs* hosts;
};

sockaddr* Fill(NodeInterfaces::HardwareAddress& to, uint32_t index, const Interface& interface,
               const uint8_t* address) {
  to.link = {
      AF_PACKET, 0, static_cast<int>(index), interface.hardware_type, 0, interface.address_size,
      {}};
  memcpy(to.bytes + offsetof(sockaddr_ll, sll_addr), address, interface.address_size);
  return reinterpret_cast<sockaddr*>(&to);
}

// False if the adapter has gone with its fabric.
bool Describe(uint32_t adapter, NodeInterfaces::Entry& entry) {
  const Settings& settings = *CurrentSettings();
  const uint32_t address = settings.adapters[adapter].address;
  const uint32_t index = settings.interface_index + adapter;
  Interface interface {};
  if (CallKernel(
          [&](KernelCalls& kernel) { return kernel.DescribeInterface(adapter, interface); }) != 0) {
    return false;
  }
  memcpy(entry.name, settings.adapters[adapter].interface, IFNAMSIZ);
  entry.ip.ifa_name = entry.link.ifa_name = entry.name;
  entry.ip.ifa_flags = entry.link.ifa_flags = interface.flags;
  entry.ip.ifa_addr = Fill(entry.address, address);
  entry.ip.ifa_netmask = Fill(entry.mask, kNetworkMask);
  entry.ip.ifa_broadaddr = Fill(entry.broadcast, address | ~kNetworkMask);
  entry.ip.ifa_next = &entry.link;
  entry.link.ifa_addr = Fill(entry.hardware, index, interface, interface.address);
  entry.link.ifa_broadaddr = Fill(entry.hardware_broadcast, index, interface, interface.broadcast);
  entry.link.ifa_data = &entry.statistics;
  if (address == 0) entry.ip = entry.link;  // A port in a bond has only the one entry.
  return true;
}

// A list that getifaddrs got from us keeps its first name inside its first entry, and libc's does
// not.
bool IsOurList(const ifaddrs* list) {
  return list != nullptr &&
         list->ifa_name == reinterpret_cast<const NodeInterfaces::Entry*>(list)->name;
}

}  // namespace

int ControlInterface(int fd, unsigned long request, void* argument) {
  if (argument == nullptr || AdapterCount() == 0) return -ENOTTY;
  if (request == SIOCGIFCONF) return ListAddresses(fd, static_cast<ifconf*>(argument));
  if (!TakesInterfaceRequest(request)) return -ENOTTY;
  const auto& given = *static_cast<ifreq*>(argument);
  const int adapter =
      request == SIOCGIFNAME ? AdapterWithIndex(given.ifr_ifindex) : AdapterNamed(given.ifr_name);
  if (adapter == kNoAdapter) return -ENOTTY;
  return CallKernel(
      [&](KernelCalls& kernel) { return kernel.ControlInterface(adapter, request, argument); });
}

WICK_WRAPPER(int, getifaddrs, ifaddrs** list) {
  const int result = WICK_NEXT(getifaddrs)(list);
  if (result != 0 || AdapterCount() == 0) return result;
  auto* ours = static_cast<NodeInterfaces*>(calloc(1, sizeof(NodeInterfaces)));
  uint32_t count = 0;
  for (uint32_t i = 0; ours != nullptr && i < AdapterCount(); ++i) {
    if (Describe(i, ours->entries[count])) ++count;
  }
  if (count == 0) {
    free(ours);
    return 0;
  }
  ours->hosts = *list;
  while (count-- > 0) {
    NodeInterfaces::Entry& entry = ours->entries[count];
    (entry.ip.ifa_next != nullptr ? entry.link : entry.ip).ifa_next = *list;
    *list = &entry.ip;
  }
  return 0;
}

WICK_WRAPPER(void, freeifaddrs, ifaddrs* list) {
  auto* ours = IsOurList(list) ? reinterpret_cast<NodeInterfaces*>(list) : nullptr;
  WICK_NEXT(freeifaddrs)(ours != nullptr ? ours->hosts : list);
  free(ours);
}

// libc implements these by ioctls that do not pass through the wrappers.
WICK_WRAPPER(unsigned, if_nametoindex, const char* name) {
  const int adapter = AdapterNamed(name);
  return adapter != kNoAdapter ? CurrentSettings()->interface_index + adapter
                               : WICK_NEXT(if_nametoindex)(name);
}

WICK_WRAPPER(char*, if_indextoname, unsigned index, char* name) {
  const int adapter = AdapterWithIndex(index);
  return adapter != kNoAdapter
             ? strncpy(name, CurrentSettings()->adapters[adapter].interface, IFNAMSIZ)
             : WICK_NEXT(if_indextoname)(index, name);
}

// if_freenameindex frees each name, and then the list.
WICK_WRAPPER(struct if_nameindex*, if_nameindex) {
  struct if_nameindex* hosts = WICK_NEXT(if_nameindex)();
  if (hosts == nullptr || AdapterCount() == 0) return hosts;
  size_t count = 0;
  while (hosts[count].if_index != 0) ++count;
  auto* all = static_cast<struct if_nameindex*>(
      reallocarray(hosts, count + AdapterCount() + 1, sizeof(*hosts)));
  if (all == nullptr) return hosts;
  for (uint32_t i = 0; i < AdapterCount(); ++i) {
    char* name = strdup(CurrentSettings()->adapters[i].interface);
    if (name != nullptr) all[count++] = {CurrentSettings()->interface_index + i, name};
  }
  all[count] = {};
  return all;
}

WICK_WRAPPER(int, setsockopt, int fd, int level, int name, const void* value, socklen_t size) {
  // Sockets on the nodes' addresses use loopback.
  if (level == SOL_SOCKET && name == SO_BINDTODEVICE && value != nullptr &&
      AdapterNamed(static_cast<const char*>(value), size) != kNoAdapter) {
    return WICK_NEXT(setsockopt)(fd, level, name, "lo", sizeof("lo"));
  }
  // The real socket behind NETLINK_RDMA is one of NETLINK_ROUTE, and would get the events of the
  // host's interfaces.
  if (level == SOL_NETLINK && name == NETLINK_ADD_MEMBERSHIP && IsRdmaNetlink(fd)) {
    return AsLibc(-EINVAL);
  }
  return WICK_NEXT(setsockopt)(fd, level, name, value, size);
}

}  // namespace wick::shim
