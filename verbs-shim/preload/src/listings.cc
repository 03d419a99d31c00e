// Lists the entries of the run's tree after the host's own, in folders such as /sys/class and /dev.
#include <dirent.h>
#include <glob.h>
#include <sys/syscall.h>
#include <unistd.h>

#include <cstdlib>

#include "tree_paths.h"

namespace wick::shim {

WICK_WRAPPER(DIR*, opendir, const char* original) {
  return Redirect(AT_FDCWD, original, [](const char* path) { return WICK_NEXT(opendir)(path); });
}

namespace {

// A stream of the host's that has been read to its end, and the tree's folder that continues it.
struct Sequel {
  std::atomic<DIR*> stream;
  DIR* in_tree;
};
Sequel sequels[64];

Sequel* FindSequel(const DIR* stream) {
  for (Sequel& each : sequels) {
    if (each.stream.load(std::memory_order_relaxed) == stream) return &each;
  }
  return nullptr;
}

// Null if the tree adds nothing to that folder.
[[gnu::noinline]] Sequel* StartSequel(DIR* stream) {
  char place[PATH_MAX];
  DIR* in_tree = PlaceInTree(dirfd(stream), ".", place) ? Wrapped_opendir(place) : nullptr;
  if (in_tree == nullptr) return nullptr;
  for (Sequel& each : sequels) {
    if (DIR* none = nullptr; each.stream.compare_exchange_strong(none, stream)) {
      each.in_tree = in_tree;
      return &each;
    }
  }
  closedir(in_tree);
  return nullptr;
}

void EndSequel(const DIR* stream) {
  Sequel* sequel = stream != nullptr ? FindSequel(stream) : nullptr;
  if (sequel == nullptr) return;
  DIR* in_tree = sequel->in_tree;
  sequel->stream = nullptr;
  closedir(in_tree);
}

bool IsInFolder(DIR* stream, const char* name) {
  struct stat status;
  return syscall(SYS_newfstatat, dirfd(stream), name, &status, AT_SYMLINK_NOFOLLOW) == 0;
}

}  // namespace

WICK_WRAPPER(dirent*, readdir, DIR* stream) {
  dirent* entry = WICK_NEXT(readdir)(stream);
  if (entry != nullptr || Tree() == nullptr) return entry;
  const int saved = errno;
  Sequel* sequel = FindSequel(stream);
  if (sequel == nullptr) sequel = StartSequel(stream);
  while (sequel != nullptr && (entry = WICK_NEXT(readdir)(sequel->in_tree)) != nullptr &&
         IsInFolder(stream, entry->d_name)) {
  }
  errno = saved;
  return entry;
}
WICK_WRAPPER(dirent*, readdir64, DIR* stream) { return Wrapped_readdir(stream); }

WICK_WRAPPER(int, closedir, DIR* stream) {
  EndSequel(stream);
  return WICK_NEXT(closedir)(stream);
}
WICK_WRAPPER(void, rewinddir, DIR* stream) {
  EndSequel(stream);
  WICK_NEXT(rewinddir)(stream);
}

// libc's own scandir reads folders without passing through the wrappers.
WICK_WRAPPER(int, scandir, const char* path, dirent*** list, int (*keep)(const dirent*),
             int (*order)(const void*, const void*)) {
  if (Tree() == nullptr || !IsUnderSysOrDev(path)) {
    return Redirect(AT_FDCWD, path, [&](const char* place) {
      return WICK_NEXT(scandir)(place, list, keep, order);
    });
  }
  DIR* stream = Wrapped_opendir(path);
  if (stream == nullptr) return -1;
  size_t most = 0;
  while (Wrapped_readdir(stream) != nullptr) ++most;
  Wrapped_rewinddir(stream);
  *list = static_cast<dirent**>(calloc(most + 1, sizeof(void*)));
  size_t count = 0;
  bool has_memory = *list != nullptr;
  for (dirent* entry; has_memory && count < most && (entry = Wrapped_readdir(stream)) != nullptr;) {
    if (keep != nullptr && keep(entry) == 0) continue;
    void* copy = malloc(entry->d_reclen);
    has_memory = copy != nullptr;
    if (has_memory) (*list)[count++] = static_cast<dirent*>(memcpy(copy, entry, entry->d_reclen));
  }
  Wrapped_closedir(stream);
  if (has_memory && order != nullptr) qsort(*list, count, sizeof(void*), order);
  if (has_memory) return static_cast<int>(count);
  while (count > 0) free((*list)[--count]);
  free(*list);
  return AsLibc(-ENOMEM);
}
WICK_WRAPPER(int, scandir64, const char* path, dirent*** list, int (*keep)(const dirent*),
             int (*order)(const void*, const void*)) {
  return Wrapped_scandir(path, list, keep, order);
}

// libc's glob opens folders without passing through the wrappers, unless it is given functions for
// that.
WICK_WRAPPER(int, glob, const char* pattern, int flags, void* on_error, glob_t* found) {
  if (pattern != nullptr && Tree() != nullptr && IsUnderSysOrDev(pattern) &&
      (flags & GLOB_ALTDIRFUNC) == 0) {
    flags |= GLOB_ALTDIRFUNC;
    found->gl_opendir = [](const char* path) -> void* { return Wrapped_opendir(path); };
    found->gl_readdir = [](void* folder) { return Wrapped_readdir(static_cast<DIR*>(folder)); };
    found->gl_closedir = [](void* folder) { Wrapped_closedir(static_cast<DIR*>(folder)); };
    found->gl_stat = stat;
    found->gl_lstat = lstat;
  }
  return WICK_NEXT(glob)(pattern, flags, on_error, found);
}
WICK_WRAPPER(int, glob64, const char* pattern, int flags, void* on_error, glob_t* found) {
  return Wrapped_glob(pattern, flags, on_error, found);
}

}  // namespace wick::shim
