#include "wick/internal/vm/serve.h"

#include <thread>

#include "absl/strings/str_format.h"
#include "instruments.h"
#include "signals.h"
#include "wick/emu/vfio_user_server.h"
#include "wick/internal/os/waiting.h"
#include "wick/status_macros.h"

namespace wick::tool {
namespace {

absl::Status ServeUntilSignal(emu::VfioUserServer& server, HeldSignals& signals) {
  WICK_ASSIGN_OR_RETURN(const internal::Waker news, internal::Waker::Create(signals.fd()));
  absl::Status served;
  std::atomic<bool> has_ended = false;
  std::thread serving([&] {
    served = server.Serve();
    has_ended = true;
    news.Signal();
  });
  while (!has_ended && !signals.Take()) internal::WaitReadable({news.fd(), -1}, absl::Hours(1));
  server.Stop();
  serving.join();
  return served;
}

}  // namespace

absl::Status RunServe(const HostedAdapter& options, const std::string& socket_path) {
  // Signals are held first, so that none ends the process before all else has been cleaned up.
  HeldSignals signals;
  Instruments instruments(options);
  uint64_t violations = 0;
  const auto on_report = [&](const emu::Report& report) {
    if (report.kind == emu::Report::Kind::kViolation) ++violations;
    if (options.check != Checking::kOff && !report.is_probe) emu::PrintReport(report);
  };
  absl::Status flushed;
  const auto after_client = [&](const absl::Status& outcome) {
    if (!outcome.ok()) absl::FPrintF(stderr, "wick: %s\n", outcome.message());
    flushed.Update(instruments.Flush());
  };
  WICK_ASSIGN_OR_RETURN(
      const auto server,
      emu::VfioUserServer::Create(socket_path, {.adapter = options.adapter,
                                                .fabric = instruments.FabricOptions(on_report),
                                                .node = options.node,
                                                .shared_fabric = options.shared_fabric,
                                                .run = options.run,
                                                .after_client = after_client}));
  WICK_RETURN_IF_ERROR(instruments.Attach(server->fabric(), server->adapter()));
  absl::FPrintF(stderr, "wick: serving an emulated %s at %s\n", options.adapter.profile.name,
                socket_path);
  absl::Status status = ServeUntilSignal(*server, signals);
  instruments.TellOfFaults();
  status.Update(flushed);
  status.Update(instruments.Flush());
  status.Update(JudgeViolations(options.check, violations));
  return status;
}

}  // namespace wick::tool
