// Which adapters a run shows, and where: their ports, names, PCI addresses and kin.
#pragma once

#include "wick/internal/contract/contract.h"
#include "wick/internal/options/options.h"

namespace wick::tool {

// Fills in the counts, and that much of each adapter. Each card has `ports` ports.
absl::Status PlanAdapters(std::span<const uint32_t> nodes, const CardOptions& cards, uint32_t ports,
                          shim::Settings& settings);

}  // namespace wick::tool
