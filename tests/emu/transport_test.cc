// The state machines under chosen faults. Each test checks that its fault happened.
#include "support/raw.h"
#include "wick/emu/frame.h"

namespace wick::testing {
namespace {

using Action = emu::PacketFault::Action;

class Wire : public ::testing::Test {
 protected:
  void TearDown() override { EXPECT_THAT(fabric.Violations(), IsEmpty()); }

  TransportCounters Counters(uint32_t node) { return Must(fabric.device(node).QueryCounters()); }
  Fabric::Fault DropNth(uint64_t n, PacketFilter filter) {
    return fabric.Inject({.filter = std::move(filter), .skip = n - 1, .count = 1});
  }

  Fabric fabric;
};

TEST_F(Wire, AGapGetsOneNakAndGoesBackToIt) {
  auto [alice, bob] = fabric.ConnectedPair({.connect = {.mtu = 256}});
  FillRandom(alice.memory, 1);
  DropNth(4, kRequest);
  Must(alice.qp.Write(alice.mr.Slice(0, 2560), bob.mr.Remote()));
  EXPECT_OK(alice.Wait().status());
  EXPECT_TRUE(SameBytes(alice, 0, bob, 0, 2560));
  EXPECT_EQ(alice.retransmits(), 7);
  EXPECT_EQ(Counters(2).out_of_sequence, 1);
  EXPECT_EQ(Counters(1).packet_seq_err, 1);
  EXPECT_EQ(Counters(1).local_ack_timeout_err, 0);
}

TEST_F(Wire, ALostNakIsMadeGoodByTheTimer) {
  auto [alice, bob] = fabric.ConnectedPair({.connect = {.mtu = 256}});
  DropNth(2, kRequest);
  const auto lost = fabric.DropNext(kNak);
  Must(alice.qp.Write(alice.mr.Slice(0, 1000), bob.mr.Remote()));
  EXPECT_OK(alice.Wait().status());
  EXPECT_EQ(lost.times_fired(), 1);
  EXPECT_EQ(Counters(1).local_ack_timeout_err, 1);
}

TEST_F(Wire, AcknowledgementsAreCoalesced) {
  auto [alice, bob] = fabric.ConnectedPair();
  for (int i = 0; i < 10; ++i) Must(alice.qp.Write(Inline("x"), bob.mr.Remote(), {.more = i < 9}));
  for (int i = 0; i < 10; ++i) EXPECT_OK(alice.Wait().status());
  EXPECT_EQ(fabric.adapter(2).counters().packets_sent, 1);
}

TEST_F(Wire, AnEndpointsOwnCompletionsDoNotProlongAWait) {
  auto [alice, bob] = fabric.ConnectedPair();
  bob.PostReceives(1);
  const auto delayed = fabric.DelayNext(kAck, absl::Milliseconds(30));
  alice.Send("late");
  const absl::Duration start = fabric.elapsed();
  EXPECT_THROW(alice.Wait(absl::Milliseconds(50)), Error);
  EXPECT_EQ(delayed.times_fired(), 1);
  EXPECT_LT(fabric.elapsed() - start, absl::Milliseconds(60));
}

TEST_F(Wire, ARefusedPostCostsAnEndpointNoBuffer) {
  Endpoint alice(fabric.AddDevice(), {.qp = {.send_depth = 4, .receive_depth = 4}});
  Endpoint bob(fabric.AddDevice());
  for (int i = 0; i < 20; ++i) EXPECT_THROW(alice.Send("not connected"), Error);
  Connect(alice, bob);
  bob.PostReceives(1);
  alice.Send("connected");
  EXPECT_THAT(bob.Received(), ElementsAre("connected"));
}

TEST_F(Wire, AnAtomicWhoseAnswerIsLostAppliesOnce) {
  auto [alice, bob] = fabric.ConnectedPair();
  bob.memory[0] = 40;
  const auto lost = fabric.DropNext(kAtomicResponse);
  const auto doubled = fabric.DuplicateNext(kRequest);
  Must(alice.qp.FetchAdd(alice.mr.Slice(0, 8), bob.mr.Remote(), 2));
  EXPECT_OK(alice.Wait().status());
  EXPECT_EQ(lost.times_fired() + doubled.times_fired(), 2);
  EXPECT_EQ(alice.memory[0], 40);
  EXPECT_EQ(bob.memory[0], 42);
  EXPECT_EQ(Counters(2).duplicate_request, 2);
}

TEST_F(Wire, AReadResumesAtTheResponseThatWasLost) {
  auto [alice, bob] = fabric.ConnectedPair({.connect = {.mtu = 256}});
  FillRandom(bob.memory, 2);
  std::vector<uint32_t> asked;
  fabric.Inject({.filter = [&](const emu::PacketInfo& packet) {
    if (kRequest(packet)) asked.push_back(packet.headers.length);
    return false;
  }});
  DropNth(3, kReadResponse);
  Must(alice.qp.Read(alice.mr.Slice(0, 1500), bob.mr.Remote()));
  EXPECT_OK(alice.Wait().status());
  EXPECT_THAT(asked, ElementsAre(1500, 1500 - 512));
  EXPECT_TRUE(SameBytes(alice, 0, bob, 0, 1500));
  EXPECT_EQ(Counters(1).implied_nak_seq_err, 1);
}

TEST_F(Wire, AnAckDoesNotCompleteAReadWhoseDataWasLost) {
  auto [alice, bob] = fabric.ConnectedPair();
  bob.memory[0] = 7;
  fabric.DropNext(kReadResponse);
  Must(alice.qp.Read(alice.mr.Slice(0, 1), bob.mr.Remote(), {.id = 1, .more = true}));
  Must(alice.qp.Write(Inline("x"), bob.mr.Remote(8), {.id = 2}));
  EXPECT_EQ(alice.Wait().id, 1);
  EXPECT_EQ(alice.memory[0], 7);
  EXPECT_EQ(alice.Wait().id, 2);
  EXPECT_EQ(Counters(1).implied_nak_seq_err, 1);
}

TEST_F(Wire, NoMoreReadsAreOpenThanThePeerServes) {
  auto [alice, bob] = fabric.ConnectedPair();
  const auto held = fabric.Inject({.action = Action::kDelay, .filter = kReadResponse});
  for (int i = 0; i < 40; ++i) Must(alice.qp.Read(alice.mr.Slice(0, 8), bob.mr.Remote()));
  EXPECT_EQ(held.times_fired(), 16);
  for (int i = 0; i < 40; ++i) EXPECT_OK(alice.Wait().status());
}

TEST_F(Wire, TheRetryCountIsExact) {
  for (const uint32_t retries : {0, 3}) {
    auto [alice, bob] = fabric.ConnectedPair({.connect = {.retry_count = retries}});
    const auto lost = fabric.Inject("drop=1");
    alice.Send("anyone?");
    EXPECT_ERROR(alice.Wait().status(), "transport retries ran out");
    EXPECT_EQ(lost.times_fired(), retries + 1);
    fabric.ClearFaults();
  }
}

TEST_F(Wire, AnRnrNakIsRetriedAfterTheResponderTimer) {
  for (const auto& [code, micros] :
       {std::pair{1U, 10}, {2U, 20}, {5U, 60}, {12U, 640}, {31U, 491520}, {0U, 655360}}) {
    auto [alice, bob] = fabric.ConnectedPair({.connect = {.min_rnr_timer = code}});
    const uint64_t before = alice.retransmits();
    alice.Send("hello");
    bob.PostReceives(1);
    fabric.RunFor(absl::Microseconds(micros) - absl::Nanoseconds(1));
    EXPECT_EQ(alice.retransmits(), before) << code;
    fabric.RunFor(absl::Nanoseconds(1));
    EXPECT_EQ(alice.retransmits(), before + 1) << code;
    EXPECT_THAT(bob.Received(), ElementsAre("hello"));
  }
}

TEST_F(Wire, ALocalErrorWaitsForTheRequestsBeforeIt) {
  auto [alice, bob] = fabric.ConnectedPair();
  const auto fault = fabric.DelayNext(kAck, absl::Milliseconds(5));
  Must(alice.qp.Write(Inline("good"), bob.mr.Remote(), {.id = 1}));
  Must(alice.qp.Write(Sge{0, 8, 1}, bob.mr.Remote(), {.id = 2}));
  EXPECT_OK(alice.Wait().status());
  EXPECT_ERROR(alice.Wait().status(), "write 2 on QP");
  EXPECT_EQ(fault.times_fired(), 1);
}

TEST_F(Wire, PeersThatDisagreeOnTheMtuAreToldSo) {
  Endpoint alice(fabric.AddDevice()), bob(fabric.AddDevice());
  Must(alice.qp.Connect(Must(bob.qp.Address()), {.mtu = 1024}));
  Must(bob.qp.Connect(Must(alice.qp.Address()), {.mtu = 4096}));
  Must(alice.qp.Write(alice.mr.Slice(0, 2000), bob.mr.Remote()));
  EXPECT_EQ(alice.Wait().syndrome, fw::Syndrome::kRemoteInvalidRequest);
  EXPECT_THAT(fabric.reports().front().rule, HasSubstr("differ in path MTU"));
}

TEST_F(Wire, UcDropsABrokenMessageAndReusesItsReceive) {
  auto [alice, bob] =
      fabric.ConnectedPair({.qp = {.transport = Transport::kUc}, .connect = {.mtu = 256}});
  bob.PostReceives(1);
  const auto lost = DropNth(2, kAnyPacket);
  alice.Send(std::string(1000, 'a'));
  alice.Send("second");
  EXPECT_EQ(lost.times_fired(), 1);
  EXPECT_THAT(bob.Received(), ElementsAre("second"));
  EXPECT_EQ(fabric.adapter(2).counters().packets_sent, 0);
}

TEST_F(Wire, ADatagramWithTheWrongQkeyOrNoReceiveIsDroppedAndCounted) {
  auto [alice, bob] = fabric.ConnectedPair({.qp = {.transport = Transport::kUd}});
  alice.Send("too early");
  bob.PostReceives(1);
  QpAddress wrong = Must(bob.qp.Address());
  ++wrong.qkey;
  Must(alice.qp.SendTo(Must(AddressHandle::Create(fabric.device(1), wrong)), Inline("wrong key")));
  alice.Send("right");
  EXPECT_THAT(bob.Received(), ElementsAre("right"));
  EXPECT_EQ(Counters(2).out_of_buffer, 1);
  EXPECT_EQ(Do(ChannelOf(fabric.device(2)), fw::QueryHcaVportContext())
                .hca_vport_context()
                .qkey_violation_counter(),
            1);
}

TEST_F(Wire, ReorderingAndDelayChangeWhenDatagramsArrive) {
  auto [alice, bob] = fabric.ConnectedPair({.qp = {.transport = Transport::kUd}});
  bob.PostReceives(5);
  fabric.DelayNext(From(1), absl::Seconds(2));
  alice.Send("delayed");
  fabric.ReorderNext();
  alice.Send("overtaken");
  fabric.DuplicateNext();
  alice.Send("twice");
  EXPECT_THAT(bob.Received(), ElementsAre("twice", "twice", "overtaken"));
  EXPECT_FALSE(fabric.RunUntilIdle(absl::Seconds(1)));
  EXPECT_TRUE(fabric.RunUntilIdle(absl::Seconds(1)));
  EXPECT_THAT(bob.Received(), ElementsAre("delayed"));
}

TEST(Corruption, IsCaughtByTheCrcOnEveryLink) {
  for (const FabricOptions& options : {FabricOptions{},
                                       {.link = emu::LinkType::kRoce},
                                       {.link = emu::LinkType::kRoce, .ipv6 = true}}) {
    Fabric fabric(options);
    auto [alice, bob] = fabric.ConnectedPair();
    FillRandom(alice.memory, 3);
    const auto fault = fabric.Inject({.action = Action::kCorrupt, .probability = 0.1});
    Must(alice.qp.Write(alice.mr.All(), bob.mr.Remote()));
    EXPECT_OK(alice.Wait().status());
    EXPECT_EQ(alice.memory, bob.memory);
    EXPECT_GT(fault.times_fired(), 10);
    EXPECT_EQ(fabric.adapter(1).counters().bad_frames + fabric.adapter(2).counters().bad_frames,
              fault.times_fired());
  }
}

TEST(Seeds, OneSeedRepeatsARunExactly) {
  const auto run = [](uint64_t seed) {
    Fabric fabric({.seed = seed});
    auto [alice, bob] = fabric.ConnectedPair();
    std::vector<std::pair<emu::Time, std::vector<uint8_t>>> wire;
    fabric.host().fabric().AddTap([&](emu::Time time, Bytes frame) {
      wire.push_back({time, {frame.begin(), frame.end()}});
    });
    fabric.Inject("drop=0.1, reorder=0.1,Duplicate=0.1");
    bob.PostReceives(100);
    for (int i = 0; i < 100; ++i) alice.Send(std::to_string(i));
    EXPECT_TRUE(fabric.RunUntilIdle(absl::Minutes(1)));
    EXPECT_GT(alice.retransmits(), 0);
    return wire;
  };
  EXPECT_TRUE(run(5) == run(5));
  EXPECT_FALSE(run(5) == run(6));
}

TEST(OutsideLink, AnswersArpAndCarriesFramesBothWays) {
  Fabric fabric({.link = emu::LinkType::kRoce});
  Endpoint inside(fabric.AddDevice(), {.qp = {.transport = Transport::kUd}});
  std::vector<uint8_t> out;
  emu::Fabric& wire = fabric.host().fabric();
  wire.ConnectOutside([&](emu::Time, Bytes frame) { out.assign(frame.begin(), frame.end()); });

  const std::string question =
      "ffffffffffff02000000000908060001080006040001020000000009c6120009000000000000";
  wire.FromOutside(FromHex(question + "c6120002"));
  EXPECT_THAT(out, IsEmpty());
  wire.FromOutside(FromHex(question + "c6120001"));
  out.resize(42);
  EXPECT_EQ(
      out,
      FromHex(
          "0200000000090002c9000001080600010800060400020002c9000001c6120001020000000009c6120009"));

  QpAddress outside = Must(inside.qp.Address());
  outside.mac = {2, 0, 0, 0, 0, 9};
  inside.peer = Must(AddressHandle::Create(fabric.device(1), outside));
  inside.PostReceives(1);
  inside.Send("echo");
  EXPECT_THAT(inside.Received(), IsEmpty());
  std::ranges::copy(fabric.adapter(1).mac(), out.begin());  // As a router would.
  wire.FromOutside(out);
  EXPECT_THAT(inside.Received(), ElementsAre("echo"));
}

}  // namespace
}  // namespace wick::testing
