#include "wick/internal/os/mapping.h"

#include <linux/mempolicy.h>
#include <sys/mman.h>
#include <sys/resource.h>
#include <sys/syscall.h>
#include <unistd.h>

#include <cerrno>
#include <fstream>

#include "absl/strings/str_format.h"
#include "wick/status_macros.h"

namespace wick::internal {
namespace {

constexpr int kLogHugePageBytes = 21;
constexpr size_t kHugePageBytes = size_t{1} << kLogHugePageBytes;

}  // namespace

absl::StatusOr<Mapping> Mapping::Anonymous(size_t size) {
  void* bytes = mmap(nullptr, size, PROT_READ | PROT_WRITE,
                     MAP_PRIVATE | MAP_ANONYMOUS | MAP_NORESERVE, -1, 0);
  if (bytes == MAP_FAILED) {
    return absl::ErrnoToStatus(errno, absl::StrFormat("cannot allocate %d bytes", size));
  }
  madvise(bytes, size, MADV_DONTFORK);
  return Mapping(bytes, size);
}

absl::StatusOr<Mapping> Mapping::OnHugePages(size_t size) {
  size = (size + kHugePageBytes - 1) / kHugePageBytes * kHugePageBytes;
  const int flags = MAP_PRIVATE | MAP_ANONYMOUS | MAP_HUGETLB | kLogHugePageBytes << MAP_HUGE_SHIFT;
  if (void* reserved = mmap(nullptr, size, PROT_READ | PROT_WRITE, flags, -1, 0);
      reserved != MAP_FAILED) {
    madvise(reserved, size, MADV_DONTFORK);
    return Mapping(reserved, size);
  }
  // Transparent huge pages need an aligned range.
  WICK_ASSIGN_OR_RETURN(Mapping pages, Anonymous(size + kHugePageBytes));
  const size_t before = -reinterpret_cast<uintptr_t>(pages.bytes_) % kHugePageBytes;
  if (before != 0) munmap(pages.bytes_, before);
  pages.bytes_ += before;
  munmap(pages.bytes_ + size, kHugePageBytes - before);
  pages.size_ = size;
  madvise(pages.bytes_, size, MADV_HUGEPAGE);
  return pages;
}

absl::StatusOr<Mapping> Mapping::ForDevice(size_t size, std::optional<int> numa_node) {
  WICK_ASSIGN_OR_RETURN(Mapping pages,
                        size >= kHugePageBytes / 2 ? OnHugePages(size) : Anonymous(size));
  std::array<uint64_t, 16> nodes{};
  if (const size_t node = numa_node.value_or(-1); node < nodes.size() * 64) {
    nodes[node / 64] = uint64_t{1} << node % 64;
    // The result is ignored: the node is only a wish, which a container or a kernel without NUMA
    // refuses.
    syscall(SYS_mbind, pages.bytes_, pages.size_, MPOL_PREFERRED, nodes.data(),
            nodes.size() * 64 + 1, 0);
  }
  return pages;
}

std::optional<int> NumaNodeOf(const std::string& folder) {
  int node = -1;
  return std::ifstream(folder + "/numa_node") >> node && node >= 0 ? std::optional(node)
                                                                   : std::nullopt;
}

absl::StatusOr<Mapping> Mapping::Shared(int fd, uint64_t offset, size_t size, std::string_view what,
                                        bool writable) {
  void* bytes = mmap(nullptr, size, PROT_READ | (writable ? PROT_WRITE : 0), MAP_SHARED, fd,
                     static_cast<off_t>(offset));
  if (bytes == MAP_FAILED) {
    const int error = errno;
    return absl::ErrnoToStatus(error, absl::StrFormat("cannot map %s", what));
  }
  return Mapping(bytes, size);
}

Mapping::~Mapping() {
  if (bytes_ != nullptr) munmap(bytes_, size_);
}

absl::Status MemlockError(size_t size) {
  rlimit limit{};
  getrlimit(RLIMIT_MEMLOCK, &limit);
  if (limit.rlim_cur == RLIM_INFINITY) {
    return absl::ResourceExhaustedError(absl::StrFormat("no memory is left to pin %d bytes", size));
  }
  return absl::ResourceExhaustedError(
      absl::StrFormat("cannot pin %d more bytes under a memlock limit of %d KiB; raise it with "
                      "'ulimit -l unlimited', or with 'sudo prlimit --memlock=unlimited --pid $$'",
                      size, limit.rlim_cur / 1024));
}

}  // namespace wick::internal
