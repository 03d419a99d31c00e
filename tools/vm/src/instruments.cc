#include "instruments.h"

#include "absl/strings/str_format.h"
#include "wick/status_macros.h"
#include "wick/trace.h"

namespace wick::tool {

emu::FabricOptions Instruments::FabricOptions(emu::ReportSink report) const {
  return {.link = options_.link,
          .seed = options_.seed,
          .subnet_manager = options_.subnet_manager,
          .report = std::move(report)};
}

absl::Status Instruments::Attach(emu::Fabric& fabric, emu::Adapter& adapter) {
  faults_.Add(options_.faults);
  faults_.Attach(fabric);
  faults_.Attach(options_.node, adapter);
  if (options_.pcap.empty()) return absl::OkStatus();
  WICK_ASSIGN_OR_RETURN(capture_, emu::CaptureWriter::Create(options_.pcap, options_.link));
  fabric.AddTap(std::bind_front(&emu::CaptureWriter::Write, capture_.get()));
  return absl::OkStatus();
}

absl::Status Instruments::Flush() {
  absl::Status flushed = capture_ ? capture_->Flush() : absl::OkStatus();
  if (options_.adapter.trace) flushed.Update(options_.adapter.trace->Flush());
  return flushed;
}

void Instruments::TellOfFaults() const {
  if (faults_.size() != 0)
    absl::FPrintF(stderr, "wick: %s\n", DescribeFaults(options_.seed, CountFaults(faults_)));
}

}  // namespace wick::tool
