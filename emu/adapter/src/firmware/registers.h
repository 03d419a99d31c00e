#pragma once

#include "firmware/firmware.h"

namespace wick::emu::internal {

// Handles ACCESS_REG.
void AccessOneRegister(Firmware& firmware, const fw::AccessRegister& in, fw::AccessRegister::Reply&,
                       Call& call);

}  // namespace wick::emu::internal
