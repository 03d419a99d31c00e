#include "wick/internal/netdev/ioctls.h"

#include <linux/sockios.h>
#include <netinet/in.h>
#include <sys/ioctl.h>

#include "wick/internal/core/errors.h"
#include "wick/internal/netdev/changes.h"

namespace wick::shim {
namespace {

// False unless it is one of the requests that read.
bool Describe(const AdapterView& view, const Interface& interface, unsigned long request,
              ifreq& out) {
  const auto give = [&](uint32_t address) {
    Require(view.has_device(), EADDRNOTAVAIL, "%s is in a bond, which has the address",
            view.settings.interface);
    fw::Store(&out.ifr_addr, sockaddr_in{AF_INET, 0, {htonl(address)}, {}});
  };
  switch (request) {
    case SIOCGIFNAME: std::ranges::copy(view.settings.interface, out.ifr_name); break;
    case SIOCGIFINDEX: out.ifr_ifindex = static_cast<int>(view.interface_index()); break;
    case SIOCGIFFLAGS: out.ifr_flags = static_cast<int16_t>(interface.flags); break;
    case SIOCGIFMTU: out.ifr_mtu = static_cast<int>(interface.mtu); break;
    case SIOCGIFTXQLEN: out.ifr_qlen = static_cast<int>(view.queue_length()); break;
    case SIOCGIFMETRIC: out.ifr_metric = 0; break;
    case SIOCGIFMAP: out.ifr_map = {}; break;
    case SIOCGIFADDR:
    case SIOCGIFDSTADDR: give(view.settings.address); break;
    case SIOCGIFNETMASK: give(kNetworkMask); break;
    case SIOCGIFBRDADDR: give(view.settings.address | ~kNetworkMask); break;
    case SIOCGIFHWADDR:
      // As in Linux, IPoIB's address is cut short.
      out.ifr_hwaddr.sa_family = interface.hardware_type;
      std::memcpy(out.ifr_hwaddr.sa_data, interface.address, sizeof(out.ifr_hwaddr.sa_data));
      break;
    default: return false;
  }
  return true;
}

void Change(const AdapterView& view, const Interface& interface, unsigned long request,
            const ifreq& in) {
  InterfaceChange change{};
  switch (request) {
    case SIOCSIFMTU: change.mtu = in.ifr_mtu; break;
    case SIOCSIFFLAGS:
      change = ChangeOfFlags(view, interface, static_cast<uint16_t>(in.ifr_flags));
      break;
    case SIOCSIFHWADDR: {
      const Bytes wanted = fw::AsBytes(in.ifr_hwaddr.sa_data);
      return RequireSameHardwareAddress(
          view, interface, wanted.first(std::min<size_t>(wanted.size(), interface.address_size)));
    }
    default: RefuseOtherChanges(view);
  }
  Check(view.ChangeInterface(change));
}

}  // namespace

void ControlInterface(const AdapterView& view, const UserMemory& user, unsigned long request,
                      uint64_t argument) {
  auto given = user.Read<ifreq>(argument);
  if (request == SIOCETHTOOL) return ControlByEthtool(view, user, AddressOf(given.ifr_data));
  const absl::StatusOr<Interface> interface = view.ReadInterface();
  Require(interface.ok(), ENODEV, "%s", interface.status().message());
  if (!Describe(view, *interface, request, given)) return Change(view, *interface, request, given);
  user.Write(argument, fw::AsBytes(given));
}

}  // namespace wick::shim
