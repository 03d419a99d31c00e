// One line on a terminal that says how far a run has come.
#pragma once

#include <unistd.h>

#include <chrono>
#include <string_view>

#include "absl/strings/str_format.h"

namespace wick::tool {

class ProgressLine {
 public:
  ProgressLine() = default;
  ProgressLine(const ProgressLine&) = delete;
  ~ProgressLine() {
    if (is_shown_) absl::FPrintF(stderr, "\r\033[K");
  }

  // True ten times a second, and never without a terminal.
  bool is_due() const { return is_terminal_ && Clock::now() >= due_; }
  void Show(const std::string& text) {
    absl::FPrintF(stderr, "\r%s\033[K", text);
    is_shown_ = true;
    due_ = Clock::now() + std::chrono::milliseconds(100);
  }

 private:
  using Clock = std::chrono::steady_clock;

  const bool is_terminal_ = isatty(STDERR_FILENO) != 0;
  bool is_shown_ = false;
  Clock::time_point due_{};
};

}  // namespace wick::tool
