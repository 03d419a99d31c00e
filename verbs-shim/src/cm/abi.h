// The kernel's header for rdma_cm, kept apart from librdmacm's, which has some of the same names.
#pragma once

#include <linux/socket.h>
#include <netinet/in.h>
#include <rdma/ib_user_sa.h>
#include <rdma/ib_user_verbs.h>

// Before the namespace, and after glibc's own, so that it defines nothing twice.
#include <linux/in6.h>

namespace wick::shim::cm::abi {

#include <rdma/rdma_user_cm.h>

using Parameters = decltype(rdma_ucm_event_resp::param);

}  // namespace wick::shim::cm::abi
