// Opens the adapters that the options name: real ones, or emulated ones on a fabric of their own.
#pragma once

#include "options.h"
#include "wick/emu/capture.h"

namespace wick::tool {

class Adapters {
 public:
  static absl::StatusOr<std::unique_ptr<Adapters>> Create(const CommonOptions& options);

  // Each call on the emulator adds a node.
  absl::StatusOr<Device> Open(DeviceOptions options);
  // Call it once the devices are closed. Fails if the model saw a rule broken, or the capture
  // could not be written.
  absl::Status Finish();

  // How often each packet fault fired, in all.
  uint64_t faults_fired() const;

 private:
  explicit Adapters(const CommonOptions& options) : options_(options) {}

  const CommonOptions& options_;
  std::optional<std::string> violation_;
  std::unique_ptr<emu::CaptureWriter> capture_;
  std::shared_ptr<emu::VirtualHost> host_;
};

}  // namespace wick::tool
