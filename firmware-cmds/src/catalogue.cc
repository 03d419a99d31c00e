#include "catalogue.h"

#include <atomic>
#include <deque>
#include <mutex>
#include <set>

#include "absl/strings/ascii.h"
#include "absl/strings/match.h"
#include "absl/strings/numbers.h"
#include "absl/strings/str_format.h"
#include "absl/strings/str_split.h"
#include "wick/fw/commands.h"
#include "wick/fw/declare.h"
#include "wick/fw/names.h"
#include "wick/internal/firmware_cmds/declarations.h"
#include "wick/status_macros.h"

namespace wick::fw {
namespace internal {
namespace {

// Nothing that is declared is ever freed, and a damaged trace must not take all memory.
constexpr size_t kMostDeclarations = 4096;
constexpr u32 kLargestLayout = 64 << 10;

// Owns all that catalogues point to.
struct Archive {
  static Archive& Get() {
    static auto* const archive = new Archive;
    return *archive;
  }

  Archive() {
    Publish({{BuiltInCommands().begin(), BuiltInCommands().end()},
             {BuiltInRegisters().begin(), BuiltInRegisters().end()}});
  }

  void Publish(Catalogue next) {
    next.with_layouts.clear();
    next.only_named.clear();
    for (const CommandFacts& each : next.commands) {
      if (each.input == nullptr) {
        next.only_named.push_back({each.opcode(), each.name});
      } else if (each.object_type() == 0) {
        next.with_layouts.push_back({each.opcode(), each.input, each.output});
      }
    }
    current = &catalogues.emplace_back(std::move(next));
  }

  std::string_view Keep(std::string_view text) { return *texts.emplace(text).first; }

  // Gives `base` with the fields of `own` that it lacks.
  const Layout* Keep(std::string_view name, const Layout& base, const Layout& own) {
    std::vector<Field>& kept = fields.emplace_back(base.fields.begin(), base.fields.end());
    for (const FieldPath& each : FieldPathsOf(own)) {
      if (FindField(base, each.path).ok()) continue;
      kept.push_back({Keep(each.path), each.field.first_bit, each.field.width, nullptr});
    }
    return &layouts.emplace_back(Layout{name, own.size, kept});
  }

