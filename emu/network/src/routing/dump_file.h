// Reads one of OpenSM's dumps line by line.
#pragma once

#include <charconv>
#include <filesystem>
#include <fstream>
#include <optional>

#include "absl/status/status.h"
#include "absl/strings/ascii.h"
#include "absl/strings/str_format.h"
#include "absl/strings/strip.h"

namespace wick::emu::internal {

class DumpFile {
 public:
  explicit DumpFile(const std::filesystem::path& path) : path_(path) {
    std::error_code ignored;
    if (std::filesystem::is_regular_file(path, ignored)) file_.open(path);
  }

  bool exists() const { return file_.is_open(); }
  std::string name() const { return path_.filename(); }

  // Goes to the next line that is not blank.
  bool Next() {
    while (std::getline(file_, text_)) {
      rest = text_;
      if (++line_ == 1) absl::ConsumePrefix(&rest, "\xef\xbb\xbf");
      absl::ConsumeSuffix(&rest, "\x1a");
      rest = absl::StripAsciiWhitespace(rest);
      if (!rest.empty()) return true;
    }
    line_ = 0;
    return false;
  }

  // Each of these takes something from the line, with the spaces before it.
  bool Take(absl::string_view word) {
    rest = absl::StripLeadingAsciiWhitespace(rest);
    return absl::ConsumePrefix(&rest, word);
  }
  std::optional<uint64_t> Number(int base = 10) {
    Take(base == 16 ? "0x" : "");
    uint64_t value = 0;
    const auto [end, error] = std::from_chars(rest.begin(), rest.end(), value, base);
    rest.remove_prefix(end - rest.begin());
    return error == std::errc() ? std::optional(value) : std::nullopt;
  }
  bool SkipPast(absl::string_view word) {
    const size_t at = rest.find(word);
    if (at != absl::string_view::npos) rest.remove_prefix(at + word.size());
    return at != absl::string_view::npos;
  }
  std::optional<uint64_t> NumberAfter(absl::string_view word, int base) {
    return SkipPast(word) ? Number(base) : std::nullopt;
  }

  // It names the line, unless all have been read.
  template <class... Args>
  absl::Status Error(const absl::FormatSpec<Args...>& cause, const Args&... args) const {
    return absl::InvalidArgumentError(
        absl::StrFormat("%s%s: %s", path_.string(), line_ != 0 ? absl::StrFormat(":%d", line_) : "",
                        absl::StrFormat(cause, args...)));
  }

  absl::string_view rest;

 private:
  const std::filesystem::path path_;
  std::ifstream file_;
  std::string text_;
  size_t line_ = 0;
};

}  // namespace wick::emu::internal
