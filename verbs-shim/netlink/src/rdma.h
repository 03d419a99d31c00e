// NETLINK_RDMA: the devices, their links and character devices, resources and statistics. It shows
// only the run's adapters, as sysfs does.
#pragma once

#include "wick/internal/contract/contract.h"
#include "wick/internal/netlink/message.h"

namespace wick::shim::netlink {

void AnswerRdma(const Run& run, const nlmsghdr& request, Reply& reply);

}  // namespace wick::shim::netlink
