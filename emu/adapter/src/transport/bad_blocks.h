#pragma once

#include "memory/keys.h"

namespace wick::emu::internal {

class Engine;

// Writes the error's CQE and reports it. The transfer goes on, as on silicon.
void OnBadBlock(Engine& engine, const Mkey& key, const BadBlock& block, const Access& access);

}  // namespace wick::emu::internal
