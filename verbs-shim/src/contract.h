// What the launcher, the preloaded library and the stand-in kernel agree on.
#pragma once

#include <net/if.h>
#include <sys/stat.h>
#include <sys/types.h>

#include <climits>
#include <cstdint>

namespace wick::shim {

// Holds "RUN:TREE": the run's number on its fabric, and the folder that stands in for the root of
// sysfs and /dev. The tree lies in the fabric's folder.
inline constexpr char kRunVariable[] = "WICK_RUN";
inline constexpr char kSettingsFile[] = "settings", kProfileFile[] = "profile";
inline constexpr uint32_t kMaxAdapters = 16;

// The adapters sit in a PCI domain that no host has, so that their paths hide none of the host's.
#define WICK_PCI_DOMAIN "7763"

struct Settings {
  static constexpr uint32_t kVersion = 3;
  struct Adapter {
    uint32_t node;
    uint32_t address;  // IPv4, in host byte order.
    char interface[IFNAMSIZ];
  };

  uint32_t version;
  uint32_t adapter_count;
  Adapter adapters[kMaxAdapters];
  uint32_t interface_index;
  uint64_t profile_hash;
  bool is_silent, is_verbose, checks, traces_payloads;
  char trace[PATH_MAX];   // Empty for none.
  char vfio_address[32];  // Empty for the emulator.
  char kernel_library[PATH_MAX];
};

// Files say by their mode what they stand for, so that a copy of a descriptor is known too, and
// without a lock.
inline constexpr mode_t kDeviceMode = S_ISVTX | 0666;   // Its size ends in its minor number.
inline constexpr mode_t kEventsMode = S_ISVTX | 0600;   // A socket that delivers events.
inline constexpr mode_t kCounterMode = S_ISVTX | 0444;  // Its text is made when it is opened.
inline constexpr uint32_t kVerbsMajor = 231, kFirstVerbsMinor = 192;
inline constexpr uint32_t kFirstMadMinor = 0, kFirstManagerMinor = 64;
inline constexpr uint32_t kCmMajor = 10, kCmMinor = 120;
inline constexpr uint32_t kMinors = 256;

// Each call gives a negative errno on failure.
class KernelCalls {
 public:
  virtual int Open(uint32_t minor, int flags) = 0;
  virtual int Ioctl(int fd, const struct stat& file, unsigned long request, void* argument) = 0;
  // Never blocks. It gives EAGAIN where a kernel would wait, until the descriptor is readable.
  virtual ssize_t Write(int fd, const struct stat& file, const void* bytes, size_t size) = 0;
  // The same, for umad. Any other device gives ENOTTY, and is read directly.
  virtual ssize_t Read(int fd, const struct stat& file, void* bytes, size_t size) = 0;
  // One descriptor of the file has been closed.
  virtual void AfterClose(const struct stat& file) = 0;
  // Puts a file with the counter's value in the descriptor's place.
  virtual int ReadCounter(int fd) = 0;
  // From a signal handler. It does not return if the fault is the adapter's.
  virtual void OnMemoryFault(const void* address) = 0;

 protected:
  ~KernelCalls() = default;
};

struct Run {
  const Settings* settings;
  const char* tree;
  uint32_t number;
  // Makes the calling thread's calls go straight to libc from now on.
  void (*bypass_wrappers)();
};

// The one symbol of the kernel's library.
inline constexpr char kKernelEntry[] = "WickStartKernel";
using KernelEntry = KernelCalls*(const Run* run);

}  // namespace wick::shim
