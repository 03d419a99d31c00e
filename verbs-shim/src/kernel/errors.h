// A call into the stand-in kernel fails by throwing its errno, which its entry point catches.
#pragma once

#include <cerrno>
#include <new>
#include <string_view>
#include <system_error>

#include "absl/status/statusor.h"

namespace wick::shim {

struct Errno {
  int value;
};

[[noreturn]] inline void Fail(int error) { throw Errno{error}; }
// For a cause that the errno alone would not give away. Each reason is printed once.
[[noreturn]] void Fail(int error, const std::string& reason);

inline void Require(bool holds, int error = EINVAL) {
  if (!holds) Fail(error);
}

void Check(const absl::Status& status);
template <class T>
T Check(absl::StatusOr<T> result) {
  Check(result.status());
  return *std::move(result);
}

// Gives the call's result, or the negated errno of its failure.
template <class Call>
auto CatchErrno(Call call) -> decltype(call()) {
  try {
    return call();
  } catch (const Errno& error) {
    return -error.value;
  } catch (const std::bad_alloc&) {
    return -ENOMEM;
  } catch (const std::system_error& error) {
    return -error.code().value();
  }
}

// Writes one line to standard error, past the program's streams.
void Say(std::string_view text);
void SayOnce(const std::string& text);

}  // namespace wick::shim
