// The archive that the guest boots from: BusyBox, the first modules, two scripts and the job.
#pragma once

#include "kernel_cache.h"
#include "wick/internal/vm/vm.h"

namespace wick::tool {

struct WorkingFolder {
  static absl::StatusOr<WorkingFolder> Current();

  fs::path path;
  // Whether the guest's writes there reach the host.
  bool shared;
};

// `acpi_table` is one more for the kernel to load, or empty.
absl::StatusOr<internal::UniqueFd> BuildInitramfs(const VmOptions& options,
                                                  const Programs& programs,
                                                  const KernelCache& cache,
                                                  const WorkingFolder& folder,
                                                  const std::string& acpi_table);

}  // namespace wick::tool
