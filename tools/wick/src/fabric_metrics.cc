// wick fabric status --format prometheus.
#include <nlohmann/json.hpp>

#include "absl/strings/str_format.h"
#include "absl/strings/str_replace.h"
#include "fabric_commands.h"
#include "wick/internal/shared_fabric/fabric_memory.h"
#include "wick/status_macros.h"

namespace wick::tool {
namespace {

using emu::internal::Tally;

// Ethernet has no waits, and the fabric does not know the rate of the adapter at its end.
struct PortReading {
  std::string labels;
  bool is_up, is_active;
  std::optional<emu::LinkRate> rate;
  uint64_t sent_bytes, received_bytes, sent_packets, received_packets;
  uint64_t wait_nanos, discards, relay_errors, receive_errors;
  emu::CableCounters cable;
  int degrees;
};

struct Metric {
  const char *name, *help;
  std::optional<double> (*value)(const PortReading&);
};

#define WICK_METRIC(name, help, expression)                                                 \
  {                                                                                         \
    name, help, [](const PortReading& port) -> std::optional<double> { return expression; } \
  }

// A name that ends in _total is a counter's.
constexpr Metric kMetrics[] = {
    WICK_METRIC("up", "Whether the link has trained.", port.is_up),
    WICK_METRIC("active", "Whether the port carries data.", port.is_active),
    WICK_METRIC("lanes", "The width that the link has trained at.",
                port.rate ? std::optional(port.rate->width) : std::nullopt),
    WICK_METRIC("rate_bytes_per_second", "The signalling rate of the link.",
                port.rate ? std::optional(port.rate->signal_gbps() * 1e9 / 8) : std::nullopt),
    WICK_METRIC("module_temperature_celsius", "The temperature of the port's module.",
                port.degrees),
    WICK_METRIC("transmit_bytes_total", "PortXmitData, in bytes.", port.sent_bytes),
    WICK_METRIC("receive_bytes_total", "PortRcvData, in bytes.", port.received_bytes),
    WICK_METRIC("transmit_packets_total", "PortXmitPkts.", port.sent_packets),
    WICK_METRIC("receive_packets_total", "PortRcvPkts.", port.received_packets),
    WICK_METRIC("transmit_wait_seconds_total", "PortXmitWait, in seconds.", port.wait_nanos / 1e9),
    WICK_METRIC("transmit_discards_total", "PortXmitDiscards.", port.discards),
    WICK_METRIC("receive_errors_total", "PortRcvErrors.", port.receive_errors),
    WICK_METRIC("relay_errors_total", "PortRcvSwitchRelayErrors.", port.relay_errors),
    WICK_METRIC("symbol_errors_total", "SymbolErrorCounter.", port.cable.symbol_errors),
    WICK_METRIC("fec_corrected_blocks_total", "Blocks that FEC has mended.",
                port.cable.corrected_blocks),
    WICK_METRIC("fec_uncorrected_blocks_total", "Blocks that FEC could not mend.",
                port.cable.uncorrected_blocks),
    WICK_METRIC("link_recoveries_total", "LinkErrorRecoveryCounter.", port.cable.recoveries),
    WICK_METRIC("link_downs_total", "LinkDownedCounter.", port.cable.link_downs)};

#undef WICK_METRIC

std::string Labels(const std::string& fabric, const std::string& node, bool is_switch,
                   uint32_t port) {
  // A topology's names may hold any bytes, and a label must be UTF-8.
  const std::string sound =
      Json::parse(Json(node).dump(-1, ' ', false, Json::error_handler_t::replace));
  return absl::StrFormat(
      R"(fabric="%s",node="%s",kind="%s",port="%d")", fabric,
      absl::StrReplaceAll(sound, {{"\\", "\\\\"}, {"\"", "\\\""}, {"\n", "\\n"}}),
      is_switch ? "switch" : "adapter", port);
}

PortReading ReadSubnetPort(std::string labels, const emu::internal::Subnet& subnet,
                           uint32_t index) {
  emu::internal::SubnetPort& port = subnet.ports[index];
  return {std::move(labels),
          subnet.IsUp(index),
          port.info.state() == fw::PortState::kActive,
          emu::LinkRate::Of(port.info),
          port[Tally::kSentOctets],
          port[Tally::kReceivedOctets],
          port[Tally::kSentUnicast] + port[Tally::kSentMulticast],
          port[Tally::kReceivedUnicast] + port[Tally::kReceivedMulticast],
          port[Tally::kSendWait],
          port[Tally::kDiscards],
          port[Tally::kRelayErrors],
          port[Tally::kReceiveErrors],
          port.physical.counters(),
          port.physical.degrees()};
}

absl::StatusOr<PortReading> ReadEthernetPort(std::string labels, const SharedFabric& fabric,
                                             uint32_t port_id,
                                             const emu::internal::PhysicalLayer& cable) {
  using Traffic = emu::internal::LinkCounters::Traffic;
  const auto sum = [](std::span<const Traffic> rdma, std::span<const Traffic> frames) {
    Traffic total;
    for (const auto kinds : {rdma, frames}) {
      for (const Traffic& each : kinds)
        total = {total.packets + each.packets, total.octets + each.octets};
    }
    return total;
  };
  WICK_ASSIGN_OR_RETURN(const auto count, fabric.service().Call(message::Count{port_id, 0, true}));
  const emu::internal::LinkCounters& link = count.totals.link;
  const Traffic sent = sum(link.sent, link.frames_sent),
                received = sum(link.received, link.frames_received);
  return PortReading{std::move(labels),
                     cable.can_train(),
                     cable.can_train(),
                     std::nullopt,
                     sent.octets,
                     received.octets,
                     sent.packets,
                     received.packets,
                     0,
                     link.discarded,
                     0,
                     link.bad_frames + cable.counters().dropped_packets,
                     cable.counters(),
                     cable.degrees()};
}

absl::Status ReadTopology(const std::string& name, const SharedFabric& fabric,
                          const emu::internal::FabricMemory& memory,
                          std::vector<PortReading>& ports) {
  const emu::internal::Subnet& subnet = *memory.subnet();
  for (uint32_t index = 0; index < subnet.ports.size(); ++index) {
    if (subnet.ports[index].peer == emu::internal::kNoPort) continue;
    std::string labels =
        Labels(name, subnet.NodeAt(index).name, subnet.IsSwitch(index), subnet.ports[index].number);
    // An Ethernet adapter keeps its own counters, once anything has run on it.
    const uint32_t port_id = memory.is_ethernet() ? subnet.PortIdOf(index) : 0;
    if (memory.directory().HasJoined(internal::NodeOfPortId(port_id))) {
      WICK_ASSIGN_OR_RETURN(
          ports.emplace_back(),
          ReadEthernetPort(std::move(labels), fabric, port_id, memory.CableOf(port_id)));
      continue;
    }
    ports.push_back(ReadSubnetPort(std::move(labels), subnet, index));
    if (memory.is_ethernet()) ports.back().rate.reset();
  }
  return absl::OkStatus();
}

absl::Status ReadFabric(const std::string& name, std::vector<PortReading>& ports) {
  WICK_ASSIGN_OR_RETURN(const SharedFabric fabric, SharedFabric::Find(name));
  WICK_ASSIGN_OR_RETURN(const auto memory, emu::internal::FabricMemory::Map(fabric.service()));
  if (memory->subnet() != nullptr) return ReadTopology(name, fabric, *memory, ports);
  for (uint32_t node = 1; node <= memory->directory().nodes; ++node) {
    for (uint32_t index = 0; index < internal::kMaxPortsOfNode; ++index) {
      const uint32_t port_id = internal::PortId(node, index);
      const emu::internal::Station& station = memory->directory().StationOf(port_id);
      // A node's ports come into use from its first on.
      if (!station.was_used) break;
      std::string labels = Labels(name, absl::StrFormat("node%d", node), false, index + 1);
      WICK_ASSIGN_OR_RETURN(ports.emplace_back(),
                            ReadEthernetPort(std::move(labels), fabric, port_id, station.cable));
    }
  }
  return absl::OkStatus();
}

}  // namespace

absl::Status RunFabricMetrics(const std::optional<std::string>& name, bool json, Json& result) {
  WICK_ASSIGN_OR_RETURN(const std::vector<std::string> names,
                        name ? std::vector{*name} : SharedFabric::Names());
  std::vector<PortReading> ports;
  for (const std::string& each : names) {
    const absl::Status read = ReadFabric(each, ports);
    // One that was only listed may have left since.
    if (name || !(absl::IsNotFound(read) || absl::IsUnavailable(read))) WICK_RETURN_IF_ERROR(read);
  }
  std::string text;
  for (const Metric& metric : kMetrics) {
    absl::StrAppendFormat(&text, "# HELP wick_port_%1$s %2$s\n# TYPE wick_port_%1$s %3$s\n",
                          metric.name, metric.help,
                          std::string_view(metric.name).ends_with("_total") ? "counter" : "gauge");
    for (const PortReading& port : ports) {
      if (const std::optional<double> value = metric.value(port)) {
        absl::StrAppendFormat(&text, "wick_port_%s{%s} %.16g\n", metric.name, port.labels, *value);
      }
    }
  }
  result["metrics"] = text;
  if (!json) absl::PrintF("%s", text);
  return absl::OkStatus();
}

}  // namespace wick::tool
