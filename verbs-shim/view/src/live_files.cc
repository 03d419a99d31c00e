#include "wick/internal/view/live_files.h"

#include "absl/strings/match.h"
#include "absl/strings/str_cat.h"
#include "absl/strings/str_join.h"
#include "wick/internal/view/gid_table.h"
#include "wick/internal/view/port_files.h"
#include "wick/status_macros.h"

namespace wick::shim {
namespace {

using absl::StrCat;

FileTexts Under(const std::string& folder, const FileTexts& files) {
  FileTexts moved;
  for (const auto& [name, text] : files) moved[folder + name] = text;
  return moved;
}

std::string PkeyText(emu::internal::Subnet& subnet, const AdapterView& view, uint32_t index) {
  return absl::StrFormat(
      "0x%04x", subnet.Pkeys(subnet.PortOf(view.settings.port_id))[index % kInfiniBandPkeys]);
}

absl::StatusOr<FileTexts> StateFiles(const AdapterView& view) {
  if (view.run.has_real_adapter() || !view.has_device()) return FileTexts{};
  WICK_ASSIGN_OR_RETURN(const internal::mad::PortInfo port, view.ReadPort());
  FileTexts files = PortFiles(port, fw::Be64(fw::Load<uint64_t>(&view.settings.found.gid[8])));
  if (view.settings.is_ethernet) {
    WICK_ASSIGN_OR_RETURN(internal::mad::LinkRate rate, view.ReadRate());
    // Linux gives an Ethernet link that is down as four lanes of QDR.
    if (port.state() == fw::PortState::kDown) rate = {.width = 4, .speed = 2};
    files = {
        {"state", files["state"]}, {"phys_state", files["phys_state"]}, {"rate", RateText(rate)}};
  }
  return Under(PortFolder(view), files);
}

absl::StatusOr<FileTexts> CounterFiles(const AdapterView& view) {
  if (!view.has_device()) return FileTexts{};
  WICK_ASSIGN_OR_RETURN(const emu::internal::Totals totals, view.ReadCounters());
  WICK_ASSIGN_OR_RETURN(const emu::internal::PhysicalLayer* cable, view.Cable());
  FileTexts files;
  for (const auto& [name, count] : totals.ByName(cable->counters())) files[name] = StrCat(count);
  return Under(PortFolder(view), files);
}

absl::StatusOr<FileTexts> InterfaceFiles(const AdapterView& view) {
  WICK_ASSIGN_OR_RETURN(const Interface interface, view.ReadInterface());
  WICK_ASSIGN_OR_RETURN(const uint32_t speed, view.ReadSpeed());
  const bool has_carrier = (interface.flags & IFF_RUNNING) != 0;
  FileTexts files = {{"address", HardwareAddress({interface.address, interface.address_size})},
                     {"carrier", has_carrier ? "1" : "0"},
                     {"duplex", has_carrier ? "full" : "unknown"},
                     {"flags", absl::StrFormat("%#x", interface.flags & ~(IFF_RUNNING | kLowerUp))},
                     {"mtu", StrCat(interface.mtu)},
                     {"operstate", has_carrier ? "up" : "down"},
                     {"speed", has_carrier ? StrCat(speed) : "-1"}};
  if (view.settings.is_bond()) {
    WICK_ASSIGN_OR_RETURN(const LinkState link, view.ReadLink());
    const bool has_active =
        has_carrier && view.settings.role == Settings::Adapter::Role::kActiveBackupBond;
    files["bonding/mii_status"] = has_carrier ? "up" : "down";
    files["bonding/active_slave"] =
        has_active ? view.run.adapters[view.settings.first_child + link.active_port].interface : "";
  }
  return Under(InterfaceFolder(view), files);
}

}  // namespace

// Each bus is a root of its own, which is how programs tell that two cards are far apart.
std::string FunctionFolder(const Settings::Adapter& adapter) {
  const std::string address = adapter.pci_address;
  return StrCat("sys/devices/pci", address.substr(0, address.rfind(':')), "/", address);
}

std::string PortFolder(const AdapterView& view) {
  return StrCat("infiniband/", view.settings.name, "/ports/1/");
}

std::string InterfaceFolder(const AdapterView& view) {
  return StrCat("net/", view.settings.interface, "/");
}

std::string HardwareAddress(Bytes address) {
  return absl::StrJoin(address, ":", [](std::string* out, uint8_t byte) {
    absl::StrAppendFormat(out, "%02x", byte);
  });
}

absl::StatusOr<FileTexts> ReadLiveFiles(const AdapterView& view) {
  FileTexts all;
  for (const auto read : {StateFiles, CounterFiles, InterfaceFiles}) {
    WICK_ASSIGN_OR_RETURN(FileTexts files, read(view));
    all.merge(files);
  }
  WICK_ASSIGN_OR_RETURN(emu::internal::Subnet* const subnet, view.Subnet());
  for (uint32_t i = 0; subnet != nullptr && i < kInfiniBandPkeys; ++i) {
    all[StrCat(PortFolder(view), "pkeys/", i)] = PkeyText(*subnet, view, i);
  }
  return all;
}

absl::StatusOr<std::optional<std::string>> ReadLiveFile(const AdapterView& view,
                                                        const std::string& name) {
  if (const auto key = PkeyIndexOf(absl::StripPrefix(name, PortFolder(view)))) {
    WICK_ASSIGN_OR_RETURN(emu::internal::Subnet* const subnet, view.Subnet());
    return subnet != nullptr ? std::optional(PkeyText(*subnet, view, *key)) : std::nullopt;
  }
  const auto read = name.starts_with(InterfaceFolder(view)) ? InterfaceFiles
                    : absl::StrContains(name, "counters/")  ? CounterFiles
                                                            : StateFiles;
  WICK_ASSIGN_OR_RETURN(const FileTexts files, read(view));
  const auto found = files.find(name);
  return found != files.end() ? std::optional(found->second) : std::nullopt;
}

}  // namespace wick::shim
