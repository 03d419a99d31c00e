// An adapter's PCI function in sysfs, as lspci, hwloc and DPDK read it.
#pragma once

#include "description.h"
#include "tree_writer.h"

namespace wick::tool {

void WritePciFunction(TreeWriter& tree, const RunDescription& run, uint32_t index);

}  // namespace wick::tool
