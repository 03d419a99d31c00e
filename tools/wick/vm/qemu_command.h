// QEMU's command line, and the kernel's.
#pragma once

#include "vm/initramfs.h"
#include "vm/process.h"
#include "vm/session.h"

namespace wick::tool {

struct Machine {
  fs::path qemu;
  fs::path kernel;
  const UniqueFd& initramfs;
  const PortEnds& ports;  // QEMU's ends.
  const WorkingFolder& folder;
  bool is_microvm = false;  // Otherwise it is a q35.
  std::vector<std::string> adapter_arguments{};
  std::vector<int> adapter_descriptors{};
};

ProcessOptions QemuCommand(const VmOptions& options, const Machine& machine);

}  // namespace wick::tool
