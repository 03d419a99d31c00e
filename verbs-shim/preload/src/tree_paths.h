// Which paths lead into the run's tree. Those of RDMA devices always do, and so hide any of the
// host's. Any other under /sys or /dev does if the host has no such file, which puts the adapters'
// PCI functions and network devices beside the host's own.
#pragma once

#include <alloca.h>
#include <fcntl.h>

#include <cstring>
#include <type_traits>

#include "preload.h"

namespace wick::shim {

// Whether the path has a prefix of kOwnedPaths. False outside a run.
bool IsOwned(const char* path);
bool IsUnderSysOrDev(const char* path);
// Writes the place in the tree of a path that starts in `folder`, as in openat. False unless the
// path is under /sys or /dev.
bool PlaceInTree(int folder, const char* path, char (&place)[PATH_MAX]);
// Writes the path of an open file, or of the working folder for AT_FDCWD, with no zero after it.
// Gives its length, or zero.
size_t NameOfDescriptor(int fd, char* to, size_t room);
// Whether it is worth finding out where a relative path starts.
bool HasOurName(const char* path);

template <class Result>
bool HasFailed(Result result) {
  if constexpr (std::is_pointer_v<Result>) {
    return result == nullptr;
  } else {
    return result < 0;
  }
}

// Calls `use` with the place in the tree of a path that the host lacks. It is never inlined, so
// that other calls do not pay for its buffer on the stack.
template <class Result, class Use>
[[gnu::noinline]] Result RetryInTree(int folder, const char* path, Result failure, int saved_errno,
                                     Use use) {
  char place[PATH_MAX];
  const bool is_placed = PlaceInTree(folder, path, place);
  errno = is_placed ? saved_errno : ENOENT;
  return is_placed ? use(static_cast<const char*>(place)) : failure;
}

// Calls `use` with the path, with its place in the tree, or with one after the other.
template <class Use>
auto Redirect(int folder, const char* path, Use use) {
  if (IsOwned(path)) {
    auto* place = static_cast<char*>(alloca(strlen(Tree()) + strlen(path) + 1));
    stpcpy(stpcpy(place, Tree()), path);
    return use(static_cast<const char*>(place));
  }
  const int saved = errno;
  const auto result = use(path);
  if (!HasFailed(result) || errno != ENOENT || path == nullptr || Tree() == nullptr ||
      !(path[0] == '/' ? IsUnderSysOrDev(path) : HasOurName(path))) {
    return result;
  }
  return RetryInTree(folder, path, result, saved, use);
}

}  // namespace wick::shim
