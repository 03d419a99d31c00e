// Finds programs, and tells how they are linked.
#pragma once

#include <optional>

#include "wick/internal/os/files.h"

namespace wick::internal {

// $PATH, or the usual one if that is not set.
std::string CallersPath();
// `path` is a list of folders, with colons between. A name with a slash is not searched for.
std::optional<fs::path> SearchPath(const std::string& name, const std::string& path,
                                   int access_mode = X_OK);
// As a shell would: a file that may not be run is given only if there is no other.
std::optional<fs::path> FindCommand(const std::string& name);

enum class Linking : uint8_t { kNoProgram, kDynamic, kStatic, kForeign };
Linking LinkingOf(const fs::path& file);

}  // namespace wick::internal
