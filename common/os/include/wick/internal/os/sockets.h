// Local sockets.
#pragma once

#include <sys/socket.h>

#include <optional>
#include <span>
#include <string_view>
#include <utility>
#include <vector>

#include "absl/status/statusor.h"
#include "wick/unique_fd.h"

namespace wick::internal {

// `type` is SOCK_STREAM or SOCK_SEQPACKET. Both ends close on exec. A failure leaves errno set.
absl::StatusOr<std::pair<UniqueFd, UniqueFd>> MakeSocketPair(int type);

// The most that ReceiveSome takes at once. The kernel closes any more.
inline constexpr size_t kMaxDescriptors = 16;

// ReceiveSome and SendSome move what a stream socket can without waiting, and give its size. They
// give nothing if the peer has hung up.
std::optional<size_t> ReceiveSome(int socket, std::span<uint8_t> bytes,
                                  std::vector<UniqueFd>& descriptors);
// A descriptor that is not -1 goes with the first byte.
std::optional<size_t> SendSome(int socket, std::string_view bytes, int descriptor = -1);

}  // namespace wick::internal
