#include "options.h"

#include "absl/strings/ascii.h"
#include "absl/strings/numbers.h"
#include "absl/strings/str_join.h"
#include "absl/strings/str_split.h"
#include "wick/gid.h"

namespace wick::c {

Options::Options(const char* text) {
  std::vector<std::string> items(1);
  for (const char* at = text; at != nullptr && *at != '\0'; ++at) {
    if (*at == ',') {
      items.emplace_back();
    } else {
      items.back() += *at == '\\' && at[1] != '\0' ? *++at : *at;
    }
  }
  for (const std::string& item : items) {
    if (absl::StripAsciiWhitespace(item).empty()) continue;
    std::pair<std::string, std::string> option = absl::StrSplit(item, absl::MaxSplits('=', 1));
    absl::StripAsciiWhitespace(&option.first);
    absl::StripAsciiWhitespace(&option.second);
    Require(item.find('=') != std::string::npos, "the option '%s' must be NAME=VALUE", item);
    Require(given_.insert(option).second, "the option '%s' is given twice", option.first);
  }
}

std::optional<std::string> Options::TakeText(const char* name) {
  known_.push_back(name);
  auto node = given_.extract(name);
  return node ? std::optional(std::move(node.mapped())) : std::nullopt;
}

std::optional<uint64_t> Options::TakeNumber(const char* name, uint64_t most) {
  const std::optional<std::string> text = TakeText(name);
  if (!text) return std::nullopt;
  uint64_t value = 0;
  const bool is_number = text->starts_with("0x") ? absl::SimpleHexAtoi(*text, &value)
                                                 : absl::SimpleAtoi(*text, &value);
  Require(is_number && value <= most, "the option '%s' takes a number from 0 to %d, not '%s'", name,
          most, *text);
  return value;
}

std::optional<size_t> Options::TakeWord(const char* name,
                                        std::initializer_list<const char*> words) {
  const std::optional<std::string> text = TakeText(name);
  if (!text) return std::nullopt;
  const auto* const found = std::find(words.begin(), words.end(), absl::AsciiStrToLower(*text));
  Require(found != words.end(), "the option '%s' takes %s, not '%s'", name,
          absl::StrJoin(words, " or "), *text);
  return found - words.begin();
}

void Options::Take(const char* name, std::string& to) { to = TakeText(name).value_or(to); }

void Options::Take(const char* name, bool& to) {
  const std::optional<std::string> text = TakeText(name);
  Require(!text || absl::SimpleAtob(*text, &to), "the option '%s' takes yes or no, not '%s'", name,
          text.value_or(""));
}

void Options::Take(const char* name, emu::LinkType& to) { Take(name, to, {"ib", "roce"}); }

void Options::Take(const char* name, std::optional<Gid>& to) {
  const std::optional<std::string> text = TakeText(name);
  if (!text) return;
  to = ParseGid(*text);
  Require(to.has_value(), "the option '%s' takes an IP address, not '%s'", name, *text);
}

void Options::Finish() const {
  if (given_.empty()) return;
  Fail(WICK_BAD_ARGUMENT, "'%s' is no option here; there are %s", given_.begin()->first,
       absl::StrJoin(known_, ", "));
}

}  // namespace wick::c
