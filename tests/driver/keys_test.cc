// Keys that are not plain regions, and requests that act on memory in other ways.
#include "driver/any_device.h"

namespace wick::testing {
namespace {

using Keys = AnyDevice;
const EndpointOptions kChangesKeys = {.qp = {.request_bytes = KeyRequestBytes(4)}};

TEST_F(Keys, AnIndirectKeyJoinsPiecesUntilItIsInvalidated) {
  auto [alice, bob] = Pair(kChangesKeys);
  const IndirectKey key = Must(IndirectKey::Create(bob.pd, 3));
  const Sge pieces[] = {bob.mr.Slice(9000, 5), bob.mr.Slice(1, 0), bob.mr.Slice(100, 5000)};
  Must(bob.qp.Map(key, pieces, Access::kAll));
  EXPECT_EQ(bob.Wait().kind, Completion::Kind::kChangeKey);
  Must(alice.qp.Write(alice.mr.Slice(0, 5005), key.Remote()));
  EXPECT_OK(alice.Wait().status());
  EXPECT_TRUE(SameBytes(alice, 0, bob, 9000, 5));
  EXPECT_TRUE(SameBytes(alice, 5, bob, 100, 5000));

  Must(bob.qp.Invalidate(key.key()));
  EXPECT_OK(bob.Wait().status());
  Must(alice.qp.Write(Inline("x"), key.Remote()));
  EXPECT_EQ(alice.Wait().syndrome, fw::Syndrome::kRemoteAccess);
}

TEST_F(Keys, AnInterleavedKeyTakesFromEachPieceInTurn) {
  auto [alice, bob] = Pair(kChangesKeys);
  const IndirectKey key = Must(IndirectKey::Create(alice.pd, 2));
  const Stride pieces[] = {{alice.mr.Slice(0, 512), 600}, {alice.mr.Slice(50'000, 8), 8}};
  Must(alice.qp.Map(key, pieces, 20, Access::kLocalWrite));
  Must(alice.qp.Write(key.Slice(0, 20 * 520), bob.mr.Remote(), {.fenced = true}));
  for (int i = 0; i < 2; ++i) EXPECT_OK(alice.Wait().status());
  for (size_t cycle = 0; cycle < 20; ++cycle) {
    EXPECT_TRUE(SameBytes(alice, cycle * 600, bob, cycle * 520, 512)) << cycle;
    EXPECT_TRUE(SameBytes(alice, 50'000 + cycle * 8, bob, cycle * 520 + 512, 8)) << cycle;
  }
}

TEST_F(Keys, AWindowOfType1ServesAnyQpUntilItIsBoundAgain) {
  auto [alice, bob] = Pair(kChangesKeys);
  Qp second = Must(Qp::Create(bob.pd, bob.cq, bob.cq));
  Endpoint carol(device());
  Must(second.Connect(Must(carol.qp.Address())));
  Must(carol.qp.Connect(Must(second.Address())));
  MemoryWindow window = Must(MemoryWindow::Create(bob.pd, MemoryWindow::Type::kAnyQp));
  Must(bob.qp.Bind(window, bob.mr.Slice(100, 10), Access::kRemoteWrite));
  EXPECT_OK(bob.Wait().status());
  const RemoteAddress first = window.Remote();
  Must(carol.qp.Write(Inline("c"), first + 9));
  EXPECT_OK(carol.Wait().status());
  EXPECT_EQ(bob.memory[109], 'c');
  Must(carol.qp.Write(Inline("c"), first + 10));
  EXPECT_EQ(carol.Wait().syndrome, fw::Syndrome::kRemoteAccess);

  Must(bob.qp.Bind(window, bob.mr.Slice(100, 10), Access::kRemoteWrite));
  EXPECT_OK(bob.Wait().status());
  Must(alice.qp.Write(Inline("a"), first));
  EXPECT_EQ(alice.Wait().syndrome, fw::Syndrome::kRemoteAccess);
}

TEST_F(Keys, APeersSendEndsAWindowOfType2) {
  auto [alice, bob] = Pair(kChangesKeys);
  MemoryWindow window = Must(MemoryWindow::Create(bob.pd, MemoryWindow::Type::kOneQp));
  Must(bob.qp.Bind(window, bob.mr.Slice(100, 10), Access::kRemoteWrite));
  EXPECT_OK(bob.Wait().status());
  Must(bob.qp.Receive(bob.mr.Slice(0, 10)));
  Must(alice.qp.Write(Inline("w"), window.Remote()));
  Must(alice.qp.SendAndInvalidate(Inline("done"), window.rkey()));
  EXPECT_EQ(bob.Wait().invalidated_rkey, window.rkey());
  Must(alice.qp.Write(Inline("x"), window.Remote()));
  for (int i = 0; i < 2; ++i) EXPECT_OK(alice.Wait().status());
  EXPECT_EQ(alice.Wait().syndrome, fw::Syndrome::kRemoteAccess);
  EXPECT_EQ(bob.memory[100], 'w');
}

TEST_F(Keys, AKeyRequestNeedsRoomInTheQueue) {
  auto [alice, bob] = Pair();
  MemoryWindow window = Must(MemoryWindow::Create(bob.pd, MemoryWindow::Type::kOneQp));
  EXPECT_ERROR(bob.qp.Bind(window, bob.mr.All(), Access::kAll), "request_bytes");
}

TEST_F(Keys, TheNullKeyGivesZerosAndTakesAnything) {
  SKIP_UNLESS(device().info().null_region);
  auto [alice, bob] = Pair();
  const Mr null = Must(Mr::Null(alice.pd));
  std::fill_n(bob.memory.begin(), 6000, 0xff);
  Must(alice.qp.Read(null.Slice(0, 6000), bob.mr.Remote()));
  Must(alice.qp.Write(null.Slice(0, 5000), bob.mr.Remote(), {.fenced = true}));
  for (int i = 0; i < 2; ++i) EXPECT_OK(alice.Wait().status());
  EXPECT_EQ(std::count(bob.memory.begin(), bob.memory.begin() + 6000, 0), 5000);
}

TEST_F(Keys, ARelaxedRegionCarriesTheSameBytes) {
  auto [alice, bob] = Pair();
  const Mr relaxed = Must(Mr::Register(bob.pd, bob.memory.data(), 10'000,
                                       Access::kRemoteWrite | Access::kRelaxedOrdering));
  Must(alice.qp.Write(alice.mr.Slice(0, 10'000), relaxed.Remote()));
  EXPECT_OK(alice.Wait().status());
  EXPECT_TRUE(SameBytes(alice, 0, bob, 0, 10'000));
}

TEST_F(Keys, DeviceMemoryIsSharedByTheHostAndItsKeys) {
  SKIP_UNLESS(device().info().device_memory_bytes != 0);
  auto [alice, bob] = Pair();
  DeviceMemory memory = Must(DeviceMemory::Allocate(device(), 5000));
  const Mr mr = Must(Mr::Register(bob.pd, memory, Access::kAll));
  Must(memory.Write(4, Bytes(alice.memory).first(4996)));
  Must(alice.qp.Read(alice.mr.Slice(200'000, 4996), mr.Remote(4)));
  Must(alice.qp.Write(Inline("wxyz"), mr.Remote()));
  for (int i = 0; i < 2; ++i) EXPECT_OK(alice.Wait().status());
  EXPECT_TRUE(SameBytes(alice, 0, alice, 200'000, 4996));
  uint8_t first[4];
  Must(memory.Read(0, first));
  EXPECT_THAT(first, ElementsAre('w', 'x', 'y', 'z'));

  EXPECT_ERROR(memory.Read(4998, first), "not whole dwords");
  EXPECT_FALSE(DeviceMemory::Allocate(device(), device().info().device_memory_bytes).ok());
}

TEST_F(Keys, TheAdapterCopiesBetweenLocalBuffers) {
  SKIP_UNLESS(device().info().max_copy_bytes != 0);
  auto [alice, bob] = Pair();
  const Sge scratch = alice.mr.Slice(500'032 - alice.mr.All().address % 64, 64);
  Must(alice.qp.Copy(alice.mr.Slice(1, 70'000), alice.mr.Slice(200'003, 70'000), scratch));
  const Completion copied = alice.Wait();
  EXPECT_EQ(std::pair(copied.ok(), copied.kind), std::pair(true, Completion::Kind::kCopy));
  EXPECT_TRUE(SameBytes(alice, 1, alice, 200'003, 70'000));
}

TEST_F(Keys, MaskedAtomicsTouchOnlyTheirFields) {
  auto [alice, bob] = Pair();
  const Sge original = alice.mr.Slice(0, 8);
  const auto words = [&bob = bob] {
    return std::pair(fw::Load<uint64_t>(&bob.memory[0]), fw::Load<uint64_t>(&bob.memory[8]));
  };
  fw::Store(&bob.memory[0], uint64_t{0x11'0000'00ff});
  fw::Store(&bob.memory[8], uint64_t{0x7777'7777'ffff'ffff});
  Must(alice.qp.FetchAdd(original, bob.mr.Remote(), MaskedAdd<uint64_t>{0x1'0000'0001, 0x80}));
  Must(alice.qp.FetchAdd(original, bob.mr.Remote(8), MaskedAdd<uint32_t>{2}));
  for (int i = 0; i < 2; ++i) EXPECT_OK(alice.Wait().status());
  EXPECT_EQ(words(), std::pair(0x12'0000'0000UL, 0x7777'7777'0000'0001UL));

  const MaskedSwap<uint64_t> hit = {0xabcd, 0x2'0000'0000, 0xff00, 0xf'0000'0000};
  Must(alice.qp.CompareSwap(original, bob.mr.Remote(), hit));
  Must(alice.qp.CompareSwap(original, bob.mr.Remote(8), MaskedSwap<uint32_t>{5, 2}));
  Must(alice.qp.CompareSwap(original, bob.mr.Remote(8), MaskedSwap<uint32_t>{6, 1}));
  for (int i = 0; i < 3; ++i) EXPECT_OK(alice.Wait().status());
  EXPECT_EQ(words(), std::pair(0x12'0000'ab00UL, 0x7777'7777'0000'0006UL));
  EXPECT_EQ(fw::Be32(fw::Load<uint32_t>(alice.memory.data())), 1);
}

TEST_F(Keys, ARawRequestIsCarriedOutOrFailedAsItIsWritten) {
  auto [alice, bob] = Pair();
  const Sge from = alice.mr.Slice(0, 100);
  const RemoteAddress to = bob.mr.Remote();
  const struct {
    fw::RemoteSegment remote;
    fw::DataSegment data;
  } write = {fw::RemoteSegment().set_raddr(to.address).set_rkey(to.rkey),
             fw::DataSegment().set_byte_count(100).set_lkey(from.lkey).set_addr(from.address)};
  Must(alice.qp.PostRaw(fw::WqeOpcode::kWrite, 0, fw::AsBytes(write)));
  EXPECT_OK(alice.Wait().status());
  EXPECT_TRUE(SameBytes(alice, 0, bob, 0, 100));
  Must(alice.qp.PostRaw(static_cast<fw::WqeOpcode>(0x7e), 0, fw::AsBytes(write)));
  EXPECT_EQ(alice.Wait().syndrome, fw::Syndrome::kLocalQpOperation);
}

TEST_F(Keys, CompressedCompletionsReadAsPlainOnes) {
  Endpoint alice(device()), host(device());
  Cq cq = Must(Cq::Create(device(), {.depth = 64, .compressed = true}));
  Qp bob = Must(Qp::Create(host.pd, cq, cq));
  Must(bob.Connect(Must(alice.qp.Address())));
  Must(alice.qp.Connect(Must(bob.Address())));
  for (uint32_t burst = 1; burst <= 40; ++burst) {
    for (uint32_t i = 0; i < burst; ++i) {
      Must(bob.Receive(host.mr.Slice(size_t{i} * 200, 200), i));
      Must(alice.qp.Send(alice.mr.Slice(0, 100 + i), {.more = true}));
    }
    alice.qp.Ring();
    for (uint32_t i = 0; i < burst; ++i) {
      EXPECT_OK(alice.Wait().status());
      const Completion received = Must(cq.Wait(absl::Seconds(10)));
      ASSERT_EQ(std::tuple(received.ok(), received.id, received.length),
                std::tuple(true, i, 100 + i));
    }
  }
}

}  // namespace
}  // namespace wick::testing
