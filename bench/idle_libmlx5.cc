#include "idle_libmlx5.h"

#include <dlfcn.h>
#include <sys/mman.h>
#include <sys/wait.h>
#include <unistd.h>

#include <cstdarg>

// The shim hooks libmlx5's data path only for requests on the context's own descriptor. Sending
// each through a copy of it leaves the library's own functions in place.
extern "C" int ioctl(int fd, unsigned long request, ...) noexcept {
  va_list arguments;
  va_start(arguments, request);
  void* argument = va_arg(arguments, void*);
  va_end(arguments);
  const int copy = dup(fd);
  const auto next = reinterpret_cast<decltype(&ioctl)>(dlsym(RTLD_NEXT, "ioctl"));
  const int result = next(copy, request, argument), error = errno;
  close(copy);
  errno = error;
  return result;
}

namespace verbs {

void RequireLibrarysOwn(void* function) {
  Dl_info found{};
  Must(dladdr(function, &found) != 0 && strstr(found.dli_fname, "libmlx5") ? 0 : EINVAL,
       "finding libmlx5's own data path");
}

void CutOffFromAdapter(const mlx5dv_qp& queue) {
  Must(queue.bf.size != 0 ? 0 : EINVAL, "finding a BlueFlame register");
  if (int status = 0; const pid_t child = fork()) _exit(waitpid(child, &status, 0) < 0 || status);
  char* doorbell = static_cast<char*>(queue.bf.reg);
  void* page = doorbell - reinterpret_cast<uintptr_t>(doorbell) % kPage;
  const int flags = MAP_PRIVATE | MAP_ANONYMOUS | MAP_FIXED;
  Must(mmap(page, kPage, PROT_READ | PROT_WRITE, flags, -1, 0) == page ? 0 : -1, "mmap");
}

}  // namespace verbs
