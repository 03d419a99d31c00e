#include "poke/exchange.h"

#include <nlohmann/json.hpp>
#include <utility>

#include "absl/strings/ascii.h"
#include "absl/strings/escaping.h"
#include "absl/strings/match.h"
#include "absl/strings/numbers.h"
#include "absl/strings/str_format.h"
#include "absl/strings/str_join.h"
#include "absl/strings/str_split.h"
#include "wick/fw/commands.h"
#include "wick/fw/decode.h"
#include "wick/hex.h"
#include "wick/status_macros.h"

namespace wick::tool {
namespace {

constexpr size_t kLeastBytes = 16, kUnknownRegisterBytes = 0x100;

std::optional<uint64_t> NumberIn(absl::string_view text) {
  uint64_t value = 0;
  const bool is_hex = absl::StartsWithIgnoreCase(text, "0x");
  return (is_hex ? absl::SimpleHexAtoi(text, &value) : absl::SimpleAtoi(text, &value))
             ? std::optional(value)
             : std::nullopt;
}

absl::StatusOr<std::string> BytesIn(std::string hex) {
  std::erase_if(hex, [](char each) { return absl::ascii_isspace(each) || each == ':'; });
  if (absl::StartsWithIgnoreCase(hex, "0x")) hex.erase(0, 2);
  if (std::optional<std::string> bytes = internal::BytesFromHex(hex)) return *std::move(bytes);
  return absl::InvalidArgumentError("'" + hex + "' is not whole bytes in hex");
}

// Null for a command whose layout Wick does not know.
const fw::internal::CommandFacts* LaidOut(const trace::Record& command) {
  const fw::internal::CommandFacts* facts = fw::internal::FactsOf(command.input());
  return facts != nullptr && facts->input != nullptr ? facts : nullptr;
}

// A command being put together, as a trace would hold it.
class Draft {
 public:
  Draft(Bytes head, size_t size) {
    record.kind = trace::Kind::kCommand;
    Put(0, head);
    Grow(size);
  }

  void Grow(size_t size) {
    record.body.resize(record.queue = std::max<size_t>(record.queue, size));
  }
  void Put(size_t offset, Bytes bytes) {
    Grow(offset + bytes.size());
    std::ranges::copy(bytes, record.body.begin() + static_cast<ptrdiff_t>(offset));
  }

  absl::Status PutHex(size_t offset, const std::string& hex) {
    WICK_ASSIGN_OR_RETURN(const std::string bytes, BytesIn(hex));
    Put(offset, {reinterpret_cast<const uint8_t*>(bytes.data()), bytes.size()});
    return absl::OkStatus();
  }

  // Takes FIELD=VALUE, for a field from `from_byte` on.
  absl::Status Set(const std::string& setting, size_t from_byte) {
    const std::pair<std::string, std::string> parts =
        absl::StrSplit(setting, absl::MaxSplits('=', 1));
    std::vector<NamedField> fields = FieldsOf(record);
    std::erase_if(fields, [&](const auto& each) { return each.field.first_bit < from_byte * 8; });
    WICK_ASSIGN_OR_RETURN(const NamedField named, FieldCalled(parts.first, fields));
    if (!parts.second.empty()) return Set(named, parts.second);
    return absl::InvalidArgumentError(
        absl::StrFormat("'%s' has no value; give it as %s=VALUE", parts.first, parts.first));
  }

  trace::Record record;

