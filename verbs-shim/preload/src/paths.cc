// Wraps the calls that take a path, and leads those of RDMA devices into the run's tree.
#include <fcntl.h>
#include <sys/syscall.h>
#include <sys/sysmacros.h>
#include <unistd.h>

#include <cstdarg>
#include <cstdio>
#include <cstdlib>
#include <cstring>

#include "tree_paths.h"

namespace wick::shim {
namespace {

// Turns a place in the tree into the path that programs know, in place.
char* HideTree(char* path) {
  const char* tree = path != nullptr ? Tree() : nullptr;
  const size_t length = tree != nullptr ? strlen(tree) : 0;
  if (length != 0 && strncmp(path, tree, length) == 0 && path[length] == '/') {
    memmove(path, path + length, strlen(path + length) + 1);
  }
  return path;
}

// Whether it is the place in the tree of a file of sysfs.
bool IsInSysfs(const char* original, const char* path) {
  return path != original && strncmp(path + strlen(Tree()), "/dev/", strlen("/dev/")) != 0;
}

// Whether a file that was opened as `path` may be the tree's. A relative path may start in the
// tree, and --isolate mounts the tree under /sys.
bool MayBeInTree(const char* original, const char* path) {
  return path != original || path[0] != '/' || IsUnderSysOrDev(path);
}

// Sysfs is read-only. A write would only spoil the tree, which other runs share.
template <class Open>
int OpenPath(int folder, const char* original, int flags, Open open) {
  return Redirect(folder, original, [&](const char* path) {
    const bool writes = (flags & O_ACCMODE) != O_RDONLY || (flags & O_TRUNC) != 0;
    if (writes && IsInSysfs(original, path)) {
      return AsLibc(syscall(SYS_faccessat, AT_FDCWD, path, F_OK) == 0 ? -EACCES : -ENOENT);
    }
    const int fd = open(path, path != original ? flags & ~(O_CREAT | O_TRUNC) : flags);
    const bool may_be_ours = fd >= 0 && MayBeInTree(original, path);
    return may_be_ours && (flags & (O_PATH | O_DIRECTORY)) == 0 ? Substitute(fd, flags) : fd;
  });
}

template <class Open>
FILE* OpenStream(const char* original, const char* mode, Open open) {
  return Redirect(AT_FDCWD, original, [&](const char* path) -> FILE* {
    if ((mode[0] != 'r' || strchr(mode, '+') != nullptr) && IsInSysfs(original, path)) {
      errno = syscall(SYS_faccessat, AT_FDCWD, path, F_OK) == 0 ? EACCES : ENOENT;
      return nullptr;
    }
    FILE* stream = open(path);
    // A device is never opened as a stream, so only a live file's descriptor is replaced, under the
    // same number.
    if (stream != nullptr && MayBeInTree(original, path)) Substitute(fileno(stream), O_PATH);
    return stream;
  });
}

template <class Status, class Stat>
int StatPath(int folder, const char* path, Status* status, Stat stat) {
  const int result = Redirect(folder, path, stat);
  if (result == 0) Disguise(status->st_mode, status->st_size, status->st_rdev);
  return result;
}

mode_t ModeArgument(int flags, va_list arguments) {
  return (flags & O_CREAT) != 0 || (flags & O_TMPFILE) == O_TMPFILE ? va_arg(arguments, mode_t) : 0;
}

}  // namespace

// NOLINTBEGIN(bugprone-macro-parentheses)
#define WICK_LIST(...) __VA_ARGS__
// `start` is the folder in which a relative path starts. `before` and `after` are the parameters
// around the path, and `call` the arguments for them all.
#define WICK_REDIRECTED(type, name, start, before, after, call)                               \
  WICK_WRAPPER(type, name, WICK_LIST before const char* original WICK_LIST after) {           \
    return Redirect(start, original, [&](const char* path) { return WICK_NEXT(name) call; }); \
  }
#define WICK_STAT(name, start, before, after, call)                          \
  WICK_WRAPPER(int, name, WICK_LIST before const char* original,             \
               struct stat* status WICK_LIST after) {                        \
    return StatPath(start, original, status,                                 \
                    [&](const char* path) { return WICK_NEXT(name) call; }); \
  }
#define WICK_OPEN(name, start, before, ...)                                        \
  WICK_WRAPPER(int, name, WICK_LIST before const char* original, int flags, ...) { \
    va_list arguments;                                                             \
    va_start(arguments, flags);                                                    \
    const mode_t mode = ModeArgument(flags, arguments);                            \
    va_end(arguments);                                                             \
    return OpenPath(start, original, flags, [&](const char* path, int how) {       \
      return WICK_NEXT(name)(__VA_ARGS__, how, mode);                              \
    });                                                                            \
  }
#define WICK_FOPEN(name)                                                              \
  WICK_WRAPPER(FILE*, name, const char* original, const char* mode) {                 \
    return OpenStream(original, mode,                                                 \
                      [&](const char* path) { return WICK_NEXT(name)(path, mode); }); \
  }
// NOLINTEND(bugprone-macro-parentheses)

// The names with two underscores are what fortified programs call, and those built before
// glibc 2.33. The fortified opens ignore the mode.
// clang-format off
WICK_OPEN(open, AT_FDCWD, (), path)
WICK_OPEN(open64, AT_FDCWD, (), path)
WICK_OPEN(__open_2, AT_FDCWD, (), path)
WICK_OPEN(__open64_2, AT_FDCWD, (), path)
WICK_OPEN(openat, folder, (int folder,), folder, path)
WICK_OPEN(openat64, folder, (int folder,), folder, path)
WICK_OPEN(__openat_2, folder, (int folder,), folder, path)
WICK_OPEN(__openat64_2, folder, (int folder,), folder, path)
WICK_FOPEN(fopen)
WICK_FOPEN(fopen64)

WICK_STAT(stat, AT_FDCWD, (), (), (path, status))
WICK_STAT(stat64, AT_FDCWD, (), (), (path, status))
WICK_STAT(lstat, AT_FDCWD, (), (), (path, status))
WICK_STAT(lstat64, AT_FDCWD, (), (), (path, status))
WICK_STAT(fstatat, folder, (int folder,), (, int flags), (folder, path, status, flags))
WICK_STAT(fstatat64, folder, (int folder,), (, int flags), (folder, path, status, flags))

WICK_REDIRECTED(int, chdir, AT_FDCWD, (), (), (path))
WICK_REDIRECTED(int, access, AT_FDCWD, (), (, int mode), (path, mode))
WICK_REDIRECTED(int, eaccess, AT_FDCWD, (), (, int mode), (path, mode))
WICK_REDIRECTED(int, euidaccess, AT_FDCWD, (), (, int mode), (path, mode))
WICK_REDIRECTED(int, faccessat, folder, (int folder,), (, int mode, int flags),
                (folder, path, mode, flags))
WICK_REDIRECTED(ssize_t, readlink, AT_FDCWD, (), (, char* to, size_t size), (path, to, size))
WICK_REDIRECTED(ssize_t, __readlink_chk, AT_FDCWD, (), (, char* to, size_t size, size_t room),
                (path, to, size, room))
WICK_REDIRECTED(ssize_t, readlinkat, folder, (int folder,), (, char* to, size_t size),
                (folder, path, to, size))
WICK_REDIRECTED(ssize_t, __readlinkat_chk, folder, (int folder,),
                (, char* to, size_t size, size_t room), (folder, path, to, size, room))
WICK_REDIRECTED(ssize_t, getxattr, AT_FDCWD, (), (, const char* name, void* to, size_t size),
                (path, name, to, size))
WICK_REDIRECTED(ssize_t, lgetxattr, AT_FDCWD, (), (, const char* name, void* to, size_t size),
                (path, name, to, size))
WICK_REDIRECTED(ssize_t, listxattr, AT_FDCWD, (), (, char* to, size_t size), (path, to, size))
WICK_REDIRECTED(ssize_t, llistxattr, AT_FDCWD, (), (, char* to, size_t size), (path, to, size))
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
  const int result = Redirect(folder, original, [&](const char* path) {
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
  return HideTree(Redirect(AT_FDCWD, original, [&](const char* path) {
    return WICK_NEXT(__realpath_chk)(path, to, room);
  }));
}
WICK_WRAPPER(char*, canonicalize_file_name, const char* original) {
  return HideTree(Redirect(AT_FDCWD, original, [&](const char* path) {
    return WICK_NEXT(canonicalize_file_name)(path);
  }));
}
WICK_WRAPPER(char*, realpath, const char* path, char* to) {
  return to == nullptr ? Wrapped_canonicalize_file_name(path)
                       : Wrapped___realpath_chk(path, to, PATH_MAX);
}

WICK_WRAPPER(char*, getcwd, char* to, size_t size) { return HideTree(WICK_NEXT(getcwd)(to, size)); }

}  // namespace wick::shim
