#include "wick/internal/shared_fabric/directory.h"

#include "absl/strings/str_format.h"

namespace wick::emu::internal {
namespace {

bool HasPlannedAddress(uint32_t nodes, uint32_t port_id) {
  return wick::internal::PortIdOfGid(wick::internal::PortGid(port_id), nodes) == port_id;
}

}  // namespace

absl::Status Directory::CheckPort(uint32_t port_id) const {
  const uint32_t node = wick::internal::NodeOfPortId(port_id);
  if (!HasPort(port_id)) {
    return absl::InvalidArgumentError(
        absl::StrFormat("there is no node %d; the fabric's nodes go from 1 to %d", node, nodes));
  }
  // Drivers and the router work an Ethernet port's address out for themselves.
  if (link == LinkType::kInfiniBand || HasPlannedAddress(nodes, port_id)) return absl::OkStatus();
  return absl::FailedPreconditionError(absl::StrFormat(
      "on an Ethernet fabric of %d nodes, there is no address for that port or virtual function "
      "of node %d; use its first port, or a fabric of up to %d nodes",
      nodes, node, wick::internal::kSharedNodes));
}

absl::StatusOr<Gid> Directory::AddressOf(uint32_t port_id) {
  if (HasPlannedAddress(nodes, port_id)) return wick::internal::PortGid(port_id);
  for (uint32_t spare = 0; spare < kSpares; ++spare) {
    uint32_t owner = 0;
    if (spare_owners[spare].compare_exchange_strong(owner, port_id) || owner == port_id)
      return NodeGid(kFirstSpare + spare);
  }
  return absl::ResourceExhaustedError(
      absl::StrFormat("the fabric has given all its %d spare addresses out", kSpares));
}

uint32_t Directory::PortIdAt(const Gid& address) const {
  const uint32_t spare = Ipv4Of(address) - Ipv4Of(NodeGid(kFirstSpare));
  return IsIpv4(address) && spare < kSpares ? spare_owners[spare].load()
                                            : wick::internal::PortIdOfGid(address, nodes);
}

std::map<std::string, uint64_t> Totals::ByName(const CableCounters& cable) const {
  std::map<std::string, uint64_t> all = {
      // Data is counted in units of four bytes.
      {"counters/port_xmit_data", (link.sent[0].octets + link.sent[1].octets) / 4},
      {"counters/port_rcv_data", (link.received[0].octets + link.received[1].octets) / 4},
      {"counters/port_xmit_packets", link.sent[0].packets + link.sent[1].packets},
      {"counters/port_rcv_packets", link.received[0].packets + link.received[1].packets},
      {"counters/unicast_xmit_packets", link.sent[0].packets},
      {"counters/unicast_rcv_packets", link.received[0].packets},
      {"counters/multicast_xmit_packets", link.sent[1].packets},
      {"counters/multicast_rcv_packets", link.received[1].packets},
      {"counters/port_xmit_discards", link.discarded},
      {"counters/port_rcv_errors", link.bad_frames + cable.dropped_packets},
      {"counters/symbol_error", cable.symbol_errors},
      {"counters/link_error_recovery", cable.recoveries},
      {"counters/link_downed", cable.link_downs},
      {"hw_counters/np_ecn_marked_roce_packets", congestion.marked},
      {"hw_counters/np_cnp_sent", congestion.sent},
      {"hw_counters/rp_cnp_handled", congestion.handled},
      {"hw_counters/rp_cnp_ignored", congestion.ignored},
      {"hw_counters/rx_write_requests", queues.writes},
      {"hw_counters/rx_read_requests", queues.reads},
      {"hw_counters/rx_atomic_requests", queues.atomics},
      {"hw_counters/out_of_buffer", queues.out_of_buffer},
      {"hw_counters/out_of_sequence", queues.out_of_sequence},
      {"hw_counters/duplicate_request", queues.duplicates},
      {"hw_counters/rnr_nak_retry_err", queues.rnr_naks},
      {"hw_counters/packet_seq_err", queues.sequence_naks},
      {"hw_counters/implied_nak_seq_err", queues.implied_naks},
      {"hw_counters/local_ack_timeout_err", queues.timeouts},
      {"hw_counters/req_cqe_error", queues.request_errors},
      {"hw_counters/req_cqe_flush_error", queues.request_flushes},
      {"hw_counters/req_remote_invalid_request", queues.remote_invalid},
      {"hw_counters/req_remote_access_errors", queues.remote_denied},
      {"hw_counters/resp_cqe_error", queues.receive_errors},
      {"hw_counters/resp_cqe_flush_error", queues.receive_flushes},
      {"hw_counters/resp_local_length_error", queues.receive_too_long},
      {"hw_counters/resp_remote_access_errors", queues.denied}};
  // What an adapter's own port never meets in the model.
  for (const char* name :
       {"VL15_dropped", "excessive_buffer_overrun_errors", "local_link_integrity_errors",
        "port_rcv_constraint_errors", "port_rcv_remote_physical_errors",
        "port_rcv_switch_relay_errors", "port_xmit_constraint_errors", "port_xmit_wait"}) {
    all[std::string("counters/") + name] = 0;
  }
  return all;
}

}  // namespace wick::emu::internal
