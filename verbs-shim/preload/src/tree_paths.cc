#include "tree_paths.h"

#include <sys/syscall.h>
#include <unistd.h>

#include <cstdio>
#include <initializer_list>

namespace wick::shim {
namespace {

// The rest of the path after the prefix, or null. Any run of slashes matches one.
const char* AfterPrefix(const char* path, const char* prefix) {
  for (; *prefix != '\0'; ++prefix, ++path) {
    if (*path != *prefix) return nullptr;
    while (path[0] == '/' && path[1] == '/') ++path;
  }
  return path;
}

}  // namespace

size_t NameOfDescriptor(int fd, char* to, size_t room) {
  if (fd == AT_FDCWD) return syscall(SYS_getcwd, to, room) > 0 ? strlen(to) : 0;
  char link[sizeof("/proc/thread-self/fd/-2147483648")];
  snprintf(link, sizeof(link), "/proc/thread-self/fd/%d", fd);
  const long length = syscall(SYS_readlinkat, AT_FDCWD, link, to, room);
  return length > 0 ? length : 0;
}

bool IsOwned(const char* path) {
  if (path == nullptr || path[0] != '/') return false;
  for (const char* prefix : kOwnedPaths) {
    if (AfterPrefix(path, prefix) != nullptr) return Tree() != nullptr && strlen(path) < PATH_MAX;
  }
  return false;
}

bool IsUnderSysOrDev(const char* path) {
  for (const char* root : {"/sys", "/dev"}) {
    const char* rest = AfterPrefix(path, root);
    if (rest != nullptr && (*rest == '/' || *rest == '\0')) return true;
  }
  return false;
}

bool HasOurName(const char* path) {
  for (const char* name :
       {"infiniband", "rdma_cm", "mlx5_", (WICK_PCI_DOMAIN ":"), WICK_INTERFACE_STEM}) {
    if (strstr(path, name) != nullptr) return true;
  }
  return false;
}

bool PlaceInTree(int folder, const char* path, char (&place)[PATH_MAX]) {
  char* const start = stpcpy(place, Tree());
  const size_t room = place + sizeof(place) - start;
  const size_t base = path[0] == '/' ? 0 : NameOfDescriptor(folder, start, room);
  if ((path[0] != '/' && base == 0) || base + strlen(path) + 2 > room) return false;
  stpcpy(stpcpy(start + base, path[0] == '/' ? "" : "/"), path);
  return IsUnderSysOrDev(start);
}

}  // namespace wick::shim
