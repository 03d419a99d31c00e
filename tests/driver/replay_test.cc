#include <filesystem>
#include <thread>

#include "driver/ethernet_support.h"

namespace wick::testing {
namespace {

using namespace std::chrono_literals;

class Replaying : public EthernetFabric {
 protected:
  static constexpr emu::Time kOpening = 1'700'000'000s;

  ~Replaying() override { std::filesystem::remove(path); }

  Device& Boot(double drift_ppm = 0) {
    emu::FunctionOptions function = fabric.default_function();
    function.adapter.clock_drift_ppm = drift_ppm;
    return fabric.AddDevice({}, function);
  }
  // Frames that hold their own numbers.
  void Record(uint32_t count, const std::function<emu::Time(uint32_t)>& time) {
    const auto writer = Must(emu::CaptureWriter::Create(path, emu::LinkType::kRoce));
    for (uint32_t i = 0; i < count; ++i) {
      fw::Store(&frame[kUdpPayloadOffset], i);
      writer->Write(time(i), frame);
    }
  }
  static uint32_t NumberOf(const Frame& received) {
    return fw::Load<uint32_t>(&received.bytes()[kUdpPayloadOffset]);
  }

  const std::string path = ::testing::TempDir() + "wick-replay-" + std::to_string(getpid());
  Octets frame = Must(UdpFrame({Ip("10.0.0.1"), 1, {2, 0, 0, 0, 0, 9}},
                               {Ip("239.1.1.1"), 5000, {1, 0, 0x5e, 1, 1, 1}}, Octets(22)));
};

TEST_F(Replaying, AMillionFramesComeInOrderAtTheirCapturedTimes) {
  constexpr uint32_t kFrames = 1'000'000;
  // In bursts that are longer than the ring.
  const auto time = [](uint32_t i) { return kOpening + i / 5000 * 7ms + i % 5000 / 2 * 13ns; };
  Record(kFrames, time);
  Station station(Boot());
  Clock clock = Must(Clock::Create(station.device));
  const Rule all = Must(Rule::Steer(station.port, {}, station.rx));
  const auto replay = fabric.Play(1, path);
  int64_t worst = 0;
  for (uint32_t i = 0; i < kFrames; ++i) {
    Frame received;
    for (int polls = 0; !station.rx.Poll(received); ++polls) ASSERT_LT(polls, 1000);
    ASSERT_EQ(NumberOf(received), i);
    worst = std::max(worst, std::abs(clock.ToNanos(received.timestamp()) - time(i).count()));
  }
  EXPECT_LE(worst, 1 + 1'000'000 / station.device.info().clock_khz);  // A tick, and rounding.
  EXPECT_TRUE(replay->has_ended());
  EXPECT_EQ(station.counters().rx_out_of_buffer, 0);
}

TEST_F(Replaying, TimestampsFollowAClockThatDrifts) {
  uint32_t node = 0;
  for (const double ppm : {100.0, -100.0}) {
    const emu::Time start = kOpening + ++node * 1h;
    const auto time = [&](uint32_t i) { return start + i * i * 2003ns; };
    Record(5000, time);
    Station station(Boot(ppm));
    Clock clock = Must(Clock::Create(station.device));
    const Rule all = Must(Rule::Steer(station.port, {}, station.rx));
    fabric.Play(node, path);
    std::vector<uint64_t> ticks;
    for (uint32_t i = 0; i < 5000; ++i) {
      ticks.push_back(Must(station.rx.Wait(absl::InfiniteDuration())).timestamp());
      ASSERT_LE(std::abs(clock.ToNanos(ticks.back()) - time(i).count()), 1000) << i;
    }
    const double nominal =
        static_cast<double>((time(4999) - start).count()) / 1e6 * station.device.info().clock_khz;
    EXPECT_NEAR((static_cast<double>(ticks.back() - ticks[0]) / nominal - 1) * 1e6, ppm, 0.1);
  }
}

TEST_F(Replaying, ThePaceIsTheCapturesOrTheLinks) {
  Record(3, [](uint32_t i) { return kOpening + i * 40ms; });
  Station station(Boot());
  Clock clock = Must(Clock::Create(station.device));
  const Rule all = Must(Rule::Steer(station.port, {}, station.rx));
  const auto span = [&](emu::Pace pace) {
    fabric.Play(1, path, {.pace = pace});
    std::array<int64_t, 3> times{};
    for (int64_t& each : times)
      each = clock.ToNanos(Must(station.rx.Wait(absl::Seconds(1))).timestamp());
    return static_cast<double>(times[2] - times[0]);
  };
  EXPECT_NEAR(span(emu::Pace::kFull), 16, 8);
  const auto start = std::chrono::steady_clock::now();
  EXPECT_NEAR(span(emu::Pace::kCaptured), 80e6, 8);
  EXPECT_GE(std::chrono::steady_clock::now() - start, 80ms);
}

TEST_F(Replaying, AQuietSpellCostsFewPolls) {
  Station station(Boot());
  const Rule all = Must(Rule::Steer(station.port, {}, station.rx));
  for (const emu::Time spell : {emu::Time(90s), emu::Time(72h)}) {
    Record(3, [&](uint32_t i) { return kOpening + i * spell; });
    fabric.Play(1, path);
    int frames = 0;
    Frame received;
    for (int polls = 0; polls < 100; ++polls) frames += station.rx.Poll(received) ? 1 : 0;
    EXPECT_EQ(frames, 3);
  }
}

TEST_F(Replaying, FramesPassThroughFaultsAndTaps) {
  Record(1000, [](uint32_t i) { return kOpening + i * 1ms; });
  Station station(Boot());
  const Rule all = Must(Rule::Steer(station.port, {}, station.rx));
  int tapped = 0;
  fabric.host().fabric().AddTap([&](emu::Time, Bytes) { ++tapped; });
  const auto dropped = fabric.Inject("drop=0.3"), damaged = fabric.Inject("corrupt=0.1");
  fabric.Play(1, path);
  fabric.RunFor(absl::Seconds(2));
  EXPECT_EQ(tapped, 1000);
  EXPECT_NEAR(dropped.times_fired(), 300, 60);
  EXPECT_EQ(station.Tags().size(), 1000 - dropped.times_fired() - damaged.times_fired());
  EXPECT_EQ(station.counters().rx_crc_errors_phy, damaged.times_fired());
}

TEST_F(Replaying, AFaultsTimeCountsFromTheFirstFrame) {
  Record(1000, [](uint32_t i) { return kOpening + i * 1ms; });
  Fabric lenient({.link = emu::LinkType::kRoce, .strict = false});
  Station station(lenient.AddDevice());
  const Rule all = Must(Rule::Steer(station.port, {}, station.rx));
  lenient.Inject("flap:at=199500us:for=300ms");
  lenient.Play(1, path);
  std::vector<uint32_t> numbers;
  while (numbers.size() < 700) numbers.push_back(NumberOf(Must(station.rx.Wait(absl::Seconds(1)))));
  EXPECT_EQ(std::tuple(numbers[199], numbers[200], numbers.back()), std::tuple(199U, 500U, 999U));
}

TEST_F(Replaying, NothingIsLostToPollsOfOtherQueues) {
  Record(3000, [](uint32_t i) { return kOpening + i * 10ns; });
  Station station(Boot(), {.depth = 4});
  RxQueue idle = Must(RxQueue::Create(station.port));
  Cq cq = Must(Cq::Create(station.device));
  const Rule all = Must(Rule::Steer(station.port, {}, station.rx));
  fabric.Play(1, path);
  Frame received;
  for (uint32_t next = 0; next < 3000;) {
    for (int i = 0; i < 5; ++i) ASSERT_FALSE(idle.Poll(received) || cq.Poll());
    ASSERT_EQ(station.counters().rx_out_of_buffer, 0);
    if (station.rx.Poll(received)) {
      ASSERT_EQ(NumberOf(received), next++);
    }
  }
}

TEST_F(Replaying, NothingIsLostBetweenThreads) {
  Record(3000, [](uint32_t i) { return kOpening + i * 1us; });
  Station station(Boot(), {.depth = 4});
  RxQueue other = Must(RxQueue::Create(station.port, {.depth = 4}));
  const Rule first = Must(Rule::Steer(station.port, {}, station.rx)),
             second = Must(Rule::Steer(station.port, {}, other));
  fabric.Play(1, path);
  std::jthread poller([&] {
    Frame received;
    while (!other.Poll(received) || NumberOf(received) != 2999) continue;
  });
  for (uint32_t i = 0; i < 3000; ++i)
    EXPECT_EQ(NumberOf(Must(station.rx.Wait(absl::InfiniteDuration()))), i);
  poller.join();
  EXPECT_EQ(station.counters().rx_out_of_buffer, 0);
}

TEST_F(Replaying, AQueueThatNobodyPollsIsReportedAndHoldsNothingUp) {
  Record(100, [](uint32_t i) { return kOpening + i * 1us; });
  Station station(Boot());
  const RxQueue forgotten = Must(RxQueue::Create(station.port, {.depth = 4}));
  const Rule first = Must(Rule::Steer(station.port, {}, station.rx)),
             second = Must(Rule::Steer(station.port, {}, forgotten));
  fabric.Play(1, path);
  for (uint32_t i = 0; i < 100; ++i)
    EXPECT_EQ(NumberOf(Must(station.rx.Wait(absl::Seconds(1)))), i);
  EXPECT_EQ(station.counters().rx_out_of_buffer, 96);
  ASSERT_EQ(fabric.reports().size(), 1);
  EXPECT_THAT(fabric.reports()[0].rule, HasSubstr("has been full for 2 s"));
}

TEST_F(Replaying, AProgramThatIsChargedForItsTimeLosesPartOfABurst) {
  Record(1000, [](uint32_t i) { return kOpening + i * 100ns; });
  Fabric charged({.link = emu::LinkType::kRoce, .program_time = emu::ProgramTime{.per_poll = 1us}});
  Station station(charged.AddDevice(), {.depth = 16});
  const Rule all = Must(Rule::Steer(station.port, {}, station.rx));
  charged.Play(1, path);
  int frames = 0;
  while (station.rx.Wait(absl::Seconds(1)).ok()) ++frames;
  EXPECT_NEAR(frames, 100 + 15, 2);
}

TEST_F(Replaying, AnOutsideSinkStillGetsWhatIsSent) {
  Record(1, [](uint32_t) { return kOpening; });
  Station station(Boot());
  int seen = 0;
  fabric.host().fabric().ConnectOutside([&](emu::Time, Bytes) { ++seen; });
  fabric.Play(1, path);
  const Mac exchange = Must(station.port.Resolve(Ip("198.18.0.254")));
  Must(station.tx.Send(
      Must(UdpFrame(station.At(1), {Ip("198.18.0.254"), 1, exchange}, Octets(20)))));
  EXPECT_EQ(seen, 2);
}

TEST_F(Replaying, RuntsAndGiantsAreCounted) {
  {
    const auto writer = Must(emu::CaptureWriter::Create(path, emu::LinkType::kRoce));
    for (const size_t size : {60, 59, 3, 0, 12000, 64}) {
      Octets resized = frame;
      resized.resize(size);
      writer->Write(kOpening, resized);
    }
  }
  Station station(Boot());
  const Rule all = Must(Rule::Steer(station.port, {}, station.rx));
  fabric.Play(1, path);
  fabric.RunFor(absl::Milliseconds(1));
  EXPECT_EQ(station.Tags().size(), 2);
  EXPECT_EQ(station.counters().rx_undersize_pkts_phy, 3);
  EXPECT_EQ(station.counters().rx_oversize_pkts_phy, 1);
}

TEST_F(Replaying, ACutOffCapturePlaysUpToTheDamage) {
  Record(10, [](uint32_t i) { return kOpening + i * 1us; });
  std::filesystem::resize_file(path, 24 + 7 * 80 + 30);
  Station station(Boot());
  const Rule all = Must(Rule::Steer(station.port, {}, station.rx));
  const auto replay = fabric.Play(1, path);
  fabric.RunFor(absl::Milliseconds(1));
  EXPECT_EQ(station.Tags().size(), 7);
  EXPECT_ERROR(replay->status(), "frame 8: truncated");
  EXPECT_ERROR(replay->status(), "from byte 584 on");
}

}  // namespace
}  // namespace wick::testing
