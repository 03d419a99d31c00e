// This process's answer to `rdma resource`.
#pragma once

#include "wick/internal/core/hca.h"
#include "wick/internal/netlink/resources.h"

namespace wick::shim {

// Its objects on one adapter. It needs the kernel's lock.
netlink::Datagram ResourcesOfProcess(const Hca& hca, uint32_t pid);

}  // namespace wick::shim