  std::mutex mutex;
  std::atomic<const Catalogue*> current;
  std::deque<Catalogue> catalogues;
  std::set<std::string, std::less<>> texts;
  std::deque<std::vector<Field>> fields;
  std::deque<Layout> layouts;
};

template <class... Args>
absl::Status Unless(bool holds, const absl::FormatSpec<Args...>& rule, const Args&... args) {
  return holds ? absl::OkStatus() : absl::InvalidArgumentError(absl::StrFormat(rule, args...));
}

absl::Status CheckName(std::string_view name) {
  const auto is_allowed = [](char each) {
    return absl::ascii_isalnum(each) || each == '_' || each == '.';
  };
  return Unless(
      !name.empty() && absl::ascii_isalpha(name[0]) && std::ranges::all_of(name, is_allowed),
      "'%s' is not a name of letters, digits and underscores", name);
}

// `base` is what the layout adds to: a header, or the whole of one of Wick's own if `is_whole`.
absl::Status CheckLayout(std::string_view name, const Layout& layout, const Layout& base,
                         bool is_whole) {
  const u32 least = std::max(base.size, 4U);
  WICK_RETURN_IF_ERROR(
      is_whole
          ? Unless(layout.size == base.size, "%s has %d bytes in Wick, not %d", name, base.size,
                   layout.size)
          : Unless(layout.size % 4 == 0 && layout.size >= least && layout.size <= kLargestLayout,
                   "%s has %d bytes, but must have a multiple of 4, from %d to %d", name,
                   layout.size, least, kLargestLayout));
  std::set<std::string> seen;
  for (const auto& [path, field] : FieldPathsOf(layout)) {
    WICK_RETURN_IF_ERROR(CheckName(path));
    WICK_RETURN_IF_ERROR(
        Unless(seen.insert(path).second, "%s has two fields called %s", name, path));
    WICK_RETURN_IF_ERROR(
        Unless(field.width != 0 && u64{field.first_bit} + field.width <= layout.size * 8,
               "the field %s does not lie within the %d bytes of %s", path, layout.size, name));
    WICK_RETURN_IF_ERROR(Unless(field.width <= 64 || (field.first_bit | field.width) % 8 == 0,
                                "the field %s of %s is over 64 bits, so it must be whole bytes",
                                path, name));
    const Field known = FindField(base, path).value_or(field);
    WICK_RETURN_IF_ERROR(Unless(known.first_bit == field.first_bit && known.width == field.width,
                                "%s has a field called %s already, in another place", name, path));
  }
  return absl::OkStatus();
}

// As in " 16 led:88:8 on:127:1": the size, and each field's first bit and width.
std::string TextOf(const Layout& layout) {
  std::string text = absl::StrFormat(" %d", layout.size);
  for (const auto& [path, field] : FieldPathsOf(layout)) {
    absl::StrAppendFormat(&text, " %s:%d:%d", path, field.first_bit, field.width);
  }
  return text;
}

// Publishes the catalogue as `change` leaves it, unless the same text is in force already.
template <class Change>
absl::Status Amend(std::map<Code, std::string_view> Catalogue::*declared, Code number,
                   std::string_view name, const std::string& text, Change change) {
  Archive& archive = Archive::Get();
  const std::lock_guard guard(archive.mutex);
  Catalogue next = *archive.current;
  if ((next.*declared)[number] == text) return absl::OkStatus();
  if (archive.catalogues.size() > kMostDeclarations) {
    return absl::ResourceExhaustedError(
        absl::StrFormat("a process can make only %d declarations", kMostDeclarations));
  }
  WICK_RETURN_IF_ERROR(CheckName(name));
  WICK_RETURN_IF_ERROR(change(archive, next));
  (next.*declared)[number] = archive.Keep(text);
  archive.Publish(std::move(next));
  return absl::OkStatus();
}

// A name that a user gave to another number may be taken over, but none of Wick's may.
absl::Status CheckNotWicks(std::string_view name) {
  const auto is_called_so = [&](const auto& each) {
    return absl::EqualsIgnoreCase(std::string(each.name), std::string(name));
  };
  return Unless(std::ranges::none_of(BuiltInCommands(), is_called_so) &&
                    std::ranges::none_of(BuiltInRegisters(), is_called_so),
                "Wick has a %s already, with another number", name);
}

}  // namespace

const Catalogue& Catalogue::Current() { return *Archive::Get().current; }

std::string_view DeclarationOf(Bytes input) {
  const Catalogue& catalogue = Catalogue::Current();
  const auto header = Peek<AccessRegister>(input);
  const bool is_register = header.opcode() == AccessRegister::kOpcode;
  const auto& declared = is_register ? catalogue.declared_registers : catalogue.declared_commands;
  const auto found =
      declared.find(is_register ? static_cast<u16>(header.register_id()) : CodeOf(input));
  return found != declared.end() ? found->second : std::string_view();
}

absl::Status DeclareFromText(std::string_view text) {
  absl::Status damaged = absl::DataLossError("a declaration of a layout is damaged");
  const std::vector<std::string> words = absl::StrSplit(std::string(text), ' ');
  u32 number = 0;
  if (words.size() < 4 || !absl::SimpleAtoi(words[2], &number)) return damaged;
  std::vector<std::pair<u32, std::vector<Field>>> parts;
  for (const std::string& word : std::span(words).subspan(3)) {
    const std::vector<absl::string_view> pieces = absl::StrSplit(word, ':');
    Field field = {{pieces[0].data(), pieces[0].size()}, 0, 0, nullptr};
    if (u32 size = 0; absl::SimpleAtoi(word, &size)) {
      parts.emplace_back(size, std::vector<Field>());
    } else if (!parts.empty() && pieces.size() == 3 &&
               absl::SimpleAtoi(pieces[1], &field.first_bit) &&
               absl::SimpleAtoi(pieces[2], &field.width)) {
      parts.back().second.push_back(field);
    } else {
      return damaged;
    }
  }
  const auto layout = [&](size_t index) {
    return Layout{"", parts[index].first, parts[index].second};
  };
  if (words[0] == "register" && parts.size() == 1 && number <= UINT16_MAX)
    return DeclareRegister(words[1], number, layout(0));
  if (words[0] != "command" || parts.size() != 2) return damaged;
  return DeclareCommand(words[1], number, number >> 16, layout(0), layout(1));
}

}  // namespace internal

absl::Status DeclareCommand(std::string_view name, u16 opcode, const Layout& input,
                            const Layout& output) {
  return DeclareCommand(name, opcode, /*object_type=*/0, input, output);
}

absl::Status DeclareCommand(std::string_view given_name, u16 opcode, u16 object_type,
                            const Layout& input, const Layout& output) {
  using namespace internal;
  const Code code = CodeOf(AsBytes(CommandHeader().set_opcode(opcode).set_op_mod(object_type)));
  WICK_RETURN_IF_ERROR(
      Unless(code >> 16 == object_type, "opcode %#x is not for general objects", opcode));
  const std::string name = absl::AsciiStrToUpper(std::string(given_name));
  const auto change = [&](Archive& archive, Catalogue& next) -> absl::Status {
    const auto own = std::ranges::find(BuiltInCommands(), code, &CommandFacts::code);
    const bool is_wicks = own != BuiltInCommands().end();
    WICK_RETURN_IF_ERROR(
        is_wicks ? Unless(own->name == name, "opcode %#x is %s, not %s", opcode, own->name, name)
                 : CheckNotWicks(name));
    CommandFacts facts = is_wicks ? *own
                                  : CommandFacts{code, archive.Keep(name), nullptr, nullptr,
                                                 CommandFacts::Users::kNone};
    const bool is_whole = facts.input != nullptr;
    const Layout& base_input = is_whole ? *facts.input : CommandHeader::kLayout;
    const Layout& base_output = is_whole ? *facts.output : ReplyHeader::kLayout;
    WICK_RETURN_IF_ERROR(CheckLayout(name, input, base_input, is_whole));
    WICK_RETURN_IF_ERROR(CheckLayout(name + "'s reply", output, base_output, is_whole));
    facts.input = archive.Keep(facts.name, base_input, input);
    facts.output = archive.Keep(facts.name, base_output, output);
    std::erase_if(next.commands, [&](const CommandFacts& each) { return each.code == code; });
    // At the front, where a search by name finds it before an earlier holder of the name.
    next.commands.insert(next.commands.begin(), facts);
    return absl::OkStatus();
  };
  return Amend(&Catalogue::declared_commands, code, name,
               absl::StrFormat("command %s %d%s%s", name, code, TextOf(input), TextOf(output)),
               change);
}

absl::Status DeclareRegister(std::string_view given_name, u16 id, const Layout& layout) {
  using namespace internal;
  const std::string name = absl::AsciiStrToUpper(std::string(given_name));
  const auto change = [&](Archive& archive, Catalogue& next) -> absl::Status {
    const auto own = std::ranges::find(BuiltInRegisters(), RegisterId{id}, &NamedRegister::id);
    const bool is_wicks = own != BuiltInRegisters().end();
    WICK_RETURN_IF_ERROR(
        is_wicks ? Unless(own->name == name, "register %#x is %s, not %s", id, own->name, name)
                 : CheckNotWicks(name));
    const Layout base = is_wicks ? *own->layout : Layout{archive.Keep(name), 0, {}};
    WICK_RETURN_IF_ERROR(CheckLayout(name, layout, base, is_wicks));
    std::erase_if(next.registers,
                  [&](const NamedRegister& each) { return each.id == RegisterId{id}; });
    next.registers.insert(next.registers.begin(), {archive.Keep(name), RegisterId{id},
                                                   archive.Keep(base.name, base, layout)});
    return absl::OkStatus();
  };
  return Amend(&Catalogue::declared_registers, id, name,
               absl::StrFormat("register %s %d%s", name, id, TextOf(layout)), change);
}

}  // namespace wick::fw
