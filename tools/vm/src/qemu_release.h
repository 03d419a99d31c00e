// What a release of QEMU can do for the adapter.
#pragma once

#include "wick/emu/qemu_host.h"
#include "wick/internal/os/files.h"

namespace wick::tool {

// Asks QEMU for its release. The error for one that is too old says what to install.
absl::StatusOr<emu::QemuAttachment> AttachmentFor(const fs::path& qemu);

}  // namespace wick::tool
