#pragma once

#include <cerrno>
#include <cstdio>

#include "wick/unique_fd.h"

namespace wick::emu::internal {

// What a stream from OpenUnzipped leaves in errno if its gzip data is damaged or cut short.
inline constexpr int kDamagedGzip = EBADMSG;

// Reads a file, gzipped or not, as its plain content. It can tell its position, but not seek. Null,
// with errno set, on failure.
FILE* OpenUnzipped(wick::internal::UniqueFd file);

}  // namespace wick::emu::internal
