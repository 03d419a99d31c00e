#include "wick/private_fd.h"

#include <fcntl.h>
#include <sys/mman.h>
#include <sys/resource.h>
#include <sys/stat.h>

#include <algorithm>
#include <array>
#include <map>

#include "absl/strings/str_format.h"
#include "wick/mutex.h"

namespace wick::internal {
namespace {

// Hidden descriptors start no higher, since the kernel's table is as long as the highest one.
constexpr rlim_t kHighestFloor = 4096;

std::atomic<bool> is_hiding = false;
Mutex mutex;

// A bit for each hidden descriptor, for signal handlers, which cannot take the registry's lock.
std::array<std::atomic<uint64_t>, (1 << 20) / 64> marks;
std::atomic<unsigned> marks_end = 0;

std::map<int, std::atomic<int>*>& Registry() ABSL_EXCLUSIVE_LOCKS_REQUIRED(mutex) {
  static auto& registry = *new std::map<int, std::atomic<int>*>;
  return registry;
}

void Register(std::atomic<int>& number) ABSL_EXCLUSIVE_LOCKS_REQUIRED(mutex) {
  const unsigned fd = number;
  Registry()[number] = &number;
  if (fd / 64 >= marks.size()) return;
  marks[fd / 64] |= uint64_t{1} << fd % 64;
  marks_end = std::max(marks_end.load(), fd + 1);
}

void Unregister(int fd) ABSL_EXCLUSIVE_LOCKS_REQUIRED(mutex) {
  Registry().erase(fd);
  if (static_cast<size_t>(fd) / 64 < marks.size()) marks[fd / 64] &= ~(uint64_t{1} << fd % 64);
}

UniqueFd CopyUp(int fd) ABSL_EXCLUSIVE_LOCKS_REQUIRED(mutex) {
  rlimit limit{};
  getrlimit(RLIMIT_NOFILE, &limit);
  const bool raises = limit.rlim_cur <= kHighestFloor && limit.rlim_cur < limit.rlim_max;
  const rlim_t floor = raises ? limit.rlim_cur : std::min(limit.rlim_cur / 2, kHighestFloor);
  const rlimit raised = {limit.rlim_max, limit.rlim_max};
  if (raises) setrlimit(RLIMIT_NOFILE, &raised);
  UniqueFd copy(fcntl(fd, F_DUPFD_CLOEXEC, floor));
  if (raises) setrlimit(RLIMIT_NOFILE, &limit);
  return copy;
}

}  // namespace

PrivateFd::PrivateFd(UniqueFd fd) {
  if (!fd.valid()) return;
  number_ = std::make_unique<std::atomic<int>>();
  if (!is_hiding) {
    *number_ = fd.release();
    return;
  }
  const Holding lock(mutex);
  UniqueFd copy = CopyUp(fd.get());
  *number_ = (copy.valid() ? copy : fd).release();
  Register(*number_);
}

PrivateFd::~PrivateFd() {
  if (!valid()) return;
  if (!is_hiding) {
    close(get());
    return;
  }
  const Holding lock(mutex);
  Unregister(get());
  close(get());
}

void PrivateFd::StartHiding() { is_hiding = true; }

std::optional<unsigned> PrivateFd::FirstHidden(unsigned first, unsigned last) {
  for (unsigned fd = first; fd <= last && fd < marks_end; ++fd) {
    if (marks[fd / 64] >> fd % 64 & 1) return fd;
  }
  return std::nullopt;
}

bool PrivateFd::MoveAside(int fd) {
  const Holding lock(mutex);
  const auto found = Registry().find(fd);
  if (found == Registry().end()) return false;
  UniqueFd copy = CopyUp(fd);
  if (!copy.valid()) copy = UniqueFd(fcntl(fd, F_DUPFD_CLOEXEC, STDERR_FILENO + 1));
  if (!copy.valid()) return false;
  std::atomic<int>& number = *found->second;
  number = copy.release();
  Register(number);
  Unregister(fd);
  return true;
}

void PrivateFd::BeforeFork() ABSL_EXCLUSIVE_LOCK_FUNCTION(mutex) { mutex.lock(); }
void PrivateFd::AfterForkInParent() ABSL_UNLOCK_FUNCTION(mutex) { mutex.unlock(); }

void PrivateFd::CloseParentsDescriptors() ABSL_UNLOCK_FUNCTION(mutex) {
  while (!Registry().empty()) {
    const int fd = Registry().begin()->first;
    Unregister(fd);
    close(fd);
  }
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
