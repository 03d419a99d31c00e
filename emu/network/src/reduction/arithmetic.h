// What an aggregation node computes.
#pragma once

#include "wick/internal/wire/vocabulary.h"

namespace wick::emu::internal {

// Reduces one message into another, or marks that as a mismatch. Each must hold a header.
void ReduceInto(MutableBytes total, Bytes part);

}  // namespace wick::emu::internal
