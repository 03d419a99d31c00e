// The adapter's fast paths for the commonest requests must do just what its general path does.
#include <random>

#include "support/support.h"
#include "wick/emu/frame.h"
#include "wick/emu/route.h"
#include "wick/internet.h"

namespace wick::testing {
namespace {

using Frames = std::vector<std::vector<uint8_t>>;

// Not strict, since strict mode lets no request skip the scheduler.
struct ShortTraffic {
  explicit ShortTraffic(emu::LinkType link)
      : fabric({.link = link, .strict = false}),
        pair(fabric.ConnectedPair({.qp = {.send_depth = 128, .max_inline = 28}})) {
    FillRandom(a.memory, 1);
  }

  void Tap(Frames& frames) {
    fabric.host().fabric().AddTap(
        [&frames](emu::Time, Bytes frame) { frames.emplace_back(frame.begin(), frame.end()); });
  }

  // Bursts of like requests, of every size around the limits. Gives the ids that completed.
  // A fence changes nothing where there are no reads, but only the general path takes one.
  std::vector<uint64_t> PostMixture(bool fenced) {
    std::minstd_rand random;
    std::vector<uint64_t> completed;
    uint64_t id = 0;
    for (int burst = 0; burst < 300; ++burst) {
      constexpr uint32_t kSizes[] = {0, 1, 8, 8, 12, 13, 27, 28, 1024, 4096, 4097};
      const uint32_t size = kSizes[random() % std::size(kSizes)];
      const bool is_send = random() % 3 == 0, is_inline = size <= 28 && random() % 2 == 0;
      for (uint32_t left = burst % 2 == 0 ? 1 : 1 + random() % 70; left-- != 0;) {
        const size_t at = random() % 50'000;
        const PostOptions options = {.id = ++id,
                                     .signaled = left == 0 || random() % 2 == 0,
                                     .fenced = fenced,
                                     .solicited = random() % 16 == 0,
                                     .more = left != 0};
        const auto post = [&](const auto& payload) {
          return is_send ? a.qp.Send(payload, options)
                         : a.qp.Write(payload, b.mr.Remote() + at, options);
        };
        if (is_send) Must(b.qp.Receive(b.mr.Slice(at, size)));
        Must(is_inline ? post(Inline(&a.memory[at], size)) : post(a.mr.Slice(at, size)));
      }
      while (const auto completion = a.cq.Poll()) {
        Must(completion->status());
        completed.push_back(completion->id << 32 | completion->length);
      }
      while (const auto completion = b.cq.Poll()) Must(completion->status());
    }
    return completed;
  }

  Completion WriteOne(RemoteAddress to) {
    Must(a.qp.Write(Inline(a.memory.data(), 8), to));
    return a.Wait();
  }

