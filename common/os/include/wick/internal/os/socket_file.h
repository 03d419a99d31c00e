// Stream sockets that have a name in the file system. The path may be longer than a socket address.
#pragma once

#include <sys/stat.h>

#include <string>

#include "absl/status/statusor.h"
#include "wick/unique_fd.h"

namespace wick::internal {

// Connects without waiting, and gives a non-blocking socket.
absl::StatusOr<UniqueFd> ConnectTo(const std::string& path);

// Removes a socket on which nobody listens, and fails if anything else has the path.
absl::Status MakeWayForSocket(const std::string& path);

// A listening socket, whose name goes with it.
class SocketFile {
 public:
  // Calls MakeWayForSocket first.
  static absl::StatusOr<SocketFile> Listen(const std::string& path);
  SocketFile(SocketFile&&) noexcept = default;
  // Leaves the name if it now belongs to another file.
  ~SocketFile();

  int fd() const { return socket_.get(); }

 private:
  SocketFile() = default;

  UniqueFd socket_, folder_;
  std::string name_;
  struct stat identity_ {};
};

}  // namespace wick::internal
