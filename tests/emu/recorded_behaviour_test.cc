// The scenarios in records/behaviour.tsv.
#include "emu/recorded.h"

namespace wick::testing {
namespace {

TEST_F(OnRecord, TimeToGiveUpOnAPeerInError) {
  EXPECT_THAT(
      Behaviour("give-up-time"),
      ::testing::AllOf(HasSubstr("3.50-3.76 s"), HasSubstr("58.5-59.8 s"), HasSubstr("575 ms")));
  for (const auto& [timeout, floor, low, high] : {std::tuple{10U, true, 3.50, 3.76},
                                                  {14U, true, 3.50, 3.76},
                                                  {16U, true, 3.50, 3.76},
                                                  {20U, true, 58.5, 59.8},
                                                  {14U, false, 0.570, 0.580}}) {
    Fabric roce({.link = emu::LinkType::kRoce});
    roce.AddDevice({}, {.adapter = {.ack_timeout_floor = floor}});
    auto [alice, bob] = roce.ConnectedPair({.connect = {.timeout = timeout}});
    Must(bob.qp.Fail());
    const absl::Duration start = roce.elapsed();
    Must(alice.qp.Write(alice.mr.Slice(0, 8), bob.mr.Remote()));
    ExpectCqe(alice.Wait(), "peer-gone");
    EXPECT_THAT(absl::ToDoubleSeconds(roce.elapsed() - start),
                ::testing::AllOf(::testing::Ge(low), ::testing::Le(high)));
  }
}

TEST_F(OnRecord, OneCauseThenAFlushForEveryLaterRequest) {
  EXPECT_THAT(Behaviour("flush-pace"),
              ::testing::AllOf(HasSubstr("60 us after the cause"), HasSubstr("each 9.35 us")));
  auto [alice, bob] = fabric.ConnectedPair();
  constexpr uint64_t kFailing = 20, kCount = 64;
  for (uint64_t id = 0; id < kCount; ++id) {
    RemoteAddress target = bob.mr.Remote();
    if (id == kFailing) ++target.rkey;
    Must(alice.qp.Write(alice.mr.Slice(0, 8), target,
                        {.id = id, .signaled = id == kCount - 1, .more = true}));
  }
  alice.qp.Ring();
  const internal::CompletionRing& ring = StateOf(alice.cq)->completions;
  for (uint32_t flush = 1; flush < kCount - kFailing; ++flush) {
    fabric.RunFor((flush == 1 ? absl::Microseconds(60) : absl::Nanoseconds(9350)) -
                  absl::Nanoseconds(1));
    ASSERT_FALSE(ring.IsReady(flush));
    fabric.RunFor(absl::Nanoseconds(1));
    ASSERT_TRUE(ring.IsReady(flush));
  }
  for (uint64_t id = kFailing; id < kCount; ++id) {
    const Completion completion = alice.Wait();
    EXPECT_EQ(completion.id, id);
    ExpectCqe(completion, id == kFailing ? "wrong-rkey" : "later-flush");
  }
  EXPECT_FALSE(alice.cq.Poll());
}

TEST_F(OnRecord, MovingOnesOwnQpToError) {
  auto [alice, bob] = fabric.ConnectedPair();
  for (int i = 0; i < 3; ++i) alice.Send("no receive awaits this");
  Must(alice.qp.Fail());
  ExpectCqe(alice.Wait(), "first-flush");
  ExpectCqe(alice.Wait(), "later-flush");
  ExpectCqe(alice.Wait(), "later-flush");

  EXPECT_THAT(Behaviour("own-qp-to-error"), HasSubstr("An idle QP gives no completion"));
  Must(bob.qp.Fail());
  EXPECT_ERROR(bob.cq.Wait(absl::Seconds(1)), "no completion");
}

TEST_F(OnRecord, AFlushedReceiveDoesNotSayWhatItWouldHaveBeen) {
  EXPECT_THAT(Behaviour("flushed-opcode"), HasSubstr("no valid opcode"));
  auto [alice, bob] = fabric.ConnectedPair();
  bob.PostReceives(1);
  Must(bob.qp.Fail());
  EXPECT_EQ(bob.Wait().syndrome, fw::Syndrome::kFlushed);
  EXPECT_EQ(fw::Load<fw::Cqe>(StateOf(bob.cq)->ring->bytes()).opcode(),
            fw::CqeOpcode::kReceiveError);
}

TEST_F(OnRecord, ResetDiscardsFlushesStillToCome) {
  EXPECT_THAT(Behaviour("reset-during-flush"), HasSubstr("drop the rest"));
  Fabric prompt({.strict = false});
  auto [alice, bob] = prompt.ConnectedPair();
  bob.PostReceives(50);
  Must(bob.qp.Fail());
  prompt.RunFor(absl::Microseconds(100));
  Must(bob.qp.Reset());
  ASSERT_TRUE(prompt.RunUntilIdle(absl::Seconds(1)));
  EXPECT_EQ(prompt.adapter(2).counters().error_completions, 5);
}

TEST_F(OnRecord, InlineLimits) {
  EXPECT_THAT(Behaviour("inline-limits"), HasSubstr("988 for RC"));
  auto [alice, bob] = fabric.ConnectedPair({.qp = {.max_inline = 988}});
  EXPECT_ERROR(Qp::Create(alice.pd, alice.cq, alice.cq, {.max_inline = 989}), "max_inline");
  EXPECT_ERROR(
      Qp::Create(alice.pd, alice.cq, alice.cq, {.transport = Transport::kUd, .max_inline = 988}),
      "max_inline");
  FillRandom(alice.memory, 1);
  Must(alice.qp.Write(Inline(alice.memory.data(), 988), bob.mr.Remote()));
  EXPECT_OK(alice.Wait().status());
  EXPECT_TRUE(SameBytes(alice, 0, bob, 0, 988));
}

TEST_F(OnRecord, TheLongestInlineSendIs1004Bytes) {
  EXPECT_THAT(Behaviour("longest-inline-send"), HasSubstr("1004 bytes"));
  for (const uint32_t size : {1004, 1005}) {
    auto [alice, bob] = fabric.ConnectedPair({.qp = {.receive_depth = 1, .max_inline = 988}});
    Must(bob.qp.Receive(bob.mr.All()));
    std::array<uint32_t, 256> body{
        fw::InlineHeader().set_is_inline(true).set_byte_count(size).w[0]};
    struct Fits {
      uint32_t w[1008 / 4];
    };
    struct Spills {
      uint32_t w[1024 / 4];
    };
    size == 1004 ? PostRaw(alice.qp, fw::WqeOpcode::kSend, {}, {}, fw::Load<Fits>(body.data()))
                 : PostRaw(alice.qp, fw::WqeOpcode::kSend, {}, {}, fw::Load<Spills>(body.data()));
    EXPECT_EQ(alice.Wait().ok(), size == 1004);
  }
}

TEST_F(OnRecord, APostBeyondTheQueuesLimitsIsRefusedAtOnce) {
  EXPECT_THAT(Behaviour("post-beyond-limits"), HasSubstr("ENOMEM"));
  auto [alice, bob] =
      fabric.ConnectedPair({.qp = {.send_depth = 1, .max_send_sges = 1, .max_inline = 8}});
  const Sge two[] = {alice.mr.Slice(0, 1), alice.mr.Slice(1, 1)};
  EXPECT_EQ(alice.qp.Write(two, bob.mr.Remote()), PostResult::kTooManySges);
  EXPECT_EQ(alice.qp.Write(Inline("nine byte"), bob.mr.Remote()), PostResult::kInlineTooLong);
  EXPECT_EQ(alice.qp.Write(two[0], bob.mr.Remote()), PostResult::kOk);
  EXPECT_EQ(alice.qp.Write(two[0], bob.mr.Remote()), PostResult::kQueueFull);
}

TEST_F(OnRecord, TheReadDepthIsHeldAsAPowerOfTwo) {
  EXPECT_THAT(Behaviour("read-depth"), HasSubstr("keeps a power of two"));
  Endpoint alice(fabric.AddDevice());
  QpAddress peer = Must(alice.qp.Address());
  peer.read_depth = 5;
  Must(alice.qp.Connect(peer));
  EXPECT_EQ(
      Do(ChannelOf(fabric.device(1)), fw::QueryQp().set_qpn(alice.qp.number())).qpc().log_sra_max(),
      2);
}

TEST_F(OnRecord, AWindowMayBeBoundOutsideItsRegion) {
  EXPECT_EQ(Behaviour("window-outside-region"), "The bind succeeds");
  auto [alice, bob] = fabric.ConnectedPair({.qp = {.max_send_sges = 4, .max_inline = 200}});
  const KeyOwner window{fabric.device(2),
                        MakeUmrKey(fabric.device(2), bob.pd, fw::AccessMode::kKlm)};
  const Sge beyond = bob.mr.Slice(bob.mr.size() - 8, 64),
            entries[] = {beyond, beyond, beyond, beyond};
  using namespace fw::umr_mask;
  PostRaw(bob.qp, fw::WqeOpcode::kUmr, entries, {.immediate = window.key},
          fw::UmrSegment().set_is_inline(true).set_xlt_octowords(4).set_mkey_mask(kFree | kLength |
                                                                                  kRemoteWrite),
          fw::MkeyContext().set_len(64).set_rw(true));
  EXPECT_OK(bob.Wait().status());
  Must(alice.qp.Write(alice.mr.Slice(0, 64), {0, window.key}));
  EXPECT_EQ(alice.Wait().syndrome, fw::Syndrome::kRemoteAccess);
}

TEST_F(OnRecord, AnAtomicsBufferNeedNotBeEightBytes) {
  EXPECT_THAT(Behaviour("atomic-buffer-length"), HasSubstr("does not give the error"));
  auto [alice, bob] = fabric.ConnectedPair();
  const Sge sixteen[] = {alice.mr.Slice(0, 16)};
  PostRaw(alice.qp, fw::WqeOpcode::kFetchAdd, sixteen, {},
          fw::RemoteSegment().set_raddr(bob.mr.Remote().address).set_rkey(bob.mr.rkey()),
          fw::AtomicSegment().set_swap_add(3));
  EXPECT_OK(alice.Wait().status());
  EXPECT_EQ(bob.memory[0], 3);
}

}  // namespace
}  // namespace wick::testing
