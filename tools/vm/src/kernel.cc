#include "kernel.h"

#include <cstring>
#include <optional>

#include "absl/strings/str_cat.h"

namespace wick::tool {
namespace {

constexpr char kHowToGetOne[] =
    "run: apt-get download $(apt-cache depends --recurse --important linux-image-amd64 | grep -E "
    "'^linux-(image|binary|modules|base)-[0-9]') && for p in linux-*.deb; do dpkg -x $p kernel; "
    "done, then pass --kernel kernel";

// Debian keeps the kernel in boot/, or in its newer packages beside the modules.
std::optional<Kernel> KernelOf(const fs::path& root, const fs::path& module_folder) {
  std::error_code error;
  const std::string release = module_folder.filename();
  const fs::path modules = fs::canonical(module_folder, error);
  if (error || !fs::is_directory(modules / "kernel", error)) return std::nullopt;
  const auto find = [&](const std::string& name) {
    const fs::path in_boot = root / "boot" / (name + "-" + release);
    return access(in_boot.c_str(), R_OK) == 0 ? in_boot : modules / name;
  };
  const fs::path image = fs::canonical(find("vmlinuz"), error);
  if (error || access(image.c_str(), R_OK) != 0) return std::nullopt;
  return Kernel{release, image, modules, find("config")};
}

std::optional<Kernel> NewestUnder(const fs::path& root) {
  std::optional<Kernel> newest;
  std::error_code error;
  for (const char* parent : {"lib/modules", "usr/lib/modules"}) {
    for (const fs::directory_entry& entry : fs::directory_iterator(root / parent, error)) {
      const std::optional<Kernel> kernel = KernelOf(root, entry.path());
      if (kernel && (!newest || strverscmp(kernel->release.c_str(), newest->release.c_str()) > 0)) {
        newest = kernel;
      }
    }
  }
  return newest;
}

}  // namespace

absl::StatusOr<Kernel> FindKernel(const std::string& folder) {
  const char* from_environment = getenv("WICK_KERNEL");
  const std::string chosen = folder.empty() && from_environment ? from_environment : folder;
  if (auto kernel = NewestUnder(chosen.empty() ? "/" : chosen)) return *std::move(kernel);
  if (chosen.empty()) {
    return absl::NotFoundError(absl::StrCat("no kernel for the guest was found; ", kHowToGetOne));
  }
  return absl::NotFoundError(absl::StrCat(
      chosen, " is not an unpacked kernel package: it needs modules in [usr/]lib/modules/RELEASE, ",
      "and a readable vmlinuz there or boot/vmlinuz-RELEASE; ", kHowToGetOne));
}

}  // namespace wick::tool
