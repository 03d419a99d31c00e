// IP addresses as rdma_cm takes them, and the paths that they lead to.
#pragma once

#include <netinet/in.h>

#include "wick/internal/mad/path.h"

namespace wick::shim::cm {

struct Address {
  // Throws EAFNOSUPPORT for a family other than IP's and AF_UNSPEC.
  static Address From(const sockaddr_in6& socket);
  sockaddr_in6 ToSocket() const;

  bool is_any() const { return ip == Gid{} || ip == Ipv4Gid(0); }

  sa_family_t family = AF_UNSPEC;
  Gid ip{};  // IPv4 in its mapped form.
  uint16_t port = 0;
  uint32_t scope = 0;
};

// The port that has this address: its IPv4 or link-local one, or 127.0.0.0 + N for node N. Else
// zero.
uint32_t PortIdOf(const Run& run, const Gid& ip);
// Whether it is one of the host's own, which stand for the local node.
bool IsHostAddress(const Gid& ip);
// What the adapter's peers call an address that may be a loopback one or the host's.
Gid WireAddress(const Hca& hca, const Gid& ip);

// FindPath gives nothing if the address cannot be reached. On InfiniBand, the paths of both
// functions lack the other end's LID.
std::optional<Path> FindPath(const Hca& hca, const Gid& ip);
Path GroupPath(const Hca& hca, const Address& group, bool is_udp);

}  // namespace wick::shim::cm
