#include "qemu_command.h"

#include <chrono>
#include <thread>

#include "absl/strings/str_format.h"
#include "absl/strings/str_replace.h"

namespace wick::tool {
namespace {

// Five-level paging would only enlarge tables. The other features are slow to emulate: erms
// makes the guest copy and clear memory a byte at a time, and smap ends a translated block twice
// for each access to user memory. No real CPU has fsrm without erms, and Linux 6.1 hangs on one.
constexpr char kCpu[] = "max,la57=off,erms=off,fsrm=off,smap=off";
constexpr char kQ35[] = "q35,sata=off,smbus=off,i8042=off,vmport=off,smm=off";
constexpr char kMicrovm[] = "microvm,pcie=on,rtc=on,isa-serial=off";

uint64_t ReadTimeStamp() {
#ifdef __x86_64__
  return __builtin_ia32_rdtsc();
#else
  return 0;  // No guest starts on such a host.
#endif
}

// The guest is told the rate of the host's time-stamp counter, which it fails to measure on a busy
// host.
uint64_t TimeStampKhz() {
  const auto start = std::chrono::steady_clock::now();
  const uint64_t first = ReadTimeStamp();
  std::this_thread::sleep_for(std::chrono::milliseconds(10));
  const uint64_t ticks = ReadTimeStamp() - first;
  const std::chrono::nanoseconds elapsed = std::chrono::steady_clock::now() - start;
  return ticks * 1'000'000 / elapsed.count();
}

std::string KernelCommandLine(const VmOptions& options) {
  // A panic reboots the guest at once, which ends QEMU under -no-reboot.
  std::string line = "console=ttyS0 panic=-1 oops=panic";
  line += options.show_kernel_log ? " loglevel=7" : " quiet";
  // Checks and hardening that cost time and do nothing for a guest that is thrown away.
  line += " mitigations=off init_on_alloc=0 cryptomgr.notests no_timer_check tsc=reliable";
  line += absl::StrFormat(" tsc_early_khz=%d", TimeStampKhz());
  if (options.bind == VmOptions::Bind::kVfio) line += " intel_iommu=on";
  return line;
}

std::string SharedFolder(const char* tag, const fs::path& path) {
  return absl::StrFormat("local,mount_tag=%s,security_model=none,multidevs=remap,path=%s", tag,
                         absl::StrReplaceAll(path.string(), {{",", ",,"}}));
}

}  // namespace

internal::ProcessOptions QemuCommand(const VmOptions& options, const Machine& machine) {
  const int log = machine.ports[kLog].get();
  internal::ProcessOptions command = {
      .arguments = {machine.qemu, "-nodefaults", "-no-user-config", "-no-reboot"},
      .output = log,
      .errors = log,
      .inherited = machine.adapter_descriptors};
  std::vector<std::string>& arguments = command.arguments;
  const auto add = [&](const char* option, const std::string& value) {
    arguments.insert(arguments.end(), {option, value});
  };

  add("-display", "none");
  add("-nic", "none");
  // With a thread for each CPU, QEMU drops accesses that reach the adapter at the same time.
  add("-accel", "tcg,thread=single");
  add("-cpu", kCpu);
  add("-object",
      absl::StrFormat("memory-backend-memfd,id=ram,size=%dM,share=on", options.memory_mib));
  add("-machine", absl::StrFormat("%s,memory-backend=ram", machine.is_microvm ? kMicrovm : kQ35));
  add("-kernel", machine.kernel);
  add("-initrd", internal::PathOf(machine.initramfs));
  command.inherited.push_back(machine.initramfs.get());
  add("-append", KernelCommandLine(options));
  arguments.insert(arguments.end(), machine.adapter_arguments.begin(),
                   machine.adapter_arguments.end());

  add("-virtfs", SharedFolder("host", "/") + ",readonly=on");
  if (machine.folder.shared) add("-virtfs", SharedFolder("work", machine.folder.path));

  for (int port = 0; port < kPortCount; ++port) {
    add("-chardev", absl::StrFormat("socket,id=port%d,fd=%d", port, machine.ports[port].get()));
    command.inherited.push_back(machine.ports[port].get());
  }
  for (const int port : {kLog, kReports}) {
    add("-device", absl::StrFormat("isa-serial,chardev=port%d", port));
  }
  add("-device", "virtio-serial-pci,max_ports=4");
  for (const int port : {kStdin, kStdout, kStderr}) {
    add("-device", absl::StrFormat("virtserialport,chardev=port%d,nr=%d", port, port + 1));
  }
  return command;
}

}  // namespace wick::tool
