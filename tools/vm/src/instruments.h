// The faults, capture and trace of a hosted adapter.
#pragma once

#include "wick/emu/capture.h"
#include "wick/emu/fabric.h"
#include "wick/internal/vm/hosted_adapter.h"

namespace wick::tool {

class Instruments {
 public:
  explicit Instruments(const HostedAdapter& options) : options_(options) {}

  // The options with which to make the adapter's fabric.
  emu::FabricOptions FabricOptions(emu::ReportSink report) const;
  // Gives them the faults and the capture. Neither may run after this object is destroyed.
  absl::Status Attach(emu::Fabric& fabric, emu::Adapter& adapter);
  // Completes the capture and the trace, as far as they go.
  absl::Status Flush();
  void TellOfFaults() const;

 private:
  const HostedAdapter& options_;
  emu::FaultSet faults_;
  std::unique_ptr<emu::CaptureWriter> capture_;
};

}  // namespace wick::tool
