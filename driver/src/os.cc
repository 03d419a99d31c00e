#include "os.h"

#include <linux/mempolicy.h>
#include <poll.h>
#include <sys/epoll.h>
#include <sys/eventfd.h>
#include <sys/mman.h>
#include <sys/resource.h>
#include <sys/syscall.h>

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
  // Transparent ones need an aligned range.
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
    // Only a wish, which a container or a kernel without NUMA refuses.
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

absl::StatusOr<Mapping> Mapping::Shared(int fd, uint64_t offset, size_t size) {
  void* bytes =
      mmap(nullptr, size, PROT_READ | PROT_WRITE, MAP_SHARED, fd, static_cast<off_t>(offset));
  if (bytes == MAP_FAILED) return absl::ErrnoToStatus(errno, "cannot map the device's registers");
  return Mapping(bytes, size);
}

Mapping::~Mapping() {
  if (bytes_ != nullptr) munmap(bytes_, size_);
}

absl::StatusOr<UniqueFd> MakeEventFd() {
  UniqueFd fd(eventfd(0, EFD_CLOEXEC | EFD_NONBLOCK));
  if (!fd.valid()) return absl::ErrnoToStatus(errno, "cannot create an eventfd");
  return fd;
}

absl::StatusOr<UniqueFd> AnyOf(std::initializer_list<int> fds) {
  UniqueFd any(epoll_create1(EPOLL_CLOEXEC));
  if (!any.valid()) return absl::ErrnoToStatus(errno, "cannot create an epoll descriptor");
  for (const int fd : fds) {
    epoll_event event = {.events = EPOLLIN, .data = {}};
    if (epoll_ctl(any.get(), EPOLL_CTL_ADD, fd, &event) != 0) {
      return absl::ErrnoToStatus(errno, "cannot watch a descriptor");
    }
  }
  return any;
}

absl::StatusOr<Waker> Waker::Create(int source) {
  Waker waker;
  WICK_ASSIGN_OR_RETURN(waker.own_, MakeEventFd());
  WICK_ASSIGN_OR_RETURN(waker.any_, AnyOf({waker.own_.get(), source}));
  return waker;
}

void Waker::Signal() const { eventfd_write(own_.get(), 1); }

void Waker::Clear() const {
  eventfd_t count = 0;
  eventfd_read(own_.get(), &count);
}

absl::Time MonotonicNow() {
  timespec now{};
  clock_gettime(CLOCK_MONOTONIC, &now);
  return absl::TimeFromTimespec(now);
}

void WaitReadable(std::pair<int, int> fds, absl::Duration timeout) {
  const timespec limit = absl::ToTimespec(std::max(timeout, absl::ZeroDuration()));
  pollfd wanted[] = {{fds.first, POLLIN, 0}, {fds.second, POLLIN, 0}};
  ppoll(wanted, std::size(wanted), &limit, nullptr);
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
