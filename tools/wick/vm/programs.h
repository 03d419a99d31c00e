// The host's programs that a guest needs. Each error says what to install.
#pragma once

#include <optional>
#include <string>

#include "vm/files.h"

namespace wick::tool {

struct Programs {
  fs::path qemu;
  fs::path busybox;
  fs::path depmod;
  fs::path modprobe;
  fs::path xz;  // Empty if it is missing, which only makes the boot slower.
};

absl::StatusOr<Programs> FindPrograms();

// As a shell would.
std::optional<fs::path> FindCommand(const std::string& name);

enum class Linking : uint8_t { kNoProgram, kDynamic, kStatic, kForeign };
Linking LinkingOf(const fs::path& file);

// The guest has the host's files and PATH, so a command that is missing here needs no boot.
absl::Status CheckCommandExists(const std::string& name);

}  // namespace wick::tool
