#include "kernel/counters.h"

#include <fcntl.h>

#include <filesystem>

#include "absl/strings/numbers.h"
#include "absl/strings/str_cat.h"
#include "absl/strings/str_split.h"
#include "kernel/hca.h"

namespace wick::shim {

void ReplaceWithCounter(Kernel& kernel, int fd) {
  const std::string path = std::filesystem::read_symlink(absl::StrCat("/proc/self/fd/", fd));
  // The path ends in mlx5_INDEX/ports/1/NAME.
  const std::pair<std::string, std::string> halves =
      absl::StrSplit(path.substr(path.rfind("/mlx5_") + 1), "/ports/1/");
  uint32_t index = 0;
  if (!path.starts_with(kernel.run.tree) ||
      !absl::SimpleAtoi(absl::StripPrefix(halves.first, "mlx5_"), &index) ||
      index >= kMaxAdapters) {
    return;
  }
  if (Hca* hca = kernel.FindHca(index)) hca->backend().PublishCounters();
  const std::string text =
      absl::StrCat(Backend::ReadCounters(kernel.run, index)[halves.second], "\n");
  const UniqueFd file = Check(wick::internal::MakeMemoryFile("wick-counter", 0));
  if (pwrite(file.get(), text.data(), text.size(), 0) < 0 ||
      dup3(file.get(), fd, fcntl(fd, F_GETFD) & FD_CLOEXEC ? O_CLOEXEC : 0) < 0) {
    Fail(errno);
  }
}

}  // namespace wick::shim
