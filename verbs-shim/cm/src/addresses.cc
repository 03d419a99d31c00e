#include "wick/internal/cm/addresses.h"

#include <ifaddrs.h>

namespace wick::shim::cm {
namespace {

bool IsLoopback(const Gid& ip) {
  return IsIpv4(ip) ? ip[12] == IN_LOOPBACKNET : ip == fw::Load<Gid>(&in6addr_loopback);
}

// Turns 127.0.0.0 + N into node N's address, and leaves any other as it is.
Gid WithoutAlias(const Run& run, const Gid& ip) {
  constexpr uint32_t kDebianHostName = 0x101;  // 127.0.1.1 stays the host's.
  const uint32_t node = Ipv4Of(ip) - (IN_LOOPBACKNET << IN_CLASSA_NSHIFT);
  const bool is_alias =
      IsIpv4(ip) && node - 1 < run.settings->node_addresses && node != kDebianHostName;
  return is_alias ? NodeGid(node == 1 ? run.settings->loopback_node : node) : ip;
}

// RFC 4391's mapping, under the signature that keeps rdma_cm's UDP groups apart from IPoIB's.
Gid InfiniBandGroup(const Address& group, bool is_udp) {
  constexpr uint16_t kAssignedSignature = 0xa01b;
  if (group.ip[0] == 0xff && (group.ip[2] << 8 | group.ip[3]) == kAssignedSignature)
    return group.ip;
  const bool is_v4 = IsIpv4(group.ip);
  Gid gid = {0xff,
             0x12,
             static_cast<uint8_t>(is_v4 ? 0x40 : 0x60),
             static_cast<uint8_t>(is_udp ? 0x01 : 0x1b),
             0xff,
             0xff};
  const size_t kept = is_v4 ? 12 : 6;
  std::copy(group.ip.begin() + kept, group.ip.end(), gid.begin() + kept);
  if (is_v4) gid[12] &= 0x0f;
  return gid;
}

}  // namespace

Address Address::From(const sockaddr_in6& socket) {
  if (socket.sin6_family == AF_UNSPEC) return {};
  Require(socket.sin6_family == AF_INET || socket.sin6_family == AF_INET6, EAFNOSUPPORT,
          "only IP addresses are supported, not family %d", socket.sin6_family);
  const uint16_t port = ntohs(socket.sin6_port);
  if (socket.sin6_family == AF_INET6) {
    return {AF_INET6, fw::Load<Gid>(&socket.sin6_addr), port, socket.sin6_scope_id};
  }
  return {AF_INET, Ipv4Gid(ntohl(fw::Load<sockaddr_in>(&socket).sin_addr.s_addr)), port};
}

sockaddr_in6 Address::ToSocket() const {
  sockaddr_in6 socket{};
  if (family == AF_INET) {
    fw::Store(&socket, sockaddr_in{AF_INET, htons(port), {htonl(Ipv4Of(ip))}, {}});
  } else if (family == AF_INET6) {
    socket = {AF_INET6, htons(port), 0, fw::Load<in6_addr>(ip.data()), scope};
  }
  return socket;
}

uint32_t PortIdOf(const Run& run, const Gid& ip) {
  if (const std::optional<Mac> mac = internal::MacOfLinkLocal(ip))
    return internal::PortIdOfMac(*mac);
  return AdapterView(run, 0).PortIdAt(WithoutAlias(run, ip));
}

bool IsHostAddress(const Gid& ip) {
  if (IsLoopback(ip) || Address{.ip = ip}.is_any()) return true;
  ifaddrs* list = nullptr;
  if (getifaddrs(&list) != 0) return false;
  bool found = false;
  for (const ifaddrs* each = list; each != nullptr; each = each->ifa_next) {
    const sa_family_t family = each->ifa_addr != nullptr ? each->ifa_addr->sa_family : AF_UNSPEC;
    if (family != AF_INET && family != AF_INET6) continue;
    sockaddr_in6 socket{};
    std::memcpy(&socket, each->ifa_addr, family == AF_INET ? sizeof(sockaddr_in) : sizeof(socket));
    found |= Address::From(socket).ip == ip;
  }
  freeifaddrs(list);
  return found;
}

Gid WireAddress(const Hca& hca, const Gid& ip) {
  // On a real fabric there are no other nodes to number.
  if (hca.info().emulated) {
    const Gid named = WithoutAlias(hca.kernel.run, ip);
    if (named != ip || PortIdOf(hca.kernel.run, ip) != 0) return named;
  }
  return IsHostAddress(ip) ? OwnAddress(hca, IsIpv4(ip) ? AF_INET : AF_INET6) : ip;
}

std::optional<Path> FindPath(const Hca& hca, const Gid& ip) {
  const sa_family_t family = IsIpv4(ip) ? AF_INET : AF_INET6;
  Path path = PathFrom(hca, family);
  if (hca.port.is_ethernet()) {
    path.dgid = ip;
    return hca.port.FindMac(ip) ? std::optional(path) : std::nullopt;
  }
  if (ip == OwnAddress(hca, family) || internal::IsGroup(ip)) {
    path.dgid = path.sgid;
    path.dlid = path.slid;
    return path;
  }
  const uint32_t port_id = hca.info().emulated ? PortIdOf(hca.kernel.run, ip) : 0;
  const bool is_port = internal::IsPortIdAmong(internal::kMostNodes, port_id);
  const uint64_t guid = is_port ? hca.backend().FindPortGuid(port_id) : 0;
  if (guid == 0) return std::nullopt;
  path.dgid = path.sgid;
  fw::Store(&path.dgid[8], fw::Be64(guid));
  if (const auto prefix = hca.backend().FindPrefix(port_id)) {
    fw::Store(path.dgid.data(), fw::Be64(*prefix));
  }
  return path;
}

Path GroupPath(const Hca& hca, const Address& group, bool is_udp) {
  Path path = PathFrom(hca, group.family);
  path.is_global = true;
  if (hca.port.is_ethernet()) {
    Require(internal::IsGroup(group.ip), "the address is not a multicast group's");
    path.dgid = group.ip;
    return path;
  }
  // With no address, the administrator picks a new group.
  if (!group.is_any()) path.dgid = InfiniBandGroup(group, is_udp);
  return path;
}

}  // namespace wick::shim::cm
