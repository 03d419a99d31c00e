// The logical state of a port, as InfiniBand numbers it.
#pragma once

#include <cstdint>

namespace wick::fw {

enum class PortState : uint8_t { kDown = 1, kInit = 2, kArmed = 3, kActive = 4 };

}  // namespace wick::fw
