// The driver's start-up, pages, mappings and teardown, against a strict adapter.
#include <sys/mman.h>

#include <thread>

#include "support/support.h"

namespace wick::testing {
namespace {

void ExpectAWriteWorks(Endpoint& from, Endpoint& to) {
  FillRandom(MutableBytes(from.memory).first(40), from.qp.number());
  Must(from.qp.Write(Inline(from.memory.data(), 40), to.mr.Remote()));
  EXPECT_OK(from.Wait().status());
  EXPECT_TRUE(SameBytes(from, 0, to, 0, 40));
}

TEST(Startup, EverySeedBootsBreaksNoRuleAndReturnsEveryPage) {
  uint64_t page_requests = 0, declined = 0;
  for (uint64_t seed = 1; seed <= 60; ++seed) {
    SCOPED_TRACE(seed);
    Fabric fabric({.seed = seed,
                   .link = seed % 2 == 0 ? emu::LinkType::kRoce : emu::LinkType::kInfiniBand,
                   .fetch = static_cast<emu::WqeFetch>(seed % 3)});
    {
      auto [alice, bob] = fabric.ConnectedPair({.memory_bytes = 4096});
      const uint64_t before = fabric.adapter(1).counters().firmware_pages;
      std::vector<Mr> keys;
      keys.reserve(300);
      for (int i = 0; i < 300; ++i) {
        keys.push_back(Must(Mr::Register(alice.pd, alice.memory.data(), 8, Access::kAll)));
      }
      const uint64_t most = fabric.adapter(1).counters().firmware_pages;
      EXPECT_GT(most, before);
      keys.clear();
      EXPECT_LT(fabric.adapter(1).counters().firmware_pages, most);
      ExpectAWriteWorks(alice, bob);
    }
    fabric.CloseDevices();
    EXPECT_THAT(fabric.reports(), IsEmpty());
    EXPECT_EQ(fabric.adapter(1).counters().firmware_pages, 0);
    page_requests += fabric.adapter(1).counters().page_requests;
    declined += fabric.adapter(1).counters().refused_commands;
  }
  EXPECT_GT(page_requests, 600);
  EXPECT_GT(declined, 10);
}

TEST(Startup, AVirtualFunctionAndAnUnknownIdWorkOnBothLinks) {
  for (const auto link : {emu::LinkType::kInfiniBand, emu::LinkType::kRoce}) {
    Fabric fabric({.link = link});
    std::vector<std::string> warnings;
    for (const char* identity : {"vf", "0x10ff"}) {
      emu::FunctionOptions function = fabric.default_function();
      Must(emu::Pose(identity, function.adapter.profile));
      fabric.AddDevice({.on_warning = [&](std::string_view text) { warnings.emplace_back(text); }},
                       function);
    }
    EXPECT_TRUE(fabric.device(1).info().virtual_function);
    EXPECT_THAT(warnings, ElementsAre(HasSubstr("device id 0x10ff is not one that Wick knows")));
    auto [alice, bob] = fabric.ConnectedPair();
    ExpectAWriteWorks(alice, bob);
    EXPECT_THAT(fabric.reports(), IsEmpty());
  }
}

TEST(Startup, AFunctionCanBeOpenedAgainButNotTwiceAtOnce) {
  Fabric fabric;
  fabric.AddDevice();
  EXPECT_ERROR(fabric.host().Open(1), "has an owner");
  fabric.CloseDevices();
  const Device device = Must(Device::Open(Must(fabric.host().Open(1))));
  EXPECT_OK(device.WaitForPort());
}

TEST(Doorbells, BlueFlameIsUsedOnlyWhereItsTestPasses) {
  for (const auto& [wanted, mapped, fragments, reason] :
       {std::tuple{true, true, false, "BlueFlame: the write-combining test passed"},
        {true, true, true, "plain: the write-combining test failed: .*newer kernels.*devx:.*"},
        {true, false, false, "plain: the host gave no write-combining mapping"},
        {false, true, false, "plain: BlueFlame was turned off"}}) {
    Fabric fabric;
    emu::FunctionOptions function = fabric.default_function();
    function.write_combining = mapped;
    function.fragments_copies = fragments;
    const DeviceInfo& info = fabric.AddDevice({.blueflame = wanted}, function).info();
    EXPECT_THAT(info.doorbells, ::testing::MatchesRegex(reason));
    auto [alice, bob] = fabric.ConnectedPair();
    const uint64_t before = fabric.adapter(1).counters().blueflame_wqes;
    ExpectAWriteWorks(alice, bob);
    EXPECT_EQ(fabric.adapter(1).counters().blueflame_wqes - before, info.blueflame ? 1 : 0);
    EXPECT_THAT(fabric.reports(), IsEmpty());
  }
}

TEST(Doorbells, ALongRequestOrABatchFallsBackToThePlainOne) {
  Fabric fabric;
  auto [alice, bob] = fabric.ConnectedPair({.qp = {.max_inline = 300}});
  const auto copies = [&] { return fabric.adapter(1).counters().blueflame_wqes; };
  const uint64_t before = copies();
  Must(alice.qp.Write(Inline(alice.memory.data(), 220), bob.mr.Remote()));
  EXPECT_EQ(copies(), before + 1);
  Must(alice.qp.Write(Inline(alice.memory.data(), 221), bob.mr.Remote()));
  Must(alice.qp.Write(Inline("a"), bob.mr.Remote(), {.more = true}));
  Must(alice.qp.Write(Inline("b"), bob.mr.Remote()));
  for (int i = 0; i < 4; ++i) EXPECT_OK(alice.Wait().status());
  EXPECT_EQ(copies(), before + 1);
}

TEST(Port, WithoutASubnetManagerItSaysSoAndLoopbackStillWorks) {
  const auto host = emu::VirtualHost::Create({.subnet_manager = false});
  const Device device = Must(Device::Open(Must(host->Open(host->AddNode()))));
  EXPECT_THAT(ErrorOf(device.WaitForPort()),
              ::testing::AllOf(HasSubstr("still Init"), HasSubstr("opensm")));
  Endpoint alice(device), bob(device);
  EXPECT_ERROR(alice.qp.Connect(Must(bob.qp.Address())), "the peer's LID is 0");
  Connect(alice, bob, {.loopback = true});
  ExpectAWriteWorks(alice, bob);
  EXPECT_EQ(host->adapter(1).counters().packets_sent, 0);
}

TEST(Port, ANewLidIsAnnouncedAndUsed) {
  Fabric fabric;
  const Device& device = fabric.AddDevice();
  while (device.NextEvent()) continue;
  Must(fabric.host().fabric().SetLid(1, 77));
  EXPECT_EQ(device.NextEvent().value().port_change, fw::PortChange::kLid);
  auto [alice, bob] = fabric.ConnectedPair();
  EXPECT_EQ(Must(alice.qp.Address()).lid, 77);
  ExpectAWriteWorks(bob, alice);
}

TEST(Mappings, ThousandsOfQueuesAndKeysNeedFew) {
  Fabric fabric({.strict = false});
  emu::FunctionOptions function;
  function.max_mappings = 100;
  Endpoint host(fabric.AddDevice({}, function));
  std::vector<Qp> qps;
  std::vector<Mr> keys;
  for (size_t i = 0; i < 3000; ++i) {
    qps.push_back(
        Must(Qp::Create(host.pd, host.cq, host.cq, {.send_depth = 16, .receive_depth = 16})));
    keys.push_back(Must(Mr::Register(host.pd, &host.memory[i * 300], 300, Access::kAll)));
  }
  Must(qps.back().Connect(Must(qps.back().Address())));
  Must(qps.back().Write(Inline("z"), keys.back().Remote()));
  EXPECT_OK(host.Wait().status());
  EXPECT_EQ(host.memory[size_t{2999} * 300], 'z');
}

TEST(Mappings, MemoryThatWasReplacedIsNotReachedThroughAnOldMapping) {
  Fabric fabric;
  const Pd pd = Must(Pd::Create(fabric.AddDevice()));
  auto* pages = static_cast<uint8_t*>(
      mmap(nullptr, 8192, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0));
  {
    std::optional<Mr> both = Must(Mr::Register(pd, pages, 8192, Access::kAll));
    const Mr first = Must(Mr::Register(pd, pages, 4096, Access::kAll));
    both.reset();
    mprotect(pages + 4096, 4096, PROT_NONE);
    EXPECT_ERROR(Mr::Register(pd, pages + 4096, 4096, Access::kAll), "not readable");
  }
  munmap(pages, 8192);
}

TEST(Mappings, ALowMemlockLimitIsNamedAndSurvived) {
  Fabric fabric({.strict = false});
  emu::FunctionOptions function;
  function.memlock_bytes = 64 << 10;
  EXPECT_THAT(ErrorOf(Device::Open(Must(fabric.host().Open(fabric.host().AddNode(function))))),
              ::testing::AllOf(HasSubstr("stage 'boot pages'"), HasSubstr("memlock")));
  function.memlock_bytes = 4 << 20;
  const Pd pd = Must(Pd::Create(fabric.AddDevice({}, function)));
  const std::vector<uint8_t> memory(8 << 20);
  EXPECT_ERROR(Mr::Register(pd, memory.data(), memory.size(), Access::kAll), "memlock");
  EXPECT_OK(Mr::Register(pd, memory.data(), 4096, Access::kAll));
  EXPECT_THAT(fabric.Violations(), IsEmpty());
}

TEST(Counters, RingsAndQueuesCrossTheirWraps) {
  Fabric fabric;
  auto [alice, bob] = fabric.ConnectedPair({.qp = {.send_depth = 4, .receive_depth = 4}});
  for (uint64_t n = 0; n < 70'000; ++n) {
    if (n % 8 == 0) bob.cq.Arm();  // Takes the event queue round too.
    ASSERT_EQ(bob.qp.Receive(bob.mr.Slice(0, 8), n), PostResult::kOk);
    ASSERT_EQ(alice.qp.Send(Inline(&n, 8), {.id = n}), PostResult::kOk);
    ASSERT_EQ(alice.cq.Poll().value().id + bob.cq.Poll().value().id, 2 * n);
    ASSERT_EQ(fw::Load<uint64_t>(bob.memory.data()), n);
  }
  EXPECT_THAT(fabric.reports(), IsEmpty());
}

TEST(Threads, TwoThreadsAndAProgressThreadShareADevice) {
  Fabric fabric;
  const Device& device = fabric.AddDevice({.progress_thread = true});
  const auto work = [&] {
    for (int i = 0; i < 20; ++i) {
      Endpoint alice(device, {.memory_bytes = 4096}), bob(device, {.memory_bytes = 4096});
      Connect(alice, bob);
      ExpectAWriteWorks(alice, bob);
    }
  };
  std::thread other(work);
  work();
  other.join();
  EXPECT_THAT(fabric.reports(), IsEmpty());
}

}  // namespace
}  // namespace wick::testing
