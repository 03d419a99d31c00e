// Layouts and their fields by name.
#include "calls.h"
#include "wick/fw/decode.h"
#include "wick/fw/names.h"
#include "wick/internal/firmware_cmds/command_table.h"

namespace wick::c {
namespace {

fw::NamedLayout LayoutCalled(const char* name) {
  return Must(fw::FindLayout(GivenText(name, "layout")));
}

fw::Field FieldCalled(const char* layout, const char* name) {
  return Must(fw::FindField(*LayoutCalled(layout).layout, GivenText(name, "name")));
}

fw::Field NumberCalled(const char* layout, const char* name, size_t size) {
  const fw::Field field = FieldCalled(layout, name);
  Require(field.width <= 64, "%s has %d bytes, so it is no number; see wick_field_find", name,
          field.width / 8);
  Require((field.first_bit + field.width + 7) / 8 <= size, "%s lies beyond the %d bytes given",
          name, size);
  return field;
}

fw::Layout GivenLayout(size_t size, const wick_field* given, size_t count,
                       std::vector<fw::Field>& fields) {
  for (size_t i = 0; i < count; ++i) {
    const wick_field& each = (&Given(given, "fields"))[i];
    fields.push_back({GivenText(each.name, "a field's name"), each.first_bit, each.width, nullptr});
  }
  return {"", static_cast<uint32_t>(std::min<size_t>(size, UINT32_MAX)), fields};
}

}  // namespace
}  // namespace wick::c

using namespace wick;
using namespace wick::c;

wick_status wick_layout_find(const char* layout, uint32_t* kind, uint32_t* number, size_t* size) {
  return Guard([&] {
    const fw::NamedLayout found = LayoutCalled(layout);
    Given(kind, "kind") = static_cast<uint32_t>(found.kind);
    Given(number, "number") = found.number;
    Given(size, "size") = found.layout->size;
  });
}

wick_status wick_layout_start(const char* layout, void* bytes, size_t size) {
  return Guard([&] {
    const fw::NamedLayout found = LayoutCalled(layout);
    Require(size >= found.layout->size, "%s needs %d bytes, and has %d", layout, found.layout->size,
            size);
    std::ranges::fill(GivenBytes(bytes, size), 0);
    if (found.kind != fw::NamedLayout::Kind::kCommand) return;
    fw::Store(bytes, fw::CommandHeader().set_opcode(found.number).set_op_mod(found.object_type));
  });
}

wick_status wick_layout_field(const char* layout, size_t index, wick_field* field) {
  return GuardUnlessEmpty([&] {
    const auto paths = fw::FieldPathsOf(*LayoutCalled(layout).layout);
    if (index >= paths.size()) return false;
    const auto& [path, found] = paths[index];
    Given(field, "field") = {HandOut(path), found.first_bit, found.width};
    return true;
  });
}

wick_status wick_layout_describe(const char* layout, const void* bytes, size_t size,
                                 const char** text) {
  return Guard([&] {
    Given(text, "text") =
        HandOut(fw::Describe(*LayoutCalled(layout).layout, GivenBytes(bytes, size)));
  });
}

wick_status wick_command_name(const void* input, size_t size, const char** name) {
  return GuardUnlessEmpty([&] {
    const fw::internal::CommandFacts* facts = fw::internal::FactsOf(GivenBytes(input, size));
    if (facts != nullptr) Given(name, "name") = HandOut(std::string(facts->name));
    return facts != nullptr;
  });
}

wick_status wick_layout_following(const void* input, size_t size, const char** layout) {
  return GuardUnlessEmpty([&] {
    const fw::Layout* found = fw::TrailingLayout(GivenBytes(input, size));
    if (found == nullptr) return false;
    const auto registers = fw::AllRegisters();
    const auto named = std::ranges::find(registers, found, &fw::NamedRegister::layout);
    Given(layout, "layout") =
        HandOut(std::string(named != registers.end() ? named->name : found->name));
    return true;
  });
}

wick_status wick_field_find(const char* layout, const char* name, wick_field* field) {
  return Guard([&] {
    const fw::Field found = FieldCalled(layout, name);
    Given(field, "field") = {name, found.first_bit, found.width};
  });
}

wick_status wick_field_get(const char* layout, const char* name, const void* bytes, size_t size,
                           uint64_t* value) {
  return Guard([&] {
    Given(value, "value") = fw::ValueOf(NumberCalled(layout, name, size), GivenBytes(bytes, size));
  });
}

wick_status wick_field_set(const char* layout, const char* name, void* bytes, size_t size,
                           uint64_t value) {
  return Guard([&] {
    const fw::Field field = NumberCalled(layout, name, size);
    Require(field.width == 64 || value >> field.width == 0, "%s has %d bits, which cannot hold %#x",
            name, field.width, value);
    fw::SetValue(field, GivenBytes(bytes, size), value);
  });
}

wick_status wick_declare_command(const char* name, uint32_t opcode, size_t input_size,
                                 const wick_field* input_fields, size_t input_count,
                                 size_t reply_size, const wick_field* reply_fields,
                                 size_t reply_count) {
  return Guard([&] {
    Require(opcode <= UINT16_MAX, "an opcode has 16 bits, which cannot hold %#x", opcode);
    std::vector<fw::Field> input, reply;
    Must(fw::DeclareCommand(GivenText(name, "name"), opcode,
                            GivenLayout(input_size, input_fields, input_count, input),
                            GivenLayout(reply_size, reply_fields, reply_count, reply)));
  });
}

wick_status wick_declare_register(const char* name, uint32_t id, size_t size,
                                  const wick_field* fields, size_t count) {
  return Guard([&] {
    Require(id <= UINT16_MAX, "a register's id has 16 bits, which cannot hold %#x", id);
    std::vector<fw::Field> kept;
    Must(fw::DeclareRegister(GivenText(name, "name"), id, GivenLayout(size, fields, count, kept)));
  });
}
