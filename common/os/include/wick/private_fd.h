// Descriptors and memory files of a library that lives in someone else's process.
#pragma once

#include <atomic>
#include <memory>
#include <optional>

#include "absl/status/statusor.h"
#include "wick/unique_fd.h"

namespace wick::internal {

// A descriptor that stays open for long. Once StartHiding has been called, each new one is moved
// above those that the program uses, and out of its quota where the hard limit allows.
class PrivateFd {
 public:
  PrivateFd() = default;
  PrivateFd(UniqueFd fd);  // NOLINT(google-explicit-constructor)
  PrivateFd(PrivateFd&& other) noexcept = default;
  PrivateFd& operator=(PrivateFd other) noexcept {
    std::swap(number_, other.number_);
    return *this;
  }
  ~PrivateFd();

  // MoveAside may change it, so ask at each use.
  int get() const { return number_ ? number_->load(std::memory_order_relaxed) : -1; }
  bool valid() const { return number_ != nullptr; }

  static void StartHiding();
  // The lowest hidden descriptor in a range. A signal handler may ask.
  static std::optional<unsigned> FirstHidden(unsigned first, unsigned last);
  // Gives a hidden descriptor another number. The old one stays open, and is now the caller's.
  static bool MoveAside(int fd);

  // For pthread_atfork. The child must never destroy a PrivateFd that it inherited.
  static void BeforeFork();
  static void AfterForkInParent();
  static void CloseParentsDescriptors();

 private:
  std::unique_ptr<std::atomic<int>> number_;
};

// Zeroed shared memory that has no name, so that nothing is left when its users are gone. Only its
// first `backed` bytes are allocated now.
absl::StatusOr<UniqueFd> MakeMemoryFile(const char* label, size_t size, size_t backed = 0);

}  // namespace wick::internal
