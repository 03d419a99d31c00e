// Commands that describe and set up the port, and that read counters.
#include "firmware/ethernet_commands.h"
#include "firmware/management_agent.h"
#include "firmware/registers.h"
#include "firmware/switch_commands.h"
#include "wick/gid.h"

namespace wick::emu::internal {
namespace {

using namespace fw;

constexpr u16 kWholeTable = 0xffff;
using mad::kSoftwareCapabilities;

template <class Command>
void RequireOwnPort(const Command& in) {
  RequireParameter(!in.other_vport(), "the model answers that only for the function's own vport");
  RequireAtMost("port_num", in.port_num(), kOwnPort);
}

void RequireLink(const Firmware& firmware, LinkType link) {
  RequireParameter(firmware.core.config.link == link, "it needs an %s port",
                   link == LinkType::kRoce ? "Ethernet" : "InfiniBand");
}

void Manage(Firmware& firmware, const MadIfc& in, MadIfc::Reply& out, Call&) {
  RequireLink(firmware, LinkType::kInfiniBand);
  RequireParameter(in.port() == kOwnPort, "port is %d, but the function has only port 1",
                   in.port());
  constexpr u16 kIgnoresKey = 1;
  const auto request = std::bit_cast<mad::Mad>(in.mad());
  Port& port = firmware.port;
  const auto answer = port.is_attached() ? port.AskAgent(request, (in.op_mod() & kIgnoresKey) == 0)
                                         : AnswerManagement(request, firmware.core.card(), port);
  RequireParameter(answer.has_value(),
                   "the M_Key or CC_Key is wrong, or the datagram takes no answer");
  out.set_response_mad_packet(std::bit_cast<ByteArray<mad::kBytes>>(answer.value_or(request)));
}

void GetHcaVport(Firmware& firmware, const QueryHcaVportContext& in,
                 QueryHcaVportContext::Reply& out, Call&) {
  RequireAtMost("port_num", in.port_num(), kOwnPort);
  RequireLink(firmware, LinkType::kInfiniBand);
  const Port& port = PortNamedBy(firmware, in);
  const bool is_virtual =
      &port != &firmware.port || firmware.core.config.options.profile.virtual_function;
  const mad::PortInfo link = port.DescribeLink();
  out.set_hca_vport_context(HcaVportContext()
                                .set_has_smi(!is_virtual)
                                .set_grh_required(is_virtual)
                                .set_port_physical_state(port.physical_state())
                                .set_port_state(port.state())
                                .set_vport_state(port.state())
                                .set_system_image_guid(firmware.core.card().system_image_guid())
                                .set_port_guid(port.guid())
                                .set_node_guid(port.node_guid())
                                .set_lmc(port.lmc())
                                .set_cap_mask1(link.capability_mask() | port.capability_mask)
                                .set_cap_mask2(link.capability_mask2())
                                .set_cap_mask1_field_select(kSoftwareCapabilities)
                                .set_lid(port.lid())
                                .set_sm_lid(port.manager_lid())
                                .set_subnet_timeout(kSubnetTimeout)
                                .set_qkey_violation_counter(port.counters.qkey_violations)
                                .set_pkey_violation_counter(port.counters.pkey_violations));
}

void ChangeHcaVport(Firmware& firmware, const ModifyHcaVportContext& in,
                    ModifyHcaVportContext::Reply&, Call&) {
  RequireLink(firmware, LinkType::kInfiniBand);
  if (in.other_vport()) return ChangeOtherHcaVport(firmware, in);
  RequireOwnPort(in);
  const u32 select = in.hca_vport_context().cap_mask1_field_select();
  RequireParameter((select & ~kSoftwareCapabilities) == 0,
                   "cap_mask1_field_select %#x names bits that software may not change", select);
  u32& mask = firmware.port.capability_mask;
  mask = (mask & ~select) | (in.hca_vport_context().cap_mask1() & select);
  firmware.port.Sync();
}

// Appends one entry of a table, or all of them. Gives how many.
template <class Entry>
u16 AppendEntries(Call& call, u16 index, u32 size, Entry entry) {
  const bool all = index == kWholeTable;
  Require(all || index < size, CommandStatus::kBadIndex, "index %d is outside a table of %d", index,
          size);
  for (u32 i = all ? 0 : index; i < (all ? size : index + 1U); ++i) call.AppendToReply(entry(i));
  return all ? size : 1;
}

void GetGid(Firmware& firmware, const QueryHcaVportGid& in, QueryHcaVportGid::Reply& out,
            Call& call) {
  RequireOwnPort(in);
  RequireLink(firmware, LinkType::kInfiniBand);
  out.set_gids_num(AppendEntries(call, in.gid_index(), kGidTableSize,
                                 [&](u32 index) { return firmware.port.GidAt(index); }));
}

void GetPkey(Firmware& firmware, const QueryHcaVportPkey& in, QueryHcaVportPkey::Reply&,
             Call& call) {
  RequireOwnPort(in);
  AppendEntries(call, in.pkey_index(), kPkeyTableSize,
                [&](u32 index) { return Be32(firmware.port.PkeyAt(index)); });
}

void GetVportState(Firmware& firmware, const QueryVportState& in, QueryVportState::Reply& out,
                   Call&) {
  out.set_admin_state(1).set_state(PortNamedBy(firmware, in).state() == PortState::kActive ? 1 : 0);
}

void GetNicVport(Firmware& firmware, const QueryNicVportContext& in,
                 QueryNicVportContext::Reply& out, Call&) {
  const Port& port = PortNamedBy(firmware, in);
  out.set_nic_vport_context(
      NicVportContext()
          .set_roce_en(port.vport->roce_enabled)
          .set_min_wqe_inline_mode(port.is_ethernet() ? firmware.nic->inline_mode() : 0)
          .set_mtu(port.vport->mtu)
          .set_system_image_guid(firmware.core.card().system_image_guid())
          .set_port_guid(port.guid())
          .set_node_guid(port.node_guid())
          .set_permanent_address(port.mac()));
}

void ChangeNicVport(Firmware& firmware, const ModifyNicVportContext& in,
                    ModifyNicVportContext::Reply&, Call& call) {
  RequireLink(firmware, LinkType::kRoce);
  if (in.other_vport() && in.vport_number() != 0) return ChangeOtherNicVport(firmware, in);
  const NicVportContext context = in.nic_vport_context();
  const NicVportSelect select = in.field_select();
  if (select.mtu()) RequireAtMost("mtu", context.mtu(), kMaxEthernetMtu);
  if (select.addresses_list()) {
    const GeneralCaps& caps = firmware.caps.general;
    const u8 type = context.allowed_list_type();
    RequireAtMost("allowed_list_type", type, kVlanList);
    RequireAtMost("allowed_list_size", context.allowed_list_size(),
                  1U << (type == kUnicastList     ? caps.log_max_current_uc_list()
                         : type == kMulticastList ? caps.log_max_current_mc_list()
                                                  : caps.log_max_vlan_list()));
    std::vector<Mac> addresses(context.allowed_list_size());
    for (Mac& address : addresses) address = call.TakeItem<MacEntry>().mac_addr();
    if (type == kUnicastList) NicOf(firmware).unicast_addresses = std::move(addresses);
  }
  if (select.mtu()) firmware.vport.mtu = context.mtu();
  if (select.roce_en()) firmware.vport.roce_enabled = context.roce_en();
}

template <class Command>
void ChangeL2Entry(Firmware& firmware, const Command& in, typename Command::Reply&, Call&) {
  const u32 log_size = firmware.caps.general.log_max_l2_table();
  Require(log_size != 0, CommandStatus::kBadOpcode, "the function has no L2 table");
  Require(!firmware.core.config.options.profile.virtual_function, CommandStatus::kBadOpcode,
          "only the manager of the embedded switch may write the L2 table");
  Require(in.table_index() >> log_size == 0, CommandStatus::kBadIndex, "table_index is too large");
}

void SetAddress(Firmware& firmware, const SetRoceAddress& in, SetRoceAddress::Reply&, Call&) {
  const RoceAddress address = in.roce_address();
  if (const Gid gid = address.source_l3_address(); gid != Gid{}) {
    const auto version = static_cast<u8>(address.roce_version());
    Require(version < 8 && (firmware.caps.roce.roce_version() >> version & 1) != 0,
            {CommandStatus::kBadParameter, syndrome::kRoceVersionUnsupported},
            "roce_version %d is not offered", version);
    Require((address.source_mac()[0] & 1) == 0,
            {CommandStatus::kBadParameter, syndrome::kMulticastSourceMac},
            "the source MAC %s is a multicast address", FormatMac(address.source_mac()));
    RequireParameter(address.roce_version() == RoceVersion::kV1 ||
                         IsIpv4(gid) == (address.roce_l3_type() == RoceL3::kIpv4),
                     "roce_l3_type does not fit the address %s", FormatGid(gid));
    RequireParameter(
        address.roce_version() == RoceVersion::kV1 ||
            (firmware.caps.roce.l3_type() & (IsIpv4(gid) ? kRoceIpv4 : kRoceIpv6)) != 0,
        "l3_type does not offer that version of IP");
  }
  firmware.vport.SetRoceAddress(in.roce_address_index(), address);
}

void GetAddress(Firmware& firmware, const QueryRoceAddress& in, QueryRoceAddress::Reply& out,
                Call&) {
  if (const RoceAddress* address = firmware.vport.RoceAddressAt(in.roce_address_index())) {
    out.set_roce_address(*address);
  }
}

void GetTraffic(Firmware& firmware, const QueryVportCounter& in, QueryVportCounter::Reply& out,
                Call&) {
  RequireOwnPort(in);
  // A bond's RDMA is all the first function's, whichever port it passes.
  const Card& card = firmware.core.card();
  const bool has_bond = card.bond().is_active && firmware.core.config.port == 0;
  const Vport::Counters other = has_bond ? card.port(1).vport->counters : Vport::Counters();
  Vport::Counters& own = firmware.vport.counters;
  const auto read = [&](Vport::Traffic total, const Vport::Traffic& more, Vport::Traffic& cleared) {
    total.packets += more.packets;
    total.octets += more.octets;
    return TrafficSinceCleared(in.clear(), total, cleared);
  };
  out.set_received_ib_unicast(
         read(own.received[0], other.received[0], own.received_when_cleared[0]))
      .set_received_ib_multicast(
          read(own.received[1], other.received[1], own.received_when_cleared[1]))
      .set_transmitted_ib_unicast(read(own.sent[0], other.sent[0], own.sent_when_cleared[0]))
      .set_transmitted_ib_multicast(read(own.sent[1], other.sent[1], own.sent_when_cleared[1]));
  if (firmware.nic != nullptr) AddEthernetTraffic(*firmware.nic, in.clear(), out);
}

void NewCounters(Firmware& firmware, const AllocQCounter&, AllocQCounter::Reply& out, Call& call) {
  out.set_counter_set_id(
      call.Add(firmware.engine.objects.counter_sets, std::make_unique<Object>()).number);
  firmware.engine.queue_counters[out.counter_set_id()] = {};
}

void FreeCounters(Firmware& firmware, const DeallocQCounter& in, DeallocQCounter::Reply&,
                  Call& call) {
  call.Destroy(firmware.engine.objects.counter_sets, in.counter_set_id());
}

void GetCounters(Firmware& firmware, const QueryQCounter& in, QueryQCounter::Reply& out,
                 Call& call) {
  call.Find(firmware.engine.objects.counter_sets, in.counter_set_id());
  QueueCounters& counters = firmware.engine.queue_counters[in.counter_set_id()];
  out.set_rx_write_requests(counters.writes)
      .set_rx_read_requests(counters.reads)
      .set_rx_atomic_requests(counters.atomics)
      .set_out_of_buffer(counters.out_of_buffer)
      .set_out_of_sequence(counters.out_of_sequence)
      .set_duplicate_request(counters.duplicates)
      .set_rnr_nak_retry_err(counters.rnr_naks)
      .set_packet_seq_err(counters.sequence_naks)
      .set_implied_nak_seq_err(counters.implied_naks)
      .set_local_ack_timeout_err(counters.timeouts)
      .set_resp_local_length_error(counters.receive_too_long)
      .set_resp_cqe_error(counters.receive_errors)
      .set_req_cqe_error(counters.request_errors)
      .set_req_remote_invalid_request(counters.remote_invalid)
      .set_req_remote_access_errors(counters.remote_denied)
      .set_resp_remote_access_errors(counters.denied)
      .set_resp_cqe_flush_error(counters.receive_flushes)
      .set_req_cqe_flush_error(counters.request_flushes);
  if (in.clear()) counters = {};
}

constexpr Handler kPortHandlers[] = {
    Handle<AccessRegister, AccessOneRegister>(When::kOnceEnabled),
    Handle<MadIfc, Manage>(),
    Handle<QueryHcaVportContext, GetHcaVport>(),
    Handle<ModifyHcaVportContext, ChangeHcaVport>(),
    Handle<QueryHcaVportGid, GetGid>(),
    Handle<QueryHcaVportPkey, GetPkey>(),
    Handle<QueryVportState, GetVportState>(),
    Handle<QueryNicVportContext, GetNicVport>(),
    Handle<ModifyNicVportContext, ChangeNicVport>(),
    Handle<SetL2TableEntry, ChangeL2Entry<SetL2TableEntry>>(),
    Handle<DeleteL2TableEntry, ChangeL2Entry<DeleteL2TableEntry>>(),
    Handle<SetRoceAddress, SetAddress>(),
    Handle<QueryRoceAddress, GetAddress>(),
    Handle<QueryVportCounter, GetTraffic>(),
    Handle<AllocQCounter, NewCounters>(),
    Handle<DeallocQCounter, FreeCounters>(),
    Handle<QueryQCounter, GetCounters>(),
};

}  // namespace

std::span<const Handler> PortHandlers() { return kPortHandlers; }

}  // namespace wick::emu::internal
