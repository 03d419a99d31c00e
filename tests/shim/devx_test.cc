// DevX through libmlx5. A guest runs these on Linux too, which is where the errors come from.
#include <gtest/gtest.h>
#include <infiniband/mlx5dv.h>
#include <poll.h>
#include <sys/eventfd.h>
#include <unistd.h>

#include "shim/verbs.h"
#include "wick/fw/bar.h"
#include "wick/fw/commands.h"
#include "wick/fw/cqe.h"
#include "wick/fw/wqe.h"

namespace verbs {
namespace {

namespace fw = wick::fw;

// A command's errno, with the firmware's status.
using Outcome = std::pair<int, fw::CommandStatus>;
constexpr Outcome kDone = {0, fw::CommandStatus::kOk},
                  kNotAllowed = {EINVAL, fw::CommandStatus::kOk};

struct Made {
  std::shared_ptr<mlx5dv_devx_obj> object;
  uint32_t number;
  Outcome outcome;
};

template <class Command>
Made Make(const Adapter& adapter, const Command& in) {
  typename Command::Reply out;
  auto* object = mlx5dv_devx_obj_create(adapter.context.get(), &in, sizeof(in), &out, sizeof(out));
  if (object == nullptr) return {nullptr, 0, {errno, out.status()}};
  return {Own(object, mlx5dv_devx_obj_destroy, "create"), fw::Load<fw::AllocPd::Reply>(&out).pd(),
          kDone};
}

// `call` is one of libmlx5's that take a subject, an input and an output.
template <class Call, class Subject, class Command>
Outcome Send(Call call, Subject* subject, const Command& in) {
  typename Command::Reply out;
  const int error = call(subject, &in, sizeof(in), &out, sizeof(out));
  return {error, out.status()};
}

bool IsReadable(int fd) {
  pollfd polled = {fd, POLLIN, 0};
  return poll(&polled, 1, 20'000) == 1;
}

// One umem holds a CQ's ring, a QP's, and their records.
class Devx : public testing::Test {
 protected:
  static constexpr size_t kSendRing = kPage, kCqRecord = 2 * kPage, kQpRecord = kCqRecord + 64;

  Devx() {
    for (size_t at = 0; at < kPage; at += sizeof(fw::Cqe)) {
      fw::Store(rings.at(at), fw::Cqe().set_opcode(fw::CqeOpcode::kInvalid).set_owner(true));
    }
    Must(mlx5dv_devx_query_eqn(context, 0, &eqn), "mlx5dv_devx_query_eqn");
  }

  fw::CreateCq CqCommand() const {
    return fw::CreateCq()
        .set_cq_umem_id(umem->umem_id)
        .set_cqc(fw::CqContext()
                     .set_log_cq_size(6)
                     .set_uar_page(uar->page_id)
                     .set_c_eqn(eqn)
                     .set_dbr_umem_id(umem->umem_id)
                     .set_dbr_addr(kCqRecord));
  }

  Made MakeQp(uint32_t pd, uint32_t cq) const {
    return Make(adapter, fw::CreateQp()
                             .set_wq_umem_id(umem->umem_id)
                             .set_wq_umem_offset(kSendRing)
                             .set_qpc(fw::QpContext()
                                          .set_pm_state(fw::kPathMigrated)
                                          .set_rq_type(fw::ReceiveQueueType::kNone)
                                          .set_log_sq_size(6)
                                          .set_pd(pd)
                                          .set_uar_page(uar->page_id)
                                          .set_cqn_snd(cq)
                                          .set_cqn_rcv(cq)
                                          .set_dbr_umem_id(umem->umem_id)
                                          .set_dbr_addr(kQpRecord)));
  }

  static void ConnectToItself(const Made& qp) {
    const auto context =
        fw::QpContext()
            .set_primary_address_path(fw::AddressPath().set_vhca_port_num(1).set_fl(true))
            .set_mtu(IBV_MTU_1024)
            .set_log_msg_max(30)
            .set_remote_qpn(qp.number);
    for (const uint16_t opcode :
         {fw::Rst2InitQp::kOpcode, fw::Init2RtrQp::kOpcode, fw::Rtr2RtsQp::kOpcode}) {
      const auto command = fw::Rst2InitQp().set_opcode(opcode).set_qpn(qp.number).set_qpc(context);
      ASSERT_EQ(Send(mlx5dv_devx_obj_modify, qp.object.get(), command), kDone);
    }
  }

  void RingUar(uint32_t offset, const void* doorbell) const {
    auto* page = static_cast<uint8_t*>(uar->base_addr);
    std::atomic_ref(*reinterpret_cast<uint64_t*>(page + offset)) = fw::Load<uint64_t>(doorbell);
  }

  void WriteRecord(size_t offset, uint32_t value) const {
    std::atomic_ref(*reinterpret_cast<uint32_t*>(rings.at(offset))) = value;
  }

  void ArmAndPost(const Made& cq, const Made& qp, fw::WqeOpcode opcode) const {
    const auto arming = fw::CqDoorbell().set_cqn(cq.number);
    WriteRecord(kCqRecord + 4, arming.w[0]);
    RingUar(fw::uar::kArmCq, &arming);
    const auto control =
        fw::ControlSegment().set_opcode(opcode).set_qpn(qp.number).set_ds(1).set_signaled(true);
    fw::Store(rings.at(kSendRing), control);
    WriteRecord(kQpRecord + 4, fw::Be32(1));
    RingUar(fw::uar::kBlueFlame, &control);
  }

  auto MakeChannel(int flags) const {
    return Own(mlx5dv_devx_create_event_channel(
                   context, static_cast<mlx5dv_devx_create_event_channel_flags>(flags)),
               mlx5dv_devx_destroy_event_channel, "mlx5dv_devx_create_event_channel");
  }

  const Adapter adapter;
  ibv_context* const context = adapter.context.get();
  const Memory rings{3 * kPage};
  const std::shared_ptr<mlx5dv_devx_umem> umem =
      Own(mlx5dv_devx_umem_reg(context, rings.at(), rings.size(), IBV_ACCESS_LOCAL_WRITE),
          mlx5dv_devx_umem_dereg, "mlx5dv_devx_umem_reg");
  const std::shared_ptr<mlx5dv_devx_uar> uar =
      Own(mlx5dv_devx_alloc_uar(context, MLX5DV_UAR_ALLOC_TYPE_NC), mlx5dv_devx_free_uar, "UAR");
  uint32_t eqn = 0;
};

TEST_F(Devx, ReservedQpNumbersDifferAndGoBack) {
  uint32_t first = 0, second = 0;
  ASSERT_EQ(mlx5dv_reserved_qpn_alloc(context, &first), 0);
  ASSERT_EQ(mlx5dv_reserved_qpn_alloc(context, &second), 0);
  EXPECT_NE(first, second);
  EXPECT_EQ(mlx5dv_reserved_qpn_dealloc(context, first), 0);
  EXPECT_EQ(mlx5dv_reserved_qpn_dealloc(context, second), 0);
}

TEST_F(Devx, DoorbellsThatAProgramRingsItselfAreServed) {
  const Made pd = Make(adapter, fw::AllocPd()), cq = Make(adapter, CqCommand());
  const Made qp = MakeQp(pd.number, cq.number);
  ASSERT_EQ(qp.outcome, kDone);
  ConnectToItself(qp);
  const auto channel = MakeChannel(0);
  uint16_t completion = 0;
  Must(mlx5dv_devx_subscribe_devx_event(channel.get(), cq.object.get(), 2, &completion, 77), "sub");
  const int counter = eventfd(0, 0);
  Must(mlx5dv_devx_subscribe_devx_event_fd(channel.get(), counter, cq.object.get(), 0), "sub");
  ArmAndPost(cq, qp, fw::WqeOpcode::kNop);

  ASSERT_TRUE(IsReadable(channel->fd));
  EXPECT_TRUE(IsReadable(counter));
  close(counter);
  struct {
    uint64_t cookie;
    fw::Eqe entry;
  } event{};
  ASSERT_EQ(read(channel->fd, &event, sizeof(event)), sizeof(event));
  EXPECT_EQ(std::pair(event.cookie, event.entry.number()), std::pair(77UL, cq.number));
  EXPECT_EQ(fw::Load<fw::Cqe>(rings.at()).opcode(), fw::CqeOpcode::kRequest);
}

TEST_F(Devx, AMalformedWqeGetsAnErrorCompletion) {
  const Made pd = Make(adapter, fw::AllocPd()), cq = Make(adapter, CqCommand());
  const Made qp = MakeQp(pd.number, cq.number);
  ConnectToItself(qp);
  const auto channel = MakeChannel(MLX5DV_DEVX_CREATE_EVENT_CHANNEL_FLAGS_OMIT_EV_DATA);
  uint16_t completion = 0;
  Must(mlx5dv_devx_subscribe_devx_event(channel.get(), cq.object.get(), 2, &completion, 5), "sub");
  ArmAndPost(cq, qp, static_cast<fw::WqeOpcode>(0x7e));

  ASSERT_TRUE(IsReadable(channel->fd));
  uint64_t cookie[2] = {};
  EXPECT_EQ(read(channel->fd, cookie, sizeof(cookie)), sizeof(uint64_t));
  EXPECT_EQ(cookie[0], 5);
  EXPECT_EQ(fw::Load<fw::Cqe>(rings.at()).syndrome(), fw::Syndrome::kLocalQpOperation);
}

TEST_F(Devx, EachCallTakesOnlyItsOwnCommands) {
  EXPECT_EQ(Send(mlx5dv_devx_general_cmd, context, fw::Nop()), kDone);
  EXPECT_EQ(Send(mlx5dv_devx_general_cmd, context, fw::TeardownHca()), kNotAllowed);
  EXPECT_EQ(Send(mlx5dv_devx_general_cmd, context, fw::AllocPd()), kNotAllowed);
  EXPECT_EQ(Make(adapter, fw::AllocUar()).outcome, kNotAllowed);

  const Made cq = Make(adapter, CqCommand());
  const auto query = fw::QueryCq().set_cqn(cq.number);
  mlx5dv_devx_obj* object = cq.object.get();
  EXPECT_EQ(Send(mlx5dv_devx_obj_query, object, query), kDone);
  EXPECT_EQ(Send(mlx5dv_devx_obj_modify, object, query), kNotAllowed);
  EXPECT_EQ(Send(mlx5dv_devx_obj_query, object, fw::QueryCq().set_cqn(cq.number + 1)), kNotAllowed);
  EXPECT_EQ(Send(mlx5dv_devx_obj_query, object, fw::QueryQp().set_qpn(cq.number)), kNotAllowed);
  EXPECT_EQ(Send(mlx5dv_devx_obj_modify, object, fw::DestroyCq().set_cqn(cq.number)), kNotAllowed);
}

TEST_F(Devx, TheFirmwaresRefusalComesBackInTheReply) {
  constexpr uint16_t kCreateSrq = 0x700;  // The model has only the RMP, which took its place.
  EXPECT_EQ(Make(adapter, fw::CreateRmp().set_opcode(kCreateSrq)).outcome,
            Outcome(EREMOTEIO, fw::CommandStatus::kBadOpcode));
  EXPECT_EQ(Make(adapter, CqCommand().set_cq_umem_offset(3 * kPage)).outcome,
            Outcome(EREMOTEIO, fw::CommandStatus::kBadParameter));
}

TEST_F(Devx, NoCommandOfAProgramsTakesAQpOutOfSqd) {
  const Made pd = Make(adapter, fw::AllocPd()), cq = Make(adapter, CqCommand());
  const Made qp = MakeQp(pd.number, cq.number);
  const auto command = fw::Sqd2RtsQp().set_qpn(qp.number);
  fw::Sqd2RtsQp::Reply reply;
  EXPECT_EQ(
      mlx5dv_devx_obj_modify(qp.object.get(), &command, sizeof(command), &reply, sizeof(reply)),
      EINVAL);
}

TEST_F(Devx, AProgramCannotGiveABusAddress) {
  const auto physical = fw::MkeyContext().set_length64(true).set_lw(true).set_qpn(fw::kNoQpn);
  const Made pd = Make(adapter, fw::AllocPd());
  const auto command = fw::CreateMkey().set_mkc(fw::MkeyContext(physical).set_pd(pd.number));
  EXPECT_EQ(Make(adapter, command).outcome.first, EREMOTEIO);
}

TEST_F(Devx, OneContextCannotUseAnothersObjects) {
  const Adapter other;
  EXPECT_EQ(Make(other, CqCommand()).outcome, Outcome(EREMOTEIO, fw::CommandStatus::kBadResource));
  const Made theirs = Make(other, fw::AllocPd()), cq = Make(adapter, CqCommand());
  EXPECT_EQ(MakeQp(theirs.number, cq.number).outcome,
            Outcome(EREMOTEIO, fw::CommandStatus::kBadResource));
}

TEST_F(Devx, WhatIsInUseCannotBeDestroyed) {
  const Made cq = Make(adapter, CqCommand());
  mlx5dv_pd pd{};
  mlx5dv_obj wanted{};
  wanted.pd = {adapter.pd.get(), &pd};
  Must(mlx5dv_init_obj(&wanted, MLX5DV_OBJ_PD), "mlx5dv_init_obj");
  const Made qp = MakeQp(pd.pdn, cq.number);
  EXPECT_EQ(mlx5dv_devx_obj_destroy(cq.object.get()), EINVAL);
  EXPECT_EQ(mlx5dv_devx_umem_dereg(umem.get()), EINVAL);
  EXPECT_NE(ibv_dealloc_pd(adapter.pd.get()), 0);
  EXPECT_EQ(Send(mlx5dv_devx_obj_query, qp.object.get(), fw::QueryQp().set_qpn(qp.number)), kDone);
}

TEST_F(Devx, AResizedCqLetsGoOfItsOldRing) {
  const Memory first{kPage};
  auto* old_ring = mlx5dv_devx_umem_reg(context, first.at(), first.size(), IBV_ACCESS_LOCAL_WRITE);
  ASSERT_NE(old_ring, nullptr);
  const Made cq = Make(adapter, CqCommand().set_cq_umem_id(old_ring->umem_id));
  ASSERT_EQ(mlx5dv_devx_umem_dereg(old_ring), EINVAL);
  const auto resize = fw::ModifyCq()
                          .set_op_mod(fw::kResizeCq)
                          .set_cqn(cq.number)
                          .set_cq_umem_id(umem->umem_id)
                          .set_cqc(fw::CqContext().set_log_cq_size(5));
  ASSERT_EQ(Send(mlx5dv_devx_obj_modify, cq.object.get(), resize), kDone);
  EXPECT_EQ(mlx5dv_devx_umem_dereg(old_ring), 0);
}

TEST_F(Devx, AQueryMayBeAnsweredOnAFile) {
  const Made cq = Make(adapter, CqCommand());
  const auto file = Own(mlx5dv_devx_create_cmd_comp(context), mlx5dv_devx_destroy_cmd_comp, "file");
  const auto query = fw::QueryCq().set_cqn(cq.number);
  struct {
    uint64_t id;
    fw::QueryCq::Reply reply;
  } answer{};
  Must(mlx5dv_devx_obj_query_async(cq.object.get(), &query, sizeof(query), sizeof(answer.reply), 9,
                                   file.get()),
       "mlx5dv_devx_obj_query_async");
  ASSERT_TRUE(IsReadable(file->fd));
  ASSERT_EQ(read(file->fd, &answer, sizeof(answer)), sizeof(answer));
  EXPECT_EQ(answer.id, 9);
  EXPECT_EQ(answer.reply.cqc().log_cq_size(), 6);
}

TEST_F(Devx, ObjectsOfVerbsAnswerToo) {
  const auto cq = adapter.MakeCq();
  const auto qp = adapter.MakeQp(cq.get());
  EXPECT_EQ(Send(mlx5dv_devx_qp_query, qp.get(), fw::QueryQp().set_qpn(qp->qp_num)), kDone);
  EXPECT_EQ(Send(mlx5dv_devx_qp_modify, qp.get(), fw::QpToReset().set_qpn(qp->qp_num)), kDone);
  EXPECT_EQ(Send(mlx5dv_devx_qp_modify, qp.get(), fw::QpToReset().set_qpn(qp->qp_num + 1)),
            kNotAllowed);
}

}  // namespace
}  // namespace verbs
