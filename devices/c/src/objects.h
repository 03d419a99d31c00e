// The objects that more than one file of the C interface uses.
#pragma once

#include "handles.h"
#include "options.h"

namespace wick::c {

struct DeviceObject : ObjectOf<DeviceObject> {
  static constexpr const char* kKind = "device";

  explicit DeviceObject(Device opened, std::function<void(Facts&)> more = nullptr)
      : device(std::move(opened)), add_facts(std::move(more)) {}
  Facts Describe() override;

  Device device;
  std::function<void(Facts&)> add_facts;
};

// Takes the options that a device has on a fabric too.
DeviceOptions TakeDeviceOptions(Options& options);
void AddCounters(const emu::AdapterCounters& counters, Facts& facts);

// ExtensionOf and SinkOf give nothing for a null handle.
std::shared_ptr<const emu::Extension> ExtensionOf(wick_extension* handle);
emu::TransactionSink SinkOf(wick_log* handle);

}  // namespace wick::c
