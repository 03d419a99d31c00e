// PFC, ECN and DCQCN on Ethernet, and FECN and BECN on InfiniBand.
#include <numeric>

#include "streams.h"
#include "support/records.h"
#include "wick/emu/capture.h"
#include "wick/emu/frame.h"
#include "wick/emu/route.h"

namespace wick::testing {
namespace {

using emu::LinkType;
using Load = emu::Switches::Load;

// Hosts 6 to 21 send to host 1. The bystander goes from host 5 to host 21, and shares only one
// uplink with one of them, which has room for both.
class Incast : public Streams {
 public:
  static constexpr uint32_t kHosts = 21, kSenders = 16;

  Incast(LinkType link, const emu::SwitchOptions& switches)
      : Streams({.link = link,
                 .strict = false,
                 .topology = "leaf-spine:7,1,3:100G:400G",
                 .switches = switches},
                kHosts) {
    for (uint32_t from = kHosts - kSenders + 1; from <= kHosts; ++from) Add(from, 1);
    Add(kHosts - kSenders, kHosts);
    Start(400);
  }

  void Measure(absl::Duration after, absl::Duration duration) {
    fabric.RunFor(after);
    const std::vector<double> busy = BusyFor(duration);
    const std::span senders(&busy[kHosts - kSenders], kSenders);
    const double sum = std::accumulate(senders.begin(), senders.end(), 0.0);
    bystander = busy[kHosts - kSenders - 1];
    bottleneck = busy[kHosts];  // The first port of the first leaf.
    fairness =
        sum * sum /
        (kSenders * std::inner_product(senders.begin(), senders.end(), senders.begin(), 0.0));
    std::printf("bystander %.3f, bottleneck %.3f, Jain's index %.3f\n", bystander, bottleneck,
                fairness);
  }

