#include "wick/settings_text.h"

#include <cstdio>
#include <memory>

#include "absl/strings/ascii.h"
#include "absl/strings/str_replace.h"
#include "absl/strings/str_split.h"
#include "absl/strings/strip.h"

namespace wick::internal {

std::vector<TextLine> LinesOf(std::string_view text) {
  const std::string plain =
      absl::StrReplaceAll(absl::StripPrefix({text.data(), text.size()}, "\xef\xbb\xbf"),
                          {{"\r\n", "\n"}, {"\r", "\n"}, {"\xc2\xa0", " "}});
  std::vector<TextLine> lines;
  int number = 0;
  for (absl::string_view line : absl::StrSplit(plain, '\n')) {
    ++number;
    line = absl::StripAsciiWhitespace(line.substr(0, line.find('#')));
    if (!line.empty()) lines.push_back({number, std::string(line)});
  }
  return lines;
}

absl::StatusOr<std::string> ReadSmallFile(const std::string& path) {
  constexpr size_t kLargest = 1 << 20;
  const std::unique_ptr<FILE, int (*)(FILE*)> file(fopen(path.c_str(), "re"), fclose);
  std::string text(kLargest + 1, '\0');
  if (file) text.resize(fread(text.data(), 1, text.size(), file.get()));
  if (!file || ferror(file.get()) != 0) return absl::ErrnoToStatus(errno, "cannot read " + path);
  if (text.size() > kLargest || text.find('\0') != std::string::npos) {
    return absl::InvalidArgumentError(path + " is not a short text; save it as UTF-8");
  }
  return text;
}

}  // namespace wick::internal
