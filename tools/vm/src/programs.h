// The host's programs that a guest needs. Each error says what to install.
#pragma once

#include <optional>
#include <string>

#include "wick/internal/os/executables.h"

namespace wick::tool {

struct Programs {
  fs::path qemu;
  fs::path busybox;
  fs::path depmod;
  fs::path modprobe;
  fs::path xz;  // Empty if it is missing, which only makes the boot slower.
};

absl::StatusOr<Programs> FindPrograms();

// The guest has the host's files and PATH, so a command that is missing here needs no boot.
absl::Status CheckCommandExists(const std::string& name);

}  // namespace wick::tool
