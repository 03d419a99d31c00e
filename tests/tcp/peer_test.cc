// The scripted peer, and the time that links and programs take.
#include "tcp/two_stacks.h"

namespace wick::testing {
namespace {

using namespace std::chrono_literals;

const UdpAddress kGroup = Must(UdpAddress::Parse("239.1.1.1:5000"));

struct Scripted {
  explicit Scripted(std::optional<emu::ProgramTime> time = {}, uint32_t depth = 1024)
      : fabric({.link = emu::LinkType::kRoce,
                .ethernet_timing = emu::EthernetTiming{},
                .program_time = time}),
        station(fabric.AddDevice(), {depth}) {}

  // The peer sends a burst of frames, each 100 ns on the link. Gives how many the program gets.
  int ReceiveBurst(
      int count, const std::function<void()>& work = [] {}) {
    for (int i = 0; i < count; ++i) peer.Send(Must(UdpFrame(peer.Address(1), kGroup, Octets(59))));
    int received = 0;
    Frame frame;
    for (const absl::Duration end = fabric.elapsed() + absl::Seconds(1); fabric.elapsed() < end;) {
      if (!station.rx.Poll(frame)) continue;
      ++received;
      work();
    }
    EXPECT_EQ(received + station.counters().rx_out_of_buffer, count);
    return received;
  }

