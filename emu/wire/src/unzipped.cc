#include "wick/internal/wire/unzipped.h"

#include <zlib.h>

namespace wick::emu::internal {
namespace {

ssize_t ReadUnzipped(void* cookie, char* to, size_t size) {
  auto* const file = static_cast<gzFile>(cookie);
  const auto count = static_cast<ssize_t>(gzfread(to, 1, size, file));
  int error = Z_OK;
  gzerror(file, &error);
  if (count > 0 || error == Z_OK) return count;
  if (error != Z_ERRNO) errno = kDamagedGzip;
  return -1;
}

int TellUnzipped(void* cookie, off64_t* offset, int whence) {
  if (whence != SEEK_CUR || *offset != 0) return -1;
  *offset = gztell(static_cast<gzFile>(cookie));
  return 0;
}

int CloseUnzipped(void* cookie) { return gzclose(static_cast<gzFile>(cookie)) == Z_OK ? 0 : EOF; }

}  // namespace

FILE* OpenUnzipped(wick::internal::UniqueFd file) {
  gzFile unzipped = file.valid() ? gzdopen(file.get(), "r") : nullptr;
  if (unzipped == nullptr) return nullptr;
  file.release();
  FILE* stream = fopencookie(unzipped, "r", {ReadUnzipped, nullptr, TellUnzipped, CloseUnzipped});
  if (stream == nullptr) gzclose(unzipped);
  return stream;
}

}  // namespace wick::emu::internal
