#include "vm/kernel.h"

#include <cstring>
#include <optional>

#include "absl/strings/str_cat.h"

namespace wick::tool {
namespace {

constexpr char kHowToGetOne[] =
    "run: apt-get download $(apt-cache depends linux-image-amd64 | grep -om1 "
    "'linux-image-[0-9].*') && dpkg -x linux-image-*.deb kernel, then pass --kernel kernel";

std::optional<Kernel> KernelOf(const fs::path& root, const fs::path& image) {
  constexpr std::string_view kPrefix = "vmlinuz-";
  const std::string name = image.filename();
  if (!name.starts_with(kPrefix) || access(image.c_str(), R_OK) != 0) return std::nullopt;
  const std::string release = name.substr(kPrefix.size());
  for (const char* parent : {"lib/modules", "usr/lib/modules"}) {
    std::error_code error;
    const fs::path modules = fs::canonical(root / parent / release, error);
    if (error || !fs::is_directory(modules / "kernel", error)) continue;
    return Kernel{release, fs::canonical(image, error), modules, root / "boot/config-" += release};
  }
  return std::nullopt;
}

std::optional<Kernel> NewestUnder(const fs::path& root) {
  std::optional<Kernel> newest;
  std::error_code error;
  for (const fs::directory_entry& entry : fs::directory_iterator(root / "boot", error)) {
    const std::optional<Kernel> kernel = KernelOf(root, entry.path());
    if (kernel && (!newest || strverscmp(kernel->release.c_str(), newest->release.c_str()) > 0)) {
      newest = kernel;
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
      chosen, " is not an unpacked kernel package: it has no readable boot/vmlinuz-RELEASE with ",
      "lib/modules/RELEASE; ", kHowToGetOne));
}

}  // namespace wick::tool
