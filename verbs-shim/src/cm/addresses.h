// IP addresses as rdma_cm takes them, and the paths that they lead to.
#pragma once

#include <netinet/in.h>
#include <rdma/ib_user_sa.h>

#include "kernel/hca.h"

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

struct Path {
  ib_uverbs_ah_attr ToAddress() const;
  ib_user_path_rec ToRecord() const;

  Gid sgid{}, dgid{};
  uint16_t slid = 0, dlid = 0;
  uint32_t flow_label = 0;
  uint8_t gid_index = 0;
  bool is_global = false;
  uint8_t service_level = 0, traffic_class = 0, hop_limit = 0;
  uint8_t mtu = 0;    // In the specification's code.
  uint8_t rate = 16;  // The same. This is 100 Gb/s.
  // Of 4.096 us * 2^n. It makes ACK time-outs as short as an adapter allows.
  uint8_t packet_lifetime = 15;
};

// The node that has this address: 127.0.0.N, 198.18.0.N, or its link-local one. Else zero.
uint32_t NodeOf(const Gid& ip);
// Whether it is one of the host's own, which stand for the local node.
bool IsHostAddress(const Gid& ip);
// The adapter's own, of a family.
Gid AddressOf(const Hca& hca, sa_family_t family);
// What the adapter's peers call an address that may be a loopback one or the host's.
Gid WireAddress(const Hca& hca, const Gid& ip);

// From the adapter to nowhere yet.
Path PathFrom(const Hca& hca, sa_family_t family);
// Nothing if the wire address cannot be reached. On InfiniBand, both lack the other end's LID.
std::optional<Path> FindPath(const Hca& hca, const Gid& ip);
Path GroupPath(const Hca& hca, const Address& group, bool is_udp);

}  // namespace wick::shim::cm
