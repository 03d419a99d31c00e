// wick info: identity, limits, port and health.
#include <nlohmann/json.hpp>

#include "absl/strings/str_format.h"
#include "absl/strings/str_replace.h"
#include "adapters.h"
#include "examination.h"
#include "wick/gid.h"
#include "wick/internal/workbench/commands.h"

namespace wick::tool {
namespace {

Json DescribePort(const PortInfo& port) {
  Json result = {{"link", port.ethernet ? "roce" : "ib"},
                 {"state", ToString(port.state)},
                 {"mtu", port.mtu},
                 {"gid", FormatGid(port.gid)}};
  if (port.ethernet) {
    result["mac"] = FormatMac(port.mac);
    result["ethernet_mtu"] = port.ethernet_mtu;
    result["roce"] = !port.roce_is_off;
  } else {
    result["lid"] = port.lid;
    result["sm_lid"] = port.manager_lid;
    result["pkey"] = absl::StrFormat("%#06x", port.pkey);
  }
  return result;
}

void Describe(const DeviceInfo& info, Json& result) {
  result["identity"] = {{"model", info.model},
                        {"emulated", info.emulated},
                        {"vendor_id", absl::StrFormat("%#06x", info.vendor_id)},
                        {"device_id", absl::StrFormat("%#06x", info.device_id)},
                        {"virtual_function", info.virtual_function},
                        {"firmware", info.firmware},
                        {"board_id", info.board_id},
                        {"node_guid", absl::StrFormat("%#018x", info.node_guid)}};
  result["capabilities"] = {{"max_qps", info.max_qps},
                            {"max_send_blocks", info.max_send_blocks},
                            {"max_receive_depth", info.max_receive_depth},
                            {"max_srq_depth", info.max_srq_depth},
                            {"max_cq_depth", info.max_cq_depth},
                            {"max_send_wqe_bytes", info.max_send_wqe_bytes},
                            {"max_read_depth", info.max_read_depth},
                            {"max_message_bytes", info.max_message_bytes},
                            {"atomics", info.atomics},
                            {"dc", info.dc},
                            {"clock_khz", info.clock_khz},
                            {"real_time_stamps", info.real_time_stamps},
                            {"blueflame", info.blueflame},
                            {"doorbells", info.doorbells},
                            {"paging", info.paging},
                            {"implicit_paging", info.implicit_paging},
                            {"tracks_remapping", info.tracks_remapping},
                            {"paging_notes", info.paging_notes}};
}

void Print(const Json& object, int indent) {
  for (const auto& [key, value] : object.items()) {
    const std::string label = std::string(indent, ' ') + absl::StrReplaceAll(key, {{"_", " "}});
    if (value.is_object()) {
      absl::PrintF("%s\n", label);
      Print(value, indent + 2);
    } else if (value.is_boolean()) {
      absl::PrintF("%-22s %s\n", label, value.get<bool>() ? "yes" : "no");
    } else {
      absl::PrintF("%-22s %s\n", label,
                   value.is_string() ? value.get<std::string>() : value.dump());
    }
  }
}

absl::Status DescribeCard(Adapters& adapters, const CommonOptions& common, Json& json) {
  const OpenCard& card = *adapters.card();
  json["ports"] = common.emulator.profile.ports;
  if (card.bond) {
    json["bond"] = {
        {"mode", common.emulator.cards.bond == BondMode::kHashed ? "hashed" : "active-backup"},
        {"port_for_affinity_1", card.bond->PortFor(1)},
        {"port_for_affinity_2", card.bond->PortFor(2)}};
  }
  for (uint32_t i = 0; card.virtual_functions && i < card.virtual_functions->count(); ++i) {
    WICK_ASSIGN_OR_RETURN(const VirtualFunctionSettings function, card.virtual_functions->Query(i));
    Json& entry = json["virtual_functions"][std::to_string(i)];
    entry["guid"] = absl::StrFormat("%#018x", function.guid.value_or(0));
    if (function.mac) entry["mac"] = FormatMac(*function.mac);
  }
  if (common.emulator.profile.ports == 1 || card.virtual_functions) return absl::OkStatus();
  WICK_ASSIGN_OR_RETURN(const Device second, card.bond ? card.ports[1].Share() : adapters.Open({}));
  WICK_ASSIGN_OR_RETURN(const PortInfo port, second.WaitForPort());
  json["second_port"] = DescribePort(port);
  return absl::OkStatus();
}

absl::Status Examine(Adapters& adapters, const CommonOptions& common, const InfoOptions& options,
                     Json& result) {
  const auto on_failure = [&](std::string_view stage) {
    result["failed_stage"] = stage;
    if (adapters.function() != nullptr) DescribeInitSegment(*adapters.function(), result);
  };
  WICK_ASSIGN_OR_RETURN(const Device device,
                        adapters.Open({.boot_timeout = absl::Seconds(options.boot_seconds),
                                       .on_failed_stage = on_failure}));
  Describe(device.info(), result);
  // No register holds a profile's name, so the driver cannot know it.
  std::optional<std::string> profile;
  if (common.kind == DeviceName::Kind::kEmulated)
    result["identity"]["profile"] = profile.emplace(common.emulator.profile.name);
  // A port that has just been switched on needs a moment, unless the kernel has had it all along.
  if (common.kind != DeviceName::Kind::kDevx) device.WaitForPort(absl::Seconds(3)).IgnoreError();
  const absl::StatusOr<PortInfo> port = device.QueryPort();
  if (port.ok()) result["port"] = DescribePort(*port);
  if (port.ok()) result["physical"] = DescribePhysicalLayer(device, port->ethernet);
  if (adapters.card() != nullptr)
    WICK_RETURN_IF_ERROR(DescribeCard(adapters, common, result["card"]));
  absl::Status health = device.Progress();
  result["health"] = health.ok() ? "good" : std::string(health.message());
  health.Update(port.status());
  if (health.ok() && options.save_profile)
    return SaveProfile(device, *options.save_profile, profile);
  return health;
}

}  // namespace

absl::Status RunInfo(const CommonOptions& common, const InfoOptions& options, Json& result) {
  WICK_ASSIGN_OR_RETURN(const auto adapters, Adapters::Create(common));
  absl::Status status = Examine(*adapters, common, options, result);
  if (!common.json && (result.contains("identity") || result.contains("init_segment"))) {
    Json shown = result;
    shown.erase("ok");
    shown.erase("unhonoured");
    Print(shown, 0);
  }
  status.Update(adapters->Finish());
  return status;
}

}  // namespace wick::tool
