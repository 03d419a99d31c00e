// Changes to the fields of a frame's outer headers, and to the registers that travel with it.
#pragma once

#include "ethernet/transit.h"
#include "wick/fw/flow_actions.h"

namespace wick::emu::internal {

struct FieldChange {
  // A run of a field's bits, counted from its lowest.
  struct Part {
    fw::HeaderField field;
    u32 offset;
  };

  fw::ChangeType type;
  Part target;
  u32 length;
  u32 data = 0;   // To set or to add.
  Part source{};  // To copy.
};

// A field's width in bits. Zero for a field that the model lacks.
u32 WidthOf(fw::HeaderField field);

// The change's bits must lie within their fields. A header that the frame lacks reads as zero, and
// is not written. Checksums are adjusted by the difference, so a wrong one stays wrong.
void Rewrite(Transit& frame, const FieldChange& change);

}  // namespace wick::emu::internal