  double bystander = 0, bottleneck = 0, fairness = 0;
};

TEST(Congestion, PfcAloneLosesNothingButSlowsABystander) {
  Incast incast(LinkType::kRoce, {});
  incast.Measure(absl::Milliseconds(3), absl::Milliseconds(5));
  EXPECT_LT(incast.bystander, 0.3);
  EXPECT_GT(incast.bottleneck, 0.99);
  EXPECT_GT(incast.Total(&Load::pauses), 0);
  EXPECT_EQ(incast.Total(&Load::lost_packets), 0);
  EXPECT_EQ(incast.Total(&Load::marks), 0);
}

TEST(Congestion, DcqcnSparesTheBystanderAndSharesFairly) {
  Incast incast(LinkType::kRoce, {.congestion_control = true});
  incast.Measure(absl::Milliseconds(10), absl::Milliseconds(15));
  EXPECT_GT(incast.bystander, 0.9);
  EXPECT_GT(incast.bottleneck, 0.9);
  EXPECT_GT(incast.fairness, 0.95);
  EXPECT_EQ(incast.Total(&Load::lost_packets), 0);
  EXPECT_GT(incast.fabric.adapter(1).counters().notifications_sent, 0);
  EXPECT_GT(incast.fabric.adapter(6).counters().notifications_handled, 0);
}

TEST(Congestion, CreditsAloneSlowABystander) {
  Incast incast(LinkType::kInfiniBand, {});
  incast.Measure(absl::Milliseconds(1), absl::Milliseconds(2));
  EXPECT_LT(incast.bystander, 0.3);
  EXPECT_EQ(incast.Total(&Load::lost_packets), 0);
}

TEST(Congestion, BecnSparesTheBystanderAndSharesFairly) {
  Incast incast(LinkType::kInfiniBand, {.congestion_control = true});
  incast.Measure(absl::Milliseconds(2), absl::Milliseconds(5));
  EXPECT_GT(incast.bystander, 0.9);
  EXPECT_GT(incast.bottleneck, 0.9);
  EXPECT_GT(incast.fairness, 0.95);
}

// Hosts 2 and 3 send to host 1.
Streams TwoToOne(FabricOptions options) {
  options.topology = "star:3";
  Streams streams(options, 3);
  streams.Add(2, 1, {.path = {.traffic_class = 26 << 2}});
  streams.Add(3, 1, {.path = {.traffic_class = 26 << 2}});
  return streams;
}

TEST(Congestion, WithoutPfcAFullSwitchDropsAndRcRecovers) {
  Streams streams =
      TwoToOne({.link = LinkType::kRoce, .switches = {.pfc = false, .buffer_bytes = 1 << 20}});
  streams.Start(2);
  streams.ExpectAllToArrive();
  EXPECT_GT(streams.Total(&Load::lost_packets), 0);
  EXPECT_EQ(streams.Total(&Load::pauses), 0);
}

TEST(Congestion, APausedPriorityDoesNotHoldAnother) {
  Streams streams(
      {.link = LinkType::kRoce, .topology = "star:4", .switches = {.buffer_bytes = 1 << 20}}, 4);
  streams.Add(2, 1);
  streams.Add(3, 1);
  streams.Add(4, 1);
  streams.Add(2, 4, {.path = {.traffic_class = 26 << 2}});
  streams.Start(20);
  streams.fabric.RunFor(absl::Microseconds(100));
  EXPECT_GT(streams.BusyFor(absl::Microseconds(300))[1], 0.99);
  EXPECT_GT(streams.Counter("node2", 1, "Pauses"), 0);
}

TEST(Congestion, ASlowedQpReturnsToTheLineRateOnEitherLinkAndVersionOfIp) {
  for (const auto& [link, ipv6] : {std::pair(LinkType::kRoce, false),
                                   {LinkType::kRoce, true},
                                   {LinkType::kInfiniBand, false}}) {
    Streams streams =
        TwoToOne({.link = link, .ipv6 = ipv6, .switches = {.congestion_control = true}});
    streams.Start(4);
    streams.ExpectAllToArrive();
    EXPECT_GT(streams.fabric.adapter(2).counters().notifications_handled, 0);
    EXPECT_EQ(streams.fabric.adapter(1).counters().marked_packets, streams.Total(&Load::marks));
    ASSERT_TRUE(streams.fabric.RunUntilIdle(absl::Seconds(60)));
    streams.all.pop_back();
    streams.Start(4);
    EXPECT_GT(streams.BusyFor(absl::Microseconds(100))[1], 0.99);
  }
}

TEST(Congestion, APriorityWithoutDcqcnIgnoresCnpsOrSendsNone) {
  constexpr uint8_t kAllButThree = 0xf7;
  Streams deaf = TwoToOne({.link = LinkType::kRoce,
                           .switches = {.congestion_control = true},
                           .dcqcn = {.rp_priorities = kAllButThree}});
  Streams mute = TwoToOne({.link = LinkType::kRoce,
                           .switches = {.congestion_control = true},
                           .dcqcn = {.np_priorities = kAllButThree}});
  for (Streams* streams : {&deaf, &mute}) {
    streams->Start(2);
    streams->ExpectAllToArrive();
    EXPECT_GT(streams->fabric.adapter(1).counters().marked_packets, 0);
    EXPECT_EQ(streams->fabric.adapter(2).counters().notifications_handled, 0);
  }
  EXPECT_GT(deaf.fabric.adapter(2).counters().notifications_ignored, 0);
  EXPECT_EQ(mute.fabric.adapter(1).counters().notifications_sent, 0);
}

TEST(Congestion, AUsersOwnAlgorithmSetsTheRateUntilTheQpIsReset) {
  struct Quarter final : emu::RateControl {
    explicit Quarter(double line) : rate(line / 4) {}
    void OnNotification(emu::Time) override {}
    double bits_per_second() const override { return rate; }
    double rate;
  };
  Streams streams = TwoToOne({.switches = {.congestion_control = true},
                              .rate_control = [](const emu::RateControl::Flow& flow) {
                                return std::make_unique<Quarter>(flow.line_bits_per_second);
                              }});
  streams.Start(4);
  streams.fabric.RunFor(absl::Microseconds(100));
  EXPECT_NEAR(streams.BusyFor(absl::Microseconds(300))[1], 0.25, 0.005);
  streams.ExpectAllToArrive();

  streams.all.pop_back();
  auto& [sender, receiver, writes] = streams.all.front();
  Must(sender.qp.Reset());
  Must(receiver.qp.Reset());
  Connect(sender, receiver);
  streams.Start(4);
  EXPECT_GT(streams.BusyFor(absl::Microseconds(100))[1], 0.99);
}

TEST(Congestion, ARiseInRateEndsTheWaitAndCausesNoBurst) {
  Streams streams({.topology = "star:2"}, 2);
  const uint32_t qpn = streams.Add(1, 2).sender.qp.number();
  streams.fabric.adapter(1).LimitRate(qpn, 1'000'000);
  streams.Start(4);
  streams.fabric.RunFor(absl::Milliseconds(3));
  streams.fabric.adapter(1).LimitRate(qpn, 20'000'000'000);
  EXPECT_NEAR(streams.BusyFor(absl::Microseconds(200))[0], 0.1, 0.005);
}

TEST(Congestion, SenselessOptionsAreRefused) {
  EXPECT_THROW(Fabric({.switches = {.congestion_control = true}}), Error);
  EXPECT_THROW(Fabric({.topology = "star:2", .switches = {.ecn_min_bytes = 9, .ecn_max_bytes = 8}}),
               Error);
  EXPECT_THROW(Fabric({.topology = "star:2", .switches = {.ecn_probability = 2}}), Error);
}

using RecordedCnp = EvidenceTest;

TEST_F(RecordedCnp, OursDiffersOnlyInItsAddressesAndNumbers) {
  const std::vector<uint8_t> real =
      Must(emu::ReadCapture(PathOf("captures/roce-cnp-and-v1.pcap"))).frames.at(0);
  Streams streams = TwoToOne({.link = LinkType::kRoce, .switches = {.congestion_control = true}});
  std::vector<uint8_t> ours;
  constexpr size_t kOpcodeAt = 42;
  streams.fabric.host().fabric().AddTap([&](emu::Time, Bytes frame) {
    if (frame[kOpcodeAt] == real[kOpcodeAt]) ours.assign(frame.begin(), frame.end());
  });
  streams.Start(2);
  streams.ExpectAllToArrive();

  ASSERT_EQ(ours.size(), real.size());
  EXPECT_EQ(emu::ParsedFrame(LinkType::kRoce, ours).verdict(), emu::ParsedFrame::Verdict::kGood);
  // The MAC addresses, the IP id, the IP checksum and addresses, the QP, and the ICRC.
  for (const auto& [at, size] : {std::pair(0, 12), {18, 2}, {24, 10}, {47, 3}, {70, 4}}) {
    std::copy_n(&real[at], size, &ours[at]);
  }
  EXPECT_EQ(ours, real);
}

}  // namespace
}  // namespace wick::testing
