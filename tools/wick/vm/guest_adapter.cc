#include "vm/guest_adapter.h"

#include "wick/status_macros.h"

namespace wick::tool {
namespace {

constexpr size_t kMaxHeldReports = 40;

}  // namespace

absl::StatusOr<std::unique_ptr<GuestAdapter>> GuestAdapter::Create(const VmOptions& options) {
  std::unique_ptr<GuestAdapter> adapter(new GuestAdapter);
  const auto on_report = [self = adapter.get(), show = options.show_kernel_log](
                             const emu::Report& report) { self->OnReport(report, show); };
  WICK_ASSIGN_OR_RETURN(adapter->host_,
                        emu::QemuHost::Create({.fabric = {.link = options.link,
                                                          .seed = options.seed,
                                                          .subnet_manager = options.subnet_manager,
                                                          .report = on_report},
                                               .node = options.node,
                                               .adapter = options.adapter,
                                               .iommu = options.bind == VmOptions::Bind::kVfio,
                                               .outside_nic = options.outside_nic,
                                               .shared_fabric = options.shared_fabric,
                                               .run = options.run}));
  emu::Fabric& fabric = adapter->host_->fabric();
  for (const emu::PacketFault& fault : options.faults) fabric.AddFault(fault);
  if (!options.pcap.empty()) {
    WICK_ASSIGN_OR_RETURN(adapter->capture_,
                          emu::CaptureWriter::Create(options.pcap, options.link));
    fabric.AddTap(std::bind_front(&emu::CaptureWriter::Write, adapter->capture_.get()));
  }
  return adapter;
}

void GuestAdapter::Start(std::function<void()> on_failure) {
  thread_ = std::jthread([this, on_failure = std::move(on_failure)] {
    served_ = host_->Serve();
    if (!served_.ok()) on_failure();
  });
}

absl::Status GuestAdapter::Finish() {
  thread_.join();
  if (capture_) served_.Update(capture_->Flush());
  return served_;
}

void GuestAdapter::OnReport(const emu::Report& report, bool show) {
  // The program has been told of failed work, by a completion or an event.
  if (report.kind == emu::Report::Kind::kFailedWork) return;
  if (show) return emu::PrintReport(report);
  if (held_reports_.size() == kMaxHeldReports) held_reports_.pop_front();
  held_reports_.push_back(report);
}

void GuestAdapter::PrintHeldReports() const {
  for (const emu::Report& report : held_reports_) emu::PrintReport(report);
}

}  // namespace wick::tool
