// Which firmware commands Linux lets a program send, and what it changes in them first.
#pragma once

#include <vector>

#include "wick/fw/decode.h"
#include "wick/internal/uverbs/objects.h"

namespace wick::shim::devx {

// The smallest size of a command's input, and of its output.
inline constexpr size_t kLeastCommandBytes = 16;

using fw::Peek;

inline uint16_t OpcodeOf(Bytes input) { return Peek<fw::CommandHeader>(input).opcode(); }

// Whether mlx5dv_devx_general_cmd may send it.
bool IsGeneral(Bytes input);
// Even a context without DevX may send these.
bool IsOpenToAll(Bytes input);
bool Creates(Bytes input);
// The object that a command of that kind is about. Empty for any other command.
ObjectId ModifiedBy(Bytes input);
ObjectId QueriedBy(Bytes input);
// The objects that a new one would be made from, for its whole life.
std::vector<ObjectId> NamedBy(Bytes input);
// The objects that a command names and a later one may replace: a CQ's ring, a table's queues, or a
// flow entry's targets. Empty if it sets none.
std::vector<ObjectId> ReplaceableIn(Bytes input);

// Sets the user context, and makes every address one within a umem: a program may give no other.
void Confine(MutableBytes input, uint16_t uid);

}  // namespace wick::shim::devx
