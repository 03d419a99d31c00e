// The transitions and failures of a QP that a program seldom meets.
#include "support/raw.h"

namespace wick::testing {
namespace {

class RareStates : public ::testing::Test {
 protected:
  void MakePair(const EndpointOptions& options = {}) {
    pair.emplace(fabric.ConnectedPair(options));
  }
  Endpoint& alice() { return pair.value().first; }
  Endpoint& bob() { return pair.value().second; }
  ControlChannel& bobs_channel() { return ChannelOf(fabric.device(2)); }
  fw::QpState bobs_state() { return Must(bob().qp.QueryState()); }
  fw::QpContext bobs_context() {
    return Do(bobs_channel(), fw::QueryQp().set_qpn(bob().qp.number())).qpc();
  }

  // The driver never stops in RTR, so this resets Bob's unused QP and brings it only that far.
  void TakeBobToRtr(const fw::QpContext& context) {
    const uint32_t qpn = bob().qp.number();
    Do(bobs_channel(), fw::QpToReset().set_qpn(qpn));
    Do(bobs_channel(), fw::Rst2InitQp().set_qpn(qpn).set_qpc(context));
    Do(bobs_channel(), fw::Init2RtrQp().set_qpn(qpn).set_qpc(context));
  }

  void TakeBobToSendError() {
    MakePair({.qp = {.transport = Transport::kUd}});
    Must(bob().qp.Receive(bob().mr.Slice(0, 48)));
    Must(bob().qp.SendTo(bob().peer.value(), Sge{bob().mr.Slice(0, 8).address, 8, 0xbad}));
    bob().Wait();
    ASSERT_EQ(bobs_state(), fw::QpState::kSendError);
  }

  Fabric fabric;
  std::optional<std::pair<Endpoint, Endpoint>> pair;
};

TEST_F(RareStates, ARunningQpCanTakeARightAway) {
  MakePair();
  Must(alice().qp.Write(Inline("before"), bob().mr.Remote()));
  EXPECT_OK(alice().Wait().status());
  Do(bobs_channel(),
     fw::Rts2RtsQp().set_qpn(bob().qp.number()).set_opt_param_mask(fw::optional::kRemoteWrite));
  Must(alice().qp.Write(Inline("after"), bob().mr.Remote()));
  EXPECT_EQ(alice().Wait().syndrome, fw::Syndrome::kRemoteInvalidRequest);
}

TEST_F(RareStates, AQpInRtrAnnouncesItsFirstRequestAndFailsOnABadOne) {
  for (int node = 1; node <= 2; ++node) fabric.AddDevice({.established_events = true});
  MakePair();
  TakeBobToRtr(bobs_context());
  for (int i = 0; i < 2; ++i) {
    Must(alice().qp.Write(Inline("early"), bob().mr.Remote()));
    EXPECT_OK(alice().Wait().status());
  }
  Must(alice().qp.Write(Inline("outside"), bob().mr.Remote(bob().memory.size())));
  EXPECT_EQ(alice().Wait().syndrome, fw::Syndrome::kRemoteAccess);
  EXPECT_EQ(bobs_state(), fw::QpState::kError);
  std::vector<fw::EventType> events;
  while (const auto event = fabric.device(2).NextEvent()) {
    if (event->type != fw::EventType::kPortChange) events.push_back(event->type);
  }
  EXPECT_THAT(events,
              ElementsAre(fw::EventType::kCommunicationEstablished, fw::EventType::kQpAccessError));
}

TEST_F(RareStates, AQpInRtrCanBeResetOrFailedAndFailedAgain) {
  MakePair();
  const fw::QpContext context = bobs_context();
  TakeBobToRtr(context);
  Do(bobs_channel(), fw::QpToReset().set_qpn(bob().qp.number()));
  EXPECT_EQ(bobs_state(), fw::QpState::kReset);
  TakeBobToRtr(context);
  Must(bob().qp.Receive(bob().mr.Slice(0, 8)));
  for (int i = 0; i < 2; ++i) Must(bob().qp.Fail());
  EXPECT_EQ(bob().Wait().syndrome, fw::Syndrome::kFlushed);
  EXPECT_EQ(bobs_state(), fw::QpState::kError);
}

TEST_F(RareStates, FailingAQpInSendErrorFlushesItsReceivesToo) {
  TakeBobToSendError();
  Must(bob().qp.Fail());
  const Completion flushed = bob().Wait();
  EXPECT_TRUE(flushed.is_receive());
  EXPECT_EQ(flushed.syndrome, fw::Syndrome::kFlushed);
}

TEST_F(RareStates, AQpInSendErrorWorksAgainAfterAReset) {
  TakeBobToSendError();
  Must(bob().qp.Reset());
  alice().PostReceives(1);
  bob().Send("back");
  fabric.RunUntilIdle(absl::Seconds(1));
  EXPECT_THAT(alice().Received(), ElementsAre("back"));
}

TEST_F(RareStates, ABadReceiveEndsAQpInSendError) {
  TakeBobToSendError();
  alice().Send("longer than the receive's room");
  EXPECT_EQ(bob().Wait().syndrome, fw::Syndrome::kLocalLength);
  EXPECT_EQ(bobs_state(), fw::QpState::kError);
}

TEST_F(RareStates, AReadAnsweredWithAnotherMtuIsABadResponse) {
  MakePair({.connect = {.mtu = 1024}});
  TakeBobToRtr(bobs_context().set_mtu(internal::mad::kMtu256));
  Must(alice().qp.Read(alice().mr.Slice(0, 1000), bob().mr.Remote()));
  EXPECT_EQ(alice().Wait().syndrome, fw::Syndrome::kBadResponse);
}

TEST_F(RareStates, ARefusedWriteWithAnImmediateFailsItsReceiveToo) {
  MakePair();
  Must(bob().qp.Receive(bob().mr.Slice(0, 8)));
  Must(alice().qp.Write(Inline("outside"), bob().mr.Remote(bob().memory.size()), {.immediate = 1}));
  EXPECT_EQ(alice().Wait().syndrome, fw::Syndrome::kRemoteAccess);
  EXPECT_EQ(bob().Wait().syndrome, fw::Syndrome::kLocalAccess);
}

TEST_F(RareStates, AReceiveIntoAPageThatTheBusRefusesFailsBothEnds) {
  MakePair();
  const auto context = fw::MkeyContext()
                           .set_access_mode_1_0(fw::AccessMode::kMtt)
                           .set_lr(true)
                           .set_lw(true)
                           .set_pd(bob().pd.number())
                           .set_qpn(fw::kNoQpn)
                           .set_len(fw::kPageSize)
                           .set_log_page_size(fw::kPageShift)
                           .set_translations_octword_size(1);
  const uint64_t unmapped = fw::Be64(0xdead'0000'0000 | fw::kMttReadable | fw::kMttWritable);
  const auto create = fw::CreateMkey().set_mkc(context).set_translations_octword_actual_size(1);
  const KeyOwner key{fabric.device(2),
                     Do(bobs_channel(), create, ListBytes({unmapped, 0})).mkey_index() << 8};
  Must(bob().qp.Receive(Sge{0, fw::kPageSize, key.key}));
  Must(alice().qp.Send(alice().mr.Slice(0, 1000)));
  EXPECT_EQ(bob().Wait().vendor_syndrome, fw::VendorSyndrome::kResponderDma);
  EXPECT_EQ(alice().Wait().syndrome, fw::Syndrome::kRemoteOperation);
}

}  // namespace
}  // namespace wick::testing
