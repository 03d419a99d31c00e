// What each firmware command means: the object that it makes, changes or destroys, that object's
// parents, and who may send it. Driver, firmware, DevX, decoder and replay all ask here.
#pragma once

#include <optional>
#include <string>
#include <vector>

#include "wick/fw/ethernet.h"
#include "wick/fw/steering.h"

namespace wick::fw::internal {

// Tells a command from all others: its opcode, and above that a general object's type.
using Code = u32;

template <class Command>
constexpr Code CodeOf() {
  if constexpr (requires { Command::kObjectType; }) {
    return Code{Command::kObjectType} << 16 | Command::kOpcode;
  }
  return Command::kOpcode;
}
Code CodeOf(Bytes input);

// What a field's value is. Any value but the first two is the Code of a command, and stands for the
// numbers that it gives out. Only those that some code must name are listed.
enum class Meaning : Code {
  kPlain,
  kIncidental,  // An address, a time, or what follows from those. Equal runs differ in it.
  kUar = AllocUar::kOpcode,
  kEq = CreateEq::kOpcode,
  kCq = CreateCq::kOpcode,
  kQueue = CreateQp::kOpcode,  // A QP, DCT, SQ or RQ.
  kSrq = CreateRmp::kOpcode,
  kKey = CreateMkey::kOpcode,  // Its index, without its low byte.
  kTir = CreateTir::kOpcode,
  kFlowTable = CreateFlowTable::kOpcode,
};

constexpr bool IsObjectNumber(Meaning meaning) { return meaning > Meaning::kIncidental; }

struct Sense {
  Meaning meaning = Meaning::kPlain;
  bool is_whole_key = false;  // It has the key's low byte too.
  bool is_remote = false;     // It is a number of the peer's.
};

// A field of this name has the same sense in every layout.
Sense SenseOf(std::string_view field_name);

// A field of a command that names another object, which must outlive the new one.
struct Parent {
  Code creator;  // The command that makes such objects.
  Field number;
  bool (*is_named)(Bytes input) = nullptr;  // Null if it always is.
  bool is_replaceable = false;              // A later command may name another in its place.
};

struct CommandFacts {
  enum class Role : u8 { kOther, kCreates, kModifies, kQueries, kDestroys };
  // Which programs Linux lets send it.
  enum class Users : u8 { kNone, kWithDevx, kAll };

  u16 opcode() const { return static_cast<u16>(code); }
  u16 object_type() const { return code >> 16; }  // Zero unless it is for one general object.

  Code code;
  std::string_view name;
  const Layout *input, *output;  // Null for a command that Wick knows only by name.
  Users users;
  Role role = Role::kOther;
  Code creator = 0;  // The command that makes the object that it is about.
  // Where that object's number is: in the reply of the command that makes it, and else in the
  // input.
  Field number{};
  std::span<const Parent> parents{};
  // Of the number, for a command that makes an object. Kinds that draw on one range share it.
  Meaning meaning = Meaning::kPlain;
};

std::span<const CommandFacts> CommandTable();
// Null for a command that Wick does not know.
const CommandFacts* FactsOf(Code code);
// The same for a command's input. A general object of an unknown type gets its opcode's row.
const CommandFacts* FactsOf(Bytes input);

// These three fall back on the opcode and the headers, for a command that Wick does not know.
std::string NameOf(Bytes input);
const Layout& InputLayoutOf(Bytes input);
const Layout& OutputLayoutOf(Bytes input);

// Nothing if the bytes end before the field does.
std::optional<u32> NumberIn(const Field& field, Bytes bytes);
// The number of the object that a command has made.
u32 CreatedNumber(Bytes input, Bytes output);

// Whether the field holds an encryption key or a credential.
bool IsSecret(const Field& field);
// Overwrites those of a command with bytes that count up, which a replay can still use as a key.
void ConcealSecrets(MutableBytes input);

// Whether the command makes an object that the table knows how to destroy.
bool HasDestruction(Bytes input);
// The command that destroys it. Beside the object's number, that repeats each field that it shares
// with the creating command, such as the table that a group is in.
std::vector<u8> DestructionOf(Bytes input, Bytes output);

}  // namespace wick::fw::internal
