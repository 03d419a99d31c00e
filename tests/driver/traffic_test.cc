#include "driver/any_device.h"
#include "driver/sparse_memory.h"

namespace wick::testing {
namespace {

using Traffic = AnyDevice;
using Kind = Completion::Kind;

TEST_F(Traffic, EveryOperationAtEveryMtuAroundItsEdges) {
  for (const uint32_t mtu : {256, 512, 1024, 2048, 4096}) {
    auto [alice, bob] = Pair({.connect = {.mtu = mtu}});
    for (const uint32_t size : {0U, 1U, mtu - 1, mtu, mtu + 1, 3 * mtu}) {
      SCOPED_TRACE(::testing::Message() << size << " bytes at MTU " << mtu);
      std::fill_n(bob.memory.begin(), 100'000, 0);
      Must(bob.qp.Receive(bob.mr.Slice(0, size)));
      Must(alice.qp.Send(alice.mr.Slice(1, size)));
      Must(alice.qp.Write(alice.mr.Slice(2, size), bob.mr.Remote(50'001)));
      Must(bob.qp.Read(bob.mr.Slice(70'003, size), alice.mr.Remote(3)));
      for (Endpoint* side : {&alice, &alice, &bob, &bob}) EXPECT_OK(side->Wait().status());
      EXPECT_TRUE(SameBytes(alice, 1, bob, 0, size));
      EXPECT_TRUE(SameBytes(alice, 2, bob, 50'001, size));
      EXPECT_TRUE(SameBytes(alice, 3, bob, 70'003, size));
      EXPECT_EQ(bob.memory[size] | bob.memory[50'001 + size] | bob.memory[70'003 + size], 0);
    }
  }
}

TEST_F(Traffic, AnOnDemandRegionIsATargetOnEveryDevice) {
  SKIP_UNLESS(!device().info().paging_notes.starts_with("none"));
  constexpr size_t kSize = 1 << 24, kMessage = 100'000;
  auto [alice, bob] = Pair();
  const SparseMemory memory(kSize);
  const Access remote = Access::kRemoteWrite | Access::kRemoteRead;
  const Mr range = Must(Mr::RegisterOnDemand(bob.pd, memory.at(), kSize, remote));
  const Mr all = Must(Mr::RegisterImplicit(bob.pd, remote));
  EXPECT_OK(range.Prefetch(memory.at(), kMessage));
  for (const auto& [mr, offset] : {std::pair(&range, 0), {&range, 1 << 22}, {&all, 1 << 23}}) {
    Must(alice.qp.Write(alice.mr.Slice(0, kMessage), mr->RemoteAt(memory.at(offset))));
    EXPECT_OK(alice.Wait().status());
    EXPECT_EQ(std::memcmp(alice.memory.data(), memory.at(offset), kMessage), 0);
  }

  // Local use works, or else fails without waiting for a fault that nobody serves.
  const bool is_whole = device().info().paging;
  const auto local = Mr::RegisterOnDemand(bob.pd, memory.at(), kSize, Access::kAll);
  EXPECT_THAT(ErrorOf(local), HasSubstr(is_whole ? "" : "only for its own QPs"));
  EXPECT_EQ(local.ok(), is_whole);
  Must(bob.qp.Write(range.Slice(kSize - kMessage, kMessage), alice.mr.Remote()));
  EXPECT_EQ(bob.Wait().ok(), is_whole);
}

TEST_F(Traffic, CompletionsSayWhatHappened) {
  auto [alice, bob] = Pair();
  Must(bob.qp.Receive(bob.mr.Slice(0, 100), 1));
  Must(bob.qp.Receive(Sge{}, 2));
  Must(alice.qp.Send(Inline("abc"), {.id = 3, .immediate = 0x01020304}));
  Must(alice.qp.Write(alice.mr.Slice(0, 9000), bob.mr.Remote(100), {.id = 4, .immediate = 0}));
  Must(alice.qp.Read(alice.mr.Slice(10'000, 77), bob.mr.Remote(), {.id = 5}));
  const auto summary = [](const Completion& c) { return std::tuple(c.ok(), c.id, c.kind); };

  const Completion send = bob.Wait(), write = bob.Wait();
  EXPECT_EQ(summary(send), std::tuple(true, 1, Kind::kReceive));
  EXPECT_EQ(std::tuple(send.length, send.immediate, send.qpn),
            std::tuple(3, 0x01020304, bob.qp.number()));
  EXPECT_EQ(summary(write), std::tuple(true, 2, Kind::kWriteReceived));
  EXPECT_EQ(std::tuple(write.length, write.immediate), std::tuple(9000, 0));
  EXPECT_EQ(summary(alice.Wait()), std::tuple(true, 3, Kind::kSend));
  EXPECT_EQ(summary(alice.Wait()), std::tuple(true, 4, Kind::kWrite));
  const Completion read = alice.Wait();
  EXPECT_EQ(summary(read), std::tuple(true, 5, Kind::kRead));
  EXPECT_EQ(read.length, 77);
  EXPECT_GE(read.timestamp, send.timestamp);
  EXPECT_GT(send.timestamp, 0);
}

TEST_F(Traffic, ListsGatherAndScatterAndSkipEmptyBuffers) {
  auto [alice, bob] =
      Pair({.qp = {.max_send_sges = 30, .max_receive_sges = 3}, .connect = {.mtu = 256}});
  std::vector<Sge> pieces;
  std::vector<uint8_t> expected;
  for (uint32_t i = 0; i < 30; ++i) {
    pieces.push_back(alice.mr.Slice(i * 1000, i % 7 * 20));
    expected.insert(expected.end(), &alice.memory[i * 1000], &alice.memory[i * 1000 + i % 7 * 20]);
  }
  const Sge into[] = {bob.mr.Slice(5000, 300), bob.mr.Slice(0, 0), bob.mr.Slice(0, 4000)};
  Must(bob.qp.Receive(into));
  Must(alice.qp.Send(pieces));
  ASSERT_EQ(bob.Wait().length, expected.size());
  EXPECT_TRUE(std::equal(expected.begin(), expected.begin() + 300, &bob.memory[5000]));
  EXPECT_TRUE(std::equal(expected.begin() + 300, expected.end(), bob.memory.begin()));
}

TEST_F(Traffic, InlineDataOfEverySizeWrapsRoundTheRing) {
  auto [alice, bob] = Pair({.qp = {.send_depth = 2, .max_inline = 400}});
  for (uint32_t size = 0; size <= 400; size += 3) {
    Must(alice.qp.Write(Inline(&alice.memory[size], size), bob.mr.Remote()));
    ASSERT_TRUE(alice.Wait().ok());
    ASSERT_TRUE(SameBytes(alice, size, bob, 0, size)) << size;
  }
}

TEST_F(Traffic, AtomicsGiveTheOldValueInTheOrderThatTheDeviceNames) {
  auto [alice, bob] = Pair();
  fw::Store(bob.memory.data(), uint64_t{0xffffffff});
  Must(alice.qp.FetchAdd(alice.mr.Slice(0, 8), bob.mr.Remote(), 1));
  Must(alice.qp.CompareSwap(alice.mr.Slice(8, 8), bob.mr.Remote(), 5, 6));
  Must(alice.qp.CompareSwap(alice.mr.Slice(16, 8), bob.mr.Remote(), 1ULL << 32, 7));
  for (const Kind kind : {Kind::kFetchAdd, Kind::kCompareSwap, Kind::kCompareSwap}) {
    EXPECT_EQ(alice.Wait().kind, kind);
  }
  auto results = fw::Load<std::array<uint64_t, 3>>(alice.memory.data());
  if (device().info().atomic_results_big_endian) {
    EXPECT_NE(DeviceName::Default(), "emu") << "the default model offers the host's order";
    std::ranges::transform(results, results.begin(), fw::Be64);
  }
  EXPECT_THAT(results, ElementsAre(0xffffffff, 1ULL << 32, 1ULL << 32));
  EXPECT_EQ(fw::Load<uint64_t>(bob.memory.data()), 7);

  EXPECT_EQ(alice.qp.FetchAdd(alice.mr.Slice(0, 4), bob.mr.Remote(), 1), PostResult::kBadLength);
  Must(alice.qp.FetchAdd(alice.mr.Slice(0, 8), bob.mr.Remote(4), 1));
  EXPECT_EQ(alice.Wait().syndrome, fw::Syndrome::kRemoteInvalidRequest);
}

TEST_F(Traffic, ABatchWaitsForItsDoorbellAndCompletesOnce) {
  auto [alice, bob] = Pair({.qp = {.send_depth = 64}});
  for (uint64_t i = 0; i < 64; ++i) {
    Must(alice.qp.Write(alice.mr.Slice(i * 100, 100), bob.mr.Remote(i * 100),
                        {.id = i, .signaled = i == 63, .more = true}));
  }
  EXPECT_ERROR(alice.cq.Wait(absl::Milliseconds(10)), "no completion");
  alice.qp.Ring();
  EXPECT_EQ(alice.Wait().id, 63);
  EXPECT_EQ(alice.qp.send_room(), 64);
  EXPECT_TRUE(SameBytes(alice, 0, bob, 0, 6400));
}

TEST_F(Traffic, AFenceMakesAWriteWaitForARead) {
  auto [alice, bob] = Pair({.connect = {.mtu = 256}});
  Must(bob.qp.Read(bob.mr.Slice(0, 60'000), alice.mr.Remote(), {.signaled = false, .more = true}));
  Must(bob.qp.Write(bob.mr.Slice(0, 60'000), alice.mr.Remote(60'000), {.fenced = true}));
  EXPECT_OK(bob.Wait().status());
  EXPECT_TRUE(SameBytes(alice, 0, alice, 60'000, 60'000));
}

TEST_F(Traffic, SequenceNumbersWrapInMidMessage) {
  auto [alice, bob] = Pair({.qp = {.psn = 0xfffffd}, .connect = {.mtu = 256}});
  Must(alice.qp.Write(alice.mr.Slice(0, 2000), bob.mr.Remote()));
  Must(bob.qp.Read(bob.mr.Slice(2000, 2000), alice.mr.Remote(2000)));
  EXPECT_TRUE(alice.Wait().ok() && bob.Wait().ok());
  EXPECT_TRUE(SameBytes(alice, 0, bob, 0, 4000));
}

TEST_F(Traffic, ASendWaitsForALateReceive) {
  auto [alice, bob] = Pair();
  const uint32_t before = Must(device().QueryCounters()).out_of_buffer;
  Must(alice.qp.Send(Inline("patient")));
  EXPECT_ERROR(alice.cq.Wait(absl::Milliseconds(20)), "no completion");
  bob.PostReceives(1);
  EXPECT_OK(alice.Wait().status());
  EXPECT_THAT(bob.Received(), ElementsAre("patient"));
  EXPECT_GT(Must(device().QueryCounters()).out_of_buffer, before);
}

TEST_F(Traffic, ASendTooLongForItsBufferFailsBothEnds) {
  auto [alice, bob] = Pair();
  Must(bob.qp.Receive(bob.mr.Slice(0, 4)));
  Must(alice.qp.Send(Inline("too long")));
  EXPECT_EQ(bob.Wait().syndrome, fw::Syndrome::kLocalLength);
  EXPECT_EQ(alice.Wait().syndrome, fw::Syndrome::kRemoteInvalidRequest);
}

TEST_F(Traffic, AKeyOfAnotherPdOrOneDestroyedIsRefused) {
  auto [alice, bob] = Pair();
  Must(alice.qp.Write(bob.mr.Slice(0, 8), bob.mr.Remote()));
  EXPECT_EQ(alice.Wait().syndrome, fw::Syndrome::kLocalProtection);

  auto [carol, dave] = Pair();
  const RemoteAddress stale =
      Must(Mr::Register(dave.pd, dave.memory.data(), 8, Access::kAll)).Remote();
  Must(carol.qp.Read(carol.mr.Slice(0, 8), stale));
  EXPECT_EQ(carol.Wait().syndrome, fw::Syndrome::kRemoteAccess);
}

TEST_F(Traffic, WorkPostedToAFailedQpIsFlushed) {
  auto [alice, bob] = Pair();
  Must(alice.qp.Fail());
  EXPECT_ERROR(alice.cq.Wait(absl::Milliseconds(5)), "no completion");
  Must(alice.qp.Send(Inline("late"), {.id = 1, .signaled = false}));
  EXPECT_EQ(alice.Wait().syndrome, fw::Syndrome::kFlushed);
  Must(alice.qp.Receive(alice.mr.All(), 2));
  EXPECT_EQ(alice.Wait().id, 2);
}

TEST_F(Traffic, UnreliableConnectedSendsAndWrites) {
  auto [alice, bob] = Pair({.qp = {.transport = Transport::kUc}, .connect = {.mtu = 512}});
  Must(bob.qp.Receive(bob.mr.Slice(0, 2000)));
  Must(bob.qp.Receive(Sge{}));
  Must(alice.qp.Send(alice.mr.Slice(0, 2000)));
  Must(alice.qp.Write(alice.mr.Slice(2000, 2000), bob.mr.Remote(2000), {.immediate = 9}));
  EXPECT_EQ(bob.Wait().length, 2000);
  EXPECT_EQ(bob.Wait().immediate, 9);
  EXPECT_TRUE(SameBytes(alice, 0, bob, 0, 4000));
}

TEST_F(Traffic, ADatagramNamesItsSenderAndBringsItsGrh) {
  auto [alice, bob] =
      Pair({.qp = {.transport = Transport::kUd}, .connect = {.path = {.global = true}}});
  Must(bob.qp.Receive(bob.mr.Slice(0, 1040)));
  Must(alice.qp.SendTo(*alice.peer, alice.mr.Slice(0, 1000), {.immediate = 5}));
  const Completion datagram = bob.Wait();
  EXPECT_EQ(std::tuple(datagram.length, datagram.source_qpn, datagram.has_grh, datagram.immediate),
            std::tuple(1040, alice.qp.number(), true, 5));
  EXPECT_TRUE(SameBytes(alice, 0, bob, 40, 1000));
  const Gid gid = Must(device().QueryPort()).gid;
  EXPECT_TRUE(std::equal(gid.begin() + 12, gid.end(), &bob.memory[36]));
}

TEST_F(Traffic, ADatagramQpGoesOnReceivingAfterASendFails) {
  auto [alice, bob] = Pair({.qp = {.transport = Transport::kUd}});
  Must(alice.qp.SendTo(*alice.peer, bob.mr.Slice(0, 8)));
  EXPECT_EQ(alice.Wait().syndrome, fw::Syndrome::kLocalProtection);
  EXPECT_EQ(Must(alice.qp.QueryState()), fw::QpState::kSendError);
  Must(alice.qp.Receive(alice.mr.Slice(0, 100)));
  bob.Send("still there?");
  EXPECT_OK(alice.Wait().status());
  Must(alice.qp.ResumeSending());
  Must(alice.qp.SendTo(*alice.peer, Inline("yes")));
  EXPECT_OK(alice.Wait().status());
}

TEST_F(Traffic, QpsShareAReceiveQueueAndHearOfItsLimit) {
  Endpoint host(device());
  Srq srq = Must(Srq::Create(host.pd, {.depth = 3}));
  std::vector<Qp> qps;
  for (int i = 0; i < 2; ++i) {
    Qp& qp = qps.emplace_back(Must(Qp::Create(host.pd, host.cq, host.cq, {.srq = &srq})));
    Must(qp.Connect(Must(qp.Address())));
  }
  EXPECT_EQ(qps[0].Receive(host.mr.All()), PostResult::kNoReceiveQueue);
  for (uint64_t id = 0; id < 3; ++id) Must(srq.Receive(host.mr.Slice(id, 1), id));
  EXPECT_EQ(srq.Receive(host.mr.All()), PostResult::kQueueFull);
  Must(srq.ArmLimit(3));
  for (uint8_t n = 0; n < 20; ++n) {
    Must(qps[n % 2].Send(Inline(&n, 1), {.signaled = false}));
    const Completion completion = host.Wait();
    ASSERT_EQ(std::tuple(completion.id, completion.qpn), std::tuple(n, qps[n % 2].number()));
    ASSERT_EQ(host.memory[n], n);
    Must(srq.Receive(host.mr.Slice(n + 3, 1), n + 3));
  }
  EXPECT_EQ(AwaitEvent(fw::EventType::kSrqLimit).value().number, srq.number());
  Must(qps[1].Fail());
  EXPECT_EQ(AwaitEvent(fw::EventType::kLastWqeReached).value().number, qps[1].number());
}

}  // namespace
}  // namespace wick::testing
