#include "wick/devices.h"

#include <cstdlib>

#include "absl/strings/str_format.h"
#include "wick/emu/virtual_host.h"

namespace wick {

absl::StatusOr<DeviceName> DeviceName::Parse(std::string_view name) {
  if (name == "emu") return DeviceName{};
  for (const auto& [prefix, kind] : {std::pair<std::string_view, Kind>{"vfio:", Kind::kVfio},
                                     std::pair<std::string_view, Kind>{"devx:", Kind::kDevx}}) {
    if (name.starts_with(prefix) && name.size() > prefix.size()) {
      return DeviceName{kind, std::string(name.substr(prefix.size()))};
    }
  }
  return absl::InvalidArgumentError(absl::StrFormat(
      "'%s' is not a device name; give emu, vfio:ADDRESS (vfio:0000:03:00.0) or devx:NAME "
      "(devx:mlx5_0)",
      name));
}

std::string DeviceName::Default() {
  const char* name = std::getenv("WICK_DEVICE");
  return name != nullptr && *name != '\0' ? name : "emu";
}

absl::StatusOr<Device> OpenDevice(std::string_view name, const DeviceOptions& options) {
  WICK_ASSIGN_OR_RETURN(const DeviceName parsed, DeviceName::Parse(name));
  if (parsed.kind == DeviceName::Kind::kVfio) return Device::OpenVfio(parsed.address, options);
  if (parsed.kind == DeviceName::Kind::kDevx) return Device::OpenDevx(parsed.address, options);
  const auto host = emu::VirtualHost::Create({.report = emu::PrintReport});
  WICK_ASSIGN_OR_RETURN(auto function, host->Open(host->AddNode()));
  return Device::Open(std::move(function), options);
}

}  // namespace wick
