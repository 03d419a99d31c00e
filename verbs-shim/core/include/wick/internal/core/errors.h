// A call into the stand-in kernel fails by throwing its errno, which its entry point catches. Each
// refusal carries its reason, which `wick run --verbose` prints.
#pragma once

#include <cerrno>
#include <new>
#include <string_view>
#include <system_error>

#include "absl/status/statusor.h"
#include "absl/strings/str_format.h"

namespace wick::emu {
struct Report;
}

namespace wick::shim {

struct Settings;

struct Errno {
  int value;
  std::string reason{};  // Empty if the errno is an ordinary answer, and no refusal.
  std::string call{};    // As the program knows it.
};

// Where in the source a check stands. It is the reason of a refusal that gives no other.
struct Site {
  explicit Site(const char* at_file = __builtin_FILE(), int at_line = __builtin_LINE())
      : file(at_file), line(at_line) {}
  const char* file;
  int line;
};

// For an errno that programs expect in the course of things, such as EAGAIN. It is never printed.
[[noreturn]] inline void Answer(int error) { throw Errno{error}; }

// The reason is printed only under --verbose, since programs also probe by making calls that fail.
template <class... Args>
[[noreturn]] void Refuse(int error, const absl::FormatSpec<Args...>& reason, const Args&... args) {
  throw Errno{error, absl::StrFormat(reason, args...)};
}
template <class... Args>
void Require(bool holds, int error, const absl::FormatSpec<Args...>& reason, const Args&... args) {
  if (!holds) Refuse(error, reason, args...);
}
// Refuses with EINVAL. Under Clang anything converts to a format, so without the constraint an
// errno could be taken for one.
template <class... Args, class = std::enable_if_t<!(std::is_array_v<Args> || ...)>>
void Require(bool holds, const absl::FormatSpec<Args...>& reason, const Args&... args) {
  if (!holds) Refuse(EINVAL, reason, args...);
}

// For a cause that would not arise on silicon, or that the errno alone would not give away. The
// reason is printed once even without --verbose, so no healthy program may come here.
[[noreturn]] void Fail(int error, const std::string& reason);

// For an errno that says it all, such as that of a system call.
[[noreturn]] void Fail(int error, Site site = Site());
inline void Require(bool holds, int error = EINVAL, Site site = Site()) {
  if (!holds) Fail(error, site);
}

// Throws the errno that stands for a status, unless that is OK.
void Check(const absl::Status& status);
template <class T>
T Check(absl::StatusOr<T> result) {
  Check(result.status());
  return *std::move(result);
}

// Runs `body`, and gives its refusals the name that `name()` returns, unless they have one.
template <class Name, class Body>
auto AsCall(Name name, Body body) -> decltype(body()) {
  try {
    return body();
  } catch (Errno& error) {
    if (error.call.empty()) error.call = name();
    throw;
  }
}

// Sets how much is printed. The settings must last as long as the process.
void ReportAs(const Settings& settings);
void ReportRefusal(const Errno& error);
// The sink for what the emulated adapter says.
void ReportFromAdapter(const emu::Report& report);

// Gives the call's result, or the negated errno of its failure.
template <class Call>
auto CatchErrno(Call call) -> decltype(call()) {
  try {
    return call();
  } catch (const Errno& error) {
    ReportRefusal(error);
    return -error.value;
  } catch (const std::bad_alloc&) {
    return -ENOMEM;
  } catch (const std::system_error& error) {
    ReportRefusal({error.code().value(), error.what()});
    return -error.code().value();
  }
}

// Writes one line to standard error, past the program's streams.
void Say(std::string_view text);
void SayOnce(const std::string& text);

}  // namespace wick::shim
