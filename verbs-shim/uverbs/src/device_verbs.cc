// Verbs that set a context up, and that describe the device and its port.
#include <rdma/mlx5_user_ioctl_verbs.h>

#include <thread>

#include "absl/strings/numbers.h"
#include "absl/strings/str_split.h"
#include "wick/internal/net/link_rate.h"
#include "wick/internal/uverbs/clock_pages.h"
#include "wick/internal/uverbs/raw_packet.h"
#include "wick/internal/uverbs/verbs_adapter.h"
#include "wick/internal/view/device_flags.h"
#include "wick/link_modes.h"

namespace wick::shim {
namespace {

constexpr uint64_t kCoreSupport = IB_UVERBS_CORE_SUPPORT_OPTIONAL_MR_ACCESS;

void GetContext(Request& request) {
  const auto wanted =
      request.DriverIn<mlx5_ib_alloc_ucontext_req_v2>(sizeof(mlx5_ib_alloc_ucontext_req));
  Require(!request.context.description, "the descriptor has a context already");
  Require((wanted.flags & ~MLX5_IB_ALLOC_UCTX_DEVX) == 0 && wanted.comp_mask == 0, EOPNOTSUPP,
          "Wick lacks a feature that the context asks for");
  Require((wanted.lib_caps & MLX5_LIB_CAP_DYN_UAR) != 0 && wanted.max_cqe_version != 0, EOPNOTSUPP,
          "libmlx5 is too old to use dynamic UARs and CQE version 1");
  request.OutPart(UVERBS_ATTR_GET_CONTEXT_NUM_COMP_VECTORS, fw::AsBytes(CompletionVectors()));
  request.OutPart(UVERBS_ATTR_GET_CONTEXT_CORE_SUPPORT, fw::AsBytes(kCoreSupport));
  const mlx5_ib_alloc_ucontext_resp description = DescribeContext(request.hca);
  request.DriverOut(description);
  if (wanted.flags & MLX5_IB_ALLOC_UCTX_DEVX) request.context.EnableDevx();
  request.context.description = description;
}

void QueryContext(Request& request) {
  request.OutPart(UVERBS_ATTR_QUERY_CONTEXT_NUM_COMP_VECTORS, fw::AsBytes(CompletionVectors()));
  request.OutPart(UVERBS_ATTR_QUERY_CONTEXT_CORE_SUPPORT, fw::AsBytes(kCoreSupport));
  request.OutPart(MLX5_IB_ATTR_QUERY_CONTEXT_RESP_UCTX, fw::AsBytes(*request.context.description));
}

void NewAsyncFile(Request& request) {
  UniqueFd theirs;
  const auto file = std::make_shared<EventFile>(EventFile::Kind::kAsync, theirs);
  request.SetValue(UVERBS_ATTR_ASYNC_EVENT_ALLOC_FD_HANDLE, theirs.get());
  if (!request.context.default_events) request.context.default_events = file;
  std::erase_if(request.hca.async_files, std::mem_fn(&std::weak_ptr<EventFile>::expired));
  request.hca.async_files.push_back(file);
  request.hca.kernel.Install(file, std::move(theirs));
}

void NewUar(Request& request) {
  Require(request.In<uint64_t>(MLX5_IB_ATTR_UAR_OBJ_ALLOC_TYPE) <= MLX5_IB_UAPI_UAR_ALLOC_TYPE_NC,
          EOPNOTSUPP, "Wick lacks that type of UAR");
  const std::shared_ptr<Uar> uar = request.context.NewUar();
  request.SetValue(MLX5_IB_ATTR_UAR_OBJ_ALLOC_HANDLE, request.Add(uar));
  request.Out(MLX5_IB_ATTR_UAR_OBJ_ALLOC_MMAP_OFFSET, Context::OffsetOf(*uar));
  request.Out(MLX5_IB_ATTR_UAR_OBJ_ALLOC_MMAP_LENGTH, fw::kPageSize);
  request.Out(MLX5_IB_ATTR_UAR_OBJ_ALLOC_PAGE_ID, uar->page.index());
}

// Queues that are left keep the page until they go.
void FreeUar(Request& request) {
  request.ObjectIn<Uar>(MLX5_IB_ATTR_UAR_OBJ_DESTROY_HANDLE);
  request.context.Remove(request.Value(MLX5_IB_ATTR_UAR_OBJ_DESTROY_HANDLE));
}

uint64_t FirmwareNumber(const std::string& version) {
  uint64_t number = 0;
  for (const absl::string_view part : absl::StrSplit(version, '.')) {
    uint32_t value = 0;
    number = number << 16 | (absl::SimpleAtoi(part, &value) ? value : 0);
  }
  return number;
}

void QueryDevice(Request& request, const ib_uverbs_query_device&,
                 ib_uverbs_query_device_resp& out) {
  constexpr uint32_t kVendorOui = 0x2c9, kLongestRead = 512;
  const DeviceInfo& info = request.hca.info();
  const fw::GeneralCaps& caps = request.hca.caps();
  out.fw_ver = FirmwareNumber(info.firmware);
  out.node_guid = fw::Be64(info.node_guid);
  out.sys_image_guid = fw::Be64(request.hca.port.settings.system_image_guid);
  out.max_mr_size = ~uint64_t{0};
  out.page_size_cap = ~uint64_t{0} << caps.log_pg_sz();
  out.vendor_id = kVendorOui;
  out.vendor_part_id = info.device_id;
  out.max_qp = 1U << caps.log_max_qp();
  out.max_qp_wr = 1U << caps.log_max_qp_sz();
  out.device_cap_flags = DeviceFlags(caps);
  // A control segment and a remote address come first.
  out.max_sge = out.max_sge_rd = kLongestRead / fw::kSegmentBytes - 2;
  out.max_cq = 1U << caps.log_max_cq();
  out.max_cqe = info.max_cq_depth;
  out.max_mr = out.max_mw = 1U << caps.log_max_mkey();
  out.max_pd = 1U << caps.log_max_pd();
  out.max_qp_rd_atom = 1U << caps.log_max_ra_req_qp();
  out.max_qp_init_rd_atom = 1U << caps.log_max_ra_res_qp();
  out.max_res_rd_atom = out.max_qp_rd_atom * out.max_qp;
  out.atomic_cap =
      info.atomics && !info.atomic_results_big_endian ? IBV_ATOMIC_HCA : IBV_ATOMIC_NONE;
  out.max_mcast_grp = 1U << caps.log_max_mcg();
  out.max_mcast_qp_attach = caps.max_qp_mcg();
  out.max_total_mcast_qp_attach = out.max_mcast_grp * out.max_mcast_qp_attach;
  out.max_ah = INT32_MAX;
  out.max_srq = 1U << caps.log_max_srq();
  out.max_srq_wr = info.max_srq_depth;
  out.max_srq_sge = caps.max_wqe_sz_rq() / fw::kSegmentBytes - 1;
  out.max_pkeys = kInfiniBandPkeys;
  out.local_ca_ack_delay = caps.local_ca_ack_delay();
  out.phys_port_cnt = 1;
  // Querying the device is how a program that has made no CQ gets a fresh clock page.
  VerbsOf(request.hca).clock.Update();
}

void DescribePaging(const Hca& hca, ib_uverbs_ex_query_device_resp& out) {
  const fw::PagingCaps& caps = hca.hardware.paging_caps;
  // In the order of the verbs' bits.
  const auto bits = [](std::initializer_list<bool> operations) {
    uint32_t mask = 0, bit = 0;
    for (const bool has : operations) mask |= (has ? 1U : 0U) << bit++;
    return mask;
  };
  out.odp_caps.general_caps = bits({true, hca.info().implicit_paging});
  out.odp_caps.per_transport_caps = {
      bits({caps.rc_send(), caps.rc_receive(), caps.rc_write(), caps.rc_read(), caps.rc_atomic(),
            caps.rc_srq_receive()}),
      0, bits({caps.ud_send()})};
  out.xrc_odp_caps = bits({caps.xrc_send(), false, caps.xrc_write(), caps.xrc_read(),
                           caps.xrc_atomic(), caps.xrc_srq_receive()});
}

mlx5_ib_query_device_resp DescribeCompletions(const fw::GeneralCaps& caps) {
  mlx5_ib_query_device_resp out{};
  if (caps.cqe_compression()) {
    out.cqe_comp_caps = {caps.cqe_compression_max_num(),
                         MLX5_IB_CQE_RES_FORMAT_HASH | MLX5_IB_CQE_RES_FORMAT_CSUM};
    if (caps.mini_cqe_resp_stride_index()) {
      out.cqe_comp_caps.supported_format |= MLX5_IB_CQE_RES_FORMAT_CSUM_STRIDX;
    }
  }
  out.flags = MLX5_IB_QUERY_DEV_RESP_FLAGS_SCAT2CQE_DCT;
  if (caps.cqe_compression_128()) out.flags |= MLX5_IB_QUERY_DEV_RESP_FLAGS_CQE_128B_COMP;
  if (caps.cqe_128_always()) out.flags |= MLX5_IB_QUERY_DEV_RESP_FLAGS_CQE_128B_PAD;
  return out;
}

void DescribeOffloads(const Hca& hca, ib_uverbs_ex_query_device_resp& out,
                      mlx5_ib_query_device_resp& driver) {
  // Newer than the headers of Debian 12 and 13.
  constexpr uint32_t kOutOfOrder = 1 << 4;
  const fw::GeneralCaps& caps = hca.caps();
  if (caps.dp_ordering_ooo_all_rc()) driver.flags |= kOutOfOrder;
  driver.dci_streams_caps = {caps.log_max_dci_stream_channels(),
                             caps.log_max_dci_errored_streams()};
  if (!caps.tag_matching()) return;
  out.tm_caps.max_num_tags = hca.info().max_tags;
  out.tm_caps.max_ops = 1U << caps.log_max_qp_sz();
  out.tm_caps.max_sge = 1;
  if (!caps.rndv_offload_rc()) return;
  out.tm_caps.flags = IBV_TM_CAP_RC;
  out.tm_caps.max_rndv_hdr_size = fw::kLongestRendezvousRequest;
}

void QueryDeviceFully(Request& request, const ib_uverbs_ex_query_device& in,
                      ib_uverbs_ex_query_device_resp& out) {
  Require(in.comp_mask == 0 && in.reserved == 0, "a reserved field is set");
  QueryDevice(request, {}, out.base);
  out.response_length = std::min(sizeof(out), request.SizeOf(UVERBS_ATTR_CORE_OUT));
  if (request.hca.has_paging()) DescribePaging(request.hca, out);
  out.timestamp_mask = INT64_MAX;
  out.hca_core_clock = request.hca.info().clock_khz;
  out.device_cap_flags_ex = out.base.device_cap_flags;
  if (request.hca.caps().cq_moderation())
    out.cq_moderation_caps = {UINT16_MAX, kLongestCqPeriod, 0};
  out.max_dm_size = request.hca.device_memory_bytes();
  mlx5_ib_query_device_resp driver = DescribeCompletions(request.hca.caps());
  DescribeRawPackets(request.hca, out, driver);
  DescribeOffloads(request.hca, out, driver);
  driver.response_length = std::min(sizeof(driver), request.SizeOf(UVERBS_ATTR_UHW_OUT));
  request.DriverOut(driver);
}

fw::Ptys ReadLink(const Hca& hca) {
  const uint8_t protocol = hca.port.is_ethernet() ? fw::kProtocolEthernet : fw::kProtocolInfiniBand;
  return hca.ReadRegister(fw::RegisterId::kPtys, fw::Ptys().set_proto_mask(protocol));
}

// Gives the speed's whole code. The reply's own field stops at NDR.
uint32_t DescribeRate(const Hca& hca, ib_uverbs_query_port_resp& out) {
  // What Linux says of an Ethernet link that is down.
  constexpr internal::mad::LinkRate kFourLanesOfQdr = {4, 2};
  const fw::Ptys link = ReadLink(hca);
  const auto rate = internal::OperatingRate(link).value_or(kFourLanesOfQdr);
  out.active_width = internal::WidthCode(rate);
  const uint16_t speed = hca.port.is_ethernet() ? internal::SpeedCode(rate) : link.ib_proto_oper();
  out.active_speed = std::min(speed, internal::SpeedCode({.speed = internal::mad::kNdr}));
  return speed;
}

void DescribeInfiniBand(const Hca& hca, ib_uverbs_query_port_resp& out) {
  const fw::HcaVportContext port = hca.Call(fw::QueryHcaVportContext()).hca_vport_context();
  out.port_cap_flags = port.cap_mask1();
  out.bad_pkey_cntr = port.pkey_violation_counter();
  out.qkey_viol_cntr = port.qkey_violation_counter();
  out.lmc = port.lmc();
  out.subnet_timeout = port.subnet_timeout();
  out.phys_state = port.port_physical_state();
  // The register counts lanes, and verbs give a code.
  out.max_vl_num =
      internal::Log2(hca.ReadRegister(fw::RegisterId::kPvlc, fw::Pvlc()).vl_hw_cap()) + 1;
}

// All but the rate.
void DescribePort(const Hca& hca, ib_uverbs_query_port_resp& out) {
  constexpr uint8_t kLinkUp = 5, kDisabled = 3;
  const PortInfo port = hca.port.Query();
  out.state = static_cast<uint8_t>(port.state);
  out.max_mtu = IBV_MTU_4096;
  out.active_mtu = internal::MtuCode(port.mtu);
  out.max_msg_sz = 1U << hca.caps().log_max_msg();
  out.gid_tbl_len = hca.port.gid_table_size();
  out.pkey_tbl_len = hca.port.pkey_table_size();
  out.lid = port.lid;
  out.sm_lid = port.manager_lid;
  out.flags = port.ethernet || port.grh_required ? IB_UVERBS_QPF_GRH_REQUIRED : 0;
  out.link_layer = port.ethernet ? IBV_LINK_LAYER_ETHERNET : IBV_LINK_LAYER_INFINIBAND;
  if (port.ethernet) {
    out.port_cap_flags = IB_UVERBS_PCF_IP_BASED_GIDS;
    out.phys_state = port.state == fw::PortState::kActive ? kLinkUp : kDisabled;
  } else {
    DescribeInfiniBand(hca, out);
  }
  out.port_cap_flags |= IB_UVERBS_PCF_CM_SUP;
}

void QueryPort(Request& request, const ib_uverbs_query_port& in, ib_uverbs_query_port_resp& out) {
  Require(in.port_num == fw::kOwnPort, "the adapter has only port 1");
  DescribePort(request.hca, out);
  DescribeRate(request.hca, out);
}

// ib_uverbs_query_port_resp_ex, whose last field Debian 12's header lacks.
struct FullPortReply {
  ib_uverbs_query_port_resp legacy_resp;
  uint16_t port_cap_flags2, reserved;
  uint32_t active_speed_ex;
};
static_assert(sizeof(FullPortReply) == sizeof(ib_uverbs_query_port_resp_ex));

void QueryPortFully(Request& request) {
  Require(request.In<uint64_t>(UVERBS_ATTR_QUERY_PORT_PORT_NUM) == 1,
          "the adapter has only port 1");
  Require(request.SizeOf(UVERBS_ATTR_QUERY_PORT_RESP) >= sizeof(ib_uverbs_query_port_resp),
          "the reply has no room");
  FullPortReply out{};
  DescribePort(request.hca, out.legacy_resp);
  out.active_speed_ex = DescribeRate(request.hca, out.legacy_resp);
  if (!request.hca.port.is_ethernet()) {
    out.port_cap_flags2 =
        request.hca.Call(fw::QueryHcaVportContext()).hca_vport_context().cap_mask2();
  }
  request.OutPart(UVERBS_ATTR_QUERY_PORT_RESP, fw::AsBytes(out));
}

// In units of 100 Mb/s.
void QueryPortSpeed(Request& request) {
  constexpr uint16_t kPortAttribute = 0, kSpeedAttribute = 1;
  Require(request.In<uint64_t>(kPortAttribute) == 1, "the adapter has only port 1");
  const auto rate = internal::OperatingRate(ReadLink(request.hca));
  const bool is_up = rate && request.hca.port.Query().state != fw::PortState::kDown;
  request.Out(kSpeedAttribute, static_cast<uint64_t>(is_up ? rate->signal_gbps() * 10 : 0));
}

// On InfiniBand, Linux also lists the entries that have only the subnet's prefix.
uint32_t CountGids(const Port& port) {
  return port.is_ethernet() ? port.gids().size() : port.gid_table_size();
}

ib_uverbs_gid_entry GidAt(const Hca& hca, uint32_t index) {
  const bool is_vacant = index >= hca.port.gids().size();
  GidEntry entry = hca.port.gids()[is_vacant ? 0 : index];
  if (is_vacant) std::fill(entry.gid.begin() + sizeof(uint64_t), entry.gid.end(), 0);
  ib_uverbs_gid_entry out = {{}, index, 1, entry.type, 0};
  fw::Store(out.gid, entry.gid);
  if (hca.port.is_ethernet())
    out.netdev_ifindex = hca.kernel.run.settings->interface_index + hca.index;
  return out;
}

void QueryGid(Request& request) {
  const Port& port = request.hca.port;
  request.Flags(UVERBS_ATTR_QUERY_GID_ENTRY_FLAGS, 0);
  const auto index = request.In<uint64_t>(UVERBS_ATTR_QUERY_GID_ENTRY_GID_INDEX);
  Require(
      request.In<uint64_t>(UVERBS_ATTR_QUERY_GID_ENTRY_PORT) == 1 && index < port.gid_table_size(),
      "the adapter has only port 1, with %d GIDs", port.gid_table_size());
  if (index >= CountGids(port)) Answer(ENODATA);
  request.Out(UVERBS_ATTR_QUERY_GID_ENTRY_RESP_ENTRY, GidAt(request.hca, index));
}

void QueryGids(Request& request) {
  request.Flags(UVERBS_ATTR_QUERY_GID_TABLE_FLAGS, 0);
  const auto stride = request.In<uint64_t>(UVERBS_ATTR_QUERY_GID_TABLE_ENTRY_SIZE);
  const uint64_t count = CountGids(request.hca.port);
  std::vector<uint8_t> table(request.SizeOf(UVERBS_ATTR_QUERY_GID_TABLE_RESP_ENTRIES));
  Require(stride != 0 && table.size() % stride == 0 && table.size() / stride >= count,
          "the table has no room for %d entries", count);
  for (uint32_t i = 0; i < count; ++i) {
    const ib_uverbs_gid_entry entry = GidAt(request.hca, i);
    std::memcpy(&table[i * stride], &entry, std::min<size_t>(stride, sizeof(entry)));
  }
  request.OutPart(UVERBS_ATTR_QUERY_GID_TABLE_RESP_ENTRIES, table);
  request.Out(UVERBS_ATTR_QUERY_GID_TABLE_RESP_NUM_ENTRIES, count);
}

// The query only tells of a switch in the adapter, and the model has none.
void QuerySwitchPort(Request& request) {
  Require(request.In<uint32_t>(MLX5_IB_ATTR_QUERY_PORT_PORT_NUM) == 1,
          "the adapter has only port 1");
  request.OutPart(MLX5_IB_ATTR_QUERY_PORT, {});
}

constexpr Method kDeviceMethods[] = {
    {UVERBS_OBJECT_DEVICE,
     UVERBS_METHOD_GET_CONTEXT,
     {.core = 2, .driver = 2},
     GetContext,
     Needs::kNothing},
    {UVERBS_OBJECT_DEVICE, UVERBS_METHOD_QUERY_CONTEXT, {.core = 2, .driver = 1}, QueryContext},
    {UVERBS_OBJECT_DEVICE, UVERBS_METHOD_QUERY_PORT, {.core = 2}, QueryPortFully},
    {UVERBS_OBJECT_DEVICE, kQueryPortSpeed, {.core = 2}, QueryPortSpeed},
    {UVERBS_OBJECT_DEVICE, UVERBS_METHOD_QUERY_GID_ENTRY, {.core = 4}, QueryGid},
    {UVERBS_OBJECT_DEVICE, UVERBS_METHOD_QUERY_GID_TABLE, {.core = 4}, QueryGids},
    {UVERBS_OBJECT_DEVICE, MLX5_IB_METHOD_QUERY_PORT, {.driver = 2}, QuerySwitchPort},
    {UVERBS_OBJECT_ASYNC_EVENT, UVERBS_METHOD_ASYNC_EVENT_ALLOC, {.core = 1}, NewAsyncFile},
    {MLX5_IB_OBJECT_UAR, MLX5_IB_METHOD_UAR_OBJ_ALLOC, {.driver = 5}, NewUar},
    {MLX5_IB_OBJECT_UAR, MLX5_IB_METHOD_UAR_OBJ_DESTROY, {.driver = 1}, FreeUar, Needs::kContext},
};

constexpr Command kDeviceCommands[] = {
    Handle<QueryDevice>(IB_USER_VERBS_CMD_QUERY_DEVICE),
    Handle<QueryDeviceFully>(IB_USER_VERBS_EX_CMD_QUERY_DEVICE | IB_USER_VERBS_CMD_FLAG_EXTENDED),
    Handle<QueryPort>(IB_USER_VERBS_CMD_QUERY_PORT),
};

}  // namespace

mlx5_ib_alloc_ucontext_resp DescribeContext(const Hca& hca) {
  const fw::GeneralCaps& caps = hca.caps();
  mlx5_ib_alloc_ucontext_resp out{};
  out.qp_tab_size = 1U << caps.log_max_qp();
  out.bf_reg_size = 1U << caps.log_bf_reg_size();
  out.cache_line_size = 64;
  out.max_sq_desc_sz = caps.max_wqe_sz_sq();
  out.max_rq_desc_sz = caps.max_wqe_sz_rq();
  out.max_send_wqebb = out.max_recv_wr = 1U << caps.log_max_qp_sz();
  out.max_srq_recv_wr = 1U << caps.log_max_srq_sz();
  out.num_ports = 1;
  out.comp_mask = MLX5_IB_ALLOC_UCONTEXT_RESP_MASK_CORE_CLOCK_OFFSET;
  if (caps.drain_sigerr()) out.comp_mask |= MLX5_IB_ALLOC_UCONTEXT_RESP_MASK_SQD2RTS;
  if (caps.dump_fill_mkey()) {
    out.comp_mask |= MLX5_IB_ALLOC_UCONTEXT_RESP_MASK_DUMP_FILL_MKEY;
    out.dump_fill_mkey = hca.Call(fw::QuerySpecialContexts()).dump_fill_mkey();
  }
  out.response_length = sizeof(out);
  out.cqe_version = 1;
  out.eth_min_inline = LeastInlineHeader(hca);
  out.cmds_supp_uhw = MLX5_USER_CMDS_SUPP_UHW_QUERY_DEVICE | MLX5_USER_CMDS_SUPP_UHW_CREATE_AH;
  out.clock_info_versions = 1 << MLX5_IB_CLOCK_INFO_V1;
  out.log_uar_size = fw::kPageShift;
  out.num_uars_per_page = 1;
  return out;
}

uint32_t CompletionVectors() { return std::clamp(std::thread::hardware_concurrency(), 1U, 63U); }

Verbs DeviceVerbs() { return {kDeviceMethods, kDeviceCommands}; }

}  // namespace wick::shim
