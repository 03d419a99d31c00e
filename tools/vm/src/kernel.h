// Finds the guest's kernel.
#pragma once

#include <string>

#include "wick/internal/os/files.h"

namespace wick::tool {

// Its paths are absolute and free of links.
struct Kernel {
  std::string release;  // As `uname -r` prints it.
  fs::path image;
  fs::path modules;  // The folder that holds kernel/ and modules.order.
  fs::path config;   // It may not exist.
};

// Looks in an unpacked package: `folder`, else $WICK_KERNEL. With neither, it looks at what is
// installed. Of several kernels it takes the newest.
absl::StatusOr<Kernel> FindKernel(const std::string& folder);

}  // namespace wick::tool