  Fabric fabric;
  std::pair<Endpoint, Endpoint> pair;
  Endpoint &a = pair.first, &b = pair.second;
};

// The memory's address, in a RETH, differs from one fabric to the next, and so does the ICRC.
Frames WithoutAddresses(emu::LinkType link, const Frames& frames) {
  Frames result;
  for (const auto& frame : frames) {
    const emu::ParsedFrame parsed(link, frame);
    EXPECT_EQ(parsed.verdict(), emu::ParsedFrame::Verdict::kGood);
    const emu::Packet& packet = parsed.packet();
    auto& kept = result.emplace_back(frame.begin(), frame.begin() + packet.size - sizeof(uint32_t));
    if (emu::trait::kOf[emu::ReadBth(packet).opcode()] & emu::trait::kReth) {
      fw::Store(&kept[packet.transport_offset + sizeof(emu::Bth)], uint64_t{0});
    }
  }
  return result;
}

class ShortWqes : public ::testing::TestWithParam<emu::LinkType> {};
INSTANTIATE_TEST_SUITE_P(, ShortWqes,
                         ::testing::Values(emu::LinkType::kInfiniBand, emu::LinkType::kRoce),
                         [](const auto& link) {
                           return link.param == emu::LinkType::kRoce ? "roce" : "ib";
                         });

TEST_P(ShortWqes, MakeTheSameFramesCompletionsAndCountsAsAllOthers) {
  Frames general_frames, short_frames;
  ShortTraffic general(GetParam()), tapped(GetParam()), untapped(GetParam());
  general.Tap(general_frames);
  tapped.Tap(short_frames);
  const std::vector<uint64_t> completed = general.PostMixture(/*fenced=*/true);
  EXPECT_GT(completed.size(), 300);
  for (ShortTraffic* each : {&tapped, &untapped}) {
    EXPECT_EQ(each->PostMixture(/*fenced=*/false), completed);
    EXPECT_TRUE(each->b.memory == general.b.memory);
    const auto ours = each->fabric.adapter(1).counters();
    const auto theirs = general.fabric.adapter(1).counters();
    EXPECT_EQ(ours.packets_sent, theirs.packets_sent);
    EXPECT_EQ(ours.blueflame_wqes, theirs.blueflame_wqes);
    EXPECT_THAT(each->fabric.reports(), IsEmpty());
  }
  EXPECT_TRUE(WithoutAddresses(GetParam(), short_frames) ==
              WithoutAddresses(GetParam(), general_frames));
}

TEST_P(ShortWqes, EachOfABurstHasItsKeysChecked) {
  for (const bool is_local : {true, false}) {
    ShortTraffic test(GetParam());
    for (size_t i = 0; i < 10; ++i) {
      Sge from = test.a.mr.Slice(8 * i, 8);
      RemoteAddress to = test.b.mr.Remote() + 8 * i;
      if (i == 6) ++(is_local ? from.lkey : to.rkey);
      Must(test.a.qp.Write(from, to, {.more = i != 9}));
    }
    const auto refusal = is_local ? fw::Syndrome::kLocalProtection : fw::Syndrome::kRemoteAccess;
    for (size_t i = 0; i < 10; ++i) {
      const Completion completion = test.a.Wait();
      EXPECT_EQ(completion.ok(), i < 6);
      EXPECT_EQ(completion.syndrome == refusal, i == 6);
      EXPECT_EQ(SameBytes(test.a, 8 * i, test.b, 8 * i, 8), i < 6);
    }
  }
}

TEST_P(ShortWqes, AKeyThatHasGoneIsRefusedThoughTheLastWriteUsedIt) {
  ShortTraffic test(GetParam());
  std::optional region = Must(Mr::Register(test.b.pd, test.b.memory.data(), 64, Access::kAll));
  const RemoteAddress to = region->Remote();
  for (int i = 0; i < 3; ++i) EXPECT_OK(test.WriteOne(to).status());
  region.reset();
  EXPECT_EQ(test.WriteOne(to).syndrome, fw::Syndrome::kRemoteAccess);
}

TEST_P(ShortWqes, AQpThatHasStoppedTakesNothingThoughItWasExpectingIt) {
  const std::function<void(Endpoint&)> stops[] = {
      [](Endpoint& end) { Must(end.qp.Fail()); }, [](Endpoint& end) { Must(end.qp.Reset()); },
      [](Endpoint& end) { end.qp = Must(Qp::Create(end.pd, end.cq, end.cq)); }};
  for (const auto& stop : stops) {
    ShortTraffic test(GetParam());
    for (int i = 0; i < 3; ++i) EXPECT_OK(test.WriteOne(test.b.mr.Remote()).status());
    stop(test.b);
    EXPECT_EQ(test.WriteOne(test.b.mr.Remote() + 8).syndrome, fw::Syndrome::kRetriesExceeded);
    EXPECT_FALSE(SameBytes(test.a, 0, test.b, 8, 8));
  }
}

TEST(Ipv4Template, TheChecksumHoldsForEveryId) {
  constexpr size_t kIpHeader = 14, kIpBytes = 20, kId = kIpHeader + 4;
  ShortTraffic test(emu::LinkType::kRoce);
  std::vector<bool> was_right(1 << 16);
  test.fabric.host().fabric().AddTap([&](emu::Time, Bytes frame) {
    ASSERT_EQ(internal::InternetSum(frame.subspan(kIpHeader, kIpBytes)), 0xffff);
    was_right[fw::Load<uint16_t>(&frame[kId])] = true;
  });
  for (size_t i = 1; i <= was_right.size(); ++i) {
    const bool is_last = i % 64 == 0;
    Must(test.a.qp.Write(Inline(test.a.memory.data(), 1 + i / 64 % 28), test.b.mr.Remote(),
                         {.signaled = is_last, .more = !is_last}));
    if (is_last) Must(test.a.Wait().status());
  }
  EXPECT_EQ(std::ranges::count(was_right, false), 0);
}

}  // namespace
}  // namespace wick::testing
