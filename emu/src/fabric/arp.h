// ARP for IPv4 over Ethernet. No kernel stands behind an emulated port to answer it.
#pragma once

#include <optional>
#include <vector>

#include "wick/fw/layout.h"

namespace wick::emu::internal {

// The address that a frame asks for, if it is an ARP request.
std::optional<Gid> ArpQuestion(Bytes frame);
std::vector<uint8_t> ArpAnswer(Bytes request, const Mac& mac);

}  // namespace wick::emu::internal
