#include "isolation.h"

#include <sched.h>
#include <sys/mount.h>
#include <sys/statvfs.h>

#include "absl/strings/str_format.h"
#include "wick/status_macros.h"

namespace wick::tool {
namespace {

absl::Status Mount(const fs::path& source, const fs::path& target, unsigned long flags,
                   const char* type = nullptr, const char* options = nullptr) {
  if (mount(source.c_str(), target.c_str(), type, flags, options) == 0) return absl::OkStatus();
  return absl::ErrnoToStatus(errno, absl::StrFormat("cannot mount %s on %s", source, target));
}

absl::Status EnterNamespaces() {
  const std::string user = absl::StrFormat("%1$d %1$d 1", geteuid());
  const std::string group = absl::StrFormat("%1$d %1$d 1", getegid());
  if (unshare(CLONE_NEWNS) == 0) return absl::OkStatus();
  if (unshare(CLONE_NEWUSER | CLONE_NEWNS) != 0) {
    return absl::ErrnoToStatus(errno, "cannot make a user namespace");
  }
  WICK_RETURN_IF_ERROR(internal::WriteFile("/proc/self/setgroups", "deny"));
  WICK_RETURN_IF_ERROR(internal::WriteFile("/proc/self/uid_map", user));
  return internal::WriteFile("/proc/self/gid_map", group);
}

bool IsOwned(const fs::path& path) {
  return std::ranges::any_of(shim::kOwnedPaths,
                             [&](const char* prefix) { return path.string().starts_with(prefix); });
}

// Makes `source` appear at `target`, which does not exist yet.
absl::Status Show(const fs::path& source, const fs::path& target) {
  if (fs::is_symlink(source)) {
    fs::copy_symlink(source, target);
    return absl::OkStatus();
  }
  if (fs::is_directory(source)) {
    fs::create_directory(target);
  } else {
    WICK_RETURN_IF_ERROR(internal::WriteFile(target, ""));
  }
  return Mount(source, target, MS_BIND | MS_REC);
}

// A write to one of the tree's files would change nothing on the adapter, so it must fail.
absl::Status ShowReadOnly(const fs::path& source, const fs::path& target) {
  WICK_RETURN_IF_ERROR(Show(source, target));
  struct statvfs mounted {};
  if (fs::is_symlink(target) || statvfs(target.c_str(), &mounted) != 0) return absl::OkStatus();
  // A remount in a user namespace may not drop the flags that the mount already has.
  const unsigned long kept = mounted.f_flag & (MS_NOSUID | MS_NODEV | MS_NOEXEC);
  return Mount("", target, MS_REMOUNT | MS_BIND | MS_RDONLY | kept);
}

// The terminal multiplexer works only beside the pts folder of the file system that it is on.
absl::Status ShowTerminals(const fs::path& draft) {
  WICK_RETURN_IF_ERROR(Show("/dev", draft / ".host"));
  fs::create_symlink(".host/ptmx", draft / "ptmx");
  return absl::OkStatus();
}

// Nothing can be added to a folder of sysfs, so one that must gain entries is replaced by a folder
// in memory, on which each of its present entries is mounted.
absl::Status Join(const fs::path& tree, const fs::path& folder) {
  const fs::path ours = tree / folder.relative_path();
  std::vector<fs::path> added;
  for (const fs::directory_entry& entry : fs::directory_iterator(ours)) {
    const fs::path name = entry.path().filename();
    if (IsOwned(folder / name) || !fs::is_directory(folder / name)) {
      added.push_back(name);
    } else {
      WICK_RETURN_IF_ERROR(Join(tree, folder / name));
    }
  }
  if (added.empty()) return absl::OkStatus();
  const fs::path draft = tree / "draft";
  fs::create_directory(draft);
  WICK_RETURN_IF_ERROR(Mount("wick", draft, 0, "tmpfs", "mode=755"));
  for (const fs::path& name : added) WICK_RETURN_IF_ERROR(ShowReadOnly(ours / name, draft / name));
  for (const fs::directory_entry& entry : fs::directory_iterator(folder)) {
    const fs::path name = entry.path().filename();
    if (std::ranges::count(added, name) != 0) continue;
    const absl::Status shown = entry.path() == "/dev/ptmx" && !entry.is_symlink()
                                   ? ShowTerminals(draft)
                                   : Show(entry.path(), draft / name);
    if (!absl::IsNotFound(shown)) WICK_RETURN_IF_ERROR(shown);  // The host's devices come and go.
  }
  return Mount(draft, folder, MS_MOVE);
}

absl::Status JoinAll(const fs::path& tree) try {
  WICK_RETURN_IF_ERROR(EnterNamespaces());
  // No mount of ours must reach the host.
  WICK_RETURN_IF_ERROR(Mount("", "/", MS_REC | MS_SLAVE));
  WICK_RETURN_IF_ERROR(Join(tree, "/sys"));
  return Join(tree, "/dev");
} catch (const fs::filesystem_error& error) {
  return absl::UnavailableError(error.what());
}

}  // namespace

absl::Status EnterIsolation(const fs::path& tree) {
  absl::Status status = JoinAll(tree);
  if (status.ok()) return status;
  return {status.code(),
          absl::StrFormat("--isolate: %s; it needs user namespaces, or the right to mount. Allow "
                          "one of them, or use 'wick vm'",
                          status.message())};
}

void LiveFileWriter::Refresh() {
  for (uint32_t i = 0; i < settings_.adapter_count; ++i) {
    // Without its fabric the files keep their last values, and the run's end says why.
    const auto files = shim::ReadLiveFiles(shim::AdapterView(settings_, i, tree_.parent_path()));
    if (!files.ok()) return;
    for (const auto& [name, line] : *files) {
      if (std::exchange(written_[i][name], line) == line) continue;
      // In place, for readers that keep the file open, and never empty in between.
      const std::string text = line + "\n";
      const internal::UniqueFd file(
          open((tree_ / shim::FunctionFolder(settings_.adapters[i]) / name).c_str(),
               O_WRONLY | O_CLOEXEC));
      if (pwrite(file.get(), text.data(), text.size(), 0) < 0 ||
          ftruncate(file.get(), static_cast<off_t>(text.size())) != 0) {
        // The file is forgotten, so that the next refresh writes it again.
        written_[i].erase(name);
      }
    }
  }
}

}  // namespace wick::tool
