#include "wick/devices.h"

#include <cstdlib>
#include <map>
#include <mutex>

#include "absl/strings/str_format.h"
#include "wick/emu/virtual_host.h"
#include "wick/emulated_device.h"
#include "wick/internal/devices/emulator_settings.h"
#include "wick/internal/devices/named_functions.h"

namespace wick {
namespace {

absl::StatusOr<Device> OpenOnFabric(const emu::internal::FabricSeat& seat, emu::LinkType link,
                                    const emu::AdapterOptions& adapter,
                                    const emu::ReportSink& report, const DeviceOptions& options) {
  emu::internal::FabricWishes wishes;
  wishes.link = link;
  wishes.link_was_given = link == emu::LinkType::kRoce;
  wishes.is_asked_by_wick = false;
  WICK_ASSIGN_OR_RETURN(auto function, JoinFabric(seat, wishes, adapter, report));
  return Device::Open(std::move(function), options);
}

// Its one node has the lowest number, and so the first addresses, that no other such host has now.
std::shared_ptr<emu::VirtualHost> CreateLoneHost(emu::LinkType link,
                                                 const emu::ReportSink& report) {
  static std::mutex mutex;
  static std::map<uint32_t, std::weak_ptr<emu::VirtualHost>> hosts;
  const std::lock_guard guard(mutex);
  uint32_t node = 1;
  while (!hosts[node].expired()) ++node;
  auto host = emu::VirtualHost::Create({.link = link, .report = report}, {.first_node = node});
  hosts[node] = host;
  return host;
}

absl::StatusOr<Device> OpenEmulated(std::string_view text, const DeviceOptions& options,
                                    const EmulatorHooks& hooks) {
  WICK_ASSIGN_OR_RETURN(const auto settings, internal::EmulatorSettings::Parse(text));
  emu::AdapterOptions adapter = {.extension = hooks.extension, .transactions = hooks.transactions};
  if (settings.model) {
    WICK_ASSIGN_OR_RETURN(adapter.profile, emu::LoadProfile(*settings.model));
  }
  const auto link = settings.is_ethernet ? emu::LinkType::kRoce : emu::OwnLink(adapter.profile);
  if (settings.seat) return OpenOnFabric(*settings.seat, link, adapter, hooks.report, options);
  const auto host = CreateLoneHost(link, hooks.report);
  const uint32_t node = host->AddNode({adapter});
  if (settings.tap) WICK_RETURN_IF_ERROR(host->AttachTap(*settings.tap));
  WICK_ASSIGN_OR_RETURN(auto function, host->Open(node));
  WICK_ASSIGN_OR_RETURN(Device device, Device::Open(std::move(function), options));
  if (settings.capture) {
    WICK_ASSIGN_OR_RETURN(auto replay, emu::Replay::Open(*settings.capture, settings.replay));
    WICK_RETURN_IF_ERROR(device.WaitForPort().status());
    WICK_RETURN_IF_ERROR(host->Play(node, std::move(replay)));
  }
  return device;
}

}  // namespace

absl::StatusOr<DeviceName> DeviceName::Parse(std::string_view name) {
  if (name == "emu") return DeviceName{};
  for (const auto& [prefix, kind] :
       {std::pair<std::string_view, Kind>{"emu:", Kind::kEmulated},
        std::pair<std::string_view, Kind>{"vfio:", Kind::kVfio},
        std::pair<std::string_view, Kind>{"vfio-user:", Kind::kVfioUser},
        std::pair<std::string_view, Kind>{"devx:", Kind::kDevx}}) {
    if (name.starts_with(prefix) && name.size() > prefix.size()) {
      return DeviceName{kind, std::string(name.substr(prefix.size()))};
    }
  }
  if (const std::string_view first = name.substr(0, name.find(':'));
      internal::IsRegistered(first)) {
    return DeviceName{Kind::kRegistered,
                      std::string(name.substr(std::min(first.size() + 1, name.size()))),
                      std::string(first)};
  }
  return absl::InvalidArgumentError(absl::StrFormat(
      "'%s' is not a device name; give emu, vfio:ADDRESS (vfio:0000:03:00.0), devx:NAME "
      "(devx:mlx5_0) or vfio-user:SOCKET",
      name));
}

std::string DeviceName::Default() {
  const char* name = std::getenv("WICK_DEVICE");
  return name != nullptr && *name != '\0' ? name : "emu";
}

absl::StatusOr<Device> OpenDevice(std::string_view name, const DeviceOptions& options) {
  return OpenDevice(name, options, EmulatorHooks());
}

absl::StatusOr<Device> OpenDevice(std::string_view name, const DeviceOptions& options,
                                  const EmulatorHooks& hooks) {
  WICK_ASSIGN_OR_RETURN(const DeviceName parsed, DeviceName::Parse(name));
  if (parsed.kind == DeviceName::Kind::kEmulated)
    return OpenEmulated(parsed.address, options, hooks);
  if (hooks.extension || hooks.transactions) {
    return absl::InvalidArgumentError(absl::StrFormat(
        "%s is not emulated in this process, so it takes no extension and reports no transactions",
        name));
  }
  if (parsed.kind == DeviceName::Kind::kVfio) return Device::OpenVfio(parsed.address, options);
  if (parsed.kind == DeviceName::Kind::kDevx) return Device::OpenDevx(parsed.address, options);
  WICK_ASSIGN_OR_RETURN(auto function, internal::OpenNamedFunction(parsed, options));
  return Device::Open(std::move(function), options);
}

}  // namespace wick
