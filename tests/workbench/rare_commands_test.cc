// Commands, registers and refusals that Wick's own driver seldom or never meets.
#include "driver/ethernet_support.h"
#include "ethernet_state.h"
#include "support/raw.h"

namespace wick::testing {
namespace {

template <class Register>
Register Accessed(const Device& device, fw::RegisterId id, Register value, bool write = false) {
  Must(device.AccessRegister(id, fw::AsMutableBytes(value), write));
  return value;
}

class RareCommands : public ::testing::Test {
 protected:
  Fabric fabric;
  std::pair<Endpoint, Endpoint> pair = fabric.ConnectedPair({.qp = {.transport = Transport::kUd}});
  Endpoint &alice = pair.first, &bob = pair.second;
  const Device& device = fabric.device(2);
  ControlChannel& channel = ChannelOf(device);
};

TEST_F(RareCommands, TheLocalAgentGivesTheDescriptionThatWasWritten) {
  namespace mad = internal::mad;
  const auto description = fw::NodeDescription().set_text({'b', 'o', 'b'});
  Accessed(device, fw::RegisterId::kNodeDescription, description, /*write=*/true);
  const auto request = mad::Mad()
                           .set_base_version(1)
                           .set_class_version(1)
                           .set_management_class(mad::kLidRouted)
                           .set_method(mad::kGet)
                           .set_attribute(mad::kNodeDescription);
  auto command = fw::MadIfc().set_port(1).set_mad(std::bit_cast<fw::ByteArray<256>>(request));
  const auto answer = std::bit_cast<mad::Mad>(Do(channel, command).response_mad_packet());
  EXPECT_EQ(answer.data(), description.text());
  EXPECT_EQ(Try(channel, command.set_port(2)).status(), fw::CommandStatus::kBadParameter);
}

TEST_F(RareCommands, SoftwareChangesOnlyItsOwnBitsOfThePortsCapabilities) {
  const auto mask = [&] {
    return Do(channel, fw::QueryHcaVportContext()).hca_vport_context().cap_mask1();
  };
  const auto set = [&](uint32_t bit) {
    const auto context = fw::HcaVportContext().set_cap_mask1(bit).set_cap_mask1_field_select(bit);
    return Try(channel, fw::ModifyHcaVportContext().set_hca_vport_context(context)).status();
  };
  const uint32_t before = mask(), has_connection_manager = 1 << 16;
  EXPECT_EQ(set(has_connection_manager), fw::CommandStatus::kOk);
  EXPECT_EQ(set(1), fw::CommandStatus::kBadParameter);
  EXPECT_EQ(mask() ^ before, has_connection_manager);
}

TEST_F(RareCommands, ThePortIsInNoLagAndItsTablesEnd) {
  EXPECT_EQ(Do(channel, fw::QueryLag()).lag_state(), 0);
  EXPECT_EQ(Try(channel, fw::QueryHcaVportPkey().set_pkey_index(0x8000), {}, 4).status(),
            fw::CommandStatus::kBadIndex);
}

TEST_F(RareCommands, AnInternalErrorFailsOnlyItsOwnCommand) {
  fabric.Inject("fail:command=ALLOC_PD:node=2");
  EXPECT_ERROR(Pd::Create(device), "INTERNAL_ERR");
  EXPECT_OK(Pd::Create(device));
}

TEST_F(RareCommands, AnEqCountsItsEvents) {
  const auto produced = [&] {
    return Do(channel, fw::QueryEq().set_eq_number(channel.completion_eqn()))
        .eqc()
        .producer_counter();
  };
  const uint32_t before = produced();
  bob.cq.Arm();
  bob.Send("an event");
  fabric.RunUntilIdle(absl::Seconds(1));
  EXPECT_EQ(produced(), before + 1);
}

TEST_F(RareCommands, BothKindsOfSrqShowTheirLimitsAndAreNotMistakenForEachOther) {
  const XrcDomain domain = Must(XrcDomain::Create(device));
  Srq plain = Must(Srq::Create(bob.pd, {.depth = 8}));
  const Srq xrc = Must(Srq::Create(bob.pd, domain, bob.cq, {.depth = 8}));
  for (int i = 0; i < 4; ++i) Must(plain.Receive(bob.mr.Slice(0, 8)));
  Must(plain.ArmLimit(3));
  Do(channel, fw::ArmXrcSrq().set_xrc_srqn(xrc.number()).set_lwm(5));
  EXPECT_EQ(Do(channel, fw::QueryRmp().set_rmpn(plain.number())).ctx().wq().lwm(), 3);
  EXPECT_EQ(Do(channel, fw::QueryXrcSrq().set_xrc_srqn(xrc.number())).ctx().lwm(), 5);
  EXPECT_EQ(Try(channel, fw::QueryRmp().set_rmpn(xrc.number())).status(),
            fw::CommandStatus::kBadResource);
}

TEST_F(RareCommands, ACqCannotShrinkBelowWhatItHolds) {
  for (int i = 0; i < 2; ++i) bob.Send("not yet polled");
  fabric.RunUntilIdle(absl::Seconds(1));
  const auto ring = Must(channel.AllocateDma(fw::kPageSize));
  const auto resize = fw::ModifyCq()
                          .set_op_mod(fw::kResizeCq)
                          .set_cqn(bob.cq.number())
                          .set_cqc(fw::CqContext().set_log_cq_size(1));
  EXPECT_EQ(Try(channel, resize, ListBytes({fw::Be64(ring->iova)})).status(),
            fw::CommandStatus::kTooManyCqes);
}

TEST_F(RareCommands, AQpLeavesOnlyAGroupThatItHasJoined) {
  const Gid group = Ip("ff12:401b:ffff::1");
  const auto detach = fw::DetachFromMcg().set_qpn(bob.qp.number()).set_multicast_gid(group);
  Do(channel, fw::AttachToMcg().set_qpn(bob.qp.number()).set_multicast_gid(group));
  EXPECT_EQ(Try(channel, fw::DestroyQp().set_qpn(bob.qp.number())).status(),
            fw::CommandStatus::kBadResourceState);
  EXPECT_EQ(Try(channel, detach).status(), fw::CommandStatus::kOk);
  EXPECT_EQ(Try(channel, detach).status(), fw::CommandStatus::kBadResource);
}

class RareEthernetCommands : public EthernetFabric {
 protected:
  // Sends a frame to b.
  void SendOne() {
    Must(a.tx.Send(Must(UdpFrame(a.At(1), b.At(2), {}))));
    fabric.RunUntilIdle(absl::Seconds(1));
  }

