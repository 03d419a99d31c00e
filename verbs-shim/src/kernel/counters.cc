#include "kernel/counters.h"

#include <fcntl.h>

#include <filesystem>

#include "absl/strings/match.h"
#include "absl/strings/numbers.h"
#include "absl/strings/str_cat.h"
#include "absl/strings/str_split.h"
#include "mad/agents.h"
#include "port_files.h"

namespace wick::shim {
namespace {

std::optional<std::string> AskAdapter(const Hca& hca, const std::string& name) {
  const auto ask = [&](mad::Attribute attribute, uint32_t modifier) {
    return AskOwnPort(hca, mad::Mad()
                               .set_base_version(1)
                               .set_management_class(mad::kLidRouted)
                               .set_class_version(1)
                               .set_method(mad::kGet)
                               .set_attribute(attribute)
                               .set_modifier(modifier))
        .data();
  };
  if (const std::optional<uint32_t> key = PkeyIndexOf(name)) {
    const auto block = std::bit_cast<std::array<uint16_t, 32>>(ask(mad::kPkeyTable, *key / 32));
    return absl::StrFormat("0x%04x", fw::Be16(block[*key % 32]));
  }
  return PortFiles(std::bit_cast<mad::PortInfo>(ask(mad::kPortInfo, 1)),
                   mad::Recast<mad::NodeInfo>(ask(mad::kNodeInfo, 0)).port_guid())[name];
}

// Nothing if the file should stay as it was when the run began.
std::optional<std::string> TextOfPortFile(Kernel& kernel, uint32_t index, const std::string& name) {
  if (auto text = Backend::ReadPortFile(kernel.run, index, name)) return text;
  Hca* hca = kernel.FindHca(index);
  if (absl::StrContains(name, "counters/")) {
    if (hca != nullptr) hca->backend().PublishCounters();
    return absl::StrCat(Backend::ReadCounters(kernel.run, index)[name]);
  }
  // A real adapter has one owner, so it is not opened just for this.
  return hca != nullptr && !hca->info().virtual_function ? AskAdapter(*hca, name) : std::nullopt;
}

}  // namespace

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
  const std::optional<std::string> line = TextOfPortFile(kernel, index, halves.second);
  if (!line) return;
  const std::string text = *line + "\n";
  const UniqueFd file = Check(wick::internal::MakeMemoryFile("wick-counter", 0));
  if (pwrite(file.get(), text.data(), text.size(), 0) < 0 ||
      dup3(file.get(), fd, fcntl(fd, F_GETFD) & FD_CLOEXEC ? O_CLOEXEC : 0) < 0) {
    Fail(errno);
  }
}

}  // namespace wick::shim
