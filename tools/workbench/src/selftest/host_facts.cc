// What of the host's set-up bears on an adapter.
#include <sys/resource.h>
#include <sys/utsname.h>
#include <unistd.h>

#include <filesystem>
#include <fstream>

#include "absl/strings/match.h"
#include "absl/strings/str_cat.h"
#include "absl/strings/str_split.h"
#include "selftest/report.h"
#include "wick/internal/channel/vfio_setup.h"
#include "wick/version.h"

namespace wick::tool {
namespace {

namespace fs = std::filesystem;

// The rest of the first line that has this start.
std::string LineOf(const fs::path& file, const std::string& start = "") {
  std::ifstream lines(file);
  for (std::string line; std::getline(lines, line);) {
    if (line.starts_with(start)) return line.substr(start.size());
  }
  return "unknown";
}

// The kernel's arguments that bear on the IOMMU. The rest of its command line may hold secrets.
std::string IommuArguments() {
  std::string kept;
  for (const absl::string_view word : absl::StrSplit(LineOf("/proc/cmdline"), ' ')) {
    if (absl::StrContains(word, "iommu") || absl::StartsWith(word, "vfio") ||
        absl::StartsWith(word, "pci=")) {
      absl::StrAppend(&kept, kept.empty() ? "" : " ", word);
    }
  }
  return kept.empty() ? "none" : kept;
}

std::optional<fs::path> FunctionFolder(const CommonOptions& common) {
  const std::string address = DeviceName::Parse(common.device)->address;
  if (common.kind == DeviceName::Kind::kVfio) return internal::PciFolderOf(address, {});
  if (common.kind != DeviceName::Kind::kDevx) return std::nullopt;
  return fs::path("/sys/class/infiniband") / address / "device";
}

}  // namespace

std::string DescribeHost(const CommonOptions& common) {
  std::string text;
  const auto add = [&](absl::string_view name, const absl::AlphaNum& value) {
    absl::StrAppend(&text, name, ": ", value, "\n");
  };
  utsname system{};
  uname(&system);
  rlimit memlock{};
  getrlimit(RLIMIT_MEMLOCK, &memlock);
  add("wick", absl::StrCat(WICK_VERSION_MAJOR, ".", WICK_VERSION_MINOR, ".", WICK_VERSION_PATCH));
  add("device", common.device);
  add("distribution", LineOf("/etc/os-release", "PRETTY_NAME="));
  add("kernel", absl::StrCat(system.release, " ", system.machine));
  add("processor", LineOf("/proc/cpuinfo", "model name\t: "));
  add("page size", sysconf(_SC_PAGESIZE));
  add("root", geteuid() == 0 ? "yes" : "no");
  add("memlock limit", memlock.rlim_cur == RLIM_INFINITY ? "none" : absl::StrCat(memlock.rlim_cur));
  add("IOMMU arguments", IommuArguments());
  add("lockdown", LineOf("/sys/kernel/security/lockdown"));
  add("dma_entry_limit", LineOf("/sys/module/vfio_iommu_type1/parameters/dma_entry_limit"));
  const std::optional<fs::path> function = FunctionFolder(common);
  if (!function) return text;
  for (const char* file : {"vendor", "device", "subsystem_device", "revision", "numa_node",
                           "current_link_speed", "current_link_width", "iommu_group/type"}) {
    add(absl::StrCat("PCI ", file), LineOf(*function / file));
  }
  for (const char* link : {"driver", "iommu_group", "iommu"}) {
    const std::string target = internal::LinkTarget(*function / link);
    add(absl::StrCat("PCI ", link), target.empty() ? "none" : target);
  }
  return text;
}

}  // namespace wick::tool
