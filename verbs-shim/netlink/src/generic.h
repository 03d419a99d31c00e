// Generic netlink: the adapters in devlink, and the way to their ioctls for ethtool.
#pragma once

#include "wick/internal/contract/contract.h"
#include "wick/internal/netlink/message.h"

namespace wick::shim::netlink {

// True if the request is about one of the adapters, and so must not reach the real kernel.
// Otherwise `reply` may have gained entries that go before those of the kernel's own dump.
bool AnswerGeneric(const Run& run, const nlmsghdr& request, Reply& reply);

}  // namespace wick::shim::netlink
