#include "wick/private_fd.h"

#include <fcntl.h>
#include <sys/mman.h>
#include <sys/resource.h>
#include <sys/stat.h>

#include <mutex>
#include <set>

#include "absl/strings/str_format.h"

namespace wick::internal {
namespace {

// The kernel's table of descriptors is as long as the highest one.
constexpr rlim_t kHighestFloor = 4096;

std::mutex mutex;

std::set<int>& Registry() {
  static auto& registry = *new std::set<int>;
  return registry;
}

UniqueFd MoveUp(UniqueFd fd) {
  rlimit limit{};
  getrlimit(RLIMIT_NOFILE, &limit);
  const bool raises = limit.rlim_cur <= kHighestFloor && limit.rlim_cur < limit.rlim_max;
  const rlim_t floor = raises ? limit.rlim_cur : std::min(limit.rlim_cur / 2, kHighestFloor);
  const rlimit raised = {limit.rlim_max, limit.rlim_max};
  if (raises) setrlimit(RLIMIT_NOFILE, &raised);
  UniqueFd moved(fcntl(fd.get(), F_DUPFD_CLOEXEC, floor));
  if (raises) setrlimit(RLIMIT_NOFILE, &limit);
  return moved.valid() ? std::move(moved) : std::move(fd);
}

}  // namespace

PrivateFd::PrivateFd(UniqueFd fd) {
  if (!fd.valid()) return;
  const std::lock_guard guard(mutex);
  fd_ = MoveUp(std::move(fd));
  Registry().insert(fd_.get());
}

PrivateFd::~PrivateFd() {
  if (!valid()) return;
  const std::lock_guard guard(mutex);
  Registry().erase(fd_.get());
  fd_ = {};
}

void PrivateFd::BeforeFork() { mutex.lock(); }
void PrivateFd::AfterForkInParent() { mutex.unlock(); }

void PrivateFd::CloseParentsDescriptors() {
  for (const int fd : std::exchange(Registry(), {})) close(fd);
  mutex.unlock();
}

absl::StatusOr<UniqueFd> MakeMemoryFile(const char* label, size_t size, size_t backed) {
  const std::string what = absl::StrFormat("cannot get %d KiB of shared memory", size / 1024);
  // Going over this limit would raise SIGXFSZ.
  if (rlimit limit{}; getrlimit(RLIMIT_FSIZE, &limit) == 0 && limit.rlim_cur < size) {
    return absl::ResourceExhaustedError(absl::StrFormat(
        "%s: files are limited to %d KiB; raise 'ulimit -f'", what, limit.rlim_cur / 1024));
  }
  UniqueFd fd(memfd_create(label, MFD_CLOEXEC));
  if (!fd.valid() || fchmod(fd.get(), S_IRUSR | S_IWUSR) != 0 ||
      ftruncate(fd.get(), static_cast<off_t>(size)) != 0 ||
      (backed != 0 && fallocate(fd.get(), 0, 0, static_cast<off_t>(backed)) != 0)) {
    return absl::ErrnoToStatus(errno, what);
  }
  return fd;
}

}  // namespace wick::internal