 private:
  absl::Status Set(const NamedField& named, const std::string& text) {
    const fw::Field& field = named.field;
    if (field.width > 64) {
      if (BytesIn(text).value_or("").size() > field.width / 8) {
        return absl::InvalidArgumentError(
            absl::StrFormat("%s has only %d bytes", named.Path(), field.width / 8));
      }
      return PutHex(field.first_bit / 8, text);
    }
    const std::optional<uint64_t> value = NumberIn(text);
    if (!value || std::cmp_greater(std::bit_width(*value), field.width)) {
      return absl::InvalidArgumentError(absl::StrFormat("%s takes a number of %d bits, not '%s'",
                                                        named.Path(), field.width, text));
    }
    fw::SetValue(field, record.body, *value);
    return absl::OkStatus();
  }
};

}  // namespace

absl::StatusOr<NamedField> FieldCalled(const std::string& given_name,
                                       const std::vector<NamedField>& fields) {
  const std::string name = absl::AsciiStrToLower(given_name);
  std::vector<std::string> names;
  std::vector<NamedField> matches;
  for (const NamedField& each : fields) {
    if (names.emplace_back(absl::AsciiStrToLower(each.Path())) == name) return each;
    if (names.back().ends_with("." + name)) matches.push_back(each);
  }
  if (matches.size() == 1) return matches[0];
  return absl::InvalidArgumentError(absl::StrFormat(
      "'%s' names %s; the fields are %s", name, matches.empty() ? "no field" : "several fields",
      names.empty() ? "unknown, so use --hex" : absl::StrJoin(names, ", ")));
}

Exchange::Exchange(trace::Record command, size_t reply_bytes, size_t from_byte)
    : record_(std::move(command)), from_byte_(from_byte) {
  record_.body.resize(record_.queue + reply_bytes);
}

absl::StatusOr<Exchange> Exchange::OfCommand(const PokeOptions& options) {
  Draft draft({}, kLeastBytes);
  if (options.hex) WICK_RETURN_IF_ERROR(draft.PutHex(0, *options.hex));
  if (!options.name.empty()) {
    const auto table = fw::internal::CommandTable();
    const auto named = std::ranges::find(table, absl::AsciiStrToUpper(options.name),
                                         &fw::internal::CommandFacts::name);
    const std::optional<uint64_t> opcode =
        named != table.end() ? named->opcode() : NumberIn(options.name);
    if (opcode.value_or(UINT64_MAX) > UINT16_MAX) {
      return absl::InvalidArgumentError("no command is called '" + options.name +
                                        "'; give a name such as QUERY_HCA_CAP, or an opcode");
    }
    auto header = fw::Peek<fw::CommandHeader>(draft.record.body).set_opcode(*opcode);
    if (named != table.end() && named->object_type() != 0) header.set_op_mod(named->object_type());
    draft.Put(0, fw::AsBytes(header));
  }
  const uint16_t opcode = fw::Peek<fw::CommandHeader>(draft.record.body).opcode();
  const fw::internal::CommandFacts* known = LaidOut(draft.record);
  const size_t input_bytes = known != nullptr ? known->input->size : 0;
  draft.Grow(input_bytes + (opcode == fw::SetHcaCap::kOpcode ? fw::kCapabilityPageBytes : 0));
  for (const std::string& setting : options.fields) {
    WICK_RETURN_IF_ERROR(draft.Set(setting, sizeof(opcode)));
    const fw::Layout* trailing = fw::TrailingLayout(draft.record.input());
    if (trailing != nullptr && opcode == fw::AccessRegister::kOpcode)
      draft.Grow(input_bytes + trailing->size);
  }
  // A list that follows a reply is seldom longer than a capability page.
  const size_t room = opcode == fw::AccessRegister::kOpcode ? draft.record.queue - input_bytes
                      : known == nullptr || opcode == fw::QueryHcaCap::kOpcode
                          ? fw::kCapabilityPageBytes
                          : 0;
  const size_t usual =
      std::max<size_t>(known != nullptr ? known->output->size : 0, kLeastBytes) + room;
  return Exchange(draft.record, options.bytes.value_or(usual), 0);
}

absl::StatusOr<Exchange> Exchange::OfRegister(const PokeOptions& options) {
  const auto registers = fw::AllRegisters();
  const std::optional<uint64_t> number = NumberIn(options.name);
  const auto known = std::ranges::find_if(registers, [&](const fw::NamedRegister& each) {
    return absl::EqualsIgnoreCase(std::string(each.name), options.name) ||
           number == static_cast<uint16_t>(each.id);
  });
  if (known == registers.end() && number.value_or(UINT64_MAX) > UINT16_MAX) {
    return absl::InvalidArgumentError(absl::StrFormat(
        "no register is called '%s'; give its id, or one of %s", options.name,
        absl::StrJoin(registers, ", ",
                      [](std::string* out, const auto& each) { out->append(each.name); })));
  }
  const bool is_known = known != registers.end();
  const auto head =
      fw::AccessRegister()
          .set_op_mod(options.write ? fw::kWriteRegister : fw::kReadRegister)
          .set_register_id(is_known ? known->id : static_cast<fw::RegisterId>(*number));
  Draft draft(fw::AsBytes(head),
              sizeof(head) +
                  options.bytes.value_or(is_known ? known->layout->size : kUnknownRegisterBytes));
  draft.Set("local_port=1", sizeof(head)).IgnoreError();  // Only some registers have this field.
  if (options.hex) WICK_RETURN_IF_ERROR(draft.PutHex(sizeof(head), *options.hex));
  for (const std::string& setting : options.fields)
    WICK_RETURN_IF_ERROR(draft.Set(setting, sizeof(head)));
  return Exchange(draft.record, draft.record.queue, sizeof(head));
}

absl::Status Exchange::Send(const Device& device) {
  return device.Execute(record_.input(), MutableBytes(record_.body).subspan(record_.queue));
}

std::vector<NamedField> Exchange::ReplyFields() const {
  std::vector<NamedField> fields;
  for (NamedField each : FieldsOf(record_)) {
    const size_t at = each.field.first_bit / 8 - record_.queue;
    if (each.part != "reply" || (was_refused() ? at >= sizeof(fw::ReplyHeader) : at < from_byte_))
      continue;
    each.part = "";
    fields.push_back(each);
  }
  return fields;
}

void Exchange::ShowReply(bool json, Json& result) const {
  const Bytes body = record_.body, output = record_.output();
  result["command"] = TitleOf(record_);
  result["reply"] = Json::object();
  for (const NamedField& each : ReplyFields()) {
    result["reply"][each.Path()] =
        each.field.width <= 64 ? Json(each.ValueIn(body)) : Json(each.TextIn(body));
    if (!json) absl::PrintF("%-40s %s\n", each.Path(), each.TextIn(body));
  }
  const std::string hex = absl::BytesToHexString(
      {reinterpret_cast<const char*>(&output[from_byte_]), output.size() - from_byte_});
  result["bytes"] = hex;
  const bool is_unnamed = result["reply"].empty() || LaidOut(record_) == nullptr;
  for (size_t at = 0; !was_refused() && is_unnamed && !json && at < hex.size(); at += 32) {
    absl::PrintF("%03x: %s\n", at / 2,
                 absl::StrJoin(absl::StrSplit(hex.substr(at, 32), absl::ByLength(8)), " "));
  }
}

}  // namespace wick::tool