  Fabric fabric;
  Station station;
  Peer peer{fabric};
  Rule rule = Must(Rule::Join(station.port, kGroup, station.rx));
  Clock clock = Must(Clock::Create(station.device));
};

TEST(ScriptedPeer, SendsAtItsTimesSeesWhatIsSentAndReacts) {
  Scripted test(emu::ProgramTime{.per_poll = 2us});
  const absl::Duration start = test.fabric.elapsed() + absl::Seconds(3);
  const Octets tick = Must(UdpFrame(test.peer.Address(1), kGroup, Octets(59)));
  UdpAddress exchange = {test.peer.Address(2).ip, 2};
  exchange.mac = Must(test.station.port.Resolve(exchange.ip));
  const Octets order = Must(UdpFrame(test.station.At(2), exchange, Octets(59)));
  test.peer.SendAt(start, tick);
  test.peer.OnFrame([&](Bytes frame) {
    if (frame.size() == order.size())
      test.peer.After(absl::Milliseconds(7), [&] { test.peer.Send(tick); });
  });
  // Two cables, the switch, and twice 100 ns.
  const absl::Duration one_way = absl::Nanoseconds(520);
  const auto arrival = [&] {
    return test.clock.ToNanos(Must(test.station.rx.Wait(absl::Seconds(5))).timestamp());
  };
  EXPECT_NEAR(arrival(), absl::ToInt64Nanoseconds(start + one_way), 14);
  Must(test.station.tx.Send(order));
  const int64_t second = arrival();
  const absl::Duration seen = test.peer.frames().back().time;
  EXPECT_EQ(seen, start + 2 * one_way + absl::Microseconds(2));
  EXPECT_NEAR(second, absl::ToInt64Nanoseconds(seen + absl::Milliseconds(7) + one_way), 14);
}

TEST(ScriptedPeer, ABurstOverrunsAShallowQueueOnlyIfTheProgramIsTooSlow) {
  EXPECT_EQ(Scripted({}, 16).ReceiveBurst(1000), 1000);
  EXPECT_EQ(Scripted(emu::ProgramTime{.per_poll = 90ns}, 16).ReceiveBurst(1000), 1000);
  // It takes one frame in four while the burst lasts, and then what the queue holds.
  EXPECT_NEAR(Scripted(emu::ProgramTime{.per_poll = 400ns}, 16).ReceiveBurst(1000), 250 + 15, 2);
  EXPECT_EQ(Scripted(emu::ProgramTime{.per_poll = 400ns}, 1024).ReceiveBurst(1000), 1000);
}

TEST(ScriptedPeer, MeasuredProcessorTimeIsCharged) {
  const auto spin = [] {
    for (const clock_t start = std::clock(); std::clock() - start < CLOCKS_PER_SEC / 200;) continue;
  };
  Scripted test(emu::ProgramTime{.measured = true}, 4);
  // The whole burst takes 100 us on the link, and each frame 5 ms in the program.
  EXPECT_LT(test.ReceiveBurst(1000, spin), 500);
  const absl::Duration before = test.fabric.elapsed();
  spin();
  Must(test.station.tx.Send(Octets(60)));
  EXPECT_GE(test.fabric.elapsed() - before, absl::Milliseconds(4));
}

TEST(ScriptedPeer, TwoSendersShareTheLinkToTheirReceiver) {
  Scripted test;
  Station other(test.fabric.AddDevice());
  const Rule rule =
      Must(Rule::Steer(test.station.port, {.protocol = IpProtocol::kUdp}, test.station.rx));
  for (int i = 0; i < 50; ++i) {
    test.peer.Send(Must(UdpFrame(test.peer.Address(1), test.station.At(1), Octets(59))));
    Must(other.tx.Send(Must(UdpFrame(other.At(1), test.station.At(1), Octets(59)))));
  }
  std::array<int64_t, 100> times{};
  for (int64_t& time : times)
    time = test.clock.ToNanos(Must(test.station.rx.Wait(absl::Seconds(1))).timestamp());
  EXPECT_NEAR(times.back() - times.front(), 9900, 14);
}

TEST(ScriptedPeer, RdmaTakesTheLinksTimeToo) {
  Fabric fabric(
      {.link = emu::LinkType::kRoce, .strict = false, .ethernet_timing = emu::EthernetTiming{}});
  auto [alice, bob] = fabric.ConnectedPair();
  const absl::Duration start = fabric.elapsed();
  Must(alice.qp.Write(alice.mr.Slice(0, 1'000'000), bob.mr.Remote()));
  EXPECT_OK(alice.Wait().status());
  EXPECT_NEAR(absl::ToDoubleMicroseconds(fabric.elapsed() - start), 820, 20);
}

TEST(ScriptedPeer, ItSendsAnyAmountOverTcpAndCanReset) {
  Scripted test;
  const std::string snapshot(3 << 20, 's');
  int calls = 0;
  test.peer.Listen(80, [&](Peer::Connection& client) {
    ++calls;
    client.received.empty() ? client.Send(snapshot) : client.Reset();
  });
  TcpStack stack = Must(TcpStack::Create(test.station.port));
  TcpConnection connection = Must(stack.Connect(test.peer.Address(80)));
  std::string received;
  while (received.size() < snapshot.size()) {
    Must(stack.Wait(absl::Seconds(1)));
    received += ReadAll(connection);
  }
  EXPECT_TRUE(received == snapshot);
  EXPECT_EQ(calls, 1);
  EXPECT_EQ(connection.Send(BytesOf("bye")), 3);
  while (connection.status().ok()) Must(stack.Wait(absl::Seconds(1)));
  EXPECT_ERROR(connection.status(), "reset");
}

TEST(ScriptedPeer, WrongOptionsAreRefused) {
  Fabric infiniband;
  EXPECT_THROW(Peer{infiniband}, Error);
  EXPECT_THROW(Fabric({.ethernet_timing = emu::EthernetTiming{}}), Error);
  EXPECT_THROW(Fabric({.link = emu::LinkType::kRoce, .ethernet_timing = emu::EthernetTiming{0}}),
               Error);
  EXPECT_THROW(Fabric({.program_time = emu::ProgramTime{.per_poll = -1us}}), Error);
  Scripted test;
  EXPECT_THROW(test.peer.Send(Octets(3)), Error);
  EXPECT_THROW(Peer(test.fabric, {.ip = kGroup.ip}), Error);
}

}  // namespace
}  // namespace wick::testing
