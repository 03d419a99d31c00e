// What the commands for flow tables, and those for the objects that their entries use, share.
#pragma once

#include "firmware/ethernet_commands.h"

namespace wick::emu::internal {

// Refuses a type of table that is not offered.
fw::FlowTableProperties PropertiesOf(const Firmware& firmware, u8 table_type);

Ref<FlowTable> UseTableOfType(const Nic& nic, const Call& call, u8 table_type, u32 id);

// Fills in what an entry of the table does to a frame.
void ReadChanges(const Firmware& firmware, const Call& call, const FlowTable& table,
                 const fw::FlowContext& context, FlowEntry& entry);

}  // namespace wick::emu::internal
