// The public TCP API, between two stacks.
#include <poll.h>

#include "tcp/two_stacks.h"

namespace wick::testing {
namespace {

class Tcp : public ::testing::Test, protected TwoStacks {
 protected:
  void TearDown() override { EXPECT_THAT(fabric.Violations(), IsEmpty()); }

  std::string Receive(TcpConnection& connection, size_t size) {
    std::string text;
    RunUntil([&] { return (text += ReadAll(connection)).size() >= size; });
    return text;
  }
  static void Say(TcpConnection& connection, std::string_view text) {
    EXPECT_EQ(connection.Send(BytesOf(text)), text.size());
  }
};

TEST_F(Tcp, ConnectFindsItsPeerByArpAndBothCloseInOrder) {
  TcpListener listener = Must(server.Listen(kPort));
  TcpConnection near = Must(client.Connect({server_port.ip(), kPort}));
  EXPECT_EQ(near.Send(BytesOf("too soon")), 0);
  EXPECT_EQ(server.Poll(), std::nullopt);
  Must(near.WaitUntilOpen(absl::Seconds(1)));
  EXPECT_EQ(server.Poll(), listener.id());
  std::optional<TcpConnection> accepted = listener.Accept();
  ASSERT_TRUE(accepted);
  TcpConnection& far = *accepted;  // NOLINT(bugprone-unchecked-optional-access)
  EXPECT_EQ(far.remote().port, near.local().port);

  Say(near, "question");
  near.Shutdown();
  EXPECT_EQ(Receive(far, 8), "question");
  EXPECT_TRUE(RunUntil([&] { return far.is_at_end() && near.state() == TcpState::kFinWait2; }));
  EXPECT_EQ(far.state(), TcpState::kCloseWait);
  Say(far, "answer");
  far.Shutdown();
  EXPECT_EQ(Receive(near, 6), "answer");
  EXPECT_TRUE(RunUntil([&] { return far.state() == TcpState::kClosed; }));
  EXPECT_EQ(near.state(), TcpState::kTimeWait);
  EXPECT_THAT(client.Dump(),
              ::testing::ContainsRegex("remote=198.18.0.2:7000 .*state=TIME-WAIT .* bytes_sent=8 "
                                       "bytes_received=6 retransmits=0"));
  RunFor(absl::Seconds(61));
  EXPECT_EQ(near.state(), TcpState::kClosed);
  EXPECT_OK(near.status());
  EXPECT_OK(far.status());
}

TEST_F(Tcp, BytesInOrderAreViewedInTheRingAndKeptIfUnread) {
  auto ends = Connected();
  TcpConnection &near = ends.first, &far = ends.second;
  Say(near, "second");
  while (far.Peek().bytes.empty()) EXPECT_EQ(Must(server.Wait(absl::Seconds(1))), far.id());
  // The segment's own header lies before a view, with the destination port.
  const Bytes view = far.Peek().bytes;
  EXPECT_EQ(internal::Get16(view.data() - 18), kPort);
  far.Consume(2);
  // More frames than the ring holds go by.
  for (int i = 0; i < 1100; ++i) {
    Say(far, "x");
    RunUntil([&] { return far.info().unacknowledged == 0; });
  }
  EXPECT_EQ(ReadAll(far), "cond");
}

TEST_F(Tcp, APreparedSendIsPatchedResizedAndRetransmittedAsItWasFired) {
  auto [near, far] = Connected();
  PreparedSend order = Must(near.Prepare(BytesOf("buy ____ at market, please")));
  const uint64_t sent = Must(client_port.QueryCounters()).tx_packets_phy;
  Must(order.Warm());
  EXPECT_EQ(Must(client_port.QueryCounters()).tx_packets_phy, sent);
  const auto loss = fabric.DropNext(kTcpSegment);
  ASSERT_TRUE(order.Patch(4, std::array{'A', 'C', 'M', 'E'}) && order.Resize(9));
  Must(order.Fire());
  EXPECT_FALSE(order.Patch(6, uint32_t{}));
  EXPECT_FALSE(order.Resize(27));
  ASSERT_TRUE(order.Resize(18) && order.Patch(4, std::array{'W', 'I', 'C', 'K'}));
  Must(order.Fire());
  Say(near, "!");
  EXPECT_EQ(Receive(far, 28), "buy ACME buy WICK at market!");
  EXPECT_EQ(loss.times_fired(), 1);
  EXPECT_EQ(near.info().counters.timeouts, 0) << "the SACK of the last segment shows the loss";

  near.Shutdown();
  EXPECT_EQ(order.Fire(), PostResult::kNotConnected);
  { const TcpConnection gone = std::move(near); }
  EXPECT_EQ(order.Fire(), PostResult::kNotConnected);
  EXPECT_EQ(order.Warm(), PostResult::kNotConnected);
}

TEST_F(Tcp, APreparedSendWaitsBehindAClosedWindowAndIsRefusedOnlyWhole) {
  auto [near, far] = Connected({.send_buffer = 1024}, {.receive_buffer = 1024});
  PreparedSend order = Must(near.Prepare(Octets(100, 'x')));
  size_t fired = 0;
  for (int second = 0; second < 1800; ++second) {
    while (order.Fire() == PostResult::kOk) ++fired;
    RunFor(absl::Seconds(1));
  }
  EXPECT_EQ(fired, 20);
  EXPECT_EQ(order.Fire(), PostResult::kQueueFull);
  EXPECT_GT(near.info().counters.window_probes, 20);
  EXPECT_EQ(Receive(far, 2000), std::string(2000, 'x'));
  EXPECT_EQ(near.info().counters.retransmits, 0);
}

TEST(TcpTimes, BothWaysHaveTheAdaptersTimestamps) {
  TwoStacks stacks({.link = emu::LinkType::kRoce,
                    .ethernet_timing = emu::EthernetTiming{.cable = std::chrono::microseconds(5)}});
  auto [near, far] = stacks.Connected();
  Clock near_clock = Must(Clock::Create(stacks.client_port.device())),
        far_clock = Must(Clock::Create(stacks.server_port.device()));
  Must(Must(near.Prepare(Octets(47))).Fire());
  while (far.Peek().bytes.empty()) Must(stacks.server.Wait(absl::Seconds(1)));
  TcpSent sent;
  ASSERT_TRUE(stacks.client.PollSent(sent));
  EXPECT_EQ(std::tuple(sent.connection, sent.end, sent.is_retransmission),
            std::tuple(near.id(), 47U, false));
  // Two cables, the switch, and twice 125 bytes at 10 Gb/s.
  EXPECT_NEAR(far_clock.ToNanos(far.Peek().timestamp) - near_clock.ToNanos(sent.timestamp), 10'500,
              14);
  EXPECT_FALSE(stacks.client.PollSent(sent));
}

TEST_F(Tcp, FailuresNameTheirCause) {
  const TcpAddress there = {server_port.ip(), kPort, server_port.mac()};
  TcpConnection unanswered = Must(client.Connect(there, {.retries = 2}));
  EXPECT_ERROR(unanswered.WaitUntilOpen(absl::Milliseconds(10)), "did not open within 10ms");
  EXPECT_ERROR(unanswered.WaitUntilOpen(absl::Minutes(1)),
               "198.18.0.2:7000 did not answer, after 2 retries");
  EXPECT_ERROR(unanswered.Prepare(Octets(1)), "state CLOSED");

  auto [near, far] = Connected();
  // The port is still steered to the server's stack, but has no listener.
  TcpConnection refused = Must(client.Connect(there));
  RunUntil([&] { return !refused.status().ok(); });
  EXPECT_ERROR(refused.status(), "refused");
  EXPECT_ERROR(near.Prepare(Octets(425)), "1 to 424 bytes");
  EXPECT_ERROR(client.Connect(there, {}, near.local().port),
               "has a connection to that peer already");
  Say(near, "unread");
  RunFor(absl::Milliseconds(5));
  { const TcpConnection gone = std::move(far); }
  RunFor(absl::Milliseconds(5));
  EXPECT_ERROR(near.status(), "the peer reset the connection");

  EXPECT_ERROR(client.Connect({Ip("239.1.1.1"), 1}), "not a host's IPv4 address");
  EXPECT_ERROR(client.Connect({Ip("198.18.0.99"), 1}), "did not answer ARP");
  EXPECT_ERROR(client.Connect(there, {.send_buffer = 1}), "send_buffer");
  EXPECT_ERROR(client.Connect(there, {.mss = 20000}), "MTU allows only");
  EXPECT_ERROR(server.Listen(0), "port");
  EXPECT_ERROR(TcpStack::Create(client_port, {.vlan = 4095}), "VLAN");
  const TcpListener listener = Must(server.Listen(80));
  EXPECT_ERROR(server.Listen(80), "has a listener already");
  EXPECT_ERROR(Must(TcpStack::Create(server_port)).Listen(80), "another stack has TCP port 80");
}

TEST_F(Tcp, KeepAlivesFindAPeerThatHasGone) {
  auto [near, far] = Connected({.keep_alive = absl::Seconds(1), .retries = 3});
  RunFor(absl::Seconds(10.5));
  EXPECT_EQ(near.info().counters.keep_alive_probes, 10);
  EXPECT_OK(near.status());
  fabric.Inject("drop=1");
  RunFor(absl::Seconds(4));
  EXPECT_ERROR(near.status(), "did not answer");
}

TEST_F(Tcp, ADestroyedConnectionStillDeliversWhatWasSent) {
  auto ends = Connected();
  TcpConnection &near = ends.first, &far = ends.second;
  const auto fault = fabric.DropNext(kTcpSegment);
  Say(near, "last words");
  { const TcpConnection gone = std::move(near); }
  EXPECT_ERROR(client.Flush(absl::Milliseconds(1)), "not all was acknowledged");
  EXPECT_EQ(Receive(far, 10), "last words");
  EXPECT_TRUE(RunUntil([&] { return far.is_at_end(); }));
  RunFor(absl::Milliseconds(1));
  EXPECT_OK(client.Flush(absl::Seconds(1)));
  RunFor(absl::Seconds(61));
  EXPECT_EQ(client.Dump(), "");
  EXPECT_EQ(fault.times_fired(), 1);
}

TEST(TcpLimits, ConnectionsInTimeWaitMakeWayWithTheirRules) {
  Fabric fabric({.link = emu::LinkType::kRoce, .strict = false});
  Peer peer(fabric, {.keeps_frames = false});
  peer.Listen(80,
              [](Peer::Connection& each) {
                if (each.has_ended()) each.Close();
              },
              {.send_buffer = 1024, .receive_buffer = 1024});
  TcpStack stack = Must(TcpStack::Create(Must(EthernetPort::Create(fabric.AddDevice()))));
  // More than one priority of the flow table holds.
  for (int i = 0; i < 4200; ++i) {
    TcpConnection connection = Must(stack.Connect(peer.Address(80)));
    connection.Shutdown();
    while (connection.state() != TcpState::kTimeWait) Must(stack.Wait(absl::Seconds(5)));
  }
  EXPECT_NEAR(std::ranges::count(stack.Dump(), '\n'), TcpStackOptions().max_connections, 1);
}

TEST(TcpVlans, EachStackHasItsOwnVlanAndAddress) {
  Fabric fabric({.link = emu::LinkType::kRoce});
  Peer peer(fabric);
  peer.Listen(80, [](Peer::Connection& each) { each.Send(std::exchange(each.received, "")); });
  const EthernetPort port =
      Must(EthernetPort::Create(fabric.AddDevice(), {.vlan_addresses = {{30, Ip("10.0.30.1")}}}));
  TcpStack plain = Must(TcpStack::Create(port)),
           tagged = Must(TcpStack::Create(port, {.vlan = 30}));
  for (const auto& [stack, vlan, address] :
       {std::tuple(&plain, 0, "198.18.0.1"), {&tagged, 30, "10.0.30.1"}}) {
    const size_t seen = peer.frames().size();
    TcpConnection connection = Must(stack->Connect({peer.Address(80).ip, 80}, {}, 5000));
    Must(connection.WaitUntilOpen(absl::Seconds(1)));
    EXPECT_EQ(FormatGid(connection.local().ip), address);
    Must(Must(connection.Prepare(BytesOf("ping"))).Fire());
    while (connection.Peek().bytes.empty()) Must(stack->Wait(absl::Seconds(1)));
    EXPECT_EQ(ReadAll(connection), "ping");
    for (const auto& frame : std::span(peer.frames()).subspan(seen)) {
      EXPECT_TRUE(
          OnVlan(vlan)({.source_node = 1, .headers = {}, .payload_size = 0, .frame = frame.bytes}));
    }
    connection.Abort();
    fabric.RunFor(absl::Milliseconds(1));
  }
}

TEST_F(Tcp, AnEventLoopWakesForSegments) {
  auto [near, far] = Connected();
  RunFor(absl::Seconds(1));
  pollfd wanted = {Must(server.event_fd()), POLLIN, 0};
  server.Arm();
  EXPECT_EQ(server.time_to_next_timer(), absl::InfiniteDuration());
  EXPECT_EQ(poll(&wanted, 1, 0), 0);
  Say(near, "wake up");
  ASSERT_EQ(poll(&wanted, 1, 10'000), 1);
  while (!Must(server.TakeEvent())) ASSERT_EQ(poll(&wanted, 1, 10'000), 1);
  EXPECT_EQ(server.Poll(), far.id());
}

}  // namespace
}  // namespace wick::testing
