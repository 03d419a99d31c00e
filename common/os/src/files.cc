#include "wick/internal/os/files.h"

#include <fcntl.h>

#include "wick/private_fd.h"
#include "wick/status_macros.h"

namespace wick::internal {
namespace {

bool WriteAll(const UniqueFd& file, std::string_view bytes) {
  for (size_t done = 0; done < bytes.size();) {
    const ssize_t size = write(file.get(), &bytes[done], bytes.size() - done);
    if (size < 0) return false;
    done += size;
  }
  return true;
}

}  // namespace

absl::StatusOr<std::string> ReadFile(const fs::path& path) {
  const UniqueFd file(open(path.c_str(), O_RDONLY | O_CLOEXEC));
  std::string bytes;
  char buffer[1 << 16];
  while (file.valid()) {
    const ssize_t size = read(file.get(), buffer, sizeof(buffer));
    if (size == 0) return bytes;
    if (size < 0) break;
    bytes.append(buffer, size);
  }
  return absl::ErrnoToStatus(errno, "cannot read " + path.string());
}

absl::Status WriteFile(const fs::path& path, std::string_view bytes, mode_t mode) {
  const UniqueFd file(open(path.c_str(), O_WRONLY | O_CREAT | O_TRUNC | O_CLOEXEC, mode));
  if (file.valid() && WriteAll(file, bytes)) return absl::OkStatus();
  return absl::ErrnoToStatus(errno, "cannot write " + path.string());
}

std::string LinkTarget(const fs::path& link) {
  std::error_code error;
  return fs::read_symlink(link, error).filename();
}

absl::StatusOr<UniqueFd> MemoryFile(std::string_view bytes) {
  WICK_ASSIGN_OR_RETURN(UniqueFd file, MakeMemoryFile("wick", 0));
  if (WriteAll(file, bytes) && lseek(file.get(), 0, SEEK_SET) == 0) return file;
  return absl::ErrnoToStatus(errno, "cannot create a file in memory");
}

std::string PathOf(const UniqueFd& file) { return "/proc/self/fd/" + std::to_string(file.get()); }

void OpenClosedStreams(int flags) {
  for (const int stream : {STDIN_FILENO, STDOUT_FILENO, STDERR_FILENO}) {
    if (fcntl(stream, F_GETFD) < 0) open("/dev/null", O_RDWR | flags);
  }
}

absl::StatusOr<ScratchFolder> ScratchFolder::CreateIn(const fs::path& parent) {
  std::error_code error;
  std::string path = fs::canonical(parent, error) / "wick-XXXXXX";
  if (!error && mkdtemp(path.data()) != nullptr) return ScratchFolder(path);
  return absl::ErrnoToStatus(error ? error.value() : errno,
                             "cannot create a folder in " + parent.string());
}

absl::StatusOr<ScratchFolder> ScratchFolder::CreateTemporary() {
  const char* chosen = getenv("TMPDIR");
  auto folder = CreateIn(chosen != nullptr && *chosen != '\0' ? chosen : "/tmp");
  if (folder.ok()) return folder;
  return absl::FailedPreconditionError(std::string(folder.status().message()) +
                                       "; set TMPDIR to a writable folder");
}

ScratchFolder::~ScratchFolder() {
  std::error_code ignored;
  if (!path_.empty()) fs::remove_all(path_, ignored);
}

}  // namespace wick::internal
