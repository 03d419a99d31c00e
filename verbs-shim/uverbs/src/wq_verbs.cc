// Verbs for work queues, and for the tables that spread frames over them.
#include "wick/internal/uverbs/raw_packet.h"

namespace wick::shim {
namespace {

fw::WorkQueueContext MakeStriding(const Hca& hca, const mlx5_ib_create_wq& wanted,
                                  fw::WorkQueueContext ring) {
  ib_uverbs_ex_query_device_resp core{};
  mlx5_ib_query_device_resp driver{};
  DescribeRawPackets(hca, core, driver);
  const mlx5_ib_striding_rq_caps& caps = driver.striding_rq_caps;
  const uint32_t bytes = wanted.single_stride_log_num_of_bytes;
  const uint32_t strides = wanted.single_wqe_log_num_of_strides;
  Require(caps.supported_qpts != 0, EOPNOTSUPP, "striding queues are not offered");
  Require(bytes >= caps.min_single_stride_log_num_of_bytes &&
              bytes <= caps.max_single_stride_log_num_of_bytes &&
              strides >= caps.min_single_wqe_log_num_of_strides &&
              strides <= caps.max_single_wqe_log_num_of_strides,
          "a WQE cannot have 2^%d strides of 2^%d bytes", strides, bytes);
  return ring.set_wq_type(fw::WorkQueueType::kCyclicStriding)
      .set_two_byte_shift_en(wanted.two_byte_shift_en != 0)
      .set_log_wqe_stride_size(bytes - fw::kLogStrideBytesBase)
      .set_log_wqe_num_of_strides(strides - fw::kLogStridesBase);
}

void NewWq(Request& request) {
  Hca& hca = request.hca;
  RequireRawPackets(hca);
  const auto wanted = request.DriverIn<mlx5_ib_create_wq>(offsetof(mlx5_ib_create_wq, comp_mask));
  const auto flags = request.InPart<uint64_t>(UVERBS_ATTR_CREATE_WQ_FLAGS);
  Require(request.In<uint64_t>(UVERBS_ATTR_CREATE_WQ_TYPE) == IB_UVERBS_WQT_RQ &&
              wanted.user_index <= fw::kNoUserIndex,
          "it must be a receive queue, with a user index of 24 bits");
  Require((flags & ~IB_UVERBS_WQ_FLAGS_CVLAN_STRIPPING) == 0 && wanted.flags == 0 &&
              (wanted.comp_mask & ~MLX5_IB_CREATE_WQ_STRIDING_RQ) == 0,
          EOPNOTSUPP, "a work queue may strip VLAN tags and stride, and has no other option");
  const auto wq = std::make_shared<Wq>(hca);
  wq->pd = request.ObjectIn<Pd>(UVERBS_ATTR_CREATE_WQ_PD_HANDLE);
  wq->cq = request.ObjectIn<Cq>(UVERBS_ATTR_CREATE_WQ_CQ_HANDLE);
  wq->events = request.AsyncNotifier(UVERBS_ATTR_CREATE_WQ_EVENT_FD,
                                     request.In<uint64_t>(UVERBS_ATTR_CREATE_WQ_USER_HANDLE));
  wq->memory.record = hca.PinRecord(wanted.db_addr);
  auto context = PlaceReceiveRing(hca, wanted.buf_addr, wanted.rq_wqe_count, wanted.rq_wqe_shift,
                                  *wq->pd, wq->memory)
                     .set_vsd(flags == 0)
                     .set_user_index(wanted.user_index)
                     .set_cqn(wq->cq->number);
  if (wanted.comp_mask != 0) context.set_wq(MakeStriding(hca, wanted, context.wq()));
  wq->queue = std::make_unique<RawQueue>(
      hca, *wq, fw::CreateRq().set_uid(request.context.uid).set_ctx(context), *wq->memory.ring);
  request.SetValue(UVERBS_ATTR_CREATE_WQ_HANDLE, request.Add(wq));
  request.Out(UVERBS_ATTR_CREATE_WQ_RESP_MAX_WR,
              request.In<uint32_t>(UVERBS_ATTR_CREATE_WQ_MAX_WR));
  request.Out(UVERBS_ATTR_CREATE_WQ_RESP_MAX_SGE,
              request.In<uint32_t>(UVERBS_ATTR_CREATE_WQ_MAX_SGE));
  request.Out(UVERBS_ATTR_CREATE_WQ_RESP_WQ_NUM, wq->queue->number());
  request.DriverOut(mlx5_ib_create_wq_resp{sizeof(uint32_t), 0});
}

void ModifyWq(Request& request, const ib_uverbs_ex_modify_wq& in, NoReply&) {
  constexpr fw::QueueState kStates[] = {fw::QueueState::kReset, fw::QueueState::kReady,
                                        fw::QueueState::kError};
  Require(in.attr_mask != 0 && in.attr_mask < IBV_WQ_ATTR_RESERVED,
          "its attr_mask is empty or unknown");
  const bool names_state = (in.attr_mask & IBV_WQ_ATTR_STATE) != 0;
  const uint32_t changed = in.attr_mask & IBV_WQ_ATTR_FLAGS ? in.flags_mask : 0;
  Require(!names_state || in.wq_state < std::size(kStates), "%d is no state of a work queue",
          in.wq_state);
  Require((changed & ~IB_UVERBS_WQ_FLAGS_CVLAN_STRIPPING) == 0, EOPNOTSUPP,
          "only the stripping of VLAN tags can change");
  const RawQueue& queue = *request.Find<Wq>(in.wq_handle)->queue;
  queue.Enter(names_state ? kStates[in.wq_state] : queue.QueryState(),
              changed != 0 ? std::optional((in.flags & changed) != 0) : std::nullopt);
}

void FreeWq(Request& request) {
  Require(request.SizeOf(UVERBS_ATTR_DESTROY_WQ_RESP) >= sizeof(uint32_t),
          "there is no room for the reply");
  const auto wq = request.Remove<Wq>(request.Value(UVERBS_ATTR_DESTROY_WQ_HANDLE));
  request.Out(UVERBS_ATTR_DESTROY_WQ_RESP, wq->events.Close());
}

// The start of the command that makes an indirection table. The handles of the queues follow it.
struct TableRequest {
  uint32_t comp_mask, log_size;
};

void NewTable(Request& request, const TableRequest& in,
              ib_uverbs_ex_create_rwq_ind_table_resp& out) {
  Hca& hca = request.hca;
  RequireRawPackets(hca);
  Require(in.comp_mask == 0, EOPNOTSUPP, "its comp_mask is unknown");
  Require(in.log_size <= hca.caps().log_max_rqt_size(), "a table has at most 2^%d entries",
          hca.caps().log_max_rqt_size());
  const uint32_t count = 1U << in.log_size;
  std::vector<uint8_t> input(sizeof(in) + count * sizeof(uint32_t));
  Require(request.SizeOf(UVERBS_ATTR_CORE_IN) >= input.size(), ENOSPC,
          "the input ends before its list of queues does");
  request.Read(UVERBS_ATTR_CORE_IN, input);
  const auto table = std::make_shared<IndirectionTable>(hca);
  // Each handle gives way to its queue's number, which makes the command's list.
  const MutableBytes list = MutableBytes(input).subspan(sizeof(in));
  for (size_t at = 0; at < list.size(); at += sizeof(uint32_t)) {
    table->queues.push_back(request.Find<Wq>(fw::Load<uint32_t>(&list[at])));
    fw::Store(&list[at], fw::Be32(table->queues.back()->queue->number()));
  }
  const auto command =
      fw::CreateRqt()
          .set_uid(request.context.uid)
          .set_rqt_context(fw::RqtContext().set_rqt_max_size(count).set_rqt_actual_size(count));
  table->number = hca.Create(command, table->object, list).rqtn();
  out = {0, sizeof(out), request.Add(table), table->number};
}

void FreeTable(Request& request) {
  request.Remove<IndirectionTable>(request.Value(UVERBS_ATTR_DESTROY_RWQ_IND_TBL_HANDLE));
}

// libibverbs uses this older command, and not the method, once it has destroyed an address handle
// by a command.
void FreeTableByCommand(Request& request, const ib_uverbs_ex_destroy_rwq_ind_table& in, NoReply&) {
  request.Remove<IndirectionTable>(in.ind_tbl_handle);
}

constexpr Method kWqMethods[] = {
    {UVERBS_OBJECT_WQ,
     UVERBS_METHOD_WQ_CREATE,
     {.core = UVERBS_ATTR_CREATE_WQ_RESP_WQ_NUM + 1, .driver = 2},
     NewWq},
    {UVERBS_OBJECT_WQ, UVERBS_METHOD_WQ_DESTROY, {.core = 2}, FreeWq, Needs::kContext},
    {UVERBS_OBJECT_RWQ_IND_TBL,
     UVERBS_METHOD_RWQ_IND_TBL_DESTROY,
     {.core = 1},
     FreeTable,
     Needs::kContext},
};

constexpr Command kWqCommands[] = {
    Handle<ModifyWq>(IB_USER_VERBS_EX_CMD_MODIFY_WQ | IB_USER_VERBS_CMD_FLAG_EXTENDED),
    Handle<NewTable>(IB_USER_VERBS_EX_CMD_CREATE_RWQ_IND_TBL | IB_USER_VERBS_CMD_FLAG_EXTENDED),
    Handle<FreeTableByCommand>(
        IB_USER_VERBS_EX_CMD_DESTROY_RWQ_IND_TBL | IB_USER_VERBS_CMD_FLAG_EXTENDED,
        Needs::kContext),
};

}  // namespace

Verbs WqVerbs() { return {kWqMethods, kWqCommands}; }

}  // namespace wick::shim
