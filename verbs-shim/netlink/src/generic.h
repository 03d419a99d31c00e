// Generic netlink: the adapters in devlink, and the way to their ioctls for ethtool.
#pragma once

#include "wick/internal/contract/contract.h"
#include "wick/internal/netlink/message.h"

namespace wick::shim::netlink {

// As AnswerRoute.
bool AnswerGeneric(const Run& run, const nlmsghdr& request, Reply& reply);

}  // namespace wick::shim::netlink
