#include "kernel/errors.h"

#include <unistd.h>

#include <set>

namespace wick::shim {

void Fail(int error, const std::string& reason) {
  SayOnce(reason);
  Fail(error);
}

void Check(const absl::Status& status) {
  switch (status.code()) {
    case absl::StatusCode::kOk: return;
    case absl::StatusCode::kInvalidArgument:
    case absl::StatusCode::kFailedPrecondition: Fail(EINVAL);
    case absl::StatusCode::kUnimplemented: Fail(EOPNOTSUPP);
    case absl::StatusCode::kAborted: Fail(EBUSY);
    case absl::StatusCode::kResourceExhausted: Fail(ENOMEM, std::string(status.message()));
    default: Fail(EIO, std::string(status.message()));
  }
}

void SayOnce(const std::string& text) {
  static auto& said = *new std::set<std::string>;
  if (said.insert(text).second) Say(text);
}

void Say(std::string_view text) {
  const std::string line = "wick: " + std::string(text) + "\n";
  if (write(STDERR_FILENO, line.data(), line.size()) < 0) return;
}

}  // namespace wick::shim
