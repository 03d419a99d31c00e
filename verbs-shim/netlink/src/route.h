// The adapters' network devices in rtnetlink: their links, addresses and routes.
#pragma once

#include "wick/internal/contract/contract.h"
#include "wick/internal/netlink/message.h"

namespace wick::shim::netlink {

bool IsRouteDump(const nlmsghdr& request);

// True if the request is about one of the adapters, and so must not reach the real kernel.
// Otherwise `reply` may have gained entries that go before those of the kernel's own dump.
bool AnswerRoute(const Run& run, const nlmsghdr& request, Reply& reply);

// What Linux sends to those who listen for changes of links.
Datagram DescribeChange(const Run& run, uint32_t adapter_index);

}  // namespace wick::shim::netlink
