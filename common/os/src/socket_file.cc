#include "wick/internal/os/socket_file.h"

#include <sys/socket.h>
#include <sys/un.h>

#include "wick/internal/os/files.h"
#include "wick/status_macros.h"

namespace wick::internal {
namespace {

UniqueFd NewStreamSocket() {
  return UniqueFd(socket(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC | SOCK_NONBLOCK, 0));
}

UniqueFd OpenFolderOf(const fs::path& path) {
  return UniqueFd(open(path.has_parent_path() ? path.parent_path().c_str() : ".",
                       O_PATH | O_DIRECTORY | O_CLOEXEC));
}

// Calls bind or connect. A path that is too long for them goes through its folder's descriptor.
template <class Call>
bool CallWithPath(Call call, const UniqueFd& socket, std::string path) {
  sockaddr_un address = {AF_UNIX, {}};
  UniqueFd folder;
  if (path.size() >= sizeof(address.sun_path)) {
    folder = OpenFolderOf(path);
    if (!folder.valid()) return false;
    path = PathOf(folder) / fs::path(path).filename();
  }
  if (path.empty() || path.size() >= sizeof(address.sun_path)) {
    errno = path.empty() ? ENOENT : ENAMETOOLONG;
    return false;
  }
  path.copy(address.sun_path, path.size());
  return socket.valid() &&
         call(socket.get(), reinterpret_cast<sockaddr*>(&address), sizeof(address)) == 0;
}

}  // namespace

absl::Status MakeWayForSocket(const std::string& path) {
  struct stat file {};
  if (lstat(path.c_str(), &file) != 0) return absl::OkStatus();
  if (!S_ISSOCK(file.st_mode)) {
    return absl::AlreadyExistsError("'" + path + "' exists, and is not a socket");
  }
  const UniqueFd probe = NewStreamSocket();
  if (CallWithPath(connect, probe, path) || errno != ECONNREFUSED) {
    return absl::AlreadyExistsError("another server has the socket '" + path + "'");
  }
  unlink(path.c_str());
  return absl::OkStatus();
}

absl::StatusOr<UniqueFd> ConnectTo(const std::string& path) {
  UniqueFd socket = NewStreamSocket();
  if (CallWithPath(connect, socket, path)) return socket;
  const int error = errno;
  if (error == ENOENT || error == ECONNREFUSED) {
    return absl::NotFoundError("no server listens at '" + path + "'");
  }
  return absl::ErrnoToStatus(error, "cannot connect to '" + path + "'");
}

absl::StatusOr<SocketFile> SocketFile::Listen(const std::string& path) {
  WICK_RETURN_IF_ERROR(MakeWayForSocket(path));
  SocketFile file;
  file.name_ = fs::path(path).filename();
  file.folder_ = OpenFolderOf(path);
  file.socket_ = NewStreamSocket();
  if (file.folder_.valid() && CallWithPath(bind, file.socket_, path) &&
      lstat(path.c_str(), &file.identity_) == 0 && listen(file.fd(), SOMAXCONN) == 0) {
    return file;
  }
  const int error = errno;
  return absl::ErrnoToStatus(error, "cannot listen at '" + path + "'");
}

SocketFile::~SocketFile() {
  struct stat now {};
  if (folder_.valid() && fstatat(folder_.get(), name_.c_str(), &now, AT_SYMLINK_NOFOLLOW) == 0 &&
      now.st_dev == identity_.st_dev && now.st_ino == identity_.st_ino) {
    unlinkat(folder_.get(), name_.c_str(), 0);
  }
}

}  // namespace wick::internal
