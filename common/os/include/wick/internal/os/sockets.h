// Local sockets.
#pragma once

#include <sys/socket.h>

#include <utility>

#include "absl/status/statusor.h"
#include "wick/unique_fd.h"

namespace wick::internal {

// `type` is SOCK_STREAM or SOCK_SEQPACKET. Both ends close on exec. A failure leaves errno set.
absl::StatusOr<std::pair<UniqueFd, UniqueFd>> MakeSocketPair(int type);

}  // namespace wick::internal
