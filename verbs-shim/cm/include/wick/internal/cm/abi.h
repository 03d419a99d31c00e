// The kernel's header for rdma_cm, kept apart from librdmacm's, which has some of the same names.
#pragma once

#include <linux/socket.h>
#include <netinet/in.h>
#include <rdma/ib_user_sa.h>
#include <rdma/ib_user_verbs.h>

// The kernel's header of IPv6 addresses comes before the namespace and after glibc's, so that it
// defines nothing twice.
#include <linux/in6.h>

namespace wick::shim::cm::abi {

#include <rdma/rdma_user_cm.h>

// Commands and events that are newer than the headers of Debian 12 and 13.
inline constexpr uint32_t kResolveService = RDMA_USER_CM_CMD_JOIN_MCAST + 1;
inline constexpr uint32_t kWriteEvent = kResolveService + 1;
inline constexpr uint32_t kUserEvent = 18, kInternalEvent = 19;
struct WrittenEvent {
  uint32_t id, reserved, event, status;
  uint64_t argument;  // The start of a union of all events' parameters.
};

using Parameters = decltype(rdma_ucm_event_resp::param);

}  // namespace wick::shim::cm::abi
