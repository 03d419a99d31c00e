#include "driver/ethernet_support.h"

namespace wick::testing {
namespace {

using internal::Get16, internal::Put16;

class Ethernet : public EthernetFabric {
 protected:
  Octets Datagram(uint16_t port, size_t size = 22) const {
    Octets payload(size);
    FillRandom(payload, size);
    return Must(UdpFrame(a.At(1000), b.At(port), payload));
  }
  Octets Ipv6Segment(const char* from, const char* to, uint16_t from_port, uint16_t to_port) const {
    Octets frame = Datagram(0, 32);
    std::fill(frame.begin() + 12, frame.end(), 0);
    std::ranges::copy(FromHex("86dd6000000000140640"), &frame[12]);
    std::ranges::copy(Ip(from), &frame[22]);
    std::ranges::copy(Ip(to), &frame[38]);
    Put16(&frame[54], from_port);
    Put16(&frame[56], to_port);
    frame[66] = 0x50;
    return frame;
  }
  static Octets Tagged(Octets frame, uint8_t vlan) {
    frame.insert(frame.begin() + 12, {0x81, 0x00, 0x00, vlan});
    return frame;
  }
  Rule Steer(const Match& match, const RuleOptions& options = {}) const {
    return Must(Rule::Steer(b.port, match, b.rx, options));
  }
  Frame Deliver(const Octets& frame, Checksums checksums = Checksums::kByAdapter) {
    Must(a.tx.Send(frame, checksums));
    return Must(b.rx.Wait(absl::Seconds(1)));
  }

