// The emulated adapter of one guest, with its faults, capture and reports, served by a thread.
#pragma once

#include <deque>
#include <functional>
#include <memory>
#include <thread>

#include "instruments.h"
#include "wick/emu/qemu_host.h"
#include "wick/internal/vm/vm.h"

namespace wick::tool {

class GuestAdapter {
 public:
  static absl::StatusOr<std::unique_ptr<GuestAdapter>> Create(const VmOptions& options,
                                                              emu::QemuAttachment attachment);

  const emu::QemuHost& host() const { return *host_; }

  // Call it once QEMU has been started. `on_failure` runs on the adapter's thread.
  void Start(std::function<void()> on_failure);
  // Waits until QEMU is gone, completes the capture and the trace, and tells of the faults.
  absl::Status Finish();
  // Prints the latest of the reports that were held back. Call it after Finish.
  void PrintHeldReports() const;
  uint64_t violations() const { return violations_; }

 private:
  explicit GuestAdapter(const VmOptions& options) : options_(options) {}
  void OnReport(const emu::Report& report);

  const VmOptions& options_;
  uint64_t violations_ = 0, shown_ = 0;
  std::deque<emu::Report> held_reports_;
  Instruments instruments_{options_};
  std::unique_ptr<emu::QemuHost> host_;
  absl::Status served_;
  std::jthread thread_;
};

}  // namespace wick::tool
