// What a program may do with its descriptors, children, threads and signals at any moment.
#include <fcntl.h>
#include <gtest/gtest.h>
#include <sched.h>
#include <spawn.h>
#include <sys/mman.h>
#include <sys/stat.h>
#include <sys/time.h>
#include <sys/wait.h>

#include <atomic>
#include <csignal>
#include <thread>

#include "shim/mischief.h"
#include "survival/child.h"

namespace verbs {
namespace {

bool EndsWell(pid_t child) {
  int status = -1;
  while (waitpid(child, &status, 0) < 0 && errno == EINTR) continue;
  return status == 0;
}

TEST(Descriptors, ClosingThoseOfOthersHarmsNeitherTheDeviceNorLaterFiles) {
  LimitDescriptors(400);
  const Pair before;
  for (int way = 0; way < static_cast<int>(Closing::kCount); ++way) {
    CloseForeignDescriptors(static_cast<Closing>(way));
    // It gets every number that is free, and so any that the shim has lost.
    const int file = memfd_create("the program's", 0);
    std::vector<int> copies;
    for (int fd = 0; (fd = fcntl(file, F_DUPFD, kFirstForeignDescriptor)) >= 0;)
      copies.push_back(fd);
    EXPECT_TRUE(before.CarriesData(way)) << way;
    EXPECT_TRUE(Pair().CarriesData()) << way;
    std::this_thread::sleep_for(150ms);  // The shim's helper checks up every 100 ms.
    EXPECT_EQ(lseek(file, 0, SEEK_END), 0) << way;
    for (const int fd : copies) EXPECT_EQ(close(fd), 0) << way;
    close(file);
  }
}

TEST(Descriptors, AnyNumberCanBeTakenInMidTraffic) {
  LimitDescriptors(400);
  const Pair pair;
  const std::jthread traffic([&](const std::stop_token& stop) {
    for (uint32_t seed = 0; !stop.stop_requested(); ++seed) ASSERT_TRUE(pair.CarriesData(seed));
  });
  const int file = memfd_create("the program's", 0);
  for (int fd = kFirstForeignDescriptor; fd < 400; ++fd) {
    ASSERT_EQ(dup3(file, fd, O_CLOEXEC), fd);
    ASSERT_EQ(write(fd, "x", 1), 1);
    ASSERT_EQ(close(fd), 0);
  }
  EXPECT_EQ(lseek(file, 0, SEEK_END), 400 - kFirstForeignDescriptor);
  EXPECT_TRUE(Pair().CarriesData());
}

TEST(Children, AThreadForksAndSpawnsWhileAnotherMakesCalls) {
  // It lists no devices, since libibverbs would leave the lock of that list held in a child.
  const std::jthread calls([pair = Pair()](const std::stop_token& stop) {
    while (!stop.stop_requested()) {
      const Adapter& adapter = pair.near.adapter;
      const auto cq = adapter.MakeCq();
      const auto qp = adapter.MakeQp(cq.get());
      const auto mr = adapter.Register(pair.near.memory);
      ASSERT_TRUE(pair.CarriesData());
    }
  });
  for (int round = 0; round < 20; ++round) {
    EXPECT_EQ(Child([](const Line&) { EXPECT_TRUE(Pair().CarriesData()); }).Status(), 0);
    posix_spawn_file_actions_t actions;
    posix_spawn_file_actions_init(&actions);
    posix_spawn_file_actions_addclosefrom_np(&actions, 3);
    pid_t child = 0;
    char name[] = "true";
    char* const words[] = {name, nullptr};
    ASSERT_EQ(posix_spawnp(&child, name, &actions, nullptr, words, environ), 0);
    posix_spawn_file_actions_destroy(&actions);
    EXPECT_TRUE(EndsWell(child));
  }
}

std::atomic<int> handled = 0;

TEST(Children, AHandlerForksInTheMiddleOfPostsAndPolls) {
  const Pair pair;
  signal(SIGPROF, [](int) {
    const pid_t child = fork();
    if (child == 0) _exit(0);
    handled += EndsWell(child) ? 1 : 0;
  });
  itimerval often = {{0, 3000}, {0, 3000}};
  ASSERT_EQ(setitimer(ITIMER_PROF, &often, nullptr), 0);
  while (handled < 100) ASSERT_EQ(pair.Move(IBV_WR_RDMA_READ, 0, 30'000), IBV_WC_SUCCESS);
  often = {};
  setitimer(ITIMER_PROF, &often, nullptr);
}

TEST(Children, WhatAChildOfVforkResetsStaysSetInItsParent) {
  const Pair pair;
  signal(SIGBUS, [](int) { ++handled; });
  // NOLINTBEGIN: the test is of what programs do, whether or not they should.
  const pid_t child = vfork();
  if (child == 0) {
    for (const int each : {SIGBUS, SIGSEGV}) signal(each, SIG_DFL);
    closefrom(3);
    _exit(0);
  }
  // NOLINTEND
  ASSERT_TRUE(EndsWell(child));
  const int before = handled;
  raise(SIGBUS);
  EXPECT_EQ(handled, before + 1);
  EXPECT_TRUE(pair.CarriesData());
}

TEST(Children, TwoWorkersMakeQueuesOnTheirParentsDomain) {
  const Pair parents;
  const auto work = [&](const Line&) {
    const Adapter& inherited = parents.near.adapter;
    const Memory memory(2 * kPage);
    const auto mr = inherited.Register(memory);
    const auto cq = inherited.MakeCq();
    const auto qp = inherited.MakeQp(cq.get());
    Connect(qp.get(), Address(qp.get()));
    memory.Fill(0, kPage, 3);
    Post(qp.get(), IBV_WR_RDMA_WRITE, Piece(*mr, memory.at(), kPage), memory.at(kPage), mr->rkey);
    EXPECT_EQ(Wait(cq.get()).status, IBV_WC_SUCCESS);
    EXPECT_TRUE(memory.Holds(kPage, kPage, 3));
  };
  Child first(work), second(work);
  EXPECT_TRUE(parents.CarriesData());
  EXPECT_EQ(first.Status(), 0);
  EXPECT_EQ(second.Status(), 0);
}

TEST(Children, AWorkerServesAParentThatHasUsedRdmaCm) {
  constexpr uint16_t kPort = 7101;
  const auto channel = Own(rdma_create_event_channel(), rdma_destroy_event_channel, "a channel");
  const auto client = Resolve(channel.get(), "198.18.0.2", kPort);
  const auto client_qp = AddQp(client.get());
  rdma_conn_param parameters = Parameters();
  Child worker([&](const Line& line) {
    rdma_event_channel* own = rdma_create_event_channel();
    const auto listener = Listen(own, "0.0.0.0", kPort);
    line.Meet();
    const auto id = AddQp(Expect(own, RDMA_CM_EVENT_CONNECT_REQUEST).id);
    PostReceive(id->qp, {});
    Must(rdma_accept(id.get(), &parameters), "rdma_accept");
    EXPECT_EQ(Wait(id->recv_cq).status, IBV_WC_SUCCESS);
  });
  worker.Meet();
  Must(rdma_connect(client.get(), &parameters), "rdma_connect");
  Expect(channel.get(), RDMA_CM_EVENT_ESTABLISHED);
  Post(client->qp, IBV_WR_SEND, {});
  EXPECT_EQ(Wait(client->send_cq).status, IBV_WC_SUCCESS);
  EXPECT_EQ(worker.Status(), 0);
}

// The thread that forks is the child's main one, and this one has none of GoogleTest's frames.
int StatusAfterMainExits(const std::function<void()>& before) {
  int status = -1;
  std::thread([&] {
    status = Child([&](const Line&) {
               before();
               pthread_exit(nullptr);
             }).Status();
  }).join();
  return status;
}

TEST(Threads, AProcessEndsWithAMainThreadThatLeavesItsDeviceOpen) {
  EXPECT_EQ(StatusAfterMainExits([] { static const Pair& left_open [[maybe_unused]] = *new Pair; }),
            0);
}

TEST(Threads, ADeviceIsFirstOpenedAfterMainHasExited) {
  const auto start_worker = [] {
    std::thread([main = pthread_self()] {
      pthread_join(main, nullptr);
      if (!Pair().CarriesData()) _exit(1);
    }).detach();
  };
  EXPECT_EQ(StatusAfterMainExits(start_worker), 0);
}

// The target has no call to make while it waits, so only a helper thread can place the bytes.
void SpinOnOneCoreForAWrite(int policy) {
  Child target([&](const Line& line) {
    cpu_set_t one;
    CPU_ZERO(&one);
    CPU_SET(sched_getcpu(), &one);
    Must(sched_setaffinity(0, sizeof(one), &one), "sched_setaffinity");
    const sched_param priority = {policy == SCHED_OTHER ? 0 : 1};
    Must(sched_setscheduler(0, policy, &priority), "sched_setscheduler");
    const End end(Adapter::kLast);
    line.Join(end.qp.get());
    line.Tell(std::pair(end.memory.at(), end.mr->rkey));
    for (const auto deadline = std::chrono::steady_clock::now() + 10s;
         std::atomic_ref(*end.memory.at()) == 0;) {
      ASSERT_LT(std::chrono::steady_clock::now(), deadline);
    }
  });
  const End end(Adapter::kFirst);
  target.Join(end.qp.get());
  const auto [address, key] = target.Hear<std::pair<uint8_t*, uint32_t>>();
  *end.memory.at() = 1;
  Post(end.qp.get(), IBV_WR_RDMA_WRITE, end.Slice(0, 1), address, key);
  EXPECT_EQ(Wait(end.cq.get()).status, IBV_WC_SUCCESS);
  EXPECT_EQ(target.Status(), 0);
}

TEST(Threads, APinnedOneGetsItsWrite) { SpinOnOneCoreForAWrite(SCHED_OTHER); }
TEST(RealTime, APinnedRoundRobinThreadGetsItsWrite) { SpinOnOneCoreForAWrite(SCHED_RR); }
TEST(RealTime, APriorityThatChildrenDoNotInheritStarvesNothing) {
  SpinOnOneCoreForAWrite(SCHED_FIFO | SCHED_RESET_ON_FORK);
}

TEST(Threads, ManyPostPollAndArmOnOneQp) {
  constexpr int kThreads = 6, kEach = 20'000;
  const Pair pair;
  std::vector<std::jthread> threads(kThreads);
  for (std::jthread& thread : threads) {
    thread = std::jthread([&] {
      for (int i = 0; i < kEach; ++i) {
        if (i % 64 == 0) Must(ibv_req_notify_cq(pair.near.cq.get(), 1), "ibv_req_notify_cq");
        ASSERT_EQ(pair.Move(IBV_WR_RDMA_READ, 0, 8), IBV_WC_SUCCESS);
      }
    });
  }
}

TEST(Hooks, TrustNoFieldThatLibmlx5Ignores) {
  const Pair pair;
  for (uint32_t* handle : {&pair.near.qp->handle, &pair.near.cq->handle}) {
    for (const uint32_t wrong : {0xdeadbeef, pair.far.qp->handle, pair.far.mr->handle}) {
      const uint32_t right = std::exchange(*handle, wrong);
      EXPECT_EQ(ibv_req_notify_cq(pair.near.cq.get(), 1), 0);
      EXPECT_TRUE(pair.CarriesData(wrong));
      *handle = right;
    }
  }
}

}  // namespace
}  // namespace verbs
