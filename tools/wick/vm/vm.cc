#include "vm/vm.h"

#include <fcntl.h>
#include <sys/socket.h>
#include <sys/wait.h>

#include "absl/strings/str_format.h"
#include "vm/guest_adapter.h"
#include "vm/qemu_command.h"
#include "vm/qemu_release.h"
#include "wick/status_macros.h"

namespace wick::tool {
namespace {

absl::Status CheckOptions(const VmOptions& options) {
#ifndef __x86_64__
  return absl::UnimplementedError("a guest runs the host's programs, so it needs an x86-64 host");
#endif
  if (options.outside_nic && !options.has_adapter) {
    return absl::InvalidArgumentError(
        "--outside-nic needs the adapter's fabric; drop --no-adapter");
  }
  if (options.outside_nic && options.link != emu::LinkType::kRoce) {
    return absl::InvalidArgumentError("--outside-nic needs an Ethernet fabric; add --link roce");
  }
  return absl::OkStatus();
}

absl::Status Connect(PortEnds& ours, PortEnds& qemus) {
  for (int port = 0; port < kPortCount; ++port) {
    int ends[2];
    if (socketpair(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC, 0, ends) != 0) {
      return absl::ErrnoToStatus(errno, "cannot create a socket for QEMU");
    }
    ours[port] = UniqueFd(ends[0]);
    qemus[port] = UniqueFd(ends[1]);
  }
  return absl::OkStatus();
}

// The error is kAborted if QEMU crashed before the guest had done anything. The end of the log is
// then left unprinted if the caller `may_retry`.
absl::StatusOr<int> RunGuest(const VmOptions& options, const Programs& programs,
                             const Kernel& kernel, emu::QemuAttachment attachment, bool may_retry) {
  // First, so that it outlasts everything that needs cleaning up.
  HeldSignals signals;
  std::unique_ptr<GuestAdapter> adapter;
  if (options.has_adapter) {
    WICK_ASSIGN_OR_RETURN(adapter, GuestAdapter::Create(options, attachment));
  }
  WICK_ASSIGN_OR_RETURN(const WorkingFolder folder, WorkingFolder::Current());
  WICK_ASSIGN_OR_RETURN(const KernelCache cache, KernelCache::Open(kernel, programs));
  WICK_ASSIGN_OR_RETURN(const UniqueFd initramfs,
                        BuildInitramfs(options, programs, cache, folder,
                                       adapter ? adapter->host().GuestAcpiTable() : ""));
  PortEnds our_ports, qemu_ports;
  WICK_RETURN_IF_ERROR(Connect(our_ports, qemu_ports));

  Machine machine = {programs.qemu, cache.boot_image(), initramfs, qemu_ports, folder};
  if (adapter) {
    machine.is_microvm = attachment == emu::QemuAttachment::kProxyOnMicrovm;
    machine.adapter_arguments = adapter->host().QemuArguments();
    machine.adapter_descriptors = adapter->host().QemuDescriptors();
  }
  WICK_ASSIGN_OR_RETURN(Process qemu, Process::Start(QemuCommand(options, machine)));
  qemu_ports = {};
  if (adapter) adapter->Start([&qemu] { qemu.Kill(); });

  Session session(std::move(our_ports), options.show_kernel_log);
  absl::StatusOr<int> result = session.Run(signals);
  // The guest has written out what it shares, and the rest of it is thrown away.
  qemu.Kill();
  const absl::Status served = adapter ? adapter->Finish() : absl::OkStatus();
  const int end = qemu.Wait();
  if (!result.ok() && session.is_booting() && WIFSIGNALED(end) && WTERMSIG(end) == SIGSEGV) {
    result =
        absl::AbortedError("QEMU crashed with a segmentation fault while the guest was booting");
    if (may_retry) return result;
  }
  if (!result.ok()) {
    absl::FPrintF(stderr, "%s", session.UnshownLog());
    if (adapter) adapter->PrintHeldReports();
  }
  WICK_RETURN_IF_ERROR(served);
  if (adapter && result.value_or(1) == 0)
    WICK_RETURN_IF_ERROR(JudgeViolations(options.check, adapter->violations()));
  return result;
}

}  // namespace

absl::StatusOr<int> RunVm(const VmOptions& options) {
  WICK_RETURN_IF_ERROR(CheckOptions(options));
  OpenClosedStreams(0);
  WICK_ASSIGN_OR_RETURN(const Programs programs, FindPrograms());
  // Any release of QEMU will do for a guest without an adapter.
  emu::QemuAttachment attachment{};
  if (options.has_adapter) {
    WICK_ASSIGN_OR_RETURN(attachment, AttachmentFor(programs.qemu));
  }
  WICK_ASSIGN_OR_RETURN(const Kernel kernel, FindKernel(options.kernel));
  if (const absl::Status found = CheckCommandExists(options.command[0]); !found.ok()) {
    absl::FPrintF(stderr, "wick: %s\n", found.message());
    return kCommandNotFound;
  }
  VmOptions effective = options;
  effective.adapter.check = options.check >= Checking::kWarn;
  if (!options.has_adapter) effective.bind = VmOptions::Bind::kNone;
  // A real link takes seconds to train. A user-space driver may count on that time to get ready
  // for the port's events, and under emulation it needs more.
  if (effective.bind == VmOptions::Bind::kVfio)
    effective.adapter.link_training = std::chrono::seconds(60);
  absl::StatusOr<int> result =
      RunGuest(effective, programs, kernel, attachment, /*may_retry=*/true);
  if (!absl::IsAborted(result.status())) return result;
  // On rare boots, QEMU 7.2 follows a stale pointer as the guest turns its IOMMU on.
  absl::FPrintF(stderr, "wick: %s; booting once more\n", result.status().message());
  return RunGuest(effective, programs, kernel, attachment, /*may_retry=*/false);
}

}  // namespace wick::tool
