#include "presence.h"

#include "absl/strings/str_cat.h"
#include "wick/internal/run/run.h"
#include "wick/internal/view/adapter_view.h"
#include "wick/status_macros.h"

namespace wick::tool {
namespace {

using absl::StrCat;

// The entries by which programs find an adapter. It may lack some.
std::vector<fs::path> EntriesOf(const shim::AdapterView& view) {
  const shim::Settings::Adapter& adapter = view.settings;
  std::vector<fs::path> entries = {
      StrCat("sys/class/net/", adapter.interface),
      StrCat("sys/bus/pci/devices/", adapter.pci_address),
      StrCat("sys/bus/pci/drivers/", shim::kDriverName, "/", adapter.pci_address)};
  if (!view.has_device()) return entries;
  entries.emplace_back(StrCat("sys/class/infiniband/", adapter.name));
  for (const auto& [kind, in_class] :
       {std::pair("uverbs", "verbs"), {"umad", "mad"}, {"issm", "mad"}}) {
    entries.emplace_back(StrCat("sys/class/infiniband_", in_class, "/", kind, view.index));
    entries.emplace_back(StrCat("dev/infiniband/", kind, view.index));
  }
  return entries;
}

}  // namespace

absl::Status ShowPresentCards(const fs::path& tree, const shim::Settings& settings) {
  for (uint32_t i = 0; i < settings.adapter_count; ++i) {
    const shim::AdapterView view(settings, i, tree.parent_path());
    const bool is_present = view.IsPresent();
    for (const fs::path& entry : EntriesOf(view)) {
      const fs::path shown = tree / entry, hidden = tree / "removed" / entry;
      std::error_code error;
      if (!is_present) fs::create_directories(hidden.parent_path(), error);
      is_present ? fs::rename(hidden, shown, error) : fs::rename(shown, hidden, error);
      if (error && error != std::errc::no_such_file_or_directory) {
        return absl::ErrnoToStatus(error.value(), "cannot move " + shown.string());
      }
    }
  }
  return absl::OkStatus();
}

absl::Status ShowPresentCards(const fs::path& fabric_folder) {
  std::error_code ignored;
  for (const fs::directory_entry& entry : fs::directory_iterator(fabric_folder, ignored)) {
    // Only a run's tree has a settings file, and a tree may go with its run at any time.
    const absl::StatusOr<std::string> bytes =
        internal::ReadFile(entry.path() / shim::kSettingsFile);
    if (!bytes.ok() || bytes->size() != sizeof(shim::Settings)) continue;
    WICK_RETURN_IF_ERROR(ShowPresentCards(entry.path(), fw::Load<shim::Settings>(bytes->data())));
  }
  return absl::OkStatus();
}

}  // namespace wick::tool
