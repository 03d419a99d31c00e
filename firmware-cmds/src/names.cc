#include "wick/fw/names.h"

#include "absl/strings/ascii.h"
#include "absl/strings/match.h"
#include "absl/strings/str_format.h"
#include "absl/strings/str_join.h"
#include "catalogue.h"

namespace wick::fw {

absl::StatusOr<NamedLayout> FindLayout(std::string_view given) {
  using enum NamedLayout::Kind;
  constexpr std::string_view kReplySuffix = ".REPLY";
  std::string name = absl::AsciiStrToUpper(std::string(given));
  const bool is_reply = name.ends_with(kReplySuffix);
  if (is_reply) name.resize(name.size() - kReplySuffix.size());
  for (const internal::CommandFacts& each : internal::CommandTable()) {
    if (each.name != name) continue;
    if (each.input == nullptr) {
      return absl::NotFoundError(absl::StrFormat(
          "Wick knows only the opcode of %s, %#x; declare its layout", name, each.opcode()));
    }
    return NamedLayout{is_reply ? each.output : each.input, is_reply ? kReply : kCommand,
                       each.opcode(), each.object_type()};
  }
  for (const NamedRegister& each : AllRegisters()) {
    if (each.name == name && !is_reply)
      return NamedLayout{each.layout, kRegister, static_cast<u16>(each.id)};
  }
  for (const Layout* each : AllLayouts()) {
    if (absl::EqualsIgnoreCase(std::string(each->name), name) && !is_reply)
      return NamedLayout{each, kOther};
  }
  return absl::NotFoundError(
      absl::StrFormat("no command, register or other layout is called '%s'", given));
}

std::vector<FieldPath> FieldPathsOf(const Layout& layout) {
  std::vector<FieldPath> paths;
  for (const Field& field : layout.fields) {
    if (field.nested == nullptr) {
      paths.push_back({std::string(field.name), field});
      continue;
    }
    for (FieldPath& inner : FieldPathsOf(*field.nested)) {
      inner.field.first_bit += field.first_bit;
      paths.push_back({std::string(field.name) + "." + inner.path, inner.field});
    }
  }
  return paths;
}

absl::StatusOr<Field> FindField(const Layout& layout, std::string_view path) {
  const std::vector<FieldPath> all = FieldPathsOf(layout);
  const std::string ending = "." + std::string(path);
  std::vector<FieldPath> matches;
  for (const FieldPath& each : all) {
    if (each.path == path) return each.field;
    if (each.path.ends_with(ending)) matches.push_back(each);
  }
  if (matches.size() == 1) return matches[0].field;
  const auto add_path = [](std::string* out, const FieldPath& each) { *out += each.path; };
  return absl::NotFoundError(
      absl::StrFormat("%s has %s called '%s'; it has %s", layout.name,
                      matches.empty() ? "no field" : "several fields", path,
                      absl::StrJoin(matches.empty() ? all : matches, ", ", add_path)));
}

}  // namespace wick::fw
