// Opens the adapters that the options name: real ones, or emulated ones on a fabric of their own
// or on a shared one.
#pragma once

#include <deque>
#include <set>

#include "wick/emu/capture.h"
#include "wick/internal/options/options.h"
#include "wick/virtual_functions.h"

namespace wick::tool {

// What keeps a card's bond or virtual functions going.
struct OpenCard {
  std::vector<Device> ports;
  std::optional<Bond> bond;
  std::optional<VirtualFunctions> virtual_functions;
};

class Adapters {
 public:
  static absl::StatusOr<std::unique_ptr<Adapters>> Create(const CommonOptions& options);

  // Each call on the emulator adds a node. But if --ports 2 or --vfs has given the first node more
  // functions, and those are not in a bond, the second call opens the last of them.
  absl::StatusOr<Device> Open(DeviceOptions options);
  // For a caller that drives the function itself, as a replay does. On the emulator, it resets the
  // node.
  absl::StatusOr<std::unique_ptr<PciFunction>> OpenFunction(uint32_t node, DeviceOptions& options);
  // The function of the latest Open. Null on DevX, and good only while that device is opening or
  // open.
  PciFunction* function() const { return function_; }
  // Call it once the devices are closed. Fails if the model saw a rule broken, or the capture
  // or trace could not be written.
  absl::Status Finish();

  // What the first node has beside the function that was opened. Null for a plain card.
  const OpenCard* card() const { return cards_.empty() ? nullptr : &cards_.front(); }
  FaultCounts faults_fired() const { return CountFaults(faults_); }

 private:
  explicit Adapters(const CommonOptions& options) : options_(options) {}

  // Opens a function that is not Wick's own emulator's: VFIO's, vfio-user's or a registered one.
  absl::StatusOr<std::unique_ptr<PciFunction>> OpenOutside(uint32_t node, DeviceOptions& options);
  emu::AdapterOptions AdapterOptions() const;
  absl::StatusOr<Device> OpenOnCard(const DeviceOptions& options);
  absl::StatusOr<Device> Boot(uint32_t node, uint32_t function, const DeviceOptions& options);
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
  std::deque<OpenCard> cards_;
};

}  // namespace wick::tool
