#include "wick/internal/channel/dma_buf.h"

#include <linux/magic.h>
#include <sys/stat.h>
#include <sys/vfs.h>

#include <filesystem>

#include "absl/strings/str_format.h"
#include "wick/fw/bar.h"
#include "wick/status_macros.h"

namespace wick::internal {

absl::StatusOr<DmaBufKind> ExamineDmaBuf(const DmaBuf& range) {
  struct stat file = {};
  struct statfs system = {};
  if (fstat(range.fd, &file) != 0 || fstatfs(range.fd, &system) != 0) {
    return absl::InvalidArgumentError(absl::StrFormat("descriptor %d is not open", range.fd));
  }
  const bool is_exported = system.f_type == DMA_BUF_MAGIC;
  if (!is_exported) {
    std::error_code error;
    const std::string name =
        std::filesystem::read_symlink(absl::StrFormat("/proc/thread-self/fd/%d", range.fd), error);
    if (!name.starts_with("/memfd:")) {
      return absl::InvalidArgumentError(
          absl::StrFormat("descriptor %d (%s) is neither a dma-buf nor a memfd", range.fd, name));
    }
  }
  const uint64_t size = file.st_size;
  if (range.size == 0 || range.offset > size || range.size > size - range.offset) {
    return absl::InvalidArgumentError(
        absl::StrFormat("the range is empty, or ends past the buffer's %d bytes", size));
  }
  return is_exported ? DmaBufKind::kExported : DmaBufKind::kStandIn;
}

absl::StatusOr<MappedDmaBuf> MappedDmaBuf::Create(const DmaBuf& range, bool writable) {
  // A memfd of huge pages can be mapped only in whole ones.
  struct statfs system = {};
  const bool is_huge = fstatfs(range.fd, &system) == 0 && system.f_type == HUGETLBFS_MAGIC;
  const uint64_t unit = is_huge ? system.f_bsize : sysconf(_SC_PAGESIZE);
  const uint64_t before = range.offset % unit;
  const uint64_t size = (before + range.size + unit - 1) / unit * unit;
  auto pages = Mapping::Shared(range.fd, range.offset - before, size, "the buffer", writable);
  if (absl::IsPermissionDenied(pages.status())) {
    return absl::InvalidArgumentError(absl::StrFormat("descriptor %d cannot be mapped for %s",
                                                      range.fd, writable ? "writing" : "reading"));
  }
  if (!pages.ok() && !absl::IsResourceExhausted(pages.status())) {
    return absl::UnimplementedError(absl::StrFormat(
        "%s; without a mapping, only the kernel's driver can reach it", pages.status().message()));
  }
  WICK_RETURN_IF_ERROR(pages.status());
  uint8_t* bytes = pages->bytes() + before;
  return MappedDmaBuf{*std::move(pages), bytes};
}

}  // namespace wick::internal
