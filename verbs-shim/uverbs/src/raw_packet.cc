#include "wick/internal/uverbs/raw_packet.h"

#include "wick/internal/uverbs/verbs_adapter.h"

namespace wick::shim {
namespace {

constexpr uint32_t kRawPacketType = 1 << IB_UVERBS_QPT_RAW_PACKET;
constexpr uint32_t kLoopbackFlags =
    MLX5_QP_FLAG_TIR_ALLOW_SELF_LB_UC | MLX5_QP_FLAG_TIR_ALLOW_SELF_LB_MC;
constexpr uint64_t kIpv4Fields = MLX5_RX_HASH_SRC_IPV4 | MLX5_RX_HASH_DST_IPV4;
constexpr uint64_t kIpv6Fields = MLX5_RX_HASH_SRC_IPV6 | MLX5_RX_HASH_DST_IPV6;
constexpr uint64_t kTcpFields = MLX5_RX_HASH_SRC_PORT_TCP | MLX5_RX_HASH_DST_PORT_TCP;
constexpr uint64_t kUdpFields = MLX5_RX_HASH_SRC_PORT_UDP | MLX5_RX_HASH_DST_PORT_UDP;
constexpr uint64_t kHashableFields = kIpv4Fields | kIpv6Fields | kTcpFields | kUdpFields;

fw::EthernetCaps EthernetCapsOf(const Hca& hca) {
  return Check(internal::QueryCaps<fw::EthernetCaps>(hca.channel, fw::CapabilityType::kEthernet));
}

std::shared_ptr<TransportDomain> DomainOf(Context& context) {
  std::shared_ptr<TransportDomain> domain = context.transport_domain.lock();
  if (domain) return domain;
  context.transport_domain = domain = std::make_shared<TransportDomain>();
  domain->number =
      context.hca.Create(fw::AllocTransportDomain().set_uid(context.uid), domain->object)
          .transport_domain();
  return domain;
}

void CreateTir(QueuePair& qp, uint32_t flags, fw::TirContext context) {
  context.set_transport_domain(qp.raw->domain->number)
      .set_self_lb_block((flags & MLX5_QP_FLAG_TIR_ALLOW_SELF_LB_UC ? fw::kOwnUnicast : 0) |
                         (flags & MLX5_QP_FLAG_TIR_ALLOW_SELF_LB_MC ? fw::kOwnMulticast : 0));
  const auto made = qp.hca.Create(fw::CreateTir().set_uid(qp.uid).set_ctx(context), qp.raw->tir);
  qp.raw->tirn = made.tirn();
  qp.raw->tir_address = uint64_t{made.icm_address_63_40()} << 40 |
                        uint64_t{made.icm_address_39_32()} << 32 | made.icm_address_31_0();
}

fw::HashFields HashFieldsOf(uint64_t fields) {
  const auto has = [&](uint64_t bits) { return (fields & bits) != 0; };
  Require(!has(~kHashableFields), EOPNOTSUPP,
          "only the outer IP addresses and TCP or UDP ports can be hashed");
  Require(!(has(kIpv4Fields) && has(kIpv6Fields)) && !(has(kTcpFields) && has(kUdpFields)),
          "one hash cannot take both IPv4 and IPv6, or both TCP and UDP");
  const auto select = [&](uint64_t bits, uint32_t field) { return has(bits) ? field : 0; };
  return fw::HashFields()
      .set_ipv6(has(kIpv6Fields))
      .set_udp(has(kUdpFields))
      .set_selected_fields(
          select(MLX5_RX_HASH_SRC_IPV4 | MLX5_RX_HASH_SRC_IPV6, fw::kHashSourceAddress) |
          select(MLX5_RX_HASH_DST_IPV4 | MLX5_RX_HASH_DST_IPV6, fw::kHashDestinationAddress) |
          select(MLX5_RX_HASH_SRC_PORT_TCP | MLX5_RX_HASH_SRC_PORT_UDP, fw::kHashSourcePort) |
          select(MLX5_RX_HASH_DST_PORT_TCP | MLX5_RX_HASH_DST_PORT_UDP, fw::kHashDestinationPort));
}

void CreateRssQp(const Request& request, QueuePair& qp) {
  using Key = fw::ByteArray<40>;
  const auto wanted = request.DriverIn<mlx5_ib_create_qp_rss>(sizeof(mlx5_ib_create_qp_rss));
  const auto table = qp.raw->table =
      request.ObjectIn<IndirectionTable>(UVERBS_ATTR_CREATE_QP_IND_TABLE_HANDLE);
  Require(wanted.comp_mask == 0 && (wanted.flags & ~kLoopbackFlags) == 0 &&
              wanted.rx_hash_function == MLX5_RX_HASH_FUNC_TOEPLITZ,
          EOPNOTSUPP, "only the Toeplitz hash is offered, with no tunnel offloads");
  Require(wanted.rx_key_len == sizeof(Key) &&
              (wanted.rx_hash_fields_mask != 0 || table->queues.size() == 1),
          "it needs a key of 40 bytes, and fields to hash unless it has one queue");
  CreateTir(qp, wanted.flags,
            fw::TirContext()
                .set_disp_type(1)
                .set_indirect_table(table->number)
                .set_rx_hash_fn(fw::HashFunction::kToeplitz)
                .set_rx_hash_toeplitz_key(fw::Load<Key>(wanted.rx_hash_key))
                .set_outer_fields(HashFieldsOf(wanted.rx_hash_fields_mask)));
}

void CreateSender(const Request& request, const mlx5_ib_create_qp& wanted, QueuePair& qp) {
  Hca& hca = qp.hca;
  RawPacketParts& raw = *qp.raw;
  Require(
      std::has_single_bit(wanted.sq_wqe_count) && wanted.sq_wqe_count <= hca.info().max_send_blocks,
      "a send ring cannot have %d blocks", wanted.sq_wqe_count);
  qp.send_cq = request.ObjectIn<Cq>(UVERBS_ATTR_CREATE_QP_SEND_CQ_HANDLE);
  qp.uar = request.context.FindUar(wanted.bfreg_index);
  raw.send_ring =
      hca.Pin(wanted.sq_buf_addr, size_t{wanted.sq_wqe_count} * fw::kBlockBytes, fw::kBlockBytes);
  const auto tis = fw::TisContext()
                       .set_transport_domain(raw.domain->number)
                       .set_lag_tx_port_affinity(hca.port.NextAffinity());
  raw.tisn = hca.Create(fw::CreateTis().set_uid(qp.uid).set_ctx(tis), raw.tis).tisn();
  const auto queue =
      WorkQueueOf(internal::QueuePlace::Of(raw.send_ring.get(), qp.memory.record->iova),
                  fw::WorkQueueType::kCyclic, qp.pd->domain->number, wanted.sq_wqe_count,
                  fw::kBlockBytes)
          .set_uar_page(qp.uar->page.index());
  const auto context = fw::SqContext()
                           .set_flush_in_error_en(true)
                           .set_ts_format(hca.hardware.stamps.send_queue)
                           .set_user_index(wanted.uidx)
                           .set_cqn(qp.send_cq->number)
                           .set_tis_lst_sz(1)
                           .set_tis_num_0(raw.tisn)
                           .set_wq(queue);
  raw.sender = std::make_unique<RawQueue>(hca, qp, fw::CreateSq().set_uid(qp.uid).set_ctx(context),
                                          *raw.send_ring);
  qp.number = raw.sender->number();
  qp.bell.emplace(qp.uar->page, qp.number, Bytes(raw.send_ring->bytes, raw.send_ring->size),
                  qp.memory.record_words() + fw::kSendRecord);
}

void CreateReceiver(const Request& request, const mlx5_ib_create_qp& wanted, uint64_t flags,
                    QueuePair& qp) {
  qp.receive_cq = request.ObjectIn<Cq>(UVERBS_ATTR_CREATE_QP_RECV_CQ_HANDLE);
  const auto context = PlaceReceiveRing(qp.hca, wanted.buf_addr, wanted.rq_wqe_count,
                                        wanted.rq_wqe_shift, *qp.pd, qp.memory)
                           .set_vsd((flags & IB_UVERBS_QP_CREATE_CVLAN_STRIPPING) == 0)
                           .set_user_index(wanted.uidx)
                           .set_cqn(qp.receive_cq->number);
  qp.raw->receiver = std::make_unique<RawQueue>(
      qp.hca, qp, fw::CreateRq().set_uid(qp.uid).set_ctx(context), *qp.memory.ring);
  qp.number = qp.raw->receiver->number();
  qp.cap.max_recv_wr = wanted.rq_wqe_count;
  qp.cap.max_recv_sge = (1U << wanted.rq_wqe_shift) / fw::kSegmentBytes;
  CreateTir(qp, wanted.flags, fw::TirContext().set_inline_rqn(qp.number));
}

}  // namespace

RawQueue::RawQueue(Hca& hca, EventSink& sink, const fw::CreateRq& command, const DmaMemory& ring)
    : hca_(hca), uid_(command.uid()), sends_(false) {
  Enlist(sink, hca.Create(command, object_, &ring).rqn());
}

RawQueue::RawQueue(Hca& hca, EventSink& sink, const fw::CreateSq& command, const DmaMemory& ring)
    : hca_(hca), uid_(command.uid()), sends_(true) {
  Enlist(sink, hca.Create(command, object_, &ring).sqn());
}

void RawQueue::Enlist(EventSink& sink, uint32_t number) {
  number_ = number;
  hca_.qps[number] = &sink;
  VerbsOf(hca_).doorbells.AddQueue();
}

RawQueue::~RawQueue() {
  hca_.qps.erase(number_);
  VerbsOf(hca_).doorbells.RemoveQueue();
}

fw::QueueState RawQueue::QueryState() const {
  return sends_ ? hca_.Call(fw::QuerySq().set_sqn(number_)).sq_context().state()
                : hca_.Call(fw::QueryRq().set_rqn(number_)).rq_context().state();
}

void RawQueue::Enter(fw::QueueState state, std::optional<bool> strips_vlan) const {
  const fw::QueueState present = QueryState();
  if (sends_) {
    hca_.Call(fw::ModifySq().set_uid(uid_).set_sqn(number_).set_sq_state(present).set_ctx(
        fw::SqContext().set_state(state)));
    return;
  }
  hca_.Call(fw::ModifyRq()
                .set_uid(uid_)
                .set_rqn(number_)
                .set_rq_state(present)
                .set_modify_bitmask(strips_vlan ? fw::kSelectVlanStripping : 0)
                .set_ctx(fw::RqContext().set_state(state).set_vsd(!strips_vlan.value_or(false))));
}

void RawQueue::LimitRate(uint16_t index) const {
  constexpr fw::QueueState kReady = fw::QueueState::kReady;
  hca_.Call(
      fw::ModifySq()
          .set_uid(uid_)
          .set_sqn(number_)
          .set_sq_state(kReady)
          .set_modify_bitmask(fw::kChangeRateLimit)
          .set_ctx(fw::SqContext().set_state(kReady).set_packet_pacing_rate_limit_index(index)));
}

bool RawPacketParts::Includes(ObjectId part) const {
  switch (part.creator) {
    case fw::CreateSq::kOpcode: return sender && part.number == sender->number();
    case fw::CreateRq::kOpcode: return receiver && part.number == receiver->number();
    case fw::CreateTis::kOpcode: return tis && part.number == tisn;
    case fw::CreateTir::kOpcode: return tir && part.number == tirn;
    default: return false;
  }
}

bool Qp::StandsFor(ObjectId subject) const {
  return pair->raw ? pair->raw->Includes(subject) : subject == id();
}

void RequireRawPackets(const Hca& hca) {
  Require(hca.port.is_ethernet() && hca.caps().eth_net_offloads(), EOPNOTSUPP,
          "raw packets need an Ethernet port (--link roce)");
}

fw::RqContext PlaceReceiveRing(Hca& hca, uint64_t address, uint32_t entries, uint32_t log_stride,
                               const Pd& pd, QueueMemory& memory) {
  Require(std::has_single_bit(entries) && entries <= 1U << hca.caps().log_max_wq_sz() &&
              log_stride >= 4 && log_stride <= internal::Log2(hca.info().max_receive_wqe_bytes),
          "a receive ring cannot have %d entries of 2^%d bytes", entries, log_stride);
  memory.ring = hca.Pin(address, size_t{entries} << log_stride, fw::kBlockBytes);
  return fw::RqContext()
      .set_flush_in_error_en(true)
      .set_ts_format(hca.hardware.stamps.receive_queue)
      .set_counter_set_id(hca.hardware.counter_set_id)
      .set_wq(WorkQueueOf(memory.place(), fw::WorkQueueType::kCyclic, pd.domain->number, entries,
                          1U << log_stride));
}

uint16_t AsQpTransition(fw::QueueState state) {
  return state == fw::QueueState::kReady   ? fw::Rtr2RtsQp::kOpcode
         : state == fw::QueueState::kError ? fw::QpToError::kOpcode
                                           : fw::QpToReset::kOpcode;
}

mlx5_ib_create_qp_resp CreateRawPacketQp(Request& request, uint64_t flags, QueuePair& qp) {
  constexpr uint32_t kKnownFlags = kLoopbackFlags | MLX5_QP_FLAG_SCATTER_CQE |
                                   MLX5_QP_FLAG_ALLOW_SCATTER_CQE | MLX5_QP_FLAG_UAR_PAGE_INDEX;
  RequireRawPackets(qp.hca);
  Require(!request.Has(UVERBS_ATTR_CREATE_QP_SRQ_HANDLE), EOPNOTSUPP,
          "a raw-packet QP cannot use an SRQ");
  qp.pd = request.ObjectIn<Pd>(UVERBS_ATTR_CREATE_QP_PD_HANDLE);
  RawPacketParts& raw = *(qp.raw = std::make_shared<RawPacketParts>());
  raw.domain = DomainOf(request.context);
  mlx5_ib_create_qp_resp out{};
  if (request.Has(UVERBS_ATTR_CREATE_QP_IND_TABLE_HANDLE)) {
    CreateRssQp(request, qp);
  } else {
    const auto wanted =
        request.DriverIn<mlx5_ib_create_qp>(offsetof(mlx5_ib_create_qp, ece_options));
    Require((wanted.flags & ~kKnownFlags) == 0, EOPNOTSUPP,
            "flags %#x are not offered for raw packets", wanted.flags & ~kKnownFlags);
    Require(wanted.uidx <= fw::kNoUserIndex && (wanted.sq_wqe_count | qp.cap.max_recv_wr) != 0,
            "it needs a user index of 24 bits, and at least one ring");
    qp.memory.record = qp.hca.PinRecord(wanted.db_addr);
    // It takes the number of its SQ, if it has one.
    if (qp.cap.max_recv_wr != 0) CreateReceiver(request, wanted, flags, qp);
    if (wanted.sq_wqe_count != 0) CreateSender(request, wanted, qp);
  }
  if (qp.uid == 0) return {};
  out.tisn = raw.tisn;
  out.tirn = raw.tirn;
  out.tir_icm_addr = raw.tir_address;
  out.sqn = raw.sender ? raw.sender->number() : 0;
  out.rqn = raw.receiver ? raw.receiver->number() : 0;
  out.comp_mask =
      (raw.tir ? MLX5_IB_CREATE_QP_RESP_MASK_TIRN : 0) |
      (raw.tir_address != 0 ? MLX5_IB_CREATE_QP_RESP_MASK_TIR_ICM_ADDR : 0) |
      (raw.receiver ? MLX5_IB_CREATE_QP_RESP_MASK_RQN : 0) |
      (raw.sender ? MLX5_IB_CREATE_QP_RESP_MASK_SQN | MLX5_IB_CREATE_QP_RESP_MASK_TISN : 0);
  return out;
}

void ModifyRawPacketQp(QueuePair& qp, const ib_uverbs_modify_qp& in, uint32_t rate) {
  RawPacketParts& raw = *qp.raw;
  Require(!raw.table, ENOSYS, "an RSS QP has no state");
  const uint32_t mask = in.attr_mask & ~IBV_QP_STATE;
  const ibv_qp_state from = qp.state;
  const auto to = in.attr_mask & IBV_QP_STATE ? static_cast<ibv_qp_state>(in.qp_state) : from;
  const bool starts = from == IBV_QPS_RESET && to == IBV_QPS_INIT;
  const bool stops = to == IBV_QPS_RESET || (to == IBV_QPS_ERR && from != IBV_QPS_RESET);
  const bool goes_on = to <= IBV_QPS_RTS && (to == from + 1 || (to == from && to != IBV_QPS_RTR));
  Require((stops || goes_on) &&
              (starts ? mask == IBV_QP_PORT && in.port_num == fw::kOwnPort
                      : mask == 0 || (mask == IBV_QP_RATE_LIMIT && to == IBV_QPS_RTS)),
          "a raw-packet QP cannot go from state %d to %d with attributes %#x",
          static_cast<int>(from), static_cast<int>(to), mask);
  const fw::QueueState state = !stops              ? fw::QueueState::kReady
                               : to == IBV_QPS_ERR ? fw::QueueState::kError
                                                   : fw::QueueState::kReset;
  const bool changes_rate = raw.sender && mask == IBV_QP_RATE_LIMIT;
  auto limit = changes_rate ? RateForQp(qp.hca, rate) : nullptr;
  if (raw.receiver && (starts || stops)) raw.receiver->Enter(state);
  if (qp.bell && (to == IBV_QPS_RTS || stops)) {
    qp.bell->BeforeTransition(AsQpTransition(state));
    raw.sender->Enter(state);
    qp.bell->AfterTransition(AsQpTransition(state));
  }
  if (changes_rate) {
    raw.sender->LimitRate(limit ? limit->index : 0);
    raw.rate_limit = std::move(limit);
  }
  qp.state = to;
}

ibv_qp_state QueryRawPacketQp(QueuePair& qp) {
  Require(!qp.raw->table, ENOSYS, "an RSS QP has no state");
  const auto has_failed = [](const std::unique_ptr<RawQueue>& queue) {
    return queue && queue->QueryState() == fw::QueueState::kError;
  };
  if (has_failed(qp.raw->receiver)) return qp.state = IBV_QPS_ERR;
  if (has_failed(qp.raw->sender)) qp.state = qp.raw->receiver ? IBV_QPS_SQE : IBV_QPS_ERR;
  return qp.state;
}

void DescribeRawPackets(const Hca& hca, ib_uverbs_ex_query_device_resp& core,
                        mlx5_ib_query_device_resp& driver) {
  const fw::GeneralCaps& caps = hca.caps();
  if (!caps.eth_net_offloads()) return;
  const fw::EthernetCaps offloads = EthernetCapsOf(hca);
  core.rss_caps = {kRawPacketType, 1U << caps.log_max_rqt(), 1U << caps.log_max_rqt_size(), 0};
  core.max_wq_type_rq = 1U << caps.log_max_rq();
  core.raw_packet_caps = (offloads.vlan_cap() ? IB_UVERBS_RAW_PACKET_CAP_CVLAN_STRIPPING : 0) |
                         (offloads.csum_cap() ? IB_UVERBS_RAW_PACKET_CAP_IP_CSUM : 0);
  driver.rss_caps = {kHashableFields, MLX5_RX_HASH_FUNC_TOEPLITZ, {}};
  if (offloads.max_lso_cap() != 0) driver.tso_caps = {1U << offloads.max_lso_cap(), kRawPacketType};
  if (const fw::QosCaps pacing = PacingCapsOf(hca); pacing.packet_pacing()) {
    driver.packet_pacing_caps = {
        pacing.packet_pacing_min_rate(), pacing.packet_pacing_max_rate(), kRawPacketType, 0, {}};
  }
  if (!caps.striding_rq()) return;
  driver.striding_rq_caps = {fw::kLogStrideBytesBase,
                             fw::kLogStrideBytesBase + 7,
                             caps.ext_stride_num_range() ? 3 : fw::kLogStridesBase,
                             15,
                             kRawPacketType,
                             0};
}

uint8_t LeastInlineHeader(const Hca& hca) {
  if (!hca.caps().eth_net_offloads()) return MLX5_USER_INLINE_MODE_NA;
  switch (EthernetCapsOf(hca).wqe_inline_mode()) {
    case fw::InlineRule::kNotRequired: return MLX5_USER_INLINE_MODE_NONE;
    case fw::InlineRule::kByVport:
      return MLX5_USER_INLINE_MODE_NONE +
             Check(internal::Call(hca.channel, fw::QueryNicVportContext()))
                 .nic_vport_context()
                 .min_wqe_inline_mode();
    default: return MLX5_USER_INLINE_MODE_L2;
  }
}

}  // namespace wick::shim
