#include "wick/internal/os/checked_copier.h"

#include <sys/syscall.h>

#include "wick/status_macros.h"

namespace wick::internal {

absl::StatusOr<CheckedCopier> CheckedCopier::Create() {
  WICK_ASSIGN_OR_RETURN(UniqueFd scratch, MakeMemoryFile("wick-scratch", 0));
  return CheckedCopier(std::move(scratch));
}

// It makes the system calls itself, since in libc's wrappers a sanitizer would take a bad pointer
// for the program's bug.
bool CheckedCopier::Copy(void* to, const void* from, size_t size) const {
  const auto whole = static_cast<long>(size);
  return size == 0 || (syscall(SYS_pwrite64, scratch_.get(), from, size, 0L) == whole &&
                       syscall(SYS_pread64, scratch_.get(), to, size, 0L) == whole);
}

}  // namespace wick::internal
