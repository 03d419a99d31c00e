#include "kernel_cache.h"

#include "absl/strings/match.h"
#include "absl/strings/str_format.h"
#include "absl/strings/str_split.h"
#include "absl/strings/strip.h"
#include "wick/fw/layout.h"
#include "wick/internal/os/process.h"
#include "wick/status_macros.h"

namespace wick::tool {
namespace {

constexpr char kUncompressedName[] = "vmlinux";

fs::path IndexIn(const fs::path& folder, const Kernel& kernel) {
  return folder / "lib/modules" / kernel.release;
}

bool IsFilled(const fs::path& folder, const Kernel& kernel) {
  return access((IndexIn(folder, kernel) / "modules.dep.bin").c_str(), R_OK) == 0;
}

// Empty if the user has no cache.
fs::path CacheFolderFor(const Kernel& kernel, const Programs& programs) {
  const char* cache = getenv("XDG_CACHE_HOME");
  const char* home = getenv("HOME");
  fs::path root;
  if (cache != nullptr && *cache == '/') {
    root = cache;
  } else if (home != nullptr && *home == '/') {
    root = fs::path(home) / ".cache";
  } else {
    return {};
  }
  std::error_code error;
  const auto changed = [&](const fs::path& path) {
    return fs::last_write_time(path, error).time_since_epoch().count();
  };
  const std::string identity =
      absl::StrFormat("%s %d %d %d %d", kernel.modules.string(), fs::file_size(kernel.image, error),
                      changed(kernel.image), changed(kernel.modules), programs.xz.empty());
  return fs::weakly_canonical(root, error) / "wick" /
         absl::StrFormat("%s-%016x", kernel.release, std::hash<std::string>()(identity));
}

// The compressed kernel inside a bzImage, found as the x86 boot protocol describes.
std::optional<std::string_view> PayloadOf(std::string_view image) {
  constexpr size_t kSetupSectors = 0x1f1, kMagic = 0x202, kOffset = 0x248, kLength = 0x24c;
  constexpr size_t kSectorBytes = 512, kTrailingSizeBytes = 4;
  if (image.size() < kLength + 4 || image.substr(kMagic, 4) != "HdrS") return std::nullopt;
  const auto* bytes = reinterpret_cast<const uint8_t*>(image.data());
  const size_t start =
      (bytes[kSetupSectors] + 1) * kSectorBytes + fw::Load<uint32_t>(bytes + kOffset);
  const size_t length = fw::Load<uint32_t>(bytes + kLength);
  if (length < kTrailingSizeBytes || start + length > image.size()) return std::nullopt;
  return image.substr(start, length - kTrailingSizeBytes);
}

// Writes nothing for a kernel that QEMU cannot enter directly, or that is not packed with xz.
absl::Status Uncompress(const Kernel& kernel, const Programs& programs, const fs::path& folder) {
  WICK_ASSIGN_OR_RETURN(const std::string image, internal::ReadFile(kernel.image));
  const std::optional<std::string_view> payload = PayloadOf(image);
  if (!payload) {
    return absl::InvalidArgumentError(
        kernel.image.string() +
        " is not a whole x86 kernel; unpack the package again with: dpkg -x linux-image-*.deb DIR");
  }
  if (programs.xz.empty() ||
      !absl::StrContains(internal::ReadFile(kernel.config).value_or(""), "\nCONFIG_PVH=y")) {
    return absl::OkStatus();
  }
  const auto uncompressed = internal::OutputOf({programs.xz, "--decompress"}, *payload);
  return uncompressed.ok() ? internal::WriteFile(folder / kUncompressedName, *uncompressed)
                           : absl::OkStatus();
}

// depmod writes beside the modules, so it is shown them through links.
absl::Status IndexModules(const Kernel& kernel, const Programs& programs, const fs::path& folder) {
  const fs::path index = IndexIn(folder, kernel);
  std::error_code error;
  fs::create_directories(index, error);
  for (const char* name :
       {"kernel", "updates", "modules.order", "modules.builtin", "modules.builtin.modinfo"}) {
    if (error || access((kernel.modules / name).c_str(), F_OK) != 0) continue;
    fs::create_symlink(kernel.modules / name, index / name, error);
  }
  if (error) return absl::ErrnoToStatus(error.value(), "cannot fill " + index.string());
  return internal::OutputOf({programs.depmod, "-b", folder, kernel.release}).status();
}

absl::Status Fill(const Kernel& kernel, const Programs& programs, const fs::path& folder) {
  WICK_RETURN_IF_ERROR(Uncompress(kernel, programs, folder));
  return IndexModules(kernel, programs, folder);
}

// Fills a scratch folder and renames it, so that launchers running at once see all or nothing.
void TryToFillCache(const Kernel& kernel, const Programs& programs, const fs::path& folder) {
  std::error_code ignored;
  fs::create_directories(folder.parent_path(), ignored);
  const auto scratch = internal::ScratchFolder::CreateIn(folder.parent_path());
  if (!scratch.ok() || !Fill(kernel, programs, scratch->path()).ok()) return;
  fs::rename(scratch->path(), folder, ignored);
}

}  // namespace

absl::StatusOr<KernelCache> KernelCache::Open(const Kernel& kernel, const Programs& programs) {
  if (const fs::path cached = CacheFolderFor(kernel, programs); !cached.empty()) {
    if (!IsFilled(cached, kernel)) TryToFillCache(kernel, programs, cached);
    if (IsFilled(cached, kernel)) return KernelCache(kernel, programs.modprobe, cached);
  }
  WICK_ASSIGN_OR_RETURN(internal::ScratchFolder temporary,
                        internal::ScratchFolder::CreateTemporary());
  const fs::path folder = temporary.path();
  WICK_RETURN_IF_ERROR(Fill(kernel, programs, folder));
  return KernelCache(kernel, programs.modprobe, folder, std::move(temporary));
}

fs::path KernelCache::boot_image() const {
  const fs::path uncompressed = folder_ / kUncompressedName;
  return access(uncompressed.c_str(), R_OK) == 0 ? uncompressed : kernel_.image;
}

fs::path KernelCache::module_index() const { return IndexIn(folder_, kernel_); }

absl::StatusOr<std::vector<fs::path>> KernelCache::ModuleFiles(
    const std::vector<std::string>& names) const {
  std::vector<std::string> arguments = {modprobe_, "--config=/dev/null", "--dirname",
                                        folder_,   "--set-version",      kernel_.release,
                                        "--all",   "--show-depends"};
  arguments.insert(arguments.end(), names.begin(), names.end());
  const absl::StatusOr<std::string> plan = internal::OutputOf(arguments);
  if (!plan.ok()) {
    return absl::NotFoundError(absl::StrFormat(
        "kernel %s lacks a module that the guest needs; pass --kernel with an unpacked Debian "
        "linux-image package other than the cloud one (%s)",
        kernel_.release, plan.status().message()));
  }
  const std::string prefix = "insmod " + module_index().string() + "/";
  std::vector<fs::path> files;
  for (absl::string_view line : absl::StrSplit(*plan, '\n')) {
    if (!absl::ConsumePrefix(&line, prefix)) continue;
    // Options from the host's own kernel command line may follow the name.
    files.push_back(kernel_.modules / std::string(line.substr(0, line.find(' '))));
  }
  return files;
}

}  // namespace wick::tool
