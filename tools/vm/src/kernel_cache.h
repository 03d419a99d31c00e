// What is worked out from a kernel package once and kept in the user's cache: the module index,
// which a package lacks, and the kernel uncompressed, which saves emulating the decompressor.
#pragma once

#include <optional>
#include <string>
#include <vector>

#include "kernel.h"
#include "programs.h"

namespace wick::tool {

class KernelCache {
 public:
  // Falls back on a temporary folder, which lasts as long as this object.
  static absl::StatusOr<KernelCache> Open(const Kernel& kernel, const Programs& programs);

  const Kernel& kernel() const { return kernel_; }
  fs::path boot_image() const;
  // The folder that holds modules.dep.
  fs::path module_index() const;
  // The files of these modules and of all that they need, in loading order. Some may repeat.
  absl::StatusOr<std::vector<fs::path>> ModuleFiles(const std::vector<std::string>& names) const;

 private:
  KernelCache(Kernel kernel, fs::path modprobe, fs::path folder,
              std::optional<internal::ScratchFolder> temporary = std::nullopt)
      : kernel_(std::move(kernel)),
        modprobe_(std::move(modprobe)),
        folder_(std::move(folder)),
        temporary_(std::move(temporary)) {}

  Kernel kernel_;
  fs::path modprobe_;
  fs::path folder_;
  std::optional<internal::ScratchFolder> temporary_;
};

}  // namespace wick::tool
