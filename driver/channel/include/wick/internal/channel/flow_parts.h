// Commands for the actions and destinations of flow table entries.
#pragma once

#include <vector>

#include "wick/fw/flow_actions.h"

namespace wick::internal {

// `changes` holds HeaderChanges.
std::vector<uint8_t> RewriteCommand(uint8_t table_type, Bytes changes);
std::vector<uint8_t> ReformatCommand(fw::ReformatType type, Bytes header);
// An item of the list that follows SetFlowTableEntry.
inline uint64_t DestinationItem(fw::DestinationType type, uint32_t id) {
  return std::bit_cast<uint64_t>(
      fw::FlowDestination().set_destination_type(type).set_destination_id(id));
}

}  // namespace wick::internal
