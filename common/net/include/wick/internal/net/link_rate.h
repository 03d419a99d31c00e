// InfiniBand's link rates, as text and as a port's attributes state them.
#pragma once

#include <optional>
#include <string>

#include "wick/mad_layouts.h"

namespace wick::internal::mad {

// Indexes of LinkRate::kSpeedNames.
inline constexpr u8 kHdr = 5, kNdr = 6, kXdr = 7;

// Takes the likes of "4xHDR", in any case.
std::optional<LinkRate> ParseRate(std::string_view word);
std::string RateName(LinkRate rate);

// Gives the bit of the widest link in a mask of widths.
u8 WidestOf(u8 mask);
// Makes a port support every width and speed up to this rate, and run at it.
void OfferRate(LinkRate rate, PortInfo& info);
// Makes a port run at the highest extended speed that it and its peer have both enabled.
void AgreeOnExtendedSpeed(const PortInfo& peer, PortInfo& info);
// The bits of CapabilityMask2 that a port of this rate has.
u16 RateCapabilities(LinkRate rate);

}  // namespace wick::internal::mad
