// Opens any device by its name.
#pragma once

#include <functional>
#include <memory>
#include <string>

#include "wick/driver.h"
#include "wick/pci_function.h"

namespace wick {

struct DeviceName {
  enum class Kind : uint8_t { kEmulated, kVfio, kDevx, kVfioUser, kRegistered };

  // Takes "emu", "emu:SETTINGS", "vfio:0000:03:00.0", "devx:mlx5_0", "vfio-user:SOCKET", or a
  // name that has been registered.
  static absl::StatusOr<DeviceName> Parse(std::string_view name);
  // $WICK_DEVICE, or else "emu".
  static std::string Default();

  Kind kind = Kind::kEmulated;
  std::string address;       // What follows the colon.
  std::string registered{};  // What precedes it, for kRegistered.
};

// Gives a function that is freshly reset. `settings` is what follows the colon in its name, if any.
using FunctionOpener =
    std::function<absl::StatusOr<std::unique_ptr<PciFunction>>(std::string_view settings)>;
// Has OpenDevice run the driver on a PCI function of the program's own, for "NAME" and for
// "NAME:SETTINGS". Any thread may call RegisterDevice and UnregisterDevice.
absl::Status RegisterDevice(std::string_view name, FunctionOpener open);
// Devices that were opened by the name stay open.
absl::Status UnregisterDevice(std::string_view name);

// "emu" gives a ConnectX-6 that is alone on an InfiniBand fabric, with a virtual clock. Its QPs
// can reach each other. For more adapters, or faults, see wick/testing.h. Any of these settings,
// with commas between, gives it an Ethernet port instead:
//   roce        no more than that
//   tap=NAME    its cable leads to this TAP device, and its clock is the real one
//   pace=PACE   of the capture: virtual, captured or full
//   pad         pads the capture's short frames
//   mend-checksums   fills in the capture's wrong IP, UDP and TCP checksums
//   play=FILE   plays this capture into it. It comes last, so the name may hold commas.
// The setting model=NAME takes what --model does, and gives that adapter with its own kind of port.
// "emu:fabric=NAME,node=N" gives node N's adapter on a fabric across processes, with the real clock
// and a helper thread. A fabric that is not up is started by the wick on PATH, on Ethernet if the
// setting roce is given. A forked child must neither use nor destroy the device.
// "vfio-user:SOCKET" gives the device of any vfio-user server, such as `wick serve`.
absl::StatusOr<Device> OpenDevice(std::string_view name = DeviceName::Default(),
                                  const DeviceOptions& options = {});

}  // namespace wick
