// Finds layouts and their fields by name, while the program runs.
#pragma once

#include <string>
#include <vector>

#include "absl/status/statusor.h"
#include "wick/fw/layout.h"

namespace wick::fw {

struct NamedLayout {
  enum class Kind : u8 { kCommand, kReply, kRegister, kOther };

  const Layout* layout;
  Kind kind;
  u16 number = 0;       // A command's opcode, or a register's id.
  u16 object_type = 0;  // The op_mod of a command for one type of general object.
};

// Takes a command ("ALLOC_PD"), its reply ("ALLOC_PD.reply"), a register ("PMTU") or any other
// layout ("Cqe"), in any case. The layout lasts for ever.
absl::StatusOr<NamedLayout> FindLayout(std::string_view name);

struct FieldPath {
  std::string path;  // Such as "qpc.primary_address_path.rlid".
  Field field;       // Its bits count from the start of the outermost layout.
};

// All the fields that hold values, with those of nested layouts.
std::vector<FieldPath> FieldPathsOf(const Layout& layout);
// Takes a whole path, or an end of one that no other path has.
absl::StatusOr<Field> FindField(const Layout& layout, std::string_view path);

}  // namespace wick::fw
