#include "entries.h"

#include "wick/fw/bar.h"
#include "wick/fw/decode.h"

namespace wick::emu::internal {
namespace {

using Purpose = Transaction::Purpose;

constexpr std::pair<Purpose, const fw::Layout*> kEntryLayouts[] = {
    {Purpose::kCqe, &fw::Cqe::kLayout},
    {Purpose::kEqe, &fw::Eqe::kLayout},
    {Purpose::kCommand, &fw::CommandEntry::kLayout}};

std::string NameOf(Purpose purpose, const fw::Field& field) {
  return absl::StrFormat("%s.%s", ToString(purpose), field.name);
}

// Some fields share their bits with others, and the kind of entry says which is meant.
bool IsMeant(Purpose purpose, std::string_view field, Bytes entry) {
  if (purpose == Purpose::kEqe) {
    const fw::EventType type = fw::Load<fw::Eqe>(entry.data()).type();
    if (field == "command_slots") return type == fw::EventType::kCommandDone;
    if (field == "failed_cqn" || field == "cq_error") return type == fw::EventType::kCqError;
    if (field == "function_id" || field == "num_pages") return type == fw::EventType::kPageRequest;
    if (field == "port") return type == fw::EventType::kPortChange;
    return (field != "queue_type" && field != "number") || type != fw::EventType::kPageFault;
  }
  if (purpose != Purpose::kCqe) return true;
  const auto cqe = fw::Load<fw::Cqe>(entry.data());
  const bool is_error = cqe.opcode() >= fw::CqeOpcode::kRequestError;
  if (field == "timestamp") return !is_error;
  if (field == "syndrome" || field == "vendor_syndrome") return is_error;
  return field != "qpn" || !cqe.l2_ok();
}

}  // namespace

MaybeDifference CompareEntries(Purpose purpose, Bytes design, Bytes model,
                               const IgnoredFields& ignored) {
  if (std::ranges::equal(design, model)) return std::nullopt;
  const fw::Layout& layout =
      *std::ranges::find(kEntryLayouts, purpose, &std::pair<Purpose, const fw::Layout*>::first)
           ->second;
  auto rest = fw::Load<fw::ByteArray<64>>(design.data());
  for (const fw::Field& field : layout.fields) {
    if (IsMeant(purpose, field.name, model) && ignored.contains(NameOf(purpose, field))) {
      for (fw::Field bit = {"", field.first_bit, 1, nullptr};
           bit.first_bit < field.first_bit + field.width; ++bit.first_bit) {
        fw::SetValue(bit, rest, fw::ValueOf(bit, model));
      }
    }
  }
  const size_t at = std::ranges::mismatch(rest, model).in1 - rest.begin();
  if (at == rest.size()) return std::nullopt;
  const size_t bit = at * 8 + std::countl_zero(static_cast<uint8_t>(rest[at] ^ model[at]));
  for (const fw::Field& field : layout.fields) {
    if (bit - field.first_bit >= field.width || !IsMeant(purpose, field.name, model)) continue;
    return field.width <= 64
               ? WrongValue(NameOf(purpose, field), fw::ValueOf(field, design),
                            fw::ValueOf(field, model))
               : WrongValue(NameOf(purpose, field), design[at], model[at],
                            absl::StrFormat(", in byte %d,", at - field.first_bit / 8));
  }
  return WrongValue(ToString(purpose), design[at], model[at],
                    absl::StrFormat(", in its unnamed byte %#x,", at));
}

bool IsFieldOfEntry(std::string_view name) {
  for (const auto& [purpose, layout] : kEntryLayouts) {
    for (const fw::Field& field : layout->fields) {
      if (NameOf(purpose, field) == name) return true;
    }
  }
  return false;
}

}  // namespace wick::emu::internal
