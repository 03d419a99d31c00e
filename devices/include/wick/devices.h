// Opens any device by its name.
#pragma once

#include <string>

#include "wick/driver.h"

namespace wick {

struct DeviceName {
  enum class Kind : uint8_t { kEmulated, kVfio, kDevx };

  // Takes "emu", "emu:SETTINGS", "vfio:0000:03:00.0" or "devx:mlx5_0".
  static absl::StatusOr<DeviceName> Parse(std::string_view name);
  // $WICK_DEVICE, or else "emu".
  static std::string Default();

  Kind kind = Kind::kEmulated;
  std::string address;  // What follows the colon.
};

// "emu" gives a ConnectX-6 that is alone on an InfiniBand fabric, with a virtual clock. Its QPs
// can reach each other. For more adapters, or faults, see wick/testing.h. Any of these settings,
// with commas between, gives it an Ethernet port instead:
//   roce        no more than that
//   tap=NAME    its cable leads to this TAP device, and its clock is the real one
//   pace=PACE   of the capture: virtual, captured or full
//   pad         pads the capture's short frames
//   play=FILE   plays this capture into it. It comes last, so the name may hold commas.
// The setting model=NAME takes what --model does, and gives that adapter with its own kind of port.
// "emu:fabric=NAME,node=N" gives node N's adapter on a fabric across processes, with the real clock
// and a helper thread. A fabric that is not up is started by the wick on PATH, on Ethernet if the
// setting roce is given. A forked child must neither use nor destroy the device.
absl::StatusOr<Device> OpenDevice(std::string_view name = DeviceName::Default(),
                                  const DeviceOptions& options = {});

}  // namespace wick
