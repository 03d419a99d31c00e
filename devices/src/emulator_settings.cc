#include "wick/internal/devices/emulator_settings.h"

#include "absl/strings/str_format.h"
#include "wick/status_macros.h"

namespace wick::internal {
namespace {

absl::StatusOr<emu::internal::FabricSeat> SeatOf(std::string_view fabric,
                                                 std::optional<std::string_view> node) {
  emu::internal::FabricSeat seat = {std::string(fabric)};
  WICK_RETURN_IF_ERROR(emu::internal::CheckFabricName(seat.fabric));
  if (node) {
    WICK_ASSIGN_OR_RETURN(seat.node, emu::internal::ParseNode(*node));
  }
  return seat;
}

// One of the settings for an adapter that is alone on its cable.
absl::Status SetLoneSetting(std::string_view item, std::string_view value,
                            EmulatorSettings& settings) {
  if (item.starts_with("play=")) {
    settings.capture = value;
  } else if (item.starts_with("tap=")) {
    settings.tap = value;
  } else if (item.starts_with("pace=")) {
    WICK_ASSIGN_OR_RETURN(settings.replay.pace, emu::ParsePace(value));
  } else if (item == "pad") {
    settings.replay.pad = true;
  } else if (item == "mend-checksums") {
    settings.replay.mend_checksums = true;
  } else {
    return absl::InvalidArgumentError(
        absl::StrFormat("emu has no setting '%s'; it takes roce, model=NAME, fabric=NAME, node=N, "
                        "tap=NAME, pace=PACE, pad, mend-checksums and play=FILE",
                        item));
  }
  return absl::OkStatus();
}

}  // namespace

absl::StatusOr<EmulatorSettings> EmulatorSettings::Parse(std::string_view text) {
  EmulatorSettings settings;
  std::optional<std::string_view> fabric, node, lone;
  while (!text.empty()) {
    const std::string_view item =
        text.substr(0, text.starts_with("play=") ? text.npos : text.find(','));
    const std::string_view value = item.substr(item.find('=') + 1);
    text.remove_prefix(std::min(item.size() + 1, text.size()));
    if (item.starts_with("fabric=")) {
      fabric = value;
    } else if (item.starts_with("node=")) {
      node = value;
    } else if (item.starts_with("model=")) {
      settings.model = value;
    } else {
      settings.is_ethernet = true;
      if (item == "roce") continue;
      WICK_RETURN_IF_ERROR(SetLoneSetting(item, value, settings));
      lone = item;
    }
  }
  if (node && !fabric) return absl::InvalidArgumentError("emu's node=N needs fabric=NAME");
  if (!fabric) return settings;
  if (lone) {
    return absl::InvalidArgumentError(absl::StrFormat(
        "emu's '%s' cannot go with fabric=NAME; 'wick play' plays a capture into a fabric", *lone));
  }
  WICK_ASSIGN_OR_RETURN(settings.seat, SeatOf(*fabric, node));
  return settings;
}

}  // namespace wick::internal
