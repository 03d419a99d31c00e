#include "wick/internal/net/link_rate.h"

#include "absl/strings/ascii.h"
#include "absl/strings/match.h"
#include "absl/strings/str_format.h"
#include "absl/strings/str_replace.h"

namespace wick::internal::mad {
namespace {

// Links of two lanes came with HDR.
bool HasTwoLaneLinks(LinkRate rate) {
  return rate.width == 2 || (rate.width > 2 && rate.speed >= kHdr);
}

u8 WidthsUpTo(LinkRate rate) {
  u8 mask = 0;
  for (size_t bit = 0; bit < std::size(LinkRate::kWidths); ++bit) {
    const u8 width = LinkRate::kWidths[bit];
    if (width == 2 ? HasTwoLaneLinks(rate) : width <= rate.width) mask |= 1 << bit;
  }
  return mask;
}

}  // namespace

std::string RateName(LinkRate rate) {
  return absl::StrFormat("%dx%s", rate.width, LinkRate::kSpeedNames[rate.speed]);
}

std::optional<LinkRate> ParseRate(std::string_view word) {
  // FDR10 is QDR's signal with a vendor's coding.
  const std::string plain =
      absl::StrReplaceAll(absl::AsciiStrToLower(std::string(word)), {{"fdr10", "qdr"}});
  for (const uint8_t width : LinkRate::kWidths) {
    for (size_t speed = 0; speed < std::size(LinkRate::kSpeedNames); ++speed) {
      const LinkRate rate = {width, static_cast<uint8_t>(speed)};
      if (absl::EqualsIgnoreCase(plain, RateName(rate))) return rate;
    }
  }
  return std::nullopt;
}

u8 WidestOf(u8 mask) {
  for (const u8 bit : {8, 4, 2, 16}) {
    if (mask & bit) return bit;
  }
  return mask & 1;
}

void OfferRate(LinkRate rate, PortInfo& info) {
  const u32 speeds = (2U << rate.speed) - 1, plain = speeds & 7;
  const u32 extended = speeds >> LinkRate::kPlainSpeeds & 0xf, extended2 = speeds >> kXdr;
  const u32 widths = WidthsUpTo(rate);
  info.set_width_supported(widths)
      .set_width_enabled(widths)
      .set_width_active(WidestOf(widths))
      .set_speed_supported(plain)
      .set_speed_enabled(plain)
      .set_speed_active(std::bit_floor(plain))
      .set_extended_supported(extended)
      .set_extended_enabled(extended)
      .set_extended_speed(std::bit_floor(extended))
      .set_extended2_supported(extended2)
      .set_extended2_enabled(extended2)
      .set_extended2_speed(extended2);
}

void AgreeOnExtendedSpeed(const PortInfo& peer, PortInfo& info) {
  const u8 extended = std::bit_floor<u8>(info.extended_enabled() & peer.extended_enabled());
  // XDR needs NDR, so that a tool that knows only the older fields can still slow a link down.
  const bool has_ndr = extended == 1 << (kNdr - LinkRate::kPlainSpeeds);
  info.set_extended_speed(extended).set_extended2_speed(
      has_ndr ? info.extended2_enabled() & peer.extended2_enabled() : 0);
}

u16 RateCapabilities(LinkRate rate) {
  constexpr u16 kHas2x = 1 << 4, kHasHdr = 1 << 5, kHasNdr = 1 << 10;
  constexpr u16 kHasExtended2 = 1 << 11, kHasXdr = 1 << 12;
  return (HasTwoLaneLinks(rate) ? kHas2x : 0) | (rate.speed >= kHdr ? kHasHdr : 0) |
         (rate.speed >= kNdr ? kHasNdr : 0) | (rate.speed >= kXdr ? kHasExtended2 | kHasXdr : 0);
}

}  // namespace wick::internal::mad
