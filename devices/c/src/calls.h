// The edge of the C interface, where exceptions become statuses, and texts find a place to stay.
#pragma once

#include "absl/functional/function_ref.h"
#include "absl/strings/str_format.h"
#include "wick/c.h"
#include "wick/emu/extension.h"
#include "wick/testing.h"

namespace wick::c {

using testing::Must;

struct Failure {
  wick_status status;
  std::string message;
};

template <class... Args>
[[noreturn]] void Fail(wick_status status, const absl::FormatSpec<Args...>& text,
                       const Args&... args) {
  throw Failure{status, absl::StrFormat(text, args...)};
}
template <class... Args>
void Require(bool holds, const absl::FormatSpec<Args...>& text, const Args&... args) {
  if (!holds) Fail(WICK_BAD_ARGUMENT, text, args...);
}
[[noreturn]] void FailAsRefused(std::string message, emu::CommandRefusal refusal);
void SetLastError(std::string message);

// Each function's body runs in one of these. The second is for those that may give WICK_EMPTY.
wick_status Guard(absl::FunctionRef<void()> body);
wick_status GuardUnlessEmpty(absl::FunctionRef<bool()> body);

// An argument that must not be null.
template <class T>
T& Given(T* pointer, const char* name) {
  Require(pointer != nullptr, "the argument '%s' is null", name);
  return *pointer;
}
inline std::string_view GivenText(const char* text, const char* name) { return &Given(text, name); }
Bytes GivenBytes(const void* bytes, size_t size);
MutableBytes GivenBytes(void* bytes, size_t size);
// A part of the bytes of some `owner`, which must lie within them.
MutableBytes GivenRange(const char* owner, MutableBytes all, size_t offset, size_t size);
absl::Duration GivenTime(uint64_t nanoseconds);

// Keeps a text for the caller, until the thread's next call that gives one.
const char* HandOut(std::string text);

// Exists while the user's code runs in the middle of an adapter's work.
class InCallback {
 public:
  InCallback() { ++depth_; }
  InCallback(const InCallback&) = delete;
  ~InCallback() { --depth_; }
  static bool now() { return depth_ != 0; }

 private:
  static inline thread_local int depth_ = 0;
};

}  // namespace wick::c
