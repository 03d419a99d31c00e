#include "timed/marker.h"

#include "wick/internal/wire/congestion_marks.h"

namespace wick::emu::internal {
namespace {

double ChanceOfFecn(const PortMarking& marking, u64 queued, bool is_victim, const Packet& packet) {
  constexpr u32 kSteps = 16, kBlockBytes = 64;
  const bool is_congested = marking.threshold != 0 && (!is_victim || marking.marks_as_victim) &&
                            queued * kSteps > u64{kSteps - marking.threshold} * kLaneBufferBytes;
  return is_congested && packet.size >= marking.packet_size * kBlockBytes
             ? 1.0 / (marking.marking_rate + 1)
             : 0;
}

}  // namespace

double Marker::ChanceOfEcn(const SubnetPort& port, u64 queued) const {
  if (!options_.congestion_control) return 0;
  const double length = static_cast<double>(queued) * 25 / LinkRate::Of(port.info).data_gbps();
  if (length <= options_.ecn_min_bytes) return 0;
  if (length >= options_.ecn_max_bytes) return 1;
  return options_.ecn_probability * (length - options_.ecn_min_bytes) /
         (options_.ecn_max_bytes - options_.ecn_min_bytes);
}

void Marker::Consider(u32 index, u64 queued, bool is_victim, Packet& packet) {
  SubnetPort& port = subnet_.ports[index];
  const double chance = LinkOf(packet.framing) == LinkType::kRoce
                            ? ChanceOfEcn(port, queued)
                            : ChanceOfFecn(port.marking, queued, is_victim, packet);
  if (chance > 0 && random_.Chance(chance) && MarkCongested(packet)) ++port[Tally::kMarks];
}

void EnableCongestionControl(const Subnet& subnet) {
  // The pause grows from a quarter of a packet's time to 283 packets' time.
  constexpr u16 kQuarters = 2 << 14;
  CongestionTables tables = {
      .port_control = 0, .control_map = 0xffff, .levels = {}, .last_index = 0, .delays = {}};
  tables.levels.fill({.timer = 8, .increase = 1, .trigger_threshold = 0, .least_index = 0});
  tables.last_index = tables.delays.size() - 1;
  for (u32 i = 0; i < tables.delays.size(); ++i) tables.delays[i] = kQuarters | (i + i * i / 16);

  for (u32 index = 0; index < subnet.ports.size(); ++index) {
    SubnetPort& port = subnet.ports[index];
    if (port.peer == kNoPort) continue;
    if (!subnet.IsSwitch(index)) {
      subnet.Throttling(index) = tables;
      continue;
    }
    // An adapter never marks, so the port that faces it must, even if the adapter holds it back.
    port.marking = {.threshold = 8,
                    .packet_size = 4,
                    .marking_rate = 0,
                    .marks_as_victim = !subnet.IsSwitch(port.peer)};
  }
}

}  // namespace wick::emu::internal
