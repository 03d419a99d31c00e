// The counters of an Ethernet port.
#include "firmware/ethernet_commands.h"
#include "wick/internet.h"

namespace wick::emu::internal {
namespace {

// All that crossed the cable one way, RoCE and FCS included.
Vport::Traffic OnCable(const Nic::Counters::ByKind& frames, std::span<const Vport::Traffic> roce) {
  Vport::Traffic total;
  for (const std::span<const Vport::Traffic> part :
       {std::span<const Vport::Traffic>(frames), roce}) {
    for (const Vport::Traffic& each : part) {
      total.packets += each.packets;
      total.octets += each.octets + each.packets * wick::internal::kFcsBytes;
    }
  }
  return total;
}

}  // namespace

fw::EthernetPpcnt ReadEthernetCounters(const Firmware& firmware, fw::EthernetPpcnt asked) {
  using enum Nic::Counters::Kind;
  const Nic::Counters& frames = NicOf(firmware).counters;
  const Vport::Counters& roce = firmware.vport.counters;
  const Vport::Traffic sent = OnCable(frames.sent, roce.sent);
  const Vport::Traffic received = OnCable(frames.received, roce.received);
  switch (asked.grp()) {
    case fw::kIeee8023Group:
      return asked.set_ieee_802_3(
          fw::Ieee8023Counters()
              .set_a_frames_transmitted_ok(sent.packets)
              .set_a_octets_transmitted_ok(sent.octets)
              .set_a_frames_received_ok(received.packets)
              .set_a_octets_received_ok(received.octets)
              .set_a_multicast_frames_xmitted_ok(frames.sent[kMulticast].packets +
                                                 roce.sent[1].packets)
              .set_a_multicast_frames_received_ok(frames.received[kMulticast].packets +
                                                  roce.received[1].packets)
              .set_a_broadcast_frames_xmitted_ok(frames.sent[kBroadcast].packets)
              .set_a_broadcast_frames_received_ok(frames.received[kBroadcast].packets)
              .set_a_frame_check_sequence_errors(firmware.core.counters.bad_frames +
                                                 firmware.port.cable().dropped_packets())
              .set_a_symbol_error_during_carrier(firmware.port.cable().symbol_errors())
              .set_a_frame_too_long_errors(frames.too_long));
    case fw::kRfc2863Group:
      return asked.set_rfc_2863(
          fw::Rfc2863Counters()
              .set_if_out_discards(frames.sent_while_down + firmware.core.counters.discarded)
              .set_if_out_errors(frames.too_long_to_send));
    case fw::kRfc2819Group:
      return asked.set_rfc_2819(fw::Rfc2819Counters()
                                    .set_ether_stats_undersize_pkts(frames.runts)
                                    .set_ether_stats_oversize_pkts(frames.too_long));
    // Pauses are not frames in the model, and only its switches count them.
    case fw::kPerPriorityGroup: return asked.set_ieee_802_3({});
    default: Refuse(CommandStatus::kBadParameter, "the model lacks counter group %#x", asked.grp());
  }
}

fw::TrafficCounter TrafficSinceCleared(bool clear, const Vport::Traffic& total,
                                       Vport::Traffic& cleared) {
  const auto value = fw::TrafficCounter()
                         .set_packets(total.packets - cleared.packets)
                         .set_octets(total.octets - cleared.octets);
  if (clear) cleared = total;
  return value;
}

void AddEthernetTraffic(Nic& nic, bool clear, fw::QueryVportCounter::Reply& reply) {
  using enum Nic::Counters::Kind;
  Nic::Counters& counters = nic.counters;
  const auto read = [&](Nic::Counters::Kind kind, bool sent) {
    Vport::Traffic total = (sent ? counters.sent : counters.received)[kind];
    total.packets += counters.looped[kind].packets;
    total.octets += counters.looped[kind].octets;
    return TrafficSinceCleared(
        clear, total, (sent ? counters.sent_when_cleared : counters.received_when_cleared)[kind]);
  };
  reply.set_received_eth_unicast(read(kUnicast, false))
      .set_received_eth_multicast(read(kMulticast, false))
      .set_received_eth_broadcast(read(kBroadcast, false))
      .set_transmitted_eth_unicast(read(kUnicast, true))
      .set_transmitted_eth_multicast(read(kMulticast, true))
      .set_transmitted_eth_broadcast(read(kBroadcast, true));
}

}  // namespace wick::emu::internal
