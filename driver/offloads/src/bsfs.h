// A BlockFormat as the adapter takes it. Each gives nothing for a format that is not offered.
#pragma once

#include "wick/fw/protection.h"
#include "wick/protection.h"

namespace wick::internal {

std::optional<fw::SignatureBsf> SignatureBsfOf(const BlockFormat& format,
                                               const fw::GeneralCaps& caps, uint32_t memory_psv,
                                               uint32_t wire_psv);
std::optional<fw::CryptoBsf> CryptoBsfOf(const BlockFormat& format, const Encryption& encryption,
                                         uint32_t dek);

bool IsDif(const Signature& signature);
// What a side's PSV starts from.
fw::PsvSegment PsvSegmentOf(const Signature& signature, uint32_t psv);

}  // namespace wick::internal
