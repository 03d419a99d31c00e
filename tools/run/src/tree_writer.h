// Writes folders, files and links as sysfs has them, under a root.
#pragma once

#include <sys/stat.h>

#include <map>

#include "wick/internal/os/files.h"

namespace wick::tool {

// No call fails by itself: `status` keeps the first failure.
class TreeWriter {
 public:
  explicit TreeWriter(fs::path root) : root_(std::move(root)) {}

  void Folder(const fs::path& path) {
    std::error_code error;
    fs::create_directories(root_ / path, error);
    Note(error.value(), path);
  }

  void File(const fs::path& path, const std::string& line, mode_t mode = 0444) {
    Raw(path, line + "\n", mode);
  }

  void Files(const fs::path& folder, const std::map<std::string, std::string>& lines,
             mode_t mode = 0444) {
    for (const auto& [name, line] : lines) File(folder / name, line, mode);
  }

  void Raw(const fs::path& path, std::string_view bytes, mode_t mode) {
    if (path.parent_path() != last_folder_) Folder(last_folder_ = path.parent_path());
    status.Update(internal::WriteFile(root_ / path, bytes));
    Note(chmod((root_ / path).c_str(), mode) == 0 ? 0 : errno, path);
  }

  // Makes a relative link, as sysfs has them, which climbs to the folder `via` and descends to the
  // target.
  void Link(const fs::path& path, const fs::path& target, const fs::path& via) {
    Folder(path.parent_path());
    const fs::path text =
        via.lexically_relative(path.parent_path()) / target.lexically_relative(via);
    Note(symlink(text.c_str(), (root_ / path).c_str()) == 0 ? 0 : errno, path);
  }
  void Link(const fs::path& path, const fs::path& target) { Link(path, target, "sys"); }

  absl::Status status;

 private:
  void Note(int error, const fs::path& path) {
    if (error != 0)
      status.Update(absl::ErrnoToStatus(error, "cannot make " + (root_ / path).string()));
  }

  fs::path root_, last_folder_;
};

}  // namespace wick::tool
