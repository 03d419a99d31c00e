#include "wick/tap_device.h"

#include <fcntl.h>
#include <linux/if_tun.h>
#include <net/if.h>
#include <net/if_arp.h>
#include <netinet/in.h>
#include <sys/ioctl.h>

#include "absl/strings/str_format.h"
#include "wick/gid.h"
#include "wick/status_macros.h"

namespace wick::internal {
namespace {

ifreq RequestFor(const std::string& name) {
  ifreq request{};
  name.copy(request.ifr_name, IFNAMSIZ - 1);
  return request;
}

}  // namespace

absl::StatusOr<UniqueFd> OpenIpv4Socket() {
  UniqueFd made(socket(AF_INET, SOCK_DGRAM | SOCK_CLOEXEC, 0));
  if (!made.valid()) return absl::ErrnoToStatus(errno, "cannot open a socket");
  return made;
}

sockaddr SocketAddress(uint32_t ipv4, uint16_t port) {
  return std::bit_cast<sockaddr>(sockaddr_in{AF_INET, fw::Be16(port), {fw::Be32(ipv4)}, {}});
}

absl::StatusOr<UniqueFd> OpenTap(const std::string& name) {
  if (name.empty() || name.size() >= IFNAMSIZ || name.find_first_of("%/ ") != std::string::npos) {
    return absl::InvalidArgumentError(
        absl::StrFormat("'%s' cannot name a TAP device; give 1 to 15 letters and digits", name));
  }
  UniqueFd tap(open("/dev/net/tun", O_RDWR | O_NONBLOCK | O_CLOEXEC));
  if (!tap.valid()) {
    return absl::ErrnoToStatus(errno, "cannot open /dev/net/tun, which 'sudo modprobe tun' makes");
  }
  ifreq request = RequestFor(name);
  request.ifr_flags = IFF_TAP | IFF_NO_PI;
  if (ioctl(tap.get(), TUNSETIFF, &request) == 0) return tap;
  if (errno != EPERM) return absl::ErrnoToStatus(errno, "cannot use " + name + " as a TAP device");
  return absl::PermissionDeniedError(absl::StrFormat(
      "no permission to use the TAP device %s; make it with 'sudo ip tuntap add %s mode tap user "
      "$USER', or work under 'unshare -rn'",
      name, name));
}

absl::Status ConfigureTap(const std::string& name, const Station& station, uint32_t prefix_length) {
  WICK_ASSIGN_OR_RETURN(const UniqueFd control, OpenIpv4Socket());
  ifreq request = RequestFor(name);
  const auto ask = [&](unsigned long code) { return ioctl(control.get(), code, &request) == 0; };
  const auto set_address = [&](unsigned long code, uint32_t address) {
    request.ifr_addr = SocketAddress(address);
    return station.address == 0 || ask(code);
  };
  const auto bring_up = [&] {
    request.ifr_flags |= IFF_UP;
    return ask(SIOCSIFFLAGS);
  };
  if (ask(SIOCGIFHWADDR) && fw::Load<Mac>(request.ifr_hwaddr.sa_data) == station.mac) {
    return absl::OkStatus();
  }
  request.ifr_hwaddr.sa_family = ARPHRD_ETHER;
  fw::Store(request.ifr_hwaddr.sa_data, station.mac);
  if (ask(SIOCSIFHWADDR) && set_address(SIOCSIFADDR, station.address) &&
      set_address(SIOCSIFNETMASK, ~0U << (32 - prefix_length)) && ask(SIOCGIFFLAGS) && bring_up()) {
    return absl::OkStatus();
  }
  const int error = errno;
  return absl::ErrnoToStatus(
      error,
      absl::StrFormat("cannot set %s up, as 'sudo ip link set %s address %s up' and 'sudo ip "
                      "address add %s/%d dev %s' would",
                      name, name, FormatMac(station.mac), FormatGid(Ipv4Gid(station.address)),
                      prefix_length, name));
}

Bytes ReadFromTap(const UniqueFd& tap, MutableBytes buffer) {
  const ssize_t size = read(tap.get(), buffer.data(), buffer.size());
  return buffer.first(std::clamp<ssize_t>(size, 0, std::ssize(buffer)));
}

bool WriteToTap(const UniqueFd& tap, Bytes frame) {
  return write(tap.get(), frame.data(), frame.size()) >= 0;
}

}  // namespace wick::internal
