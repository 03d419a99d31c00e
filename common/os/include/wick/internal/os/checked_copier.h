// Copies within this process, where either address may be bad.
#pragma once

#include "absl/status/statusor.h"
#include "wick/private_fd.h"

namespace wick::internal {

// The bytes pass through a file, so the kernel checks the addresses and no signal is raised. One
// thread may use it at a time.
class CheckedCopier {
 public:
  static absl::StatusOr<CheckedCopier> Create();

  [[nodiscard]] bool Copy(void* to, const void* from, size_t size) const;

 private:
  explicit CheckedCopier(UniqueFd scratch) : scratch_(std::move(scratch)) {}

  PrivateFd scratch_;
};

}  // namespace wick::internal
