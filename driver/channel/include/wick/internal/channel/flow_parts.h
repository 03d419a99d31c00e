// Commands for the parts of flow tables: tables, groups, entries, VXLAN ports and actions.
#pragma once

#include <vector>

#include "wick/fw/flow_actions.h"

namespace wick::internal {

// Whether the command makes such a part, whose destruction takes more than an object's number.
bool CreatesFlowPart(Bytes input);
// The command that destroys the part which `input` has made.
std::vector<uint8_t> UndoFlowPart(Bytes input, Bytes output);

// `changes` holds HeaderChanges.
std::vector<uint8_t> RewriteCommand(uint8_t table_type, Bytes changes);
std::vector<uint8_t> ReformatCommand(fw::ReformatType type, Bytes header);
// An item of the list that follows SetFlowTableEntry.
inline uint64_t DestinationItem(fw::DestinationType type, uint32_t id) {
  return std::bit_cast<uint64_t>(
      fw::FlowDestination().set_destination_type(type).set_destination_id(id));
}

}  // namespace wick::internal
