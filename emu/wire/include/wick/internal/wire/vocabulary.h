// The short names and the inlining marks that every part of the emulator uses.
#pragma once

#include <chrono>

#include "wick/fw/layout.h"

// The data path is built as one unit. A function marked WICK_FLAT has all that it calls folded into
// it, up to those marked WICK_APART, so that constants such as an opcode prune the shared code.
#define WICK_FLAT [[gnu::flatten, gnu::noinline]]
#define WICK_APART [[gnu::noinline]]
#define WICK_COLD [[gnu::cold, gnu::noinline]]

namespace wick::emu::internal {

using fw::Load;
using fw::Store;
using fw::u16;
using fw::u32;
using fw::u64;
using fw::u8;
using namespace std::chrono_literals;

}  // namespace wick::emu::internal