  Station a{fabric.AddDevice()}, b{fabric.AddDevice()};
};

TEST_F(Ethernet, FramesOfEverySizeArriveWithTheirChecksums) {
  const Rule all = Steer({});
  for (size_t size = 0; size + kUdpPayloadOffset <= a.port.max_frame_bytes() - 4; ++size) {
    const Octets sent = Datagram(7, size);
    const Frame frame = Deliver(sent);
    ASSERT_EQ(frame.bytes().size(), std::max<size_t>(sent.size(), 60));
    ASSERT_TRUE(frame.ip_ok() && frame.transport_ok()) << size;
    ASSERT_NE(Get16(&frame.bytes()[40]), 0);
    ASSERT_EQ(Copy(frame.udp_payload()), Copy(Bytes(sent).subspan(kUdpPayloadOffset)));
  }
  EXPECT_ERROR(a.tx.Send(Octets(13)), "lacks an Ethernet header");
  EXPECT_ERROR(a.tx.Send(Octets(a.port.max_frame_bytes() + 1)), "MTU");
}

TEST_F(Ethernet, DamagedHeadersAreSteeredAndFlagged) {
  const Rule rule = Steer({.protocol = IpProtocol::kUdp, .destination_port = 7}, {.tag = 5});
  const Octets good = Copy(Deliver(Datagram(7)).bytes());
  const auto flags = [&](const Octets& sent) {
    const Frame frame = Deliver(sent, Checksums::kAsGiven);
    EXPECT_EQ(Copy(frame.bytes()), sent);
    EXPECT_EQ(frame.tag(), 5);
    EXPECT_THAT(frame.udp_payload(), IsEmpty());
    return std::pair(frame.ip_ok(), frame.transport_ok());
  };
  Octets bad_header = good, bad_payload = good, too_long = good;
  bad_header[24] ^= 1;
  bad_payload[50] ^= 1;
  Put16(&too_long[16], 1000);
  Put16(&too_long[24], 0);
  Put16(&too_long[24], ~internal::InternetSum(Bytes(too_long).subspan(14, 20)));
  EXPECT_FALSE(flags(bad_header).first);
  EXPECT_EQ(flags(bad_payload), std::pair(true, false));
  EXPECT_FALSE(flags(too_long).first);
}

TEST_F(Ethernet, EachFieldMatchesUnderAnyMask) {
  const Octets udp = Datagram(0x1234), tcp6 = Ipv6Segment("fd00::1", "fd00::2", 5, 80);
  const auto takes = [&](const Match& match, const Octets& frame) {
    const Rule rule = Steer(match);
    Must(a.tx.Send(frame));
    return b.Tags().size() == 1;
  };
  using enum IpProtocol;
  EXPECT_TRUE(takes({.source_mac = a.port.mac(), .destination_mac = b.port.mac()}, udp));
  EXPECT_FALSE(takes({.source_mac = b.port.mac()}, udp));
  EXPECT_TRUE(takes({.vlan = 9, .protocol = kUdp}, Tagged(udp, 9)));
  EXPECT_FALSE(takes({.vlan = 9}, Tagged(udp, 8)));
  EXPECT_FALSE(takes({.vlan = 0}, udp));
  EXPECT_TRUE(takes({.ethertype = 0x86dd}, tcp6));
  EXPECT_FALSE(takes({.ethertype = 0x86dd}, udp));
  EXPECT_TRUE(takes({.source_ip = {Ip("198.9.9.1"), Ip("255.0.0.255")}}, udp));
  EXPECT_FALSE(takes({.source_ip = {Ip("198.9.9.2"), Ip("255.0.0.255")}}, udp));
  EXPECT_TRUE(takes({.protocol = kUdp, .destination_port = {0x0204, 0x0f0f}}, udp));
  EXPECT_FALSE(takes({.protocol = kUdp, .destination_port = {0x0205, 0x0f0f}}, udp));
  EXPECT_FALSE(takes({.protocol = kTcp, .destination_port = 0x1234}, udp));
  EXPECT_TRUE(takes({.destination_ip = Ip("fd00::2"), .protocol = kTcp, .source_port = 5}, tcp6));
  EXPECT_FALSE(takes({.destination_ip = Ip("fd00::1")}, tcp6));
  EXPECT_EQ(b.counters().rx_steer_missed_packets, 8);
}

TEST_F(Ethernet, PrioritiesDropsAndCounters) {
  const Rule rest = Steer({}, {.tag = 1, .priority = 7});
  const Rule seven = Steer({.protocol = IpProtocol::kUdp, .destination_port = 7},
                           {.tag = 0xffffff, .priority = 1, .counted = true});
  std::optional drop = Must(
      Rule::Drop(b.port, {.protocol = IpProtocol::kUdp, .destination_port = 8}, {.counted = true}));
  for (const uint16_t port : {7, 8, 9, 7}) Must(a.tx.Send(Datagram(port)));
  EXPECT_THAT(b.Tags(), ElementsAre(0xffffff, 1, 0xffffff));
  EXPECT_EQ(Must(seven.QueryCounters()).packets, 2);
  EXPECT_EQ(Must(drop->QueryCounters()).packets, 1);
  drop.reset();
  EXPECT_EQ(Deliver(Datagram(8)).tag(), 1);
  EXPECT_ERROR(rest.QueryCounters(), "without `counted`");
}

TEST_F(Ethernet, AFlowInProgressFollowsEachChangeOfTheRules) {
  const Rule all = Steer({}, {.tag = 1, .priority = 7});
  // It keeps the group alive, so that only entries come and go.
  const Rule other = Steer({.protocol = IpProtocol::kUdp, .destination_port = 8}, {.tag = 3});
  EXPECT_EQ(Deliver(Datagram(7)).tag(), 1);
  {
    const Rule own = Steer({.protocol = IpProtocol::kUdp, .destination_port = 7}, {.tag = 2});
    EXPECT_EQ(Deliver(Datagram(7)).tag(), 2);
  }
  EXPECT_EQ(Deliver(Datagram(7)).tag(), 1);
  EXPECT_EQ(Deliver(Datagram(8)).tag(), 3);
}

TEST_F(Ethernet, ImpossibleRequestsAreRefused) {
  EXPECT_ERROR(Rule::Steer(b.port, {.source_port = 1}, b.rx), "needs the protocol");
  EXPECT_ERROR(Rule::Steer(b.port, {.ethertype = 0x0806, .source_ip = Ip("1.2.3.4")}, b.rx),
               "no frame can match");
  EXPECT_ERROR(Rule::Steer(b.port, {}, a.rx), "its own port");
  EXPECT_ERROR(Rule::Join(b.port, b.At(1), b.rx), "not an IPv4 multicast group");
  EXPECT_ERROR(RxQueue::Create(b.port, {.depth = 1 << 30}), "depth");
  EXPECT_ERROR(PreparedFrame::Create(Octets(PreparedFrame::kMaxBytes + 1)), "size");
  EXPECT_ERROR(EthernetPort::Create(Fabric().AddDevice()), "InfiniBand mode");
}

// The table "Verifying the RSS Hash Calculation" of Microsoft's RSS specification.
TEST_F(Ethernet, TheHashIsToeplitz) {
  const struct {
    const char *to, *from;
    uint16_t to_port, from_port;
    uint32_t of_addresses, with_ports;
  } vectors[] = {
      {"161.142.100.80", "66.9.149.187", 1766, 2794, 0x323e8fc2, 0x51ccc178},
      {"65.69.140.83", "199.92.111.2", 4739, 14230, 0xd718262a, 0xc626b0ea},
      {"12.22.207.184", "24.19.198.95", 38024, 12898, 0xd2d0a5de, 0x5c2b394a},
      {"209.142.163.6", "38.27.205.30", 2217, 48228, 0x82989176, 0xafc7327f},
      {"202.188.127.2", "153.39.163.191", 1303, 44251, 0x5d1809c5, 0x10e828a2},
      {"3ffe:2501:200:3::1", "3ffe:2501:200:1fff::7", 1766, 2794, 0x2cc18cd5, 0x40207d3d},
      {"ff02::1", "3ffe:501:8::260:97ff:fe40:efab", 4739, 14230, 0x0f0c461c, 0xdde51bbf},
      {"fe80::200:f8ff:fe21:67cf", "3ffe:1900:4545:3:200:f8ff:fe21:67cf", 38024, 44251, 0x4b61e985,
       0x02d1feef}};
  RxQueue second = Must(RxQueue::Create(b.port));
  for (const auto& each : vectors) {
    const bool is_ipv4 = IsIpv4(Ip(each.to));
    const Octets sent = is_ipv4 ? Must(UdpFrame({Ip(each.from), each.from_port, a.port.mac()},
                                                {Ip(each.to), each.to_port, b.port.mac()}, {}))
                                : Ipv6Segment(each.from, each.to, each.from_port, each.to_port);
    for (const auto protocol : {IpProtocol::kAny, is_ipv4 ? IpProtocol::kUdp : IpProtocol::kTcp}) {
      const Rule rule =
          Must(Rule::Spread(b.port, {.destination_ip = Ip(each.to), .protocol = protocol},
                            std::array<const RxQueue*, 2>{&b.rx, &second}));
      const uint32_t hash = protocol == IpProtocol::kAny ? each.of_addresses : each.with_ports;
      Must(a.tx.Send(sent));
      EXPECT_EQ(Must((hash % 2 == 0 ? b.rx : second).Wait(absl::Seconds(1))).hash(), hash);
    }
  }
}

TEST_F(Ethernet, AFullRingCountsWhatItLosesAndKeepsWhatIsHeld) {
  RxQueue small = Must(RxQueue::Create(b.port, {.depth = 8, .kept_frames = 2}));
  const Rule rule = Must(Rule::Steer(b.port, {}, small));
  std::vector<Frame> held;
  for (const uint16_t port : {1, 2}) {
    Must(a.tx.Send(Datagram(port)));
    held.push_back(Must(small.Wait(absl::Seconds(1))));
  }
  for (int i = 0; i < 20; ++i) Must(a.tx.Send(Datagram(3)));
  EXPECT_EQ(b.counters().rx_out_of_buffer, 14);
  EXPECT_EQ(Get16(&held[0].bytes()[36]), 1);
  EXPECT_EQ(Get16(&held[1].bytes()[36]), 2);
  int waiting = 0;
  for (Frame frame; small.Poll(frame);) ++waiting;
  EXPECT_EQ(waiting, 6);
  EXPECT_ERROR(small.Wait(absl::Milliseconds(1)), "no frame came");
}

TEST_F(Ethernet, TheSwitchLearnsStationsAndFloodsGroups) {
  Station c(fabric.AddDevice());
  const Rule at_b = Steer({.protocol = IpProtocol::kUdp});
  const Rule at_c = Must(Rule::Steer(c.port, {.protocol = IpProtocol::kUdp}, c.rx));
  const auto hearers = [&](const Mac& to) {
    Must(a.tx.Send(Must(UdpFrame(a.At(1), {Ip("10.0.0.1"), 1, to}, {}))));
    return std::pair(b.Tags().size(), c.Tags().size());
  };
  const Mac roamer = {2, 9, 9, 9, 9, 9};
  EXPECT_EQ(hearers(roamer), std::pair(1UL, 1UL));
  Must(c.tx.Send(Must(UdpFrame({Ip("10.0.0.1"), 1, roamer}, a.At(1), {}))));
  EXPECT_EQ(hearers(roamer), std::pair(0UL, 1UL));
  EXPECT_EQ(hearers(Must(a.port.Resolve(Ip("239.1.2.3")))), std::pair(1UL, 1UL));
}

TEST_F(Ethernet, JoiningAndLeavingAreReportedByIgmp) {
  const Rule snoop = Must(Rule::Steer(a.port, {.protocol = IpProtocol::kIgmp}, a.rx));
  UdpAddress group = Must(UdpAddress::Parse("239.1.2.3:5000"));
  const auto next_record = [&] {
    const Frame report = Must(a.rx.Wait(absl::Seconds(1)));
    EXPECT_EQ(internal::InternetSum(report.bytes().subspan(38, 16)), 0xffff);
    return Copy(report.bytes().subspan(46, 8));
  };
  std::optional joined = Must(Rule::Join(b.port, group, b.rx, {.tag = 3}));
  EXPECT_EQ(next_record(), FromHex("04000000ef010203"));
  group.mac = Must(a.port.Resolve(group.ip));
  EXPECT_EQ(Deliver(Must(UdpFrame(a.At(1), group, {}))).tag(), 3);
  joined.reset();
  EXPECT_EQ(next_record(), FromHex("03000000ef010203"));
}

TEST_F(Ethernet, ArpFindsANeighbourOrSaysThatNoneAnswered) {
  EXPECT_ERROR(a.port.Resolve(Ip("198.18.0.9")), "198.18.0.9 did not answer ARP");
  EXPECT_EQ(Must(a.port.Resolve(b.port.ip())), b.port.mac());
}

TEST_F(Ethernet, PreparedFramesArePatchedFiredAndStampedButNotSentByWarming) {
  const Rule all = Steer({});
  uint64_t last_time = 0;
  for (const size_t size : {4, 22, 100, 300, 440}) {
    PreparedFrame order = Must(PreparedFrame::Create(Datagram(7, size)));
    EXPECT_FALSE(order.Patch(kUdpPayloadOffset + size - 3, uint32_t{}));
    for (uint32_t i = 0; i < 700; ++i) {
      ASSERT_TRUE(order.Patch(kUdpPayloadOffset + size - 4, i));
      Must(a.tx.Warm(order));
      ASSERT_THAT(b.Tags(), IsEmpty());
      Must(a.tx.Fire(order));
      const Frame frame = Must(b.rx.Wait(absl::Seconds(1)));
      ASSERT_EQ(Copy(frame.udp_payload()), Copy(order.payload().subspan(kUdpPayloadOffset)));
      SentFrame sent;
      ASSERT_TRUE(a.tx.PollSent(sent));
      ASSERT_EQ(sent.number, a.tx.sent() - 1);
      ASSERT_GT(sent.timestamp, std::exchange(last_time, sent.timestamp));
    }
  }
}

TEST(PreparedRequests, WriteAndSendAmongOrdinaryRequests) {
  Fabric fabric;
  auto [a, b] = fabric.ConnectedPair({.qp = {.send_depth = 8, .max_inline = 200}});
  for (const size_t size : {8, 60, 200}) {
    const Octets blank(size, 7);
    PreparedRequest write = Must(PreparedRequest::Write(Inline(blank.data(), size), b.mr.Remote()));
    for (uint64_t i = 0; i < 100; ++i) {
      ASSERT_TRUE(write.Patch(size - 8, ~i));
      Must(a.qp.Warm(write));
      fabric.RunFor(absl::Microseconds(10));
      ASSERT_NE(fw::Load<uint64_t>(&b.memory[size - 8]), ~i);
      Must(a.qp.Fire(write, i));
      Must(a.qp.Write(Inline(&i, 8), b.mr.Remote() + 1000, {.id = 1000}));
      ASSERT_EQ(a.Wait().id, i);
      ASSERT_EQ(a.Wait().id, 1000);
      ASSERT_EQ(Copy(Bytes(b.memory).first(size)), Copy(write.payload()));
    }
  }
  b.PostReceives(1);
  Must(a.qp.Fire(Must(PreparedRequest::Send(Inline("buy", 3)))));
  EXPECT_OK(a.Wait().status());
  EXPECT_THAT(b.Received(), ElementsAre("buy"));
  EXPECT_THAT(fabric.Violations(), IsEmpty());
}

}  // namespace
}  // namespace wick::testing
