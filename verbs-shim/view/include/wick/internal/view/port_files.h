// What the launcher and the stand-in kernel both know of a port: when it is ready, and its files.
#pragma once

#include <map>

#include "absl/strings/numbers.h"
#include "absl/strings/str_format.h"
#include "absl/strings/strip.h"
#include "wick/driver/device.h"
#include "wick/mad.h"

namespace wick::shim {

// A port that stays in Init will do, since the program may be its subnet manager.
inline absl::StatusOr<PortInfo> WaitForLink(const Device& device) {
  absl::StatusOr<PortInfo> port = device.WaitForPort(absl::Seconds(device.info().emulated ? 0 : 3));
  if (!port.ok()) port = device.QueryPort();
  return port.ok() && !port->ethernet && port->state != fw::PortState::kDown ? port
                                                                             : device.WaitForPort();
}

// As sysfs writes GUIDs and GIDs.
inline std::string InGroups(Bytes bytes) {
  std::string text;
  for (size_t i = 0; i < bytes.size(); i += 2) {
    text += absl::StrFormat("%s%02x%02x", i == 0 ? "" : ":", bytes[i], bytes[i + 1]);
  }
  return text;
}

// Nothing unless the path under the port's folder is a P_Key's.
inline std::optional<uint32_t> PkeyIndexOf(absl::string_view name) {
  uint32_t index = 0;
  if (absl::ConsumePrefix(&name, "pkeys/") && absl::SimpleAtoi(name, &index)) return index;
  return std::nullopt;
}

inline std::string RateText(internal::mad::LinkRate rate) {
  return absl::StrFormat("%g Gb/sec (%dX %s)", rate.signal_gbps(), rate.width,
                         internal::mad::LinkRate::kSpeedNames[rate.speed]);
}

// The texts of the sysfs files that describe a port, by their paths under the port's folder.
inline std::map<std::string, std::string> PortFiles(const internal::mad::PortInfo& port,
                                                    uint64_t guid) {
  using absl::StrFormat;
  constexpr uint32_t kHasConnectionManager = 1 << 16;
  constexpr const char* kStates[] = {"NOP", "DOWN", "INIT", "ARMED", "ACTIVE"};
  constexpr const char* kPhysicalStates[] = {
      "<unknown>",         "Sleep",   "Polling", "Disabled", "PortConfigurationTraining", "LinkUp",
      "LinkErrorRecovery", "Phy Test"};
  const auto state = static_cast<size_t>(port.state());
  return {
      {"state", StrFormat("%d: %s", state, kStates[state % std::size(kStates)])},
      {"phys_state",
       StrFormat("%d: %s", port.physical_state(), kPhysicalStates[port.physical_state() % 8])},
      {"rate", RateText(internal::mad::LinkRate::Of(port))},
      {"cap_mask", StrFormat("0x%08x", port.capability_mask() | kHasConnectionManager)},
      {"lid", StrFormat("0x%x", port.lid())},
      {"lid_mask_count", std::to_string(port.lmc())},
      {"sm_lid", StrFormat("0x%x", port.manager_lid())},
      {"sm_sl", std::to_string(port.manager_sl())},
      {"gids/0", InGroups(fw::AsBytes(std::array{fw::Be64(port.gid_prefix()), fw::Be64(guid)}))}};
}

}  // namespace wick::shim
