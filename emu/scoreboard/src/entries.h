// Compares two entries of a ring, such as CQEs, by field.
#pragma once

#include "difference.h"

namespace wick::emu::internal {

// For a CQE, an EQE or an entry of the command queue. Both have 64 bytes.
MaybeDifference CompareEntries(Transaction::Purpose purpose, Bytes design, Bytes model,
                               const IgnoredFields& ignored);
bool IsFieldOfEntry(std::string_view name);

}  // namespace wick::emu::internal
