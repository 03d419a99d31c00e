// Descriptors and memory files of a library that lives in someone else's process.
#pragma once

#include "absl/status/statusor.h"
#include "wick/unique_fd.h"

namespace wick::internal {

// Moves a descriptor above those that the program uses, and out of its quota where the hard limit
// allows. A forked child does not keep it, once CloseParentsDescriptors has run there.
class PrivateFd {
 public:
  PrivateFd() = default;
  explicit PrivateFd(UniqueFd fd);
  PrivateFd(PrivateFd&& other) noexcept = default;
  PrivateFd& operator=(PrivateFd other) noexcept {
    std::swap(fd_, other.fd_);
    return *this;
  }
  ~PrivateFd();

  int get() const { return fd_.get(); }
  bool valid() const { return fd_.valid(); }

  // For pthread_atfork. The child must never destroy a PrivateFd that it inherited.
  static void BeforeFork();
  static void AfterForkInParent();
  static void CloseParentsDescriptors();

 private:
  UniqueFd fd_;
};

// Zeroed shared memory that has no name, so that nothing is left when its users are gone. Only its
// first `backed` bytes are allocated now.
absl::StatusOr<UniqueFd> MakeMemoryFile(const char* label, size_t size, size_t backed = 0);

}  // namespace wick::internal
