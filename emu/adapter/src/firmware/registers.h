#pragma once

#include "firmware/firmware.h"

namespace wick::emu::internal {

// Takes the register from the call's list, and appends its new value to the reply. False if the
// model has no such register.
bool AccessKnownRegister(Firmware& firmware, fw::RegisterId which, bool write, Call& call);

// Handles ACCESS_REG.
void AccessOneRegister(Firmware& firmware, const fw::AccessRegister& in, fw::AccessRegister::Reply&,
                       Call& call);

}  // namespace wick::emu::internal
