// Opens the adapters that the options name: real ones, or emulated ones on a fabric of their own
// or on a shared one.
#pragma once

#include <set>

#include "wick/emu/capture.h"
#include "wick/internal/options/options.h"

namespace wick::tool {

class Adapters {
 public:
  static absl::StatusOr<std::unique_ptr<Adapters>> Create(const CommonOptions& options);

  // Each call on the emulator adds a node.
  absl::StatusOr<Device> Open(DeviceOptions options);
  // For one who brings a driver of their own. On the emulator, it resets the node.
  absl::StatusOr<std::unique_ptr<PciFunction>> OpenFunction(uint32_t node, DeviceOptions& options);
  // That of the latest Open. Null on DevX, and good only while that device is opening or open.
  PciFunction* function() const { return function_; }
  // Call it once the devices are closed. Fails if the model saw a rule broken, or the capture
  // or trace could not be written.
  absl::Status Finish();

  FaultCounts faults_fired() const { return CountFaults(faults_); }

 private:
  explicit Adapters(const CommonOptions& options) : options_(options) {}

  // One that is not the emulator's.
  absl::StatusOr<std::unique_ptr<PciFunction>> OpenOutside(uint32_t node, DeviceOptions& options);
  void Report(const emu::Report& report);

  const CommonOptions& options_;
  std::optional<std::string> violation_;
  std::unique_ptr<emu::CaptureWriter> capture_;
  std::shared_ptr<trace::Writer> trace_;
  std::shared_ptr<emu::VirtualHost> host_;
  emu::FaultSet faults_;
  uint32_t nodes_ = 0;
  std::set<uint32_t> opened_;
  PciFunction* function_ = nullptr;
};

}  // namespace wick::tool
