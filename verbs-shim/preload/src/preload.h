// The preloaded library is in every process of a run, so it needs only libc, and it loads the
// stand-in kernel only when a program opens a device or asks about the network. For all other
// files, its wrappers take no lock and allocate nothing.
#pragma once

#include <dlfcn.h>

#include <atomic>
#include <cerrno>
#include <csignal>

#include "wick/internal/contract/contract.h"

// Defines a function under a libc name, whatever the headers have declared or redirected.
#define WICK_WRAPPER(type, name, ...)                                                        \
  extern "C" [[gnu::visibility("default")]] type Wrapped_##name(__VA_ARGS__) __asm__(#name); \
  extern "C" type Wrapped_##name(__VA_ARGS__)

// The next definition of a wrapped function.
#define WICK_NEXT(name)                                                        \
  ([] {                                                                        \
    static std::atomic<void*> next;                                            \
    return reinterpret_cast<decltype(&Wrapped_##name)>(FindNext(next, #name)); \
  }())

namespace wick::shim {

inline void* FindNext(std::atomic<void*>& cached, const char* name) {
  void* found = cached.load(std::memory_order_relaxed);
  if (found == nullptr) cached.store(found = dlsym(RTLD_NEXT, name), std::memory_order_relaxed);
  return found;
}

// The folder that stands in for sysfs and /dev, and the run's settings. Both are null outside a
// run, and in the stand-in kernel's own calls.
const char* Tree();
const Settings* CurrentSettings();
uint32_t RunNumber();

// Null until the program has asked for something of a device.
KernelCalls* LoadedKernel();
// What wick_progress does. Where no device is open it does nothing.
inline bool LetAdaptersWork() {
  KernelCalls* kernel = LoadedKernel();
  return kernel != nullptr && kernel->Progress();
}

// Enters the stand-in kernel, which is loaded if need be. It is no cancellation point, and as in a
// real call, signals wait until it is over.
class SystemCall {
 public:
  SystemCall();
  SystemCall(const SystemCall&) = delete;
  ~SystemCall();

  // Null if it cannot be loaded.
  KernelCalls* kernel() const { return kernel_; }

 private:
  KernelCalls* kernel_;
  int cancel_state_ = 0;
  sigset_t signals_before_;
};

template <class Call>
auto CallKernel(Call call) {
  const SystemCall entered;
  return entered.kernel() != nullptr ? call(*entered.kernel()) : -ENODEV;
}

// Turns a negative errno into libc's way of failing.
template <class T>
T AsLibc(T result) {
  if (result >= 0) return result;
  errno = static_cast<int>(-result);
  return -1;
}

// Gives the descriptor that the program should get in place of one just opened.
int Substitute(int fd, int flags);
// Whether the stand-in kernel holds it, so that the program must see it as not open.
bool IsShimsOwn(int fd);
// Makes a file that stands for a device look like one.
void Disguise(mode_t& mode, off_t size, dev_t& device);
// Sends SIGSEGV and SIGBUS to the stand-in kernel first, from now on.
void CatchMemoryFaults();

// False for most descriptors that are not netlink sockets, at no cost.
bool MayBeNetlink(int fd);
bool IsRdmaNetlink(int fd);
// Each of these gives a negative errno on failure, and -ENOTTY if the call is the real kernel's.
ssize_t SendOnNetlink(int fd, const msghdr& message);
ssize_t SendOnNetlink(int fd, const void* bytes, size_t size, const void* address,
                      socklen_t address_size);
ssize_t ReceiveOnNetlink(int fd, void* bytes, size_t size, int flags, void* address,
                         socklen_t* address_size);
int ControlInterface(int fd, unsigned long request, void* argument);

}  // namespace wick::shim
