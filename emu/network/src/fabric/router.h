// The router of an EthernetNetwork. It keeps no state, so each sender can have its own.
#pragma once

#include <optional>
#include <vector>

#include "absl/functional/function_ref.h"
#include "wick/emu/ethernet_network.h"

namespace wick::emu::internal {

// The router's answer, if the frame asks for its address.
std::optional<std::vector<uint8_t>> AnswerForRouter(Bytes frame);

// Turns a frame into the one that the router sends on. False if it sends none.
bool RouteInPlace(MutableBytes frame, absl::FunctionRef<bool(uint32_t)> has_node);

}  // namespace wick::emu::internal
