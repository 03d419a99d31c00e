// TAP devices, whose other end is a kernel's network stack.
#pragma once

#include <sys/socket.h>

#include "absl/status/statusor.h"
#include "wick/arp.h"
#include "wick/unique_fd.h"

namespace wick::internal {

// Attaches to the device, or makes one that lasts as long as the descriptor. That never blocks.
absl::StatusOr<UniqueFd> OpenTap(const std::string& name);
// Gives it these addresses and brings it up, unless it has that MAC address already.
absl::Status ConfigureTap(const std::string& name, const Station& station, uint32_t prefix_length);

// Empty if no frame waits. A frame that is too long is cut short.
Bytes ReadFromTap(const UniqueFd& tap, MutableBytes buffer);
// False if the device is down.
bool WriteToTap(const UniqueFd& tap, Bytes frame);

absl::StatusOr<UniqueFd> OpenIpv4Socket();
sockaddr SocketAddress(uint32_t ipv4, uint16_t port = 0);

}  // namespace wick::internal
