#include "guest_adapter.h"

#include "wick/status_macros.h"

namespace wick::tool {
namespace {

constexpr size_t kMaxShownReports = 20, kMaxHeldReports = 40;

}  // namespace

absl::StatusOr<std::unique_ptr<GuestAdapter>> GuestAdapter::Create(const VmOptions& options,
                                                                   emu::QemuAttachment attachment) {
  std::unique_ptr<GuestAdapter> adapter(new GuestAdapter(options));
  const auto on_report = std::bind_front(&GuestAdapter::OnReport, adapter.get());
  WICK_ASSIGN_OR_RETURN(
      adapter->host_,
      emu::QemuHost::Create({.fabric = adapter->instruments_.FabricOptions(on_report),
                             .node = options.node,
                             .adapter = options.adapter,
                             .iommu = options.bind == VmOptions::Bind::kVfio,
                             .outside_nic = options.outside_nic,
                             .shared_fabric = options.shared_fabric,
                             .run = options.run,
                             .attachment = attachment,
                             .cards = options.cards.count,
                             .virtual_function = options.cards.virtual_function}));
  WICK_RETURN_IF_ERROR(
      adapter->instruments_.Attach(adapter->host_->fabric(), adapter->host_->adapter()));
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
  served_.Update(instruments_.Flush());
  instruments_.TellOfFaults();
  return served_;
}

void GuestAdapter::OnReport(const emu::Report& report) {
  using enum emu::Report::Kind;
  if (options_.check == Checking::kOff) return;
  if (report.kind == kViolation) ++violations_;
  // Linux asks for much that no adapter need have, so refused commands are held back unless the
  // guest fails.
  const bool is_wanted = report.kind == kFailedWork ||
                         (report.kind != kRefusedCommand && options_.check >= Checking::kWarn);
  if (options_.show_kernel_log || (is_wanted && ++shown_ <= kMaxShownReports))
    return emu::PrintReport(report);
  if (held_reports_.size() == kMaxHeldReports) held_reports_.pop_front();
  held_reports_.push_back(report);
}

void GuestAdapter::PrintHeldReports() const {
  for (const emu::Report& report : held_reports_) emu::PrintReport(report);
}

}  // namespace wick::tool
