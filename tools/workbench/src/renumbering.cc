#include "wick/internal/workbench/renumbering.h"

#include "wick/fw/commands.h"
#include "wick/fw/decode.h"

namespace wick::tool {

std::optional<NamedField> NewNumberIn(const trace::Record& record) {
  if (record.kind != trace::Kind::kCommand || record.output()[0] != 0) return std::nullopt;
  const fw::internal::CommandFacts* facts = fw::internal::FactsOf(record.input());
  if (facts == nullptr || facts->role != fw::internal::CommandFacts::Role::kCreates)
    return std::nullopt;
  for (const NamedField& each : FieldsOf(record)) {
    if (each.part == "reply" && each.field.name == facts->number.name) return each;
  }
  return std::nullopt;
}

void Renumbering::Learn(uint32_t function, Meaning meaning, uint32_t from, uint32_t to) {
  numbers_[{meaning, from}][function] = to;
}

uint32_t Renumbering::Find(uint32_t function, Meaning meaning, uint32_t number,
                           bool is_remote) const {
  const auto holders = numbers_.find({meaning, number});
  if (holders == numbers_.end()) return number;
  for (const auto& [holder, to] : holders->second) {
    if ((holder != function) == is_remote) return to;
  }
  return is_remote ? holders->second.begin()->second : number;
}

uint32_t Renumbering::FindKey(uint32_t function, uint32_t key, bool is_remote) const {
  return Find(function, Meaning::kKey, key >> 8, is_remote) << 8 | (key & 0xff);
}

void Renumbering::Apply(trace::Record& record) const {
  const uint32_t function = FunctionOf(record);
  for (const NamedField& each : FieldsOf(record)) {
    if (!IsObjectNumber(each.meaning)) continue;
    const auto value = static_cast<uint32_t>(each.ValueIn(record.body));
    fw::SetValue(each.field, record.body,
                 each.is_whole_key ? FindKey(function, value, each.is_remote)
                                   : Find(function, each.meaning, value, each.is_remote));
  }
  record.queue = Find(function, MeaningOfQueue(record), record.queue);
}

}  // namespace wick::tool
