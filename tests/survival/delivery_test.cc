// What an adapter guarantees of bytes, acknowledgements and events, whatever its processes do.
#include <gtest/gtest.h>
#include <malloc.h>
#include <poll.h>
#include <sys/resource.h>

#include <atomic>
#include <thread>

#include "shim/mischief.h"
#include "survival/child.h"

namespace verbs {
namespace {

// Each message fills the bytes with one number, which grows and stays below 256. So the target
// never finds a byte that is less than the last one was just before.
void ExpectBytesInOrder(ibv_wr_opcode opcode, size_t offset, size_t size) {
  const Pair pair;
  const bool reads = opcode == IBV_WR_RDMA_READ;
  const Memory &source = reads ? pair.far.memory : pair.near.memory,
               &target = reads ? pair.near.memory : pair.far.memory;
  const volatile uint8_t* bytes = target.at(offset);
  size_t stale = 0;
  for (int round = 0; round < 20; ++round) {
    memset(target.at(offset), 0, size);
    std::atomic<bool> is_watching = false;
    const std::jthread watcher([&](const std::stop_token& stop) {
      for (is_watching = true; !stop.stop_requested();) {
        const uint8_t last = bytes[size - 1];
        std::atomic_thread_fence(std::memory_order_acquire);
        for (const size_t at : {size_t{0}, size / 2, size - 33, size - 2})
          stale += bytes[at] < last;
      }
    });
    while (!is_watching) std::this_thread::yield();
    for (int number = 1; number < 256; ++number) {
      memset(source.at(offset), number, size);
      if (opcode == IBV_WR_SEND) PostReceive(pair.far.qp.get(), pair.far.Slice(offset, size));
      ASSERT_EQ(pair.Move(opcode, offset, size), IBV_WC_SUCCESS);
      if (opcode == IBV_WR_SEND) Wait(pair.far.cq.get());
    }
  }
  EXPECT_EQ(stale, 0) << size << " bytes at " << offset;
}

TEST(Order, TheLastByteOfASendLandsLast) {
  ExpectBytesInOrder(IBV_WR_SEND, 0, 200);
  ExpectBytesInOrder(IBV_WR_SEND, 4001, 3000);
}

TEST(Order, TheLastByteOfAReadLandsLast) { ExpectBytesInOrder(IBV_WR_RDMA_READ, 24, 1000); }

TEST(Order, TheLastByteOfAnUnalignedWriteLandsLast) {
  ExpectBytesInOrder(IBV_WR_RDMA_WRITE, 7, 61);
  ExpectBytesInOrder(IBV_WR_RDMA_WRITE, 3, 20'000);
}

class Death : public testing::TestWithParam<std::string_view> {};

TEST_P(Death, WhatTheReceiverHasPolledSucceedsAtItsSender) {
  constexpr size_t kBurst = 5;
  for (const ibv_wr_opcode opcode : {IBV_WR_SEND, IBV_WR_RDMA_WRITE_WITH_IMM}) {
    for (const size_t size : {1, 64, 5000}) {
      const Child receiver([&](const Line& line) {
        const End end(Adapter::kLast);
        line.Join(end.qp.get());
        for (size_t i = 0; i < 2 * kBurst; ++i) PostReceive(end.qp.get(), end.Slice(0, size));
        line.Tell(std::pair(end.memory.at(), end.mr->rkey));
        // A receiver that answers at once is one whose ACKs wait to travel with the answer.
        for (size_t i = 0; i < 2 * kBurst; ++i) {
          while (Wait(end.cq.get()).opcode == IBV_WC_RDMA_WRITE) continue;
          if (i < kBurst) Post(end.qp.get(), IBV_WR_RDMA_WRITE, end.Slice(0, 0));
        }
        EndBy(GetParam());
      });
      const End end(Adapter::kFirst);
      receiver.Join(end.qp.get());
      const auto [address, key] = receiver.Hear<std::pair<uint8_t*, uint32_t>>();
      for (size_t i = 0; i < 2 * kBurst; ++i) {
        Post(end.qp.get(), opcode, end.Slice(0, size), address, key);
        ASSERT_EQ(Wait(end.cq.get()).status, IBV_WC_SUCCESS) << i << " of " << size << " bytes";
      }
    }
  }
}

TEST_P(Death, EachOfThousandsOfQpsHasAcknowledgedWhatWasPolled) {
  constexpr size_t kQps = 2500, kRounds = 4;
  const auto join_all = [](const Line& line, const End& end, ibv_cq* cq) {
    std::vector<std::shared_ptr<ibv_qp>> qps;
    while (qps.size() < kQps) {
      line.Join(qps.emplace_back(end.adapter.MakeQp(cq)).get(),
                [](ibv_qp_attr& to) { to.timeout = 17; });
    }
    return qps;
  };
  const Child receiver([&](const Line& line) {
    const End end(Adapter::kLast);
    // The sender does not wait for this thread to poll, so all rounds must fit.
    const auto cq = end.adapter.MakeCq(nullptr, kRounds * kQps);
    const auto qps = join_all(line, end, cq.get());
    for (size_t round = 0; round < kRounds; ++round) {
      for (const auto& qp : qps) PostReceive(qp.get(), end.Slice(0, 8));
    }
    line.Meet();
    for (size_t i = 0; i < kRounds * kQps; ++i) Wait(cq.get());
    EndBy(GetParam());
  });
  const End end(Adapter::kFirst);
  const auto cq = end.adapter.MakeCq(nullptr, kQps);
  const auto qps = join_all(receiver, end, cq.get());
  receiver.Meet();
  for (size_t round = 0; round < kRounds; ++round) {
    // The last few of a round have numbers that differ only in their high bits.
    for (size_t low = 0; low < 256; ++low) {
      for (size_t i = low; i < kQps; i += 256) Post(qps[i].get(), IBV_WR_SEND, end.Slice(0, 8));
    }
    for (size_t i = 0; i < kQps; ++i) ASSERT_EQ(Wait(cq.get()).status, IBV_WC_SUCCESS) << round;
  }
}

TEST_P(Death, AServersEveryConnectionIsDisconnected) {
  constexpr size_t kConnections = 700;
  constexpr uint16_t kPort = 7100;
  // Each of librdmacm's own CQs has a channel.
  rlimit limit{};
  getrlimit(RLIMIT_NOFILE, &limit);
  LimitDescriptors(limit.rlim_max);
  const Child server([](const Line& line) {
    rdma_event_channel* channel = rdma_create_event_channel();
    const auto listener = Listen(channel, "198.18.0.2", kPort);
    line.Meet();
    std::vector<std::shared_ptr<rdma_cm_id>> qps;
    while (qps.size() < kConnections) {
      qps.push_back(AddQp(Expect(channel, RDMA_CM_EVENT_CONNECT_REQUEST).id, 1));
      rdma_conn_param parameters = Parameters();
      Must(rdma_accept(qps.back().get(), &parameters), "rdma_accept");
      Expect(channel, RDMA_CM_EVENT_ESTABLISHED);
    }
    EndBy(GetParam());
  });
  server.Meet();
  const auto channel = Own(rdma_create_event_channel(), rdma_destroy_event_channel, "a channel");
  std::vector<std::pair<std::shared_ptr<rdma_cm_id>, std::shared_ptr<rdma_cm_id>>> ids;
  while (ids.size() < kConnections) {
    const auto id = Resolve(channel.get(), "198.18.0.2", kPort);
    ids.emplace_back(id, AddQp(id.get(), 1));
    rdma_conn_param parameters = Parameters();
    Must(rdma_connect(id.get(), &parameters), "rdma_connect");
    Expect(channel.get(), RDMA_CM_EVENT_ESTABLISHED);
  }
  std::set<rdma_cm_id*> ended;
  while (ended.size() < kConnections) {
    ASSERT_TRUE(ended.insert(Expect(channel.get(), RDMA_CM_EVENT_DISCONNECTED).id).second);
  }
}

INSTANTIATE_TEST_SUITE_P(By, Death, testing::ValuesIn(kAbruptEndings));

// A process's first packet to another is what sets up the way between them.
void ExchangeFirstMessages(bool is_sender_starved, bool is_receiver_starved) {
  constexpr size_t kSize = 3000;
  LimitDescriptors(256);
  Child receiver([&](const Line& line) {
    const End end(Adapter::kLast);
    line.Join(end.qp.get());
    PostReceive(end.qp.get(), end.Slice(0, kSize));
    std::optional<DescriptorFamine> famine;
    if (is_receiver_starved) famine.emplace();
    line.Meet();
    EXPECT_EQ(Wait(end.cq.get()).status, IBV_WC_SUCCESS);
    EXPECT_TRUE(end.memory.Holds(0, kSize, 9));
    line.Meet();
  });
  const End end(Adapter::kFirst);
  receiver.Join(end.qp.get());
  end.memory.Fill(0, kSize, 9);
  {
    std::optional<DescriptorFamine> famine;
    if (is_sender_starved) famine.emplace();
    receiver.Meet();
    Post(end.qp.get(), IBV_WR_SEND, end.Slice(0, kSize));
    EXPECT_EQ(Wait(end.cq.get()).status, IBV_WC_SUCCESS);
    receiver.Meet();
  }
  EXPECT_EQ(receiver.Status(), 0);
}

TEST(Shortage, ASenderNeedsNoDescriptor) { ExchangeFirstMessages(true, false); }
TEST(Shortage, NeitherEndNeedsADescriptor) { ExchangeFirstMessages(true, true); }

// The first message to a process comes while it can map nothing, and perhaps allocate nothing.
void ReceiveInWantOfMemory(bool is_heap_full) {
  Child receiver([&](const Line& line) {
    if (is_heap_full) mallopt(M_ARENA_MAX, 1);  // So that the shim's threads have no other.
    const End end(Adapter::kLast);
    line.Join(end.qp.get());
    PostReceive(end.qp.get(), end.Slice(0, 8));
    rlimit limit = {0, RLIM_INFINITY};
    Must(setrlimit(RLIMIT_AS, &limit), "setrlimit");
    // Each block holds the address of the one before, so that none is lost.
    void* hoard = nullptr;
    while (void* block = is_heap_full ? malloc(256) : nullptr) {
      *static_cast<void**>(block) = std::exchange(hoard, block);
    }
    line.Meet();
    std::this_thread::sleep_for(150ms);
    while (hoard != nullptr) free(std::exchange(hoard, *static_cast<void**>(hoard)));
    limit.rlim_cur = RLIM_INFINITY;
    Must(setrlimit(RLIMIT_AS, &limit), "setrlimit");
    EXPECT_EQ(Wait(end.cq.get()).status, IBV_WC_SUCCESS);
  });
  const End end(Adapter::kFirst);
  receiver.Join(end.qp.get(), [](ibv_qp_attr& to) { to.timeout = 18; });
  receiver.Meet();
  Post(end.qp.get(), IBV_WR_SEND, end.Slice(0, 8));
  EXPECT_EQ(Wait(end.cq.get()).status, IBV_WC_SUCCESS);
  EXPECT_EQ(receiver.Status(), 0);
}

TEST(Shortage, ALinkOutlastsAWantOfAddressSpace) { ReceiveInWantOfMemory(false); }
TEST(Shortage, ALinkOutlastsAFullHeap) { ReceiveInWantOfMemory(true); }

class Events : public testing::Test {
 protected:
  Events() {
    Connect(qp_.get(), Address(qp_.get()));
    Arm();
  }

  void Arm() const { Must(ibv_req_notify_cq(cq_.get(), 0), "ibv_req_notify_cq"); }
  void Complete() const { Post(qp_.get(), IBV_WR_RDMA_WRITE, {}); }
  bool TakeEvent(std::chrono::milliseconds patience) const {
    pollfd ready = {channel_->fd, POLLIN, 0};
    if (poll(&ready, 1, static_cast<int>(patience.count())) != 1) return false;
    ibv_cq* cq = nullptr;
    void* context = nullptr;
    Must(ibv_get_cq_event(channel_.get(), &cq, &context), "ibv_get_cq_event");
    ibv_ack_cq_events(cq, 1);
    return true;
  }

  Adapter adapter_;
  std::shared_ptr<ibv_comp_channel> channel_ =
      Own(ibv_create_comp_channel(adapter_.context.get()), ibv_destroy_comp_channel, "a channel");
  std::shared_ptr<ibv_cq> cq_ = adapter_.MakeCq(channel_.get());
  std::shared_ptr<ibv_qp> qp_ = adapter_.MakeQp(cq_.get());
};

TEST_F(Events, ArmingBeforeThePollRaisesNoEventForWhatIsThenPolled) {
  for (int round = 0; round < 3; ++round) {
    Complete();
    ASSERT_TRUE(TakeEvent(30s));
    Arm();
    Wait(cq_.get());
    EXPECT_FALSE(TakeEvent(100ms));
  }
}

TEST_F(Events, ACompletionThatStaysUnpolledRaisesAnother) {
  Complete();
  ASSERT_TRUE(TakeEvent(30s));
  Arm();
  EXPECT_TRUE(TakeEvent(30s));
}

}  // namespace
}  // namespace verbs
