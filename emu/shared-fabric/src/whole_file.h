// Maps shared memory whose size only its maker knows.
#pragma once

#include <sys/stat.h>

#include "wick/internal/os/mapping.h"
#include "wick/unique_fd.h"

namespace wick::emu::internal {

inline absl::StatusOr<wick::internal::Mapping> MapWholeFile(
    const wick::internal::UniqueFd& memory, std::string_view what = "the fabric's shared memory") {
  struct stat file {};
  fstat(memory.get(), &file);
  return wick::internal::Mapping::Shared(memory.get(), 0, file.st_size, what);
}

}  // namespace wick::emu::internal
