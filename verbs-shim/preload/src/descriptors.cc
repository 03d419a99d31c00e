// Wraps the calls on descriptors, and passes those on devices to the stand-in kernel.
#include <fcntl.h>
#include <linux/sockios.h>
#include <pthread.h>
#include <rdma/rdma_user_ioctl_cmds.h>
#include <sys/socket.h>
#include <sys/syscall.h>
#include <sys/sysmacros.h>
#include <unistd.h>

#include <cstdarg>

#include "tree_paths.h"

namespace wick::shim {
namespace {

// No command of rdma_cm is longer.
constexpr size_t kLongestCommand = 1024;

std::atomic<bool> has_devices = false, has_mad_devices = false;

// Gives its permission bits, or zero if it is not open.
mode_t Examine(int fd, struct stat& file) {
  const int saved = errno;
  const bool known = syscall(SYS_fstat, fd, &file) == 0;
  errno = saved;
  return known && (S_ISREG(file.st_mode) || S_ISSOCK(file.st_mode)) ? file.st_mode & ALLPERMS : 0;
}

uint32_t MinorOf(mode_t mode, off_t size) { return S_ISSOCK(mode) ? kCmMinor : size % kMinors; }

bool IsDevice(mode_t mode, off_t size) {
  const uint32_t minor = MinorOf(mode, size);
  return (mode & ALLPERMS) == kDeviceMode && (S_ISREG(mode) || S_ISSOCK(mode)) &&
         (minor == kCmMinor || minor - kFirstVerbsMinor < kMaxAdapters ||
          minor - kFirstMadMinor < kMaxAdapters || minor - kFirstManagerMinor < kMaxAdapters) &&
         Tree() != nullptr;
}

bool IsDevice(int fd, struct stat& file) {
  return Examine(fd, file) == kDeviceMode && IsDevice(file.st_mode, file.st_size);
}

[[gnu::noinline]] bool IsInTree(int fd) {
  char path[PATH_MAX];
  const size_t length = strlen(Tree());
  return NameOfDescriptor(fd, path, sizeof(path)) > length && memcmp(path, Tree(), length) == 0;
}

}  // namespace

void Disguise(mode_t& mode, off_t size, dev_t& device) {
  if (IsDevice(mode, size)) {
    const uint32_t minor = MinorOf(mode, size);
    device = makedev(minor == kCmMinor ? kCmMajor : kVerbsMajor, minor);
    mode = S_IFCHR | (kDeviceMode & ACCESSPERMS);
  } else if (mode == (S_IFREG | kLiveMode) && Tree() != nullptr) {
    mode &= ~(S_ISVTX | S_IWUSR);
  }
}

int Substitute(int fd, int flags) {
  struct stat file;
  const mode_t mode = Tree() != nullptr ? Examine(fd, file) : 0;
  if (mode == kLiveMode && (flags & O_ACCMODE) == O_RDONLY) {
    CallKernel([&](KernelCalls& kernel) { return kernel.ReadLiveFile(fd); });
  } else if (mode == kLiveMode && IsInTree(fd)) {
    syscall(SYS_close, fd);
    return AsLibc(-EACCES);
  }
  if (mode != kDeviceMode || (flags & O_PATH) != 0 || !IsDevice(file.st_mode, file.st_size)) {
    return fd;
  }
  syscall(SYS_close, fd);
  const uint32_t minor = MinorOf(file.st_mode, file.st_size);
  const int opened = CallKernel([&](KernelCalls& kernel) { return kernel.Open(minor, flags); });
  if (opened >= 0 && minor < kFirstManagerMinor) has_mad_devices = true;
  if (opened >= 0 && !has_devices.exchange(true)) CatchMemoryFaults();
  return AsLibc(opened);
}

WICK_WRAPPER(int, fstat, int fd, struct stat* status) {
  const int result = WICK_NEXT(fstat)(fd, status);
  if (result == 0) Disguise(status->st_mode, status->st_size, status->st_rdev);
  return result;
}
WICK_WRAPPER(int, fstat64, int fd, struct stat* to) { return Wrapped_fstat(fd, to); }
WICK_WRAPPER(int, __fxstat, int, int fd, struct stat* to) { return Wrapped_fstat(fd, to); }
WICK_WRAPPER(int, __fxstat64, int, int fd, struct stat* to) { return Wrapped_fstat(fd, to); }

WICK_WRAPPER(int, ioctl, int fd, unsigned long request, ...) {
  va_list arguments;
  va_start(arguments, request);
  void* argument = va_arg(arguments, void*);
  va_end(arguments);
  if (_IOC_TYPE(request) == SOCK_IOC_TYPE) {
    const int result = ControlInterface(fd, static_cast<uint32_t>(request), argument);
    if (result != -ENOTTY) return AsLibc(result);
  }
  struct stat file;
  if (_IOC_TYPE(request) != RDMA_IOCTL_MAGIC || !IsDevice(fd, file)) {
    return WICK_NEXT(ioctl)(fd, request, argument);
  }
  return AsLibc(
      CallKernel([&](KernelCalls& kernel) { return kernel.Ioctl(fd, file, request, argument); }));
}

WICK_WRAPPER(int, close, int fd) {
  if (IsShimsOwn(fd)) return AsLibc(-EBADF);
  struct stat file;
  const bool may_be_ours = has_devices.load(std::memory_order_relaxed) && Tree() != nullptr;
  const mode_t mode = may_be_ours ? Examine(fd, file) : 0;
  const int result = WICK_NEXT(close)(fd);
  if (result == 0 && (mode == kDeviceMode || mode == kEventsMode)) {
    CallKernel([&](KernelCalls& kernel) {
      kernel.AfterClose(file);
      return 0;
    });
  }
  return result;
}

namespace {

template <class Call>
ssize_t CallOrWait(int fd, Call call) {
  for (;;) {
    const ssize_t result = CallKernel(call);
    if (result != -EAGAIN) return AsLibc(result);
    // This waits as a kernel's call would, as to O_NONBLOCK, signals and cancellation.
    char token = 0;
    const ssize_t peeked = recv(fd, &token, 1, MSG_PEEK);
    if (peeked <= 0) return peeked == 0 ? AsLibc(-EIO) : -1;
  }
}

ssize_t WriteOrWait(int fd, const struct stat& file, const void* bytes, size_t size) {
  return CallOrWait(fd, [&](KernelCalls& kernel) { return kernel.Write(fd, file, bytes, size); });
}

void Release(void* fd) {
  const int saved = errno;
  int cancel_state = 0;
  pthread_setcancelstate(PTHREAD_CANCEL_DISABLE, &cancel_state);
  Wrapped_close(*static_cast<int*>(fd));
  pthread_setcancelstate(cancel_state, nullptr);
  errno = saved;
}

}  // namespace

WICK_WRAPPER(ssize_t, write, int fd, const void* bytes, size_t size) {
  if (MayBeNetlink(fd)) {
    const ssize_t result = SendOnNetlink(fd, bytes, size, nullptr, 0);
    if (result != -ENOTTY) return AsLibc(result);
  }
  struct stat file;
  const bool may_be_ours =
      (size > kLongestCommand ? has_mad_devices : has_devices).load(std::memory_order_relaxed);
  if (!may_be_ours || !IsDevice(fd, file)) return WICK_NEXT(write)(fd, bytes, size);
  if (MinorOf(file.st_mode, file.st_size) != kCmMinor) return WriteOrWait(fd, file, bytes, size);
  // As a kernel's call does, one that may wait keeps its file from the start, even if another
  // thread closes the descriptor.
  int held = fcntl(fd, F_DUPFD_CLOEXEC, STDERR_FILENO + 1);
  if (held < 0) return errno == EBADF ? -1 : WriteOrWait(fd, file, bytes, size);
  ssize_t result = 0;
  pthread_cleanup_push(Release, &held);
  result = WriteOrWait(held, file, bytes, size);
  pthread_cleanup_pop(/*execute=*/1);
  return result;
}

WICK_WRAPPER(ssize_t, read, int fd, void* bytes, size_t size) {
  if (MayBeNetlink(fd)) {
    const ssize_t result = ReceiveOnNetlink(fd, bytes, size, 0, nullptr, nullptr);
    if (result != -ENOTTY) return AsLibc(result);
  }
  if (struct stat file; has_mad_devices.load(std::memory_order_relaxed) && IsDevice(fd, file)) {
    const ssize_t result =
        CallOrWait(fd, [&](KernelCalls& kernel) { return kernel.Read(fd, file, bytes, size); });
    if (result >= 0 || errno != ENOTTY) return result;
  }
  return WICK_NEXT(read)(fd, bytes, size);
}

// What fortified programs call. A buffer that is too small is libc's to report.
WICK_WRAPPER(ssize_t, __read_chk, int fd, void* bytes, size_t size, size_t room) {
  return size <= room ? Wrapped_read(fd, bytes, size)
                      : WICK_NEXT(__read_chk)(fd, bytes, size, room);
}

namespace {

// A signal handler may call these, and dlsym is not safe there.
[[gnu::constructor]] void FindSignalSafeCalls() {
  const int saved = errno;
  Wrapped_close(-1);
  Wrapped_write(-1, nullptr, 0);
  Wrapped_read(-1, nullptr, 0);
  errno = saved;
}

}  // namespace
}  // namespace wick::shim
