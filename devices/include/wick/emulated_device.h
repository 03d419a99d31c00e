// Opens an emulated device with commands of your own, or with an eye on its bus.
#pragma once

#include "wick/devices.h"
#include "wick/emu/adapter.h"

namespace wick {

struct EmulatorHooks {
  std::shared_ptr<const emu::Extension> extension{};
  emu::TransactionSink transactions{};
  emu::ReportSink report = emu::PrintReport;
};

// As in wick/devices.h. A device that is not emulated in this process reports nothing, and is
// refused if it is given `extension` or `transactions`.
absl::StatusOr<Device> OpenDevice(std::string_view name, const DeviceOptions& options,
                                  const EmulatorHooks& hooks);

}  // namespace wick
