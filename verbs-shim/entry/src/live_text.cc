#include "live_text.h"

#include <fcntl.h>
#include <sys/epoll.h>

#include <filesystem>

#include "absl/strings/match.h"
#include "absl/strings/str_cat.h"
#include "wick/internal/mad/agents.h"
#include "wick/internal/view/live_files.h"
#include "wick/internal/view/port_files.h"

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
std::optional<std::string> LiveText(Kernel& kernel, const AdapterView& view,
                                    const std::string& name) {
  Hca* hca = kernel.FindHca(view.index);
  if (hca != nullptr && absl::StrContains(name, "counters/")) hca->backend().PublishCounters();
  if (auto text = Check(ReadLiveFile(view, name))) return text;
  // A real adapter has one owner, so it is not opened just for this.
  if (hca == nullptr || hca->info().virtual_function) return std::nullopt;
  return AskAdapter(*hca, name.substr(PortFolder(view).size()));
}

// Linux lets a network device's carrier, speed and duplex be read only while it is up.
bool IsUnreadable(const AdapterView& view, absl::string_view name) {
  return absl::ConsumePrefix(&name, InterfaceFolder(view)) &&
         (name == "carrier" || name == "speed" || name == "duplex") &&
         Check(view.ReadLink()).set.is_down;
}

void Replace(int fd, const UniqueFd& file) {
  const int flags = fcntl(fd, F_GETFD) & FD_CLOEXEC ? O_CLOEXEC : 0;
  if (file.get() < 0 || dup3(file.get(), fd, flags) < 0) Fail(errno);
}

}  // namespace

void ReplaceWithLiveText(Kernel& kernel, int fd) {
  const std::string path = std::filesystem::read_symlink(absl::StrCat("/proc/thread-self/fd/", fd));
  std::optional<std::string> line;
  for (uint32_t i = 0; i < kernel.run.settings->adapter_count; ++i) {
    // Under --isolate the function's folder is also mounted in its real place.
    absl::string_view name = absl::StripPrefix(path, kernel.run.tree);
    const AdapterView view(kernel.run, i);
    // A bond shares its function's folder with its first port.
    if (absl::ConsumePrefix(&name, "/" + FunctionFolder(view.settings) + "/") &&
        (absl::StartsWith(name, PortFolder(view)) ||
         absl::StartsWith(name, InterfaceFolder(view)))) {
      // Reading an epoll descriptor fails with EINVAL, as reading such a file does.
      if (IsUnreadable(view, name)) return Replace(fd, UniqueFd(epoll_create1(EPOLL_CLOEXEC)));
      line = LiveText(kernel, view, std::string(name));
    }
  }
  if (!line) return;
  const std::string text = *line + "\n";
  const UniqueFd file = Check(wick::internal::MakeMemoryFile("wick-sysfs", 0));
  if (pwrite(file.get(), text.data(), text.size(), 0) < 0) Fail(errno);
  Replace(fd, file);
}

}  // namespace wick::shim
