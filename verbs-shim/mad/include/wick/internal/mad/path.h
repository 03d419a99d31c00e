// The way from a port to another, as a management datagram takes it.
#pragma once

#include <netinet/in.h>
#include <rdma/ib_user_sa.h>

#include "wick/internal/core/hca.h"

namespace wick::shim {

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
  uint8_t rate = 16;  // In the specification's code, in which 16 is 100 Gb/s.
  // Of 4.096 us * 2^n. It makes ACK time-outs as short as an adapter allows.
  uint8_t packet_lifetime = 15;
};

// The adapter's own IP address, of a family.
Gid OwnAddress(const Hca& hca, sa_family_t family);
// A path from the adapter that has no destination yet.
Path PathFrom(const Hca& hca, sa_family_t family);

}  // namespace wick::shim
