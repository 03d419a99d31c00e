#include "poke/script.h"

#include <map>

#include "absl/strings/ascii.h"
#include "absl/strings/match.h"
#include "absl/strings/numbers.h"
#include "absl/strings/str_format.h"
#include "absl/strings/str_replace.h"
#include "absl/strings/str_split.h"
#include "wick/internal/os/files.h"
#include "wick/status_macros.h"

namespace wick::tool {
namespace {

absl::StatusOr<std::string> ReadStandardInput() {
  // Opening /dev/stdin would fail on a socket, and on another user's pipe.
  std::string text(2 << 20, '\0');
  text.resize(fread(text.data(), 1, text.size(), stdin));
  if (ferror(stdin) != 0) return absl::ErrnoToStatus(errno, "cannot read standard input");
  WICK_ASSIGN_OR_RETURN(const internal::UniqueFd copy, internal::MemoryFile(text));
  const std::string path = internal::PathOf(copy);
  absl::StatusOr<std::string> checked = internal::ReadSmallFile(path);
  if (checked.ok()) return checked;
  return absl::InvalidArgumentError(
      absl::StrReplaceAll(checked.status().message(), {{path, "standard input"}}));
}

// Spaces around '=' do not part words.
std::vector<std::string> WordsOfLine(const std::string& line) {
  std::vector<std::string> words;
  for (const absl::string_view word :
       absl::StrSplit(line, absl::ByAnyChar(" \t"), absl::SkipEmpty())) {
    if (words.empty() || (word[0] != '=' && words.back().back() != '=')) words.emplace_back();
    words.back().append(word.begin(), word.end());
  }
  return words;
}

// What a line asks for: [LABEL:] [cmd|reg] and then the words of `wick cmd` or `wick reg`.
struct ScriptLine {
  static absl::StatusOr<ScriptLine> Parse(const std::string& text) {
    ScriptLine line;
    const size_t end = text.find_first_not_of(
        "abcdefghijklmnopqrstuvwxyzABCDEFGHIJKLMNOPQRSTUVWXYZ0123456789_ \t");
    const bool has_label = end != std::string::npos && text[end] == ':';
    if (has_label) {
      const std::vector<std::string> label = WordsOfLine(text.substr(0, end));
      if (label.size() != 1) return absl::InvalidArgumentError("a label is one word before ':'");
      line.label = absl::AsciiStrToLower(label[0]);
    }
    const std::vector<std::string> words = WordsOfLine(text.substr(has_label ? end + 1 : 0));
    line.is_register = !words.empty() && absl::EqualsIgnoreCase(words[0], "reg");
    const bool has_verb =
        line.is_register || (!words.empty() && absl::EqualsIgnoreCase(words[0], "cmd"));
    for (size_t at = has_verb ? 1 : 0; at < words.size(); ++at)
      WICK_RETURN_IF_ERROR(line.TakeWord(words, at));
    if (line.options.name.empty() && (line.is_register || !line.options.hex)) {
      return absl::InvalidArgumentError(
          "give a command, as in 'ALLOC_PD', or a register, as in 'reg PMTU'");
    }
    return line;
  }

  // Moves `at` on if the word takes the next as its value.
  absl::Status TakeWord(const std::vector<std::string>& words, size_t& at) {
    constexpr size_t kShortestReply = 8, kLongestReply = 1 << 20;
    const std::string& word = words[at];
    if (!word.starts_with("-")) {
      (options.name.empty() ? options.name : options.fields.emplace_back()) = word;
      return absl::OkStatus();
    }
    if (word == "--write" && is_register) {
      options.write = true;
      return absl::OkStatus();
    }
    auto [option, value] =
        std::pair<std::string, std::string>(absl::StrSplit(word, absl::MaxSplits('=', 1)));
    if (option != "--hex" && option != "--bytes") {
      return absl::InvalidArgumentError("a line cannot take '" + word +
                                        "'; it takes --hex, --bytes, and after 'reg' --write");
    }
    if (value.empty() && ++at < words.size()) value = words[at];
    if (value.empty()) return absl::InvalidArgumentError(option + " needs a value");
    if (option == "--hex") {
      options.hex = value;
    } else if (size_t& bytes = options.bytes.emplace(); !absl::SimpleAtoi(value, &bytes) ||
                                                        bytes < kShortestReply ||
                                                        bytes > kLongestReply) {
      return absl::InvalidArgumentError(absl::StrFormat(
          "--bytes takes a number from %d to %d, not '%s'", kShortestReply, kLongestReply, value));
    }
    return absl::OkStatus();
  }

