// What follows "emu:" in a device's name. wick/devices.h lists the settings.
#pragma once

#include "wick/emu/replay.h"
#include "wick/internal/hosts/joined_function.h"

namespace wick::internal {

struct EmulatorSettings {
  static absl::StatusOr<EmulatorSettings> Parse(std::string_view text);

  bool is_ethernet = false;
  std::optional<emu::internal::FabricSeat> seat;
  std::optional<std::string> model, tap, capture;
  emu::ReplayOptions replay;
};

}  // namespace wick::internal
