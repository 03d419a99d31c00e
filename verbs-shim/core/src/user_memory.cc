#include "wick/internal/core/user_memory.h"

#include "wick/internal/core/errors.h"

namespace wick::shim {

UserMemory::UserMemory() : copier_(Check(wick::internal::CheckedCopier::Create())) {}

bool UserMemory::TryRead(uint64_t address, MutableBytes to) const {
  return copier_.Copy(to.data(), PointerAt<void>(address), to.size());
}

bool UserMemory::TryWrite(uint64_t address, Bytes from) const {
  return copier_.Copy(PointerAt<void>(address), from.data(), from.size());
}

void UserMemory::Read(uint64_t address, MutableBytes to) const {
  Require(TryRead(address, to), EFAULT, "the %d bytes at %#x cannot be read", to.size(), address);
}

void UserMemory::Write(uint64_t address, Bytes from) const {
  Require(TryWrite(address, from), EFAULT, "the %d bytes at %#x cannot be written", from.size(),
          address);
}

}  // namespace wick::shim
