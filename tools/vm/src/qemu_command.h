// QEMU's command line, and the kernel's.
#pragma once

#include "initramfs.h"
#include "session.h"
#include "wick/internal/os/process.h"

namespace wick::tool {

struct Machine {
  fs::path qemu;
  fs::path kernel;
  const internal::UniqueFd& initramfs;
  const PortEnds& ports;  // QEMU's ends.
  const WorkingFolder& folder;
  bool is_microvm = false;  // Otherwise it is a q35.
  std::vector<std::string> adapter_arguments{};
  std::vector<int> adapter_descriptors{};
};

internal::ProcessOptions QemuCommand(const VmOptions& options, const Machine& machine);

}  // namespace wick::tool
