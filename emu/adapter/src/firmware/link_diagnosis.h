// PDDR, the register that sums up a link and its module, and says why the link is down.
#pragma once

#include "firmware/firmware.h"
#include "wick/fw/vendor_tools.h"

namespace wick::emu::internal {

// The page of operation repeats what the port's PAOS and PTYS say.
fw::Pddr ReadPddr(const Port& port, const fw::Pddr& asked, const fw::Paos& status,
                  const fw::Ptys& modes);

}  // namespace wick::emu::internal
