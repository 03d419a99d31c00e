#include "wick/internal/core/user_memory.h"

#include <sys/syscall.h>

#include "wick/internal/core/errors.h"

namespace wick::shim {

UserMemory::UserMemory() : scratch_(Check(wick::internal::MakeMemoryFile("wick-scratch", 0))) {}

// Not by libc's calls, in which a sanitizer would take a bad pointer for the program's bug.
bool UserMemory::Copy(uint64_t to, uint64_t from, size_t size) const {
  const auto whole = static_cast<long>(size);
  return size == 0 || (syscall(SYS_pwrite64, scratch_.get(), from, size, 0L) == whole &&
                       syscall(SYS_pread64, scratch_.get(), to, size, 0L) == whole);
}

bool UserMemory::TryRead(uint64_t address, MutableBytes to) const {
  return Copy(AddressOf(to.data()), address, to.size());
}

bool UserMemory::TryWrite(uint64_t address, Bytes from) const {
  return Copy(address, AddressOf(from.data()), from.size());
}

void UserMemory::Read(uint64_t address, MutableBytes to) const {
  Require(TryRead(address, to), EFAULT, "the %d bytes at %#x cannot be read", to.size(), address);
}

void UserMemory::Write(uint64_t address, Bytes from) const {
  Require(TryWrite(address, from), EFAULT, "the %d bytes at %#x cannot be written", from.size(),
          address);
}

}  // namespace wick::shim
