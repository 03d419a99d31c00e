// Links and switches on the virtual clock.
#include <list>

#include "support/support.h"

namespace wick::testing {
namespace {

constexpr uint32_t kStreamBytes = 4 << 20;

class Switched : public ::testing::Test {
 protected:
  struct Stream {
    Endpoint sender, receiver;
  };

  void Build(const std::string& topology, uint32_t nodes) {
    fabric_.emplace(FabricOptions{.topology = topology});
    for (uint32_t i = 0; i < nodes; ++i) fabric_->AddDevice();
  }

  Stream& AddStream(uint32_t from, uint32_t to, const ConnectOptions& options = {}) {
    Stream& stream = streams_.emplace_back(
        Stream{Endpoint(fabric_->device(from), {.memory_bytes = kStreamBytes}),
               Endpoint(fabric_->device(to), {.memory_bytes = kStreamBytes})});
    Connect(stream.sender, stream.receiver, options);
    FillRandom(stream.sender.memory, streams_.size());
    return stream;
  }

  void Start(uint32_t bytes = kStreamBytes) {
    for (auto& [sender, receiver] : streams_)
      Must(sender.qp.Write(sender.mr.Slice(0, bytes), receiver.mr.Remote()));
  }

  void ExpectAllToArrive() {
    for (auto& [sender, receiver] : streams_) {
      EXPECT_OK(sender.Wait().status());
      EXPECT_TRUE(SameBytes(sender, 0, receiver, 0, kStreamBytes));
    }
  }

  uint64_t Counter(const std::string& node, uint32_t port, const std::string& name) {
    return Must(fabric_->switches().Counters({node, port})).at(name);
  }

  static double Arrived(const Stream& stream) {
    const std::vector<uint8_t>& sent = stream.sender.memory;
    return static_cast<double>(std::ranges::mismatch(sent, stream.receiver.memory).in1 -
                               sent.begin());
  }

  std::optional<Fabric> fabric_;
  std::list<Stream> streams_;
};

TEST_F(Switched, AStreamReachesTheLineRateLessHeaders) {
  for (const auto& [rate, gbps] : {std::pair("4xHDR", 200.0), {"4xNDR", 400.0}, {"1xSDR", 2.0}}) {
    streams_.clear();
    Build(std::string("fat-tree:16:") + rate, 5);
    const Stream& stream = AddStream(1, 5);
    const double nanoseconds = 3e6 * 8 / gbps;
    Start();
    fabric_->RunFor(absl::Nanoseconds(nanoseconds));
    // Each 4,096 bytes come with an LRH, a BTH and two CRCs.
    const double expected = gbps * 4096 / (4096 + 26), reached = Arrived(stream) * 8 / nanoseconds;
    RecordProperty(rate, std::to_string(reached / expected));
    EXPECT_GT(reached, expected * 0.98) << rate;
    EXPECT_LE(reached, expected) << rate;
    ExpectAllToArrive();
  }
}

TEST_F(Switched, AnIncastLosesNothingAndShowsInPortXmitWait) {
  Build("star:9", 9);
  for (uint32_t node = 1; node <= 8; ++node) AddStream(node, 9);
  Start();
  ExpectAllToArrive();
  for (uint32_t node = 1; node <= 8; ++node) {
    EXPECT_EQ(fabric_->adapter(node).counters().retransmits, 0U);
    // A sender has an eighth of the receiver's link, and waits for the rest of the time.
    EXPECT_NEAR(Counter(std::to_string(node), 1, "PortXmitWait"), 7.0 * kStreamBytes * 8 / 200,
                60'000);
  }
  EXPECT_EQ(Counter("switch1", 9, "PortXmitDiscards"), 0U);
  EXPECT_EQ(Counter("switch1", 9, "PortXmitPkts"), 8 * kStreamBytes / 4096);
}

TEST_F(Switched, TwoLanesShareALinkByTheirWeights) {
  Build("star:3", 3);
  Must(fabric_->switches().SetLaneWeights({64, 192}));
  const Stream& light = AddStream(1, 3);
  const Stream& heavy = AddStream(2, 3, {.path = {.service_level = 1}});
  Start();
  fabric_->RunFor(absl::Microseconds(160));
  EXPECT_NEAR(Arrived(heavy) / Arrived(light), 3, 0.06);
  ExpectAllToArrive();
}

TEST_F(Switched, TheManagerRoutesAroundACutLink) {
  Build("fat-tree:16", 5);
  AddStream(1, 5);
  Start();
  fabric_->RunFor(absl::Microseconds(50));
  const uint32_t used = Counter("leaf1", 3, "PortXmitPkts") != 0 ? 3 : 4;
  Must(fabric_->switches().SetLink({"leaf1", used}, false));
  ExpectAllToArrive();
  EXPECT_GT(fabric_->adapter(1).counters().retransmits, 0U);
  EXPECT_GT(Counter("leaf1", 7 - used, "PortXmitData"), kStreamBytes / 8);
  EXPECT_EQ(Counter("leaf1", used, "LinkDownedCounter"), 1U);
}

TEST_F(Switched, AForwardingLoopDropsAndCounts) {
  const std::pair<const char*, uint32_t> kLoop[] = {
      {"leaf1", 3}, {"spine1", 2}, {"leaf2", 4}, {"spine2", 1}};
  // One packet runs out of hops. A stream fills the loop's buffers, and runs out of time.
  for (const uint32_t bytes : {8U, kStreamBytes}) {
    streams_.clear();
    Build("fat-tree:16", 5);
    Stream& stream = AddStream(1, 5, {.retry_count = 1});
    for (const auto& [node, port] : kLoop) Must(fabric_->switches().SetRoute({node, port}, 5));
    Start(bytes);
    EXPECT_FALSE(stream.sender.Wait().ok());
    EXPECT_TRUE(fabric_->RunUntilIdle(absl::Seconds(10)));
    const uint64_t looped = Counter("spine2", 2, "PortRcvSwitchRelayErrors");
    uint64_t stalled = 0;
    for (const auto& [node, port] : kLoop) stalled += Counter(node, port, "PortXmitDiscards");
    EXPECT_GT(bytes == 8 ? looped : stalled, 0U);
  }
}

}  // namespace
}  // namespace wick::testing
