// Copies to and from pointers that a program gave, failing with EFAULT as a kernel does.
#pragma once

#include "wick/fw/layout.h"
#include "wick/internal/os/checked_copier.h"

namespace wick::shim {

class UserMemory {
 public:
  UserMemory();

  [[nodiscard]] bool TryRead(uint64_t address, MutableBytes to) const;
  [[nodiscard]] bool TryWrite(uint64_t address, Bytes from) const;
  void Read(uint64_t address, MutableBytes to) const;
  void Write(uint64_t address, Bytes from) const;

  template <class T>
  T Read(uint64_t address) const {
    T value{};
    Read(address, fw::AsMutableBytes(value));
    return value;
  }

 private:
  wick::internal::CheckedCopier copier_;
};

template <class T>
T* PointerAt(uint64_t address) {
  return reinterpret_cast<T*>(address);  // NOLINT(performance-no-int-to-ptr)
}
inline uint64_t AddressOf(const void* pointer) { return reinterpret_cast<uintptr_t>(pointer); }

}  // namespace wick::shim
