// The second mappings of device memory, through which a load or a store is an atomic operation.
// Each lies past the end of its context's file. So every access faults, and is carried out here.
#pragma once

#include <ucontext.h>

#include "wick/internal/uverbs/objects.h"

namespace wick::shim {

class AtomicWindow {
 public:
  // `file` is the context's.
  static std::shared_ptr<AtomicWindow> Open(Dm& dm, fw::MemicOperation operation, int file);

  // It needs no lock, so that other faults need not wait for one.
  static bool AnyExists() { return count != 0; }
  // For a SIGBUS. True if it was an access to a window, which the thread has then left behind.
  static bool OnFault(Kernel& kernel, const void* address, ucontext_t& thread);

  AtomicWindow(Dm& dm, fw::MemicOperation operation, uint64_t inode, uint8_t number);
  AtomicWindow(const AtomicWindow&) = delete;
  ~AtomicWindow();

  // The page index from which libmlx5 works out the offset to map.
  uint16_t page_index() const { return number_ << 8; }

 private:
  fw::ModifyMemic Command(uint16_t op_mod) const;

  static inline std::atomic<int> count = 0;

  Dm& dm_;
  const fw::MemicOperation operation_;
  const uint64_t inode_;
  const uint8_t number_;
};

}  // namespace wick::shim
