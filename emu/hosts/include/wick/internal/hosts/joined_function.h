// A PCI function on a fabric across processes, for Wick's own driver and with no shim.
#pragma once

#include "wick/internal/shared_fabric/launcher.h"
#include "wick/pci_function.h"

namespace wick::emu::internal {

struct FabricSeat {
  std::string fabric;
  uint32_t node = kFirstHost;
  std::optional<uint32_t> virtual_function{};
};

// Starts the fabric if it is not up. The function keeps it up, and has a helper thread of its own.
absl::StatusOr<std::unique_ptr<PciFunction>> JoinFabric(const FabricSeat& seat,
                                                        const FabricWishes& wishes,
                                                        const AdapterOptions& adapter,
                                                        const ReportSink& report);

}  // namespace wick::emu::internal
