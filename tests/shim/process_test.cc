// What a process may do to itself while the adapter lives inside it.
#include <fcntl.h>
#include <gtest/gtest.h>
#include <poll.h>
#include <sys/epoll.h>
#include <sys/mman.h>
#include <sys/resource.h>
#include <sys/wait.h>

#include <csetjmp>
#include <csignal>
#include <future>

#include "shim/verbs.h"

namespace verbs {
namespace {

int StatusOfChild(const std::function<bool()>& work) {
  const pid_t child = fork();
  if (child == 0) _exit(work() ? 0 : 1);
  int status = -1;
  waitpid(child, &status, 0);
  return status;
}

#ifdef __SANITIZE_ADDRESS__
constexpr size_t kSmallStack = 512 << 10;  // It pads every variable of the shim's too.
#else
constexpr size_t kSmallStack = 32 << 10;
#endif

void OnSmallStack(std::function<void()> work) {
  pthread_attr_t attributes;
  pthread_attr_init(&attributes);
  Must(pthread_attr_setstacksize(&attributes, kSmallStack), "pthread_attr_setstacksize");
  const auto start = [](void* function) -> void* {
    (*static_cast<std::function<void()>*>(function))();
    return nullptr;
  };
  pthread_t thread{};
  Must(pthread_create(&thread, &attributes, start, &work), "pthread_create");
  pthread_join(thread, nullptr);
  pthread_attr_destroy(&attributes);
}

TEST(Process, AThousandQpsAGibibyteEpollAndASmallStack) {
  constexpr size_t kPairs = 512, kBytes = size_t{1} << 30, kStride = kBytes / kPairs, kSize = 5000;
  rlimit limit = {64 << 10, 64 << 10};
  ASSERT_EQ(setrlimit(RLIMIT_MEMLOCK, &limit), 0);
  ASSERT_EQ(getrlimit(RLIMIT_NOFILE, &limit), 0);
  limit.rlim_cur = std::min<rlim_t>(limit.rlim_max, 4096);
  ASSERT_EQ(setrlimit(RLIMIT_NOFILE, &limit), 0);

  const Adapter adapters[] = {Adapter(Adapter::kFirst), Adapter(Adapter::kLast)};
  ASSERT_NE(adapters[0].context->device, adapters[1].context->device);
  const Memory memory(kBytes);
  const std::shared_ptr<ibv_mr> mrs[] = {adapters[0].Register(memory),
                                         adapters[1].Register(memory)};
  struct Queue {
    std::shared_ptr<ibv_comp_channel> channel;
    std::shared_ptr<ibv_cq> cq;
    std::shared_ptr<ibv_qp> qp;
  };
  std::vector<Queue> queues;
  const int epoll = epoll_create1(0);
  for (uint32_t i = 0; i < 2 * kPairs; ++i) {
    const Adapter& adapter = adapters[i % 2];
    Queue& queue = queues.emplace_back();
    queue.channel = Own(ibv_create_comp_channel(adapter.context.get()), ibv_destroy_comp_channel,
                        "ibv_create_comp_channel");
    queue.cq = adapter.MakeCq(queue.channel.get());
    queue.qp = adapter.MakeQp(queue.cq.get());
    epoll_event wanted = {EPOLLIN | EPOLLET, {.u32 = i}};
    ASSERT_EQ(epoll_ctl(epoll, EPOLL_CTL_ADD, queue.channel->fd, &wanted), 0);
  }
  for (size_t i = 0; i < queues.size(); ++i) {
    Connect(queues[i].qp.get(), Address(queues[i ^ 1].qp.get()));
  }

  // A second round needs a second edge.
  for (uint32_t round = 0; round < 2; ++round) {
    for (const Queue& queue : queues) ASSERT_EQ(ibv_req_notify_cq(queue.cq.get(), 0), 0);
    OnSmallStack([&] {
      for (size_t i = 0; i < kPairs; ++i) {
        memory.Fill(i * kStride, kSize, i + round);
        PostReceive(queues[2 * i + 1].qp.get(),
                    Piece(*mrs[1], memory.at((i + 1) * kStride - kSize), kSize));
        Post(queues[2 * i].qp.get(), IBV_WR_SEND, Piece(*mrs[0], memory.at(i * kStride), kSize));
      }
    });
    for (size_t done = 0; done < queues.size(); ++done) {
      epoll_event ready{};
      ASSERT_EQ(epoll_wait(epoll, &ready, 1, 30'000), 1) << done;
      ibv_cq* cq = nullptr;
      void* context = nullptr;
      ASSERT_EQ(ibv_get_cq_event(queues[ready.data.u32].channel.get(), &cq, &context), 0);
      ibv_ack_cq_events(cq, 1);
      ASSERT_EQ(Wait(cq).status, IBV_WC_SUCCESS);
    }
    for (size_t i = 0; i < kPairs; ++i) {
      ASSERT_TRUE(memory.Holds((i + 1) * kStride - kSize, kSize, i + round));
    }
  }
  close(epoll);
}

TEST(Process, EventsThatWereNeverReadDoNotHoldUpDestruction) {
  const Adapter adapter;
  const auto channel = Own(ibv_create_comp_channel(adapter.context.get()), ibv_destroy_comp_channel,
                           "ibv_create_comp_channel");
  pollfd ready = {channel->fd, POLLIN, 0};
  {
    const Memory memory(kPage);
    const auto mr = adapter.Register(memory);
    const auto cq = adapter.MakeCq(channel.get());
    const auto qp = adapter.MakeQp(cq.get());
    Connect(qp.get(), Address(qp.get()));
    ASSERT_EQ(ibv_req_notify_cq(cq.get(), 0), 0);
    Post(qp.get(), IBV_WR_RDMA_WRITE, Piece(*mr, memory.at(), 8), memory.at(8), mr->rkey);
    ASSERT_EQ(poll(&ready, 1, 30'000), 1);
  }
  EXPECT_EQ(poll(&ready, 1, 0), 0);
}

TEST(Process, UnmappedMemoryGivesAnErrorCompletion) {
  const Pair source_gone, target_gone;
  ASSERT_EQ(mprotect(source_gone.near.memory.at(), kPage, PROT_NONE), 0);
  EXPECT_EQ(source_gone.Move(IBV_WR_RDMA_WRITE, 0, 2000), IBV_WC_LOC_PROT_ERR);
  target_gone.far.memory.Unmap(kPage, kPage);
  EXPECT_NE(target_gone.Move(IBV_WR_RDMA_WRITE, 0, 3 * kPage), IBV_WC_SUCCESS);
  EXPECT_TRUE(Pair().CarriesData());
}

sigjmp_buf after_fault;

TEST(Process, TheProgramsOwnFaultsReachItsOwnHandler) {
  const Pair pair;
  const sighandler_t before = signal(SIGSEGV, [](int) { siglongjmp(after_fault, 1); });
  ASSERT_EQ(mprotect(pair.near.memory.at(), kPage, PROT_NONE), 0);
  if (sigsetjmp(after_fault, 1) == 0) {
    *static_cast<volatile uint8_t*>(pair.near.memory.at()) = 1;
    ADD_FAILURE() << "the store went through";
  }
  EXPECT_EQ(pair.Move(IBV_WR_RDMA_WRITE, 0, 2000), IBV_WC_LOC_PROT_ERR);
  signal(SIGSEGV, before);
}

TEST(Process, AChildNeitherHarmsItsParentNorLacksADevice) {
  const Pair pair;
  EXPECT_EQ(StatusOfChild([] { return true; }), 0);
  EXPECT_EQ(StatusOfChild([] { return Pair().CarriesData(); }), 0);
  EXPECT_EQ(StatusOfChild([] { return execlp("true", "true", nullptr) != -1; }), 0);
  EXPECT_TRUE(pair.CarriesData());
}

TEST(Process, AChildMakesItsOwnObjectsOnItsParentsContext) {
  const Pair pair;
  ibv_context* context = pair.near.adapter.context.get();
  const auto allocate = [context](uint32_t word) {
    ibv_alloc_dm_attr wanted = {64, 0, 0};
    auto memory = Own(ibv_alloc_dm(context, &wanted), ibv_free_dm, "ibv_alloc_dm");
    Must(ibv_memcpy_to_dm(memory.get(), 0, &word, sizeof(word)), "ibv_memcpy_to_dm");
    return memory;
  };
  const auto parents = allocate(1);
  EXPECT_EQ(
      StatusOfChild([&] { return allocate(2) && ibv_dereg_mr(pair.near.mr.get()) == EACCES; }), 0);
  uint32_t word = 0;
  Must(ibv_memcpy_from_dm(&word, parents.get(), 0, sizeof(word)), "ibv_memcpy_from_dm");
  EXPECT_EQ(word, 1);
  EXPECT_TRUE(pair.CarriesData());
}

TEST(Process, ACopiedDescriptorIsTheSameDevice) {
  const Pair pair;
  const auto imported = Own(ibv_import_device(dup(pair.near.adapter.context->cmd_fd)),
                            ibv_close_device, "ibv_import_device");
  const auto pd = Own(ibv_import_pd(imported.get(), pair.near.adapter.pd->handle), ibv_unimport_pd,
                      "ibv_import_pd");
  const auto mr = Own(ibv_import_mr(pd.get(), pair.near.mr->handle), ibv_unimport_mr, "import");
  EXPECT_EQ(mr->rkey, pair.near.mr->rkey);
  EXPECT_TRUE(pair.CarriesData());
}

TEST(Process, ADatagramOfAnImpossibleLengthIsRefused) {
  const Pair pair;
  ibv_port_attr port = {};
  Must(ibv_query_port(pair.near.adapter.context.get(), 1, &port), "ibv_query_port");
  const int fd = open("/dev/infiniband/umad0", O_RDWR);
  // Only an InfiniBand port has the file.
  ASSERT_EQ(fd >= 0, port.link_layer == IBV_LINK_LAYER_INFINIBAND);
  if (fd < 0) return;
  const std::vector<char> datagram(kPage);
  const volatile size_t negative = SIZE_MAX;
  for (const size_t size : {size_t{1}, size_t{negative}}) {
    EXPECT_EQ(write(fd, datagram.data(), size), -1);
    EXPECT_EQ(errno, EINVAL);
  }
  close(fd);
}

TEST(Process, TheEndOfABurstLeavesWithoutAPoll) {
  constexpr size_t kBurst = 14, kSize = 64;
  const Pair pair;
  for (uint32_t seed = 1; seed <= 50; ++seed) {
    ASSERT_TRUE(pair.CarriesData(seed + 100));
    pair.near.memory.Fill(0, kBurst * kSize, seed);
    for (size_t at = 0; at < kBurst * kSize; at += kSize) {
      Post(pair.near.qp.get(), IBV_WR_RDMA_WRITE, pair.near.Slice(at, kSize),
           pair.far.memory.at(at), pair.far.mr->rkey);
    }
    const auto deadline = std::chrono::steady_clock::now() + 30s;
    while (!pair.far.memory.Holds(0, kBurst * kSize, seed))
      ASSERT_LT(std::chrono::steady_clock::now(), deadline);
    for (size_t i = 0; i < kBurst; ++i) ASSERT_EQ(Wait(pair.near.cq.get()).status, IBV_WC_SUCCESS);
  }
}

TEST(Process, ThreadsCreatePostAndDestroyAtOnce) {
  std::vector<std::future<bool>> threads(4);
  for (std::future<bool>& thread : threads) {
    thread = std::async(std::launch::async, [] {
      bool ok = true;
      for (int round = 0; round < 10; ++round) {
        const Pair pair;
        for (uint32_t seed = 0; seed < 20; ++seed) ok &= pair.CarriesData(seed);
      }
      return ok;
    });
  }
  for (std::future<bool>& thread : threads) EXPECT_TRUE(thread.get());
}

}  // namespace
}  // namespace verbs