  Station a{fabric.AddDevice()}, b{fabric.AddDevice()};
  ControlChannel& channel = ChannelOf(b.device);
};

TEST_F(RareEthernetCommands, QueuesAndWhatStandsAroundThemAreReadBack) {
  const Rule rule = Must(Rule::Steer(b.port, {.protocol = IpProtocol::kUdp}, b.rx));
  SendOne();
  const uint32_t rqn = StateOf(b.rx)->work.number, domain = StateOf(b.port)->domain.number;
  const fw::RqContext rq = Do(channel, fw::QueryRq().set_rqn(rqn)).rq_context();
  EXPECT_EQ(std::pair(rq.state(), rq.wq().hw_counter()), std::pair(fw::QueueState::kReady, 1U));
  EXPECT_EQ(
      Do(channel, fw::QueryTir().set_tirn(StateOf(b.rx)->tir.number)).tir_context().inline_rqn(),
      rqn);
  const fw::SqContext sq =
      Do(channel, fw::QuerySq().set_sqn(StateOf(b.tx)->work.number)).sq_context();
  EXPECT_EQ(sq.state(), fw::QueueState::kReady);
  EXPECT_EQ(Do(channel, fw::QueryTis().set_tisn(sq.tis_num_0())).tis_context().transport_domain(),
            domain);
}

TEST_F(RareEthernetCommands, ARunningRulesTableOfQueuesAndItsHashCanChange) {
  RxQueue other = Must(RxQueue::Create(b.port));
  const Rule rule = Must(Rule::Spread(b.port, {.protocol = IpProtocol::kUdp},
                                      std::array<const RxQueue*, 2>{&b.rx, &other}));
  const uint32_t tirn = StateOf(rule)->tir.number, rqn = fw::Be32(StateOf(other)->work.number);
  Do(channel,
     fw::ModifyRqt()
         .set_rqtn(StateOf(rule)->rqt.number)
         .set_select_list(true)
         .set_ctx(fw::RqtContext().set_rqt_actual_size(1)),
     fw::AsBytes(rqn));
  SendOne();
  EXPECT_NE(Must(other.Wait(absl::Seconds(1))).hash(), 0);
  Do(channel, fw::ModifyTir().set_tirn(tirn).set_select_hash(true));  // To no hash at all.
  SendOne();
  EXPECT_EQ(Must(other.Wait(absl::Seconds(1))).hash(), 0);
  EXPECT_THAT(b.Tags(), IsEmpty());
}

TEST_F(RareEthernetCommands, AFlowTableMissesOnlyToALaterOneAndThenHoldsIt) {
  const auto create = [&](uint8_t level) {
    const auto context = fw::FlowTableContext().set_level(level);
    return Do(channel, fw::CreateFlowTable().set_flow_table_context(context)).table_id();
  };
  const auto chain = [&](uint32_t from, uint32_t to) {
    const auto context =
        fw::FlowTableContext().set_table_miss_action(fw::kMissToTable).set_table_miss_id(to);
    return Try(channel, fw::ModifyFlowTable()
                            .set_table_id(from)
                            .set_modify_field_select(fw::kSelectMissTable)
                            .set_flow_table_context(context));
  };
  const uint32_t early = create(10), late = create(11);
  EXPECT_EQ(chain(late, early).syndrome(), fw::syndrome::kBadFlowLevel);
  EXPECT_EQ(chain(early, late).status(), fw::CommandStatus::kOk);
  EXPECT_EQ(Try(channel, fw::DestroyFlowTable().set_table_id(late)).status(),
            fw::CommandStatus::kBadResourceState);
  for (const uint32_t table : {early, late})
    Do(channel, fw::DestroyFlowTable().set_table_id(table));
}

TEST_F(RareEthernetCommands, ThePortsAddressesAreReadBackAndItsL2TableEnds) {
  const auto address = fw::RoceAddress().set_source_l3_address(Ip("fe80::7")).set_source_mac({2});
  Do(channel, fw::SetRoceAddress().set_roce_address_index(9).set_roce_address(address));
  EXPECT_EQ(Do(channel, fw::QueryRoceAddress().set_roce_address_index(9))
                .roce_address()
                .source_l3_address(),
            Ip("fe80::7"));
  Do(channel, fw::SetL2TableEntry().set_table_index(0xffff));
  Do(channel, fw::DeleteL2TableEntry().set_table_index(0xffff));
  EXPECT_EQ(Try(channel, fw::DeleteL2TableEntry().set_table_index(0x10000)).status(),
            fw::CommandStatus::kBadIndex);
}

TEST_F(RareEthernetCommands, PausingIsOffAndCannotBeTurnedOn) {
  auto pausing = Accessed(b.device, fw::RegisterId::kPfcc, fw::Pfcc().set_local_port(1));
  EXPECT_FALSE(pausing.pptx() || pausing.pprx());
  EXPECT_ERROR(b.device.AccessRegister(fw::RegisterId::kPfcc,
                                       fw::AsMutableBytes(pausing.set_pptx(true)), /*write=*/true),
               "BAD_");
}

TEST_F(RareEthernetCommands, ALargeSendIsCutIntoDatagrams) {
  constexpr uint16_t kHeaderBytes = 42, kPieceBytes = 100;
  const Rule rule = Must(Rule::Steer(b.port, {.protocol = IpProtocol::kUdp}, b.rx));
  Octets payload(250);
  FillRandom(payload, 1);
  const Octets frame = Must(UdpFrame(a.At(1), b.At(2), payload));

  // The headers are in the Ethernet segment, and the payload follows inline.
  const internal::TxQueueState& queue = *StateOf(a.tx);
  uint8_t* const wqe = queue.work.ring->bytes();
  const uint32_t head = 1 + fw::EthernetSegments(kHeaderBytes);
  const auto control = fw::ControlSegment()
                           .set_opcode(fw::WqeOpcode::kLargeSend)
                           .set_qpn(queue.work.number)
                           .set_ds(head + fw::InlineSegments(payload.size()));
  fw::Store(wqe, control);
  fw::Store(wqe + sizeof(control),
            fw::EthernetSegment().set_mss(kPieceBytes).set_inline_size(kHeaderBytes));
  std::copy_n(frame.begin(), kHeaderBytes, wqe + sizeof(control) + fw::kInlineFrameOffset);
  uint8_t* const data = wqe + size_t{head} * fw::kSegmentBytes;
  fw::Store(data, fw::InlineHeader().set_is_inline(true).set_byte_count(payload.size()));
  std::ranges::copy(payload, data + sizeof(fw::InlineHeader));
  queue.work.record->words()[fw::kSendRecord] = fw::Be32(fw::BlocksFor(control.ds()));
  StoreToUar(queue.uar->doorbell, fw::uar::kBlueFlame, fw::AsBytes(control).first(8));

  Octets joined;
  for (const size_t size : {100, 100, 50}) {
    const Frame piece = Must(b.rx.Wait(absl::Seconds(1)));
    ASSERT_EQ(piece.bytes().size(), kHeaderBytes + size);
    std::ranges::copy(piece.bytes().subspan(kHeaderBytes), std::back_inserter(joined));
  }
  EXPECT_EQ(joined, payload);
}

}  // namespace
}  // namespace wick::testing
