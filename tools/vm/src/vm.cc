#include "wick/internal/vm/vm.h"

#include <fcntl.h>
#include <sys/wait.h>

#include "absl/strings/str_format.h"
#include "guest_adapter.h"
#include "qemu_command.h"
#include "qemu_release.h"
#include "wick/internal/adapter/kindnesses.h"
#include "wick/internal/os/sockets.h"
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
  if (options.mtu && options.link != emu::LinkType::kRoce) {
    return absl::InvalidArgumentError("--mtu needs an Ethernet port; add --link roce");
  }
  if (options.outside_nic && options.link != emu::LinkType::kRoce) {
    return absl::InvalidArgumentError("--outside-nic needs an Ethernet fabric; add --link roce");
  }
  return absl::OkStatus();
}

absl::Status Connect(PortEnds& ours, PortEnds& qemus) {
  for (int port = 0; port < kPortCount; ++port) {
    WICK_ASSIGN_OR_RETURN(std::tie(ours[port], qemus[port]), internal::MakeSocketPair(SOCK_STREAM));
  }
  return absl::OkStatus();
}

// The error is kAborted if QEMU crashed before the guest had done anything. The end of the log is
// then left unprinted if the caller `may_retry`.
absl::StatusOr<int> RunGuest(const VmOptions& options, const Programs& programs,
                             const Kernel& kernel, emu::QemuAttachment attachment, bool may_retry) {
  // Signals are held first, so that none ends the process before all else has been cleaned up.
  HeldSignals signals;
  std::unique_ptr<GuestAdapter> adapter;
  if (options.has_adapter) {
    WICK_ASSIGN_OR_RETURN(adapter, GuestAdapter::Create(options, attachment));
  }
  WICK_ASSIGN_OR_RETURN(const WorkingFolder folder, WorkingFolder::Current());
  WICK_ASSIGN_OR_RETURN(const KernelCache cache, KernelCache::Open(kernel, programs));
  WICK_ASSIGN_OR_RETURN(const internal::UniqueFd initramfs,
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
  WICK_ASSIGN_OR_RETURN(internal::Process qemu,
                        internal::Process::Start(QemuCommand(options, machine)));
  qemu_ports = {};
  if (adapter) adapter->Start([&qemu] { qemu.Kill(); });

  Session session(std::move(our_ports), options.show_kernel_log);
  absl::StatusOr<int> result = session.Run(signals);
  // The guest has written out the files that it shares, and needs no orderly shutdown.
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
  internal::OpenClosedStreams(0);
  WICK_ASSIGN_OR_RETURN(const Programs programs, FindPrograms());
  // Any release of QEMU will do for a guest without an adapter.
  emu::QemuAttachment attachment{};
  if (options.has_adapter) {
    WICK_ASSIGN_OR_RETURN(attachment, AttachmentFor(programs.qemu));
  }
  WICK_ASSIGN_OR_RETURN(const Kernel kernel, FindKernel(options.kernel));
  if (const absl::Status found = CheckCommandExists(options.command[0]); !found.ok()) {
    absl::FPrintF(stderr, "wick: %s\n", found.message());
    return internal::kCommandNotFound;
  }
  VmOptions effective = options;
  if (!options.has_adapter) effective.bind = VmOptions::Bind::kNone;
  effective.adapter.check_last_word = options.without_kindnesses;
  if (effective.bind == VmOptions::Bind::kVfio && !options.without_kindnesses) {
    effective.adapter.link_training = emu::internal::kindness::kVfioLinkTraining;
  }
  absl::StatusOr<int> result =
      RunGuest(effective, programs, kernel, attachment, /*may_retry=*/true);
  if (!absl::IsAborted(result.status())) return result;
  // On rare boots, QEMU 7.2 follows a stale pointer as the guest turns its IOMMU on.
  absl::FPrintF(stderr, "wick: %s; booting once more\n", result.status().message());
  return RunGuest(effective, programs, kernel, attachment, /*may_retry=*/false);
}

}  // namespace wick::tool
