// wick cmd and wick reg: one command or register, as named fields or hex.
#include <nlohmann/json.hpp>
#include <utility>

#include "absl/strings/ascii.h"
#include "absl/strings/escaping.h"
#include "absl/strings/match.h"
#include "absl/strings/numbers.h"
#include "absl/strings/str_format.h"
#include "absl/strings/str_join.h"
#include "absl/strings/str_split.h"
#include "adapters.h"
#include "wick/fw/commands.h"
#include "wick/fw/decode.h"
#include "wick/hex.h"
#include "wick/internal/workbench/commands.h"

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

  // A field may be named by its whole path, or by the end of it.
  absl::Status Set(const std::string& setting, size_t from_byte) {
    const std::pair<std::string, std::string> parts =
        absl::StrSplit(setting, absl::MaxSplits('=', 1));
    const std::string name = absl::AsciiStrToLower(parts.first);
    std::vector<std::string> names;
    std::vector<NamedField> matches;
    for (const NamedField& each : FieldsOf(record)) {
      if (each.field.first_bit < from_byte * 8) continue;
      if (names.emplace_back(each.Path()) == name) return Set(each, parts.second);
      if (names.back().ends_with("." + name)) matches.push_back(each);
    }
    if (matches.size() == 1) return Set(matches[0], parts.second);
    return absl::InvalidArgumentError(absl::StrFormat(
        "'%s' names %s; the fields are %s", name, matches.empty() ? "no field" : "several fields",
        absl::StrJoin(names, ", ")));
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

// Shows the fields of the reply from `from_byte` on, or its head if the firmware refused.
absl::Status Exchange(const CommonOptions& common, trace::Record record, size_t reply_bytes,
                      size_t from_byte, Json& result) {
  WICK_ASSIGN_OR_RETURN(const auto adapters, Adapters::Create(common));
  record.body.resize(record.queue + reply_bytes);
  const MutableBytes output = MutableBytes(record.body).subspan(record.queue);
  absl::Status status;
  {
    WICK_ASSIGN_OR_RETURN(const Device device, adapters->Open({}));
    if (common.kind == DeviceName::Kind::kEmulated)
      device.WaitForPort(absl::Seconds(3)).IgnoreError();
    status = device.Execute(record.input(), output);
  }
  if (!status.ok() && output[0] == 0) return status;
  result["command"] = TitleOf(record);
  result["reply"] = Json::object();
  for (NamedField each : FieldsOf(record)) {
    const size_t at = each.field.first_bit / 8 - record.queue;
    if (each.part != "reply" || (status.ok() ? at < from_byte : at >= sizeof(fw::ReplyHeader)))
      continue;
    each.part = "";
    result["reply"][each.Path()] =
        each.field.width <= 64 ? Json(each.ValueIn(record.body)) : Json(each.TextIn(record.body));
    if (!common.json) absl::PrintF("%-40s %s\n", each.Path(), each.TextIn(record.body));
  }
  const std::string hex = absl::BytesToHexString(
      {reinterpret_cast<const char*>(&output[from_byte]), output.size() - from_byte});
  result["bytes"] = hex;
  const bool is_unnamed =
      result["reply"].empty() ||
      fw::FindCommand(fw::Peek<fw::CommandHeader>(record.body).opcode()) == nullptr;
  for (size_t at = 0; status.ok() && is_unnamed && !common.json && at < hex.size(); at += 32) {
    absl::PrintF("%03x: %s\n", at / 2,
                 absl::StrJoin(absl::StrSplit(hex.substr(at, 32), absl::ByLength(8)), " "));
  }
  // The object that the command made goes with the device, and is not reported as a leak.
  adapters->Finish().IgnoreError();
  return status;
}

}  // namespace

absl::Status CheckPoke(const PokeOptions&, bool) { return absl::OkStatus(); }

absl::Status RunCmd(const CommonOptions& common, const PokeOptions& options, Json& result) {
  Draft draft({}, kLeastBytes);
  if (options.hex) WICK_RETURN_IF_ERROR(draft.PutHex(0, *options.hex));
  if (!options.name.empty()) {
    std::optional<uint64_t> opcode = fw::FindOpcode(absl::AsciiStrToUpper(options.name));
    if (!opcode) opcode = NumberIn(options.name);
    if (opcode.value_or(UINT64_MAX) > UINT16_MAX) {
      return absl::InvalidArgumentError("no command is called '" + options.name +
                                        "'; give a name such as QUERY_HCA_CAP, or an opcode");
    }
    draft.Put(0, fw::AsBytes(fw::Be16(*opcode)));
  }
  const uint16_t opcode = fw::Peek<fw::CommandHeader>(draft.record.body).opcode();
  const fw::CommandLayouts* known = fw::FindCommand(opcode);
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
  return Exchange(common, draft.record, options.bytes.value_or(usual), 0, result);
}

absl::Status RunReg(const CommonOptions& common, const PokeOptions& options, Json& result) {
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
  return Exchange(common, draft.record, draft.record.queue, sizeof(head), result);
}

}  // namespace wick::tool
