// Which adapters a run shows and where, and how they form bonds and virtual functions.
#pragma once

#include "wick/internal/contract/contract.h"
#include "wick/internal/options/options.h"

namespace wick::tool {

// Fills in the counts of `settings`, and each adapter's port, name, PCI address, NUMA node and
// relatives. Each card has `ports` ports.
absl::Status PlanAdapters(std::span<const uint32_t> nodes, const CardOptions& cards, uint32_t ports,
                          shim::Settings& settings);

}  // namespace wick::tool
