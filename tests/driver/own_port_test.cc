// A port's frames to itself, on whichever Ethernet device $WICK_DEVICE names.
#include "driver/ethernet_support.h"

namespace wick::testing {
namespace {

TEST(OwnPort, RulesForGroupsKeepTheirOrderOrAWarningSaysThatTheyDoNot) {
  constexpr Mac kGroupMac = {0x01, 0x00, 0x5e, 0x01, 0x02, 0x03};
  const Gid group = Ip("239.1.2.3");
  for (const Match& first : {Match{.destination_ip = group}, Match{.destination_mac = kGroupMac}}) {
    bool has_warned = false;
    Device device = OpenEthernet({.on_warning = [&](std::string_view text) {
      has_warned |= text.find("overlap") != text.npos;
    }});
    Station self(device);
    const Rule early = Must(Rule::Steer(self.port, first, self.rx, {.tag = 1, .priority = 1}));
    const Rule late =
        Must(Rule::Steer(self.port, {.protocol = IpProtocol::kUdp, .destination_port = 7}, self.rx,
                         {.tag = 2, .priority = 2}));
    Must(self.tx.Send(Must(UdpFrame(self.At(1), {group, 7, kGroupMac}, Octets(8)))));
    EXPECT_EQ(Must(self.rx.Wait(absl::Seconds(10))).tag(), has_warned ? 2 : 1);
  }
}

TEST(OwnPort, SteersSpreadsDropsCountsAndStamps) {
  Device device = OpenEthernet();
  Station self(device, {.depth = 8});
  RxQueue second = Must(RxQueue::Create(self.port));
  Clock clock = Must(Clock::Create(device));
  const auto to_port = [](Pattern<uint16_t> port) {
    return Match{.protocol = IpProtocol::kUdp, .destination_port = port};
  };
  const bool counts = device.info().counted_rules;
  const Rule steer = Must(Rule::Steer(self.port, to_port({0x100, 0xff00}), self.rx,
                                      {.tag = 77, .priority = 2, .counted = counts}));
  const Rule drop = Must(Rule::Drop(self.port, to_port(0x101), {.priority = 1, .counted = counts}));
  const Rule spread = Must(
      Rule::Spread(self.port, to_port(1766), std::array<const RxQueue*, 2>{&second, &self.rx}));
  const auto send = [&](const UdpAddress& from, const UdpAddress& to, size_t size = 0) {
    Must(self.tx.Send(Must(UdpFrame(from, to, Octets(size, 5)))));
    for (SentFrame sent; !self.tx.PollSent(sent);) Must(self.tx.status());
  };

  const int64_t before = clock.NowNanos();
  send(self.At(1), self.At(0x101));
  send(self.At(1), self.At(0x102), 1400);
  const Frame frame = Must(self.rx.Wait(absl::Seconds(10)));
  EXPECT_EQ(frame.tag(), 77);
  EXPECT_EQ(Copy(frame.udp_payload()), Octets(1400, 5));
  constexpr int64_t kGuestsErrorNanos = 50'000'000;
  EXPECT_GE(clock.ToNanos(frame.timestamp()), before - kGuestsErrorNanos);
  EXPECT_LE(clock.ToNanos(frame.timestamp()), clock.NowNanos() + kGuestsErrorNanos);

  send({Ip("66.9.149.187"), 2794, self.port.mac()}, {Ip("161.142.100.80"), 1766, self.port.mac()});
  EXPECT_EQ(Must(second.Wait(absl::Seconds(10))).hash(), 0x51ccc178);

  for (int i = 0; i < 10; ++i) send(self.At(1), self.At(0x102));
  EXPECT_EQ(self.counters().rx_out_of_buffer, 3);
  if (!counts) return;
  EXPECT_EQ(Must(steer.QueryCounters()).packets, 11);
  EXPECT_EQ(Must(drop.QueryCounters()).packets, 1);
}

TEST(OwnPort, PacesABatchFromItsOwnMemory) {
  Device device = OpenEthernet();
  Station self(device);
  absl::StatusOr<TxQueue> paced = TxQueue::Create(self.port, {.kilobits_per_second = 100});
  if (!paced.ok()) {
    EXPECT_EQ(device.info().device_id, 0x1015) << "only the ConnectX-4 Lx on record lacks pacing";
    return;
  }
  Clock clock = Must(Clock::Create(device));
  const Rule rule =
      Must(Rule::Steer(self.port, {.protocol = IpProtocol::kUdp, .destination_port = 9}, self.rx));
  const Rule rest = Must(Rule::Drop(self.port, {}));
  const Octets frame = Must(UdpFrame(self.At(1), self.At(9), Octets(1204, 5)));  // It takes 100 ms.
  const Mr region = Must(self.port.Register(frame.data(), frame.size()));
  const int64_t start = clock.NowNanos();
  EXPECT_EQ(paced->SendBatchFrom(std::vector(6, region.All())).sent, 6);
  for (int i = 0; i < 6; ++i)
    EXPECT_EQ(Copy(Must(self.rx.Wait(absl::Seconds(10))).udp_payload()), Octets(1204, 5));
  EXPECT_GE(clock.NowNanos() - start, 450'000'000);
}

TEST(OwnPort, SetsStepsAndSteersItsRealTimeClock) {
  const absl::StatusOr<RealTimeClock> clock = RealTimeClock::Create(OpenEthernet());
  if (!clock.ok()) {
    EXPECT_ERROR(clock, "real-time clock is off");
    return;
  }
  const absl::Time noon = absl::FromUnixSeconds(1'000'000'000);
  Must(clock->Set(noon));
  Must(clock->Step(absl::Hours(1)));
  Must(clock->Step(absl::Nanoseconds(-100)));
  Must(clock->Steer(-20'000));
  EXPECT_LT(absl::AbsDuration(Must(clock->Read()) - noon - absl::Hours(1)), absl::Minutes(1));
}

}  // namespace
}  // namespace wick::testing
