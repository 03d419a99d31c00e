#pragma once

#include <chrono>

namespace wick::emu {

// The model reads no clock. Its host tells it the time since the fabric was made.
using Time = std::chrono::nanoseconds;
inline constexpr Time kNever = Time::max();

}  // namespace wick::emu
