// What each firmware command means: the object that it makes, changes or destroys, that object's
// parents, and who may send it. The driver, the firmware, DevX, the decoder and replay all ask
// here.
#pragma once

#include <optional>

#include "wick/fw/layout.h"

namespace wick::fw::internal {

// What a field's value is. All from kPd on are numbers that the adapter gave out.
enum class Meaning : uint8_t {
  kPlain,
  kIncidental,  // An address, a time, or what follows from those. Equal runs differ in it.
  kPd,
  kUar,
  kEq,
  kCq,
  kQueue,  // A QP, DCT, SQ or RQ.
  kSrq,
  kKey,  // Its index, without its low byte.
  kUmem,
  kUserContext,
  kXrcd,
  kCounterSet,
  kTransportDomain,
  kTis,
  kTir,
  kQueueTable,
  kFlowTable,
  kFlowGroup,
  kFlowCounter,
};

struct Sense {
  Meaning meaning = Meaning::kPlain;
  bool is_whole_key = false;  // It has the key's low byte too.
  bool is_remote = false;     // It is a number of the peer's.
};

// A field of this name has the same sense in every layout.
Sense SenseOf(std::string_view field_name);

// A field of a command that names another object, which must outlive the new one.
struct Parent {
  u16 creator;  // The opcode that makes such objects.
  Field number;
  bool (*is_named)(Bytes input) = nullptr;  // Null if it always is.
  bool is_replaceable = false;              // A later command may name another in its place.
};

struct CommandFacts {
  enum class Role : u8 { kOther, kCreates, kModifies, kQueries, kDestroys };
  // Which programs Linux lets send it.
  enum class Users : u8 { kNone, kWithDevx, kAll };

  u16 opcode;
  std::string_view name;
  const Layout *input, *output;  // Null for a command that Wick knows only by name.
  Users users;
  Role role = Role::kOther;
  u16 creator = 0;  // The opcode that makes the object that it is about.
  // Where that object's number is: in the reply of the command that makes it, and else in the
  // input.
  Field number{};
  std::span<const Parent> parents{};
};

std::span<const CommandFacts> CommandTable();
// Null for an opcode that Wick does not know.
const CommandFacts* FactsOf(u16 opcode);
// The same for a command's input.
const CommandFacts* FactsOf(Bytes input);

// Nothing if the bytes end before the field does.
std::optional<u32> NumberIn(const Field& field, Bytes bytes);
// The number of the object that a command has made.
u32 CreatedNumber(Bytes input, Bytes output);

// A command that needs nothing but an object's number to destroy it.
using Destruction = ByteArray<16>;
bool HasDestruction(u16 creator);
// For what this command has made. It must have one.
Destruction DestructionOf(Bytes input, Bytes output);

}  // namespace wick::fw::internal
