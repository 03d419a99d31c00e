// A program may close or replace descriptors that it did not open, as daemons do. Those of the
// stand-in kernel stay open, and make way.
#include <fcntl.h>
#include <sys/syscall.h>
#include <unistd.h>

#include <algorithm>
#include <cstdarg>

#include "preload.h"

namespace wick::shim {

WICK_WRAPPER(long, syscall, long number, ...);

namespace {

unsigned FirstOwnIn(unsigned first, unsigned last) {
  KernelCalls* kernel = LoadedKernel();
  return kernel != nullptr ? kernel->FirstOwnDescriptor(first, last) : UINT_MAX;
}

// Calls `close` on each run of the range that has none of the shim's own, until that fails.
template <class Close>
int CloseAround(unsigned first, unsigned last, Close close) {
  for (unsigned own = 0; (own = FirstOwnIn(first, last)) != UINT_MAX; first = own + 1) {
    if (own != first && close(first, own - 1) != 0) return -1;
    if (own == last) return 0;
  }
  return close(first, last);
}

int CloseRange(unsigned first, unsigned last, int flags) {
  return CloseAround(first, last, [flags](unsigned from, unsigned to) {
    return static_cast<int>(WICK_NEXT(syscall)(SYS_close_range, from, to, flags));
  });
}

bool InvolvesOwn(int from, int to) { return IsShimsOwn(from) || IsShimsOwn(to); }

int DuplicateAroundOwn(int from, int to, int flags) {
  if (IsShimsOwn(from)) return AsLibc(-EBADF);
  return AsLibc(CallKernel([&](KernelCalls& kernel) { return kernel.Displace(from, to, flags); }));
}

}  // namespace

bool IsShimsOwn(int fd) { return fd >= 0 && FirstOwnIn(fd, fd) != UINT_MAX; }

WICK_WRAPPER(int, close_range, unsigned first, unsigned last, int flags) {
  return CloseRange(first, last, flags);
}

WICK_WRAPPER(void, closefrom, int first) {
  CloseAround(std::max(first, 0), UINT_MAX, [](unsigned from, unsigned to) {
    if (to == UINT_MAX) {
      WICK_NEXT(closefrom)(static_cast<int>(from));
    } else if (CloseRange(from, to, 0) != 0) {  // Linux has it from 5.9 on.
      for (unsigned fd = from; fd <= to; ++fd) close(static_cast<int>(fd));
    }
    return 0;
  });
}

WICK_WRAPPER(int, dup2, int from, int to) {
  return InvolvesOwn(from, to) ? DuplicateAroundOwn(from, to, 0) : WICK_NEXT(dup2)(from, to);
}

WICK_WRAPPER(int, dup3, int from, int to, int flags) {
  return InvolvesOwn(from, to) ? DuplicateAroundOwn(from, to, flags)
                               : WICK_NEXT(dup3)(from, to, flags);
}

// Programs that are older than libc's close_range make that call by its number.
extern "C" long Wrapped_syscall(long number, ...) {
  va_list list;
  va_start(list, number);
  long words[6];
  for (long& word : words) word = va_arg(list, long);
  va_end(list);
  const int first = static_cast<int>(words[0]), second = static_cast<int>(words[1]),
            third = static_cast<int>(words[2]);
  if (number == SYS_close_range) return CloseRange(first, second, third);
  if (number == SYS_close && IsShimsOwn(first)) return AsLibc(-EBADF);
  if (number == SYS_dup3 && InvolvesOwn(first, second)) {
    return DuplicateAroundOwn(first, second, third);
  }
#ifdef SYS_dup2
  if (number == SYS_dup2 && InvolvesOwn(first, second)) return DuplicateAroundOwn(first, second, 0);
#endif
  return WICK_NEXT(syscall)(number, words[0], words[1], words[2], words[3], words[4], words[5]);
}

namespace {

// A signal handler or a child of vfork may call these, and dlsym is not safe there.
[[gnu::constructor]] void FindSignalSafeDescriptorCalls() {
  const int saved = errno;
  Wrapped_dup2(-1, -1);
  Wrapped_dup3(-1, -1, 0);
  Wrapped_syscall(SYS_close, -1L, 0L, 0L, 0L, 0L, 0L);
  errno = saved;
}

}  // namespace
}  // namespace wick::shim
