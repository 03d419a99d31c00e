// Go's runtime makes its system calls itself, so a Go program sees the device only under --isolate.
#include <fcntl.h>
#include <link.h>
#include <sys/syscall.h>
#include <unistd.h>

#include <cstdio>
#include <cstring>

#include "preload.h"

namespace wick::shim {
namespace {

// Go's linker leaves its build id in a note with the owner "Go".
bool HasGoNote(const dl_phdr_info& object, const ElfW(Phdr) & segment) {
  const size_t alignment = segment.p_align == 8 ? 8 : 4;
  const auto aligned = [&](size_t size) { return (size + alignment - 1) / alignment * alignment; };
  // NOLINTNEXTLINE(performance-no-int-to-ptr)
  const auto* notes = reinterpret_cast<const char*>(object.dlpi_addr + segment.p_vaddr);
  for (size_t at = 0; at + sizeof(ElfW(Nhdr)) + sizeof("Go") <= segment.p_memsz;) {
    const auto& note = *reinterpret_cast<const ElfW(Nhdr)*>(notes + at);
    if (memcmp(notes + at + sizeof(note), "Go", sizeof("Go")) == 0) return true;
    at += aligned(aligned(sizeof(note) + note.n_namesz) + note.n_descsz);
  }
  return false;
}

bool IsGoProgram() {
  bool found = false;
  // The first object is the program.
  const auto look = [](dl_phdr_info* object, size_t, void* is_go) {
    for (size_t i = 0; i < object->dlpi_phnum; ++i) {
      const ElfW(Phdr)& segment = object->dlpi_phdr[i];
      *static_cast<bool*>(is_go) |= segment.p_type == PT_NOTE && HasGoNote(*object, segment);
    }
    return 1;
  };
  dl_iterate_phdr(look, &found);
  return found;
}

[[gnu::constructor]] void AdviseGoProgram() {
  if (Tree() == nullptr || !IsGoProgram()) return;
  const Settings* settings = CurrentSettings();
  if (settings == nullptr || settings->isolated_run != 0 || settings->is_silent) return;
  const int saved = errno;
  // Only the first Go program of a run can make this folder.
  char mark[PATH_MAX + 32];
  snprintf(mark, sizeof(mark), "%s/%s%u", Tree(), kAdviceMark, RunNumber());
  if (syscall(SYS_mkdirat, AT_FDCWD, mark, S_IRWXU) == 0) {
    dprintf(STDERR_FILENO,
            "wick: %s is a Go program, which bypasses libc and so will not see the device's files; "
            "use 'wick run --isolate'\n",
            program_invocation_short_name);
  }
  errno = saved;
}

}  // namespace
}  // namespace wick::shim
