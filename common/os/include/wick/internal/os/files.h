// Small helpers for files.
#pragma once

#include <fcntl.h>

#include <filesystem>
#include <string>
#include <string_view>

#include "absl/status/statusor.h"
#include "wick/unique_fd.h"

namespace wick {
namespace fs = std::filesystem;
}

namespace wick::internal {

absl::StatusOr<std::string> ReadFile(const fs::path& path);
absl::Status WriteFile(const fs::path& path, std::string_view bytes, mode_t mode = 0644);
// The last name of the path that a symbolic link holds. Empty if there is no such link.
std::string LinkTarget(const fs::path& link);

// A file with no name, which nothing can leave behind. It is read from its start.
absl::StatusOr<UniqueFd> MemoryFile(std::string_view bytes = {});
// The name under which a process that holds the descriptor can open its file anew.
std::string PathOf(const UniqueFd& file);

// Opens /dev/null on each standard stream that is closed, whose number would otherwise go to one of
// the launcher's own files.
void OpenClosedStreams(int flags);

// A private folder that is removed with all that it holds.
class ScratchFolder {
 public:
  static absl::StatusOr<ScratchFolder> CreateIn(const fs::path& parent);
  static absl::StatusOr<ScratchFolder> CreateTemporary();
  ScratchFolder(ScratchFolder&& other) noexcept : path_(std::exchange(other.path_, {})) {}
  ~ScratchFolder();

  const fs::path& path() const { return path_; }

 private:
  explicit ScratchFolder(fs::path path) : path_(std::move(path)) {}

  fs::path path_;
};

}  // namespace wick::internal
