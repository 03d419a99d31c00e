// The lines of a text file that people edit, such as a profile.
#pragma once

#include <string>
#include <vector>

#include "absl/status/statusor.h"

namespace wick::internal {

struct TextLine {
  int number;
  std::string text;  // Without its comment, and with no space at either end.
};

// Leaves out empty lines. A comment runs from '#'.
std::vector<TextLine> LinesOf(std::string_view text);
// Refuses a file of over a mebibyte, or one in UTF-16.
absl::StatusOr<std::string> ReadSmallFile(const std::string& path);

}  // namespace wick::internal
