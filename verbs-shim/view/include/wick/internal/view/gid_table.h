// A port's GID table, laid out as Linux does it.
#pragma once

#include <rdma/ib_user_ioctl_verbs.h>

#include <vector>

#include "wick/driver/device.h"
#include "wick/node_address.h"

namespace wick::shim {

inline constexpr uint32_t kInfiniBandGids = 8, kRoceGids = 255, kInfiniBandPkeys = 128;
inline constexpr uint16_t kDefaultPkey = 0xffff;

struct GidEntry {
  Gid gid;
  ib_uverbs_gid_type type;
};

// On RoCE: the link-local address and then the IPv4 one, each in version 1 and version 2. A virtual
// function has only the second version.
inline std::vector<GidEntry> GidTableOf(const PortInfo& port, uint32_t address,
                                        bool virtual_function) {
  if (!port.ethernet) return {{port.gid, IB_UVERBS_GID_TYPE_IB}};
  std::vector<GidEntry> table;
  for (const Gid& gid : {wick::internal::LinkLocalGid(port.mac), Ipv4Gid(address)}) {
    if (!virtual_function) table.push_back({gid, IB_UVERBS_GID_TYPE_ROCE_V1});
    table.push_back({gid, IB_UVERBS_GID_TYPE_ROCE_V2});
  }
  return table;
}

}  // namespace wick::shim
