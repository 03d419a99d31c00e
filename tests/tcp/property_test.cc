// Two stacks under every packet fault deliver each byte once, and in order.
#include <random>

#include "tcp/two_stacks.h"

namespace wick::testing {
namespace {

class Dice {
 public:
  explicit Dice(uint64_t seed) : source_(seed) {}

  uint32_t Below(uint64_t limit) { return source_() % limit; }
  bool OneIn(uint32_t count) { return Below(count) == 0; }

 private:
  std::mt19937_64 source_;
};

// One direction of the connection.
class Flow {
 public:
  Flow(TcpConnection& from, TcpConnection& to, Dice& dice)
      : from_(from),
        to_(to),
        dice_(dice),
        data_(dice.OneIn(10) ? dice.Below(3) : dice.Below(kMostBytes)) {
    FillRandom(data_, dice.Below(UINT32_MAX));
    prepared_ =
        Must(from.Prepare(Octets(std::min<size_t>(PreparedSend::kMaxBytes, from.info().mss))));
  }

  void Step(absl::Duration now) {
    Write();
    // The reader stalls now and then, for long enough to close its window.
    if (dice_.OneIn(300)) stalls_until_ = now + absl::Milliseconds(dice_.Below(3000));
    for (Bytes bytes = to_.Peek().bytes; now >= stalls_until_ && !bytes.empty();
         bytes = to_.Peek().bytes) {
      bytes = bytes.first(dice_.OneIn(4) ? 1 + dice_.Below(bytes.size()) : bytes.size());
      received_.insert(received_.end(), bytes.begin(), bytes.end());
      to_.Consume(bytes.size());
    }
  }
  bool is_over() const { return to_.is_at_end() || !to_.status().ok(); }
  bool is_intact() const { return received_ == data_; }

  static constexpr uint32_t kMostBytes = 60'000;

 private:
  void Write() {
    if (written_ == data_.size()) return from_.Shutdown();
    const Bytes rest = Bytes(data_).subspan(written_);
    const Bytes piece =
        rest.first(1 + dice_.Below(std::min<size_t>(rest.size(), 1 << dice_.Below(16))));
    if (dice_.OneIn(4) || !prepared_->Resize(piece.size())) {
      written_ += from_.Send(piece);
      return;
    }
    std::ranges::copy(piece, prepared_->payload().begin());
    if (prepared_->Fire() == PostResult::kOk) written_ += piece.size();
  }

  TcpConnection &from_, &to_;
  Dice& dice_;
  Octets data_, received_;
  size_t written_ = 0;
  std::optional<PreparedSend> prepared_;
  absl::Duration stalls_until_;
};

TcpStackOptions StackOptions(Dice& dice) {
  // Most streams cross the wrap of their sequence numbers.
  return {.receive = {.depth = dice.OneIn(4) ? 8U : 64U},
          .send = {.depth = dice.OneIn(4) ? 2U : 32U},
          .first_sequence = dice.OneIn(5) ? dice.Below(UINT32_MAX)
                                          : UINT32_MAX - dice.Below(Flow::kMostBytes / 4)};
}

TcpOptions Options(Dice& dice) {
  return {.send_buffer = 1024U << dice.Below(8),
          .receive_buffer = 1024U << dice.Below(9),
          .mss = static_cast<uint16_t>(dice.OneIn(2) ? 1460 : 100 + dice.Below(1400)),
          .min_rto = absl::Milliseconds(dice.OneIn(2) ? 200 : 5),
          .keep_alive = dice.OneIn(4) ? absl::Milliseconds(500) : absl::InfiniteDuration(),
          .retries = 30};
}

struct Totals {
  std::array<uint64_t, 5> faults{};
  uint64_t bytes = 0, fast_recoveries = 0, timeouts = 0, window_probes = 0;
};

void RunSeed(uint64_t seed, Totals& totals) {
  Dice dice(seed);
  FabricOptions network = {.seed = seed, .link = emu::LinkType::kRoce, .strict = dice.OneIn(10)};
  if (dice.OneIn(2))
    network.ethernet_timing = {.cable = std::chrono::microseconds(dice.Below(500))};
  const TcpStackOptions of_client = StackOptions(dice), of_server = StackOptions(dice);
  TwoStacks stacks(network, of_client, of_server);
  std::vector<Fabric::Fault> faults;
  for (size_t action = 0; action < totals.faults.size(); ++action) {
    faults.push_back(
        stacks.fabric.Inject({.action = static_cast<emu::PacketFault::Action>(action),
                              .probability = dice.Below(80) / 1000.0,
                              .delay = std::chrono::microseconds(10 << dice.Below(16))}));
  }
  const TcpOptions near_options = Options(dice), far_options = Options(dice);
  auto [near, far] = stacks.Connected(near_options, far_options);
  Flow out(near, far, dice), back(far, near, dice);
  stacks.RunUntil(
      [&] {
        out.Step(stacks.fabric.elapsed());
        back.Step(stacks.fabric.elapsed());
        return out.is_over() && back.is_over();
      },
      absl::Hours(1));
  ASSERT_TRUE(out.is_intact() && back.is_intact()) << near.status() << far.status() << '\n'
                                                   << stacks.client.Dump() << stacks.server.Dump();
  for (TcpConnection* end : {&near, &far}) {
    const auto has_closed = [end] {
      return end->state() == TcpState::kClosed || end->state() == TcpState::kTimeWait;
    };
    ASSERT_TRUE(stacks.RunUntil(has_closed, absl::Hours(1))) << end->info().ToString();
    ASSERT_TRUE(end->status().ok()) << end->status();
    const TcpCounters counters = end->info().counters;
    totals.bytes += counters.bytes_received;
    totals.fast_recoveries += counters.fast_recoveries;
    totals.timeouts += counters.timeouts;
    totals.window_probes += counters.window_probes;
  }
  for (size_t i = 0; i < faults.size(); ++i) totals.faults[i] += faults[i].times_fired();
  ASSERT_THAT(stacks.fabric.Violations(), IsEmpty());
}

TEST(TcpProperty, EachByteArrivesOnceAndInOrder) {
#ifdef __SANITIZE_ADDRESS__
  constexpr uint64_t kSeeds = 300;
#else
  constexpr uint64_t kSeeds = 10'000;
#endif
  Totals totals;
  for (uint64_t seed = 1; seed <= kSeeds; ++seed) {
    SCOPED_TRACE(seed);
    ASSERT_NO_FATAL_FAILURE(RunSeed(seed, totals));
  }
  std::cout << totals.bytes << " bytes, " << totals.fast_recoveries << " fast recoveries, "
            << totals.timeouts << " time-outs, " << totals.window_probes
            << " window probes, faults " << ::testing::PrintToString(totals.faults) << '\n';
  EXPECT_THAT(totals.faults, ::testing::Each(::testing::Gt(kSeeds)));
  EXPECT_GT(std::min({totals.fast_recoveries, totals.timeouts, totals.window_probes}), kSeeds / 10);
}

}  // namespace
}  // namespace wick::testing