  std::string label;
  bool is_register = false;
  PokeOptions options;
};

// The replies so far that a later line can still name.
class EarlierReplies {
 public:
  // Takes $LABEL.FIELD, or $FIELD for the latest reply that has such a field.
  absl::StatusOr<std::string> ValueOf(const std::string& reference) const {
    const std::string name = absl::AsciiStrToLower(reference.substr(1));
    const auto [label, field] =
        std::pair<std::string, std::string>(absl::StrSplit(name, absl::MaxSplits('.', 1)));
    const auto labelled = by_label_.find(label);
    const bool is_labelled = labelled != by_label_.end() && !field.empty();
    const auto latest = by_field_.find(name);
    if (!is_labelled && latest == by_field_.end()) {
      return absl::InvalidArgumentError(absl::StrFormat(
          "'%s' is neither a field of an earlier reply, nor LABEL.FIELD of an earlier line",
          reference));
    }
    const Exchange& exchange = is_labelled ? *labelled->second : *latest->second;
    WICK_ASSIGN_OR_RETURN(const NamedField named,
                          FieldCalled(is_labelled ? field : name, exchange.ReplyFields()));
    // Without the prefix, a wide field's bytes could be taken for a decimal number.
    return (named.field.width > 64 ? "0x" : "") + named.TextIn(exchange.bytes());
  }

  absl::Status Keep(const std::string& label, Exchange exchange) {
    const auto kept = std::make_shared<const Exchange>(std::move(exchange));
    if (!label.empty() && !by_label_.emplace(label, kept).second)
      return absl::InvalidArgumentError("an earlier line has the label '" + label + "' too");
    for (const NamedField& each : kept->ReplyFields()) {
      const std::string path = "." + each.Path();
      for (size_t dot = 0; dot != std::string::npos; dot = path.find('.', dot + 1))
        by_field_[path.substr(dot + 1)] = kept;
    }
    return absl::OkStatus();
  }

 private:
  std::map<std::string, std::shared_ptr<const Exchange>> by_label_, by_field_;
};

absl::Status RunLine(const internal::TextLine& text, const Script::Sender& send,
                     EarlierReplies& replies) {
  WICK_ASSIGN_OR_RETURN(ScriptLine line, ScriptLine::Parse(text.text));
  for (std::string& setting : line.options.fields) {
    const size_t equals = setting.find("=$");
    if (equals == std::string::npos) continue;
    WICK_ASSIGN_OR_RETURN(const std::string value, replies.ValueOf(setting.substr(equals + 1)));
    setting.replace(equals + 1, std::string::npos, value);
  }
  WICK_ASSIGN_OR_RETURN(Exchange exchange, line.is_register ? Exchange::OfRegister(line.options)
                                                            : Exchange::OfCommand(line.options));
  WICK_RETURN_IF_ERROR(send(text, exchange));
  return replies.Keep(line.label, std::move(exchange));
}

}  // namespace

absl::StatusOr<Script> Script::Load(const std::string& path) {
  WICK_ASSIGN_OR_RETURN(const std::string text,
                        path == "-" ? ReadStandardInput() : internal::ReadSmallFile(path));
  Script script;
  script.name_ = path == "-" ? "standard input" : path;
  script.lines_ = internal::LinesOf(text);
  if (script.lines_.empty()) return absl::InvalidArgumentError(script.name_ + " holds no command");
  // A run that sends nothing leaves each reply as zeros, which is enough to check the names.
  WICK_RETURN_IF_ERROR(
      script.Run([](const internal::TextLine&, Exchange&) { return absl::OkStatus(); }));
  return script;
}

absl::Status Script::Run(const Sender& send) const {
  EarlierReplies replies;
  for (const internal::TextLine& line : lines_) {
    const absl::Status status = RunLine(line, send, replies);
    if (status.ok()) continue;
    return {status.code(), absl::StrFormat("%s:%d: %s", name_, line.number, status.message())};
  }
  return absl::OkStatus();
}

}  // namespace wick::tool
