// Wraps the calls that take a path, and leads those of RDMA devices into the run's tree.
#include <alloca.h>
#include <dirent.h>
#include <fcntl.h>
#include <glob.h>
#include <sys/sysmacros.h>
#include <unistd.h>

#include <cstdarg>
#include <cstdio>
#include <cstdlib>
#include <cstring>

#include "preload/preload.h"

namespace wick::shim {
namespace {

constexpr const char* kPrefixes[] = {
    "/sys/class/infiniband",
    "/sys/class/misc/rdma_cm",
    "/sys/devices/virtual/misc/rdma_cm",
    "/sys/devices/pci" WICK_PCI_DOMAIN ":",
    "/sys/bus/pci/devices/" WICK_PCI_DOMAIN ":",
    "/dev/infiniband",
};

// Any run of slashes matches one.
bool StartsWith(const char* path, const char* prefix) {
  for (; *prefix != '\0'; ++prefix, ++path) {
    if (*path != *prefix) return false;
    while (path[0] == '/' && path[1] == '/') ++path;
  }
  return true;
}

bool IsOurs(const char* path) {
  if (path == nullptr || path[0] != '/') return false;
  for (const char* prefix : kPrefixes) {
    if (StartsWith(path, prefix)) return Tree() != nullptr && strlen(path) < PATH_MAX;
  }
  return false;
}

// Calls `use` with the path, or with its place in the tree.
template <class Use>
auto Redirect(const char* path, Use use) {
  if (!IsOurs(path)) return use(path);
  auto* moved = static_cast<char*>(alloca(strlen(Tree()) + strlen(path) + 1));
  stpcpy(stpcpy(moved, Tree()), path);
  return use(static_cast<const char*>(moved));
}

// The reverse, in place.
char* HideTree(char* path) {
  const char* tree = path != nullptr ? Tree() : nullptr;
  const size_t length = tree != nullptr ? strlen(tree) : 0;
  if (length != 0 && strncmp(path, tree, length) == 0 && path[length] == '/') {
    memmove(path, path + length, strlen(path + length) + 1);
  }
  return path;
}

// A relative path may start in the tree.
bool MayBeOurs(const char* path) { return path[0] != '/' || IsOurs(path); }

template <class Open>
int OpenPath(const char* path, int flags, Open open) {
  const int fd = Redirect(path, open);
  const bool is_plain = (flags & (O_PATH | O_DIRECTORY | O_CREAT)) == 0;
  return fd >= 0 && is_plain && MayBeOurs(path) ? Substitute(fd, flags) : fd;
}

template <class Open>
FILE* OpenStream(const char* path, Open open) {
  FILE* stream = Redirect(path, open);
  // Devices are not streams, so only counters are substituted, in place.
  if (stream != nullptr && MayBeOurs(path) && !StartsWith(path, "/dev/")) {
    Substitute(fileno(stream), O_PATH);
  }
  return stream;
}

template <class Status, class Stat>
int StatPath(const char* path, Status* status, Stat stat) {
  const int result = Redirect(path, stat);
  if (result == 0) Disguise(status->st_mode, status->st_size, status->st_rdev);
  return result;
}

mode_t ModeArgument(int flags, va_list arguments) {
  return (flags & O_CREAT) != 0 || (flags & O_TMPFILE) == O_TMPFILE ? va_arg(arguments, mode_t) : 0;
}

}  // namespace

// NOLINTBEGIN(bugprone-macro-parentheses)
#define WICK_LIST(...) __VA_ARGS__
// `before` and `after` are the parameters around the path, and `call` the arguments for them all.
#define WICK_REDIRECTED(type, name, before, after, call)                               \
  WICK_WRAPPER(type, name, WICK_LIST before const char* original WICK_LIST after) {    \
    return Redirect(original, [&](const char* path) { return WICK_NEXT(name) call; }); \
  }
#define WICK_STAT(name, before, after, call)                                                   \
  WICK_WRAPPER(int, name, WICK_LIST before const char* original,                               \
               struct stat* status WICK_LIST after) {                                          \
    return StatPath(original, status, [&](const char* path) { return WICK_NEXT(name) call; }); \
  }
#define WICK_OPEN(name, before, ...)                                                              \
  WICK_WRAPPER(int, name, WICK_LIST before const char* original, int flags, ...) {                \
    va_list arguments;                                                                            \
    va_start(arguments, flags);                                                                   \
    const mode_t mode = ModeArgument(flags, arguments);                                           \
    va_end(arguments);                                                                            \
    return OpenPath(original, flags,                                                              \
                    [&](const char* path) { return WICK_NEXT(name)(__VA_ARGS__, flags, mode); }); \
  }
#define WICK_FOPEN(name)                                                                        \
  WICK_WRAPPER(FILE*, name, const char* original, const char* mode) {                           \
    return OpenStream(original, [&](const char* path) { return WICK_NEXT(name)(path, mode); }); \
  }
// NOLINTEND(bugprone-macro-parentheses)

// The names with two underscores are what fortified programs call, and those built before
// glibc 2.33. The fortified opens ignore the mode.
// clang-format off
WICK_OPEN(open, (), path)
WICK_OPEN(open64, (), path)
WICK_OPEN(__open_2, (), path)
WICK_OPEN(__open64_2, (), path)
WICK_OPEN(openat, (int folder,), folder, path)
WICK_OPEN(openat64, (int folder,), folder, path)
WICK_OPEN(__openat_2, (int folder,), folder, path)
WICK_OPEN(__openat64_2, (int folder,), folder, path)
WICK_FOPEN(fopen)
WICK_FOPEN(fopen64)

WICK_STAT(stat, (), (), (path, status))
WICK_STAT(stat64, (), (), (path, status))
WICK_STAT(lstat, (), (), (path, status))
WICK_STAT(lstat64, (), (), (path, status))
WICK_STAT(fstatat, (int folder,), (, int flags), (folder, path, status, flags))
WICK_STAT(fstatat64, (int folder,), (, int flags), (folder, path, status, flags))

WICK_REDIRECTED(DIR*, opendir, (), (), (path))
WICK_REDIRECTED(int, scandir, (), (, void* list, void* keep, void* order),
                (path, list, keep, order))
WICK_REDIRECTED(int, scandir64, (), (, void* list, void* keep, void* order),
                (path, list, keep, order))
WICK_REDIRECTED(int, chdir, (), (), (path))
WICK_REDIRECTED(int, access, (), (, int mode), (path, mode))
WICK_REDIRECTED(int, eaccess, (), (, int mode), (path, mode))
WICK_REDIRECTED(int, euidaccess, (), (, int mode), (path, mode))
WICK_REDIRECTED(int, faccessat, (int folder,), (, int mode, int flags), (folder, path, mode, flags))
WICK_REDIRECTED(ssize_t, readlink, (), (, char* to, size_t size), (path, to, size))
WICK_REDIRECTED(ssize_t, __readlink_chk, (), (, char* to, size_t size, size_t room),
                (path, to, size, room))
WICK_REDIRECTED(ssize_t, readlinkat, (int folder,), (, char* to, size_t size),
                (folder, path, to, size))
WICK_REDIRECTED(ssize_t, getxattr, (), (, const char* name, void* to, size_t size),
                (path, name, to, size))
WICK_REDIRECTED(ssize_t, lgetxattr, (), (, const char* name, void* to, size_t size),
                (path, name, to, size))
WICK_REDIRECTED(ssize_t, listxattr, (), (, char* to, size_t size), (path, to, size))
WICK_REDIRECTED(ssize_t, llistxattr, (), (, char* to, size_t size), (path, to, size))
// clang-format on

// glibc has no default version of these any more, so the present functions serve them.
WICK_WRAPPER(int, __xstat, int, const char* path, struct stat* to) {
  return Wrapped_stat(path, to);
}
WICK_WRAPPER(int, __xstat64, int, const char* path, struct stat* to) {
  return Wrapped_stat(path, to);
}
WICK_WRAPPER(int, __lxstat, int, const char* path, struct stat* to) {
  return Wrapped_lstat(path, to);
}
WICK_WRAPPER(int, __lxstat64, int, const char* path, struct stat* to) {
  return Wrapped_lstat(path, to);
}

WICK_WRAPPER(int, statx, int folder, const char* original, int flags, unsigned mask,
             struct statx* status) {
  const int result = Redirect(original, [&](const char* path) {
    return WICK_NEXT(statx)(folder, path, flags, mask, status);
  });
  if (result != 0) return result;
  mode_t mode = status->stx_mode;
  dev_t device = makedev(status->stx_rdev_major, status->stx_rdev_minor);
  Disguise(mode, static_cast<off_t>(status->stx_size), device);
  status->stx_mode = mode;
  status->stx_rdev_major = major(device);
  status->stx_rdev_minor = minor(device);
  return 0;
}

// dlsym would give the oldest version of realpath, which cannot allocate its result.
WICK_WRAPPER(char*, __realpath_chk, const char* original, char* to, size_t room) {
  return HideTree(Redirect(
      original, [&](const char* path) { return WICK_NEXT(__realpath_chk)(path, to, room); }));
}
WICK_WRAPPER(char*, canonicalize_file_name, const char* original) {
  return HideTree(Redirect(
      original, [&](const char* path) { return WICK_NEXT(canonicalize_file_name)(path); }));
}
WICK_WRAPPER(char*, realpath, const char* path, char* to) {
  return to == nullptr ? Wrapped_canonicalize_file_name(path)
                       : Wrapped___realpath_chk(path, to, PATH_MAX);
}

WICK_WRAPPER(char*, getcwd, char* to, size_t size) { return HideTree(WICK_NEXT(getcwd)(to, size)); }

// It opens folders past the wrappers, unless it is given functions for that.
WICK_WRAPPER(int, glob, const char* pattern, int flags, void* on_error, glob_t* found) {
  if (IsOurs(pattern) && (flags & GLOB_ALTDIRFUNC) == 0) {
    flags |= GLOB_ALTDIRFUNC;
    found->gl_opendir = [](const char* path) -> void* { return Wrapped_opendir(path); };
    found->gl_readdir = [](void* folder) { return readdir(static_cast<DIR*>(folder)); };
    found->gl_closedir = [](void* folder) { closedir(static_cast<DIR*>(folder)); };
    found->gl_stat = Wrapped_stat;
    found->gl_lstat = Wrapped_lstat;
  }
  return WICK_NEXT(glob)(pattern, flags, on_error, found);
}
WICK_WRAPPER(int, glob64, const char* pattern, int flags, void* on_error, glob_t* found) {
  return Wrapped_glob(pattern, flags, on_error, found);
}

}  // namespace wick::shim
