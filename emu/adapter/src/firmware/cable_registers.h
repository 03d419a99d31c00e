// The registers that tell of a port's cable, its module and its errors.
#pragma once

#include "firmware/firmware.h"
#include "wick/fw/diagnostics.h"

namespace wick::emu::internal {

fw::Pcam ReadPcam(const Firmware& firmware, const fw::Pcam& asked);
fw::Pplm ReadPplm(const Port& port, const fw::Pplm& asked);
fw::Pmaos ReadPmaos(const Port& port, const fw::Pmaos& asked);
fw::Pmlp ReadPmlp(const Port& port, const fw::Pmlp& asked);
fw::Mcia ReadMcia(const Port& port, const fw::Mcia& asked);
// Nothing for a group that is not the physical layer's or InfiniBand's.
std::optional<fw::Ppcnt> ReadErrorCounters(Firmware& firmware, const fw::Ppcnt& asked);
void ClearErrorCounters(Firmware& firmware);

}  // namespace wick::emu::internal
