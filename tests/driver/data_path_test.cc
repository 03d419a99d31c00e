// Batches, the program's own memory, event loops, pacing and the real-time clock.
#include <sys/epoll.h>

#include "driver/ethernet_support.h"
#include "wick/arp.h"
#include "wick/internal/os/waiting.h"

namespace wick::testing {
namespace {

class DataPath : public EthernetFabric {
 protected:
  Octets Numbered(uint32_t number, size_t size = 64) const {
    Octets payload(size);
    FillRandom(payload, number);
    return Must(UdpFrame(alice.At(1), bob.At(2), payload));
  }
  static bool HaveOnePayload(const Frame& received, const Octets& sent) {
    return std::ranges::equal(received.udp_payload(), Bytes(sent).subspan(kUdpPayloadOffset));
  }
  // False if nothing is readable within so many milliseconds of real time.
  static bool EpollWakes(int fd, int milliseconds) {
    const internal::UniqueFd loop = Must(internal::AnyOf({fd}));
    epoll_event event{};
    return epoll_wait(loop.get(), &event, 1, milliseconds) == 1;
  }

  Station alice{fabric.AddDevice()}, bob{fabric.AddDevice(), {.depth = 64}};
  Rule rule = Must(Rule::Steer(bob.port, {.protocol = IpProtocol::kUdp}, bob.rx));
};

TEST_F(DataPath, ABatchGoesUnderOneDoorbellAndIsReceivedAsOne) {
  // Enough rounds for both rings to wrap, with frames of every kind of WQE.
  for (uint32_t round = 0; round < 100; ++round) {
    std::vector<Octets> frames;
    for (uint32_t i = 0; i < 32; ++i)
      frames.push_back(Numbered(round * 32 + i, 18 + (round + i) * 11));
    const std::vector<Bytes> views(frames.begin(), frames.end());
    const uint64_t copies = fabric.adapter(1).counters().blueflame_wqes;
    const BatchResult result = alice.tx.SendBatch(views);
    ASSERT_EQ(std::pair(result.sent, result.result), std::pair(size_t{32}, PostResult::kOk));
    EXPECT_EQ(fabric.adapter(1).counters().blueflame_wqes, copies);
    std::array<Frame, 40> received;
    ASSERT_EQ(bob.rx.PollBatch(received), 32);
    for (size_t i = 0; i < 32; ++i) ASSERT_TRUE(HaveOnePayload(received[i], frames[i])) << i;
    // A poll of one frame gives the batch's buffers back.
    Must(alice.tx.Send(frames[0]));
    ASSERT_TRUE(bob.rx.Poll(received[0]));
  }
}

TEST_F(DataPath, ABatchStaysGoodWhileTheQueueOverflowsAndNeverBlocksIt) {
  for (uint32_t i = 0; i < 64; ++i) Must(alice.tx.Send(Numbered(i)));
  std::array<Frame, 100> received;
  ASSERT_EQ(bob.rx.PollBatch(received), 63);
  for (uint32_t i = 64; i < 200; ++i) Must(alice.tx.Send(Numbered(i)));
  for (uint32_t i = 0; i < 63; ++i) EXPECT_TRUE(HaveOnePayload(received[i], Numbered(i))) << i;
  EXPECT_EQ(bob.rx.PollBatch(received), 1);
  EXPECT_EQ(bob.rx.PollBatch({}), 0);
}

TEST_F(DataPath, ABatchStopsAtTheFirstFrameThatIsRefused) {
  const Octets good = Numbered(1), runt(3);
  const BatchResult result = alice.tx.SendBatch(std::array<Bytes, 4>{good, good, runt, good});
  EXPECT_EQ(std::pair(result.sent, result.result),
            std::pair(size_t{2}, PostResult::kBadFrameLength));
  TxQueue shallow = Must(TxQueue::Create(alice.port, {.depth = 4}));
  const BatchResult partial = shallow.SendBatch(std::vector<Bytes>(6, good));
  EXPECT_EQ(std::pair(partial.sent, partial.result), std::pair(size_t{4}, PostResult::kQueueFull));
  EXPECT_EQ(bob.Tags().size(), 6);
}

TEST_F(DataPath, TheAdapterReadsRegisteredMemoryInPlace) {
  TxQueue slow = Must(TxQueue::Create(alice.port, {.kilobits_per_second = 1000}));
  Octets frame = Numbered(1, 1400);
  const Mr region = Must(alice.port.Register(frame.data(), frame.size()));
  EXPECT_EQ(slow.SendBatchFrom(std::array{region.All(), region.All()}).sent, 2);
  EXPECT_TRUE(HaveOnePayload(Must(bob.rx.Wait(absl::Seconds(1))), frame));
  frame.back() ^= 1;  // The second has yet to leave.
  EXPECT_TRUE(HaveOnePayload(Must(bob.rx.Wait(absl::Seconds(1))), frame));

  Must(alice.tx.SendFrom({region.All().address, region.All().length, region.lkey() + 1}));
  EXPECT_ERROR(alice.tx.status(), "protection");
}

TEST_F(DataPath, APacedQueueKeepsItsRateAndHoldsNoOtherBack) {
  Clock clock = Must(Clock::Create(bob.device));
  const Octets frame = Numbered(1, 1250 - 4 - kUdpPayloadOffset);  // 10,000 bits with its FCS.
  for (const uint32_t rate : {100U, 10'000U, 5'000'000U}) {
    TxQueue paced = Must(TxQueue::Create(alice.port, {.kilobits_per_second = rate}));
    const TxQueue same_rate = Must(TxQueue::Create(alice.port, {.kilobits_per_second = rate}));
    EXPECT_EQ(paced.SendBatch(std::vector<Bytes>(21, frame)).sent, 21);
    Must(alice.tx.Send(Numbered(2)));
    const int64_t first = clock.ToNanos(Must(bob.rx.Wait(absl::Seconds(1))).timestamp());
    EXPECT_TRUE(HaveOnePayload(Must(bob.rx.Wait(absl::Seconds(1))), Numbered(2)));
    int64_t last = 0;
    for (int i = 0; i < 20; ++i)
      last = clock.ToNanos(Must(bob.rx.Wait(absl::Seconds(1))).timestamp());
    EXPECT_NEAR(last - first, 20 * 1e10 / rate, 14) << rate;
  }
  EXPECT_ERROR(TxQueue::Create(alice.port, {.kilobits_per_second = 200'000'000}),
               "kilobits_per_second");
  Fabric old({.link = emu::LinkType::kRoce, .model = "cx4"});
  EXPECT_ERROR(
      TxQueue::Create(Must(EthernetPort::Create(old.AddDevice())), {.kilobits_per_second = 1}),
      "pacing");
}

TEST_F(DataPath, RatesAreGivenBack) {
  for (uint32_t rate = 1; rate < 300; ++rate) {
    ASSERT_TRUE(TxQueue::Create(alice.port, {.depth = 2, .kilobits_per_second = rate}).ok())
        << rate;
  }
}

TEST_F(DataPath, EpollWakesForAFrameAndForArp) {
  const int frames = Must(bob.rx.event_fd()), chores = Must(bob.port.event_fd());
  bob.rx.Arm();
  fabric.RunFor(absl::Seconds(1));
  EXPECT_FALSE(EpollWakes(frames, 0));
  EXPECT_FALSE(EpollWakes(chores, 0));
  Must(alice.tx.Send(Numbered(1)));
  do {
    ASSERT_TRUE(EpollWakes(frames, 10'000));
  } while (!Must(bob.rx.TakeEvent()));
  EXPECT_EQ(bob.Tags().size(), 1);

  for (uint64_t round = 1; round <= 2; ++round) {
    Must(alice.tx.Send(internal::ArpRequest({1, alice.port.mac()}, Ipv4Of(bob.port.ip()))));
    fabric.host().RunFor(std::chrono::milliseconds(1));
    ASSERT_TRUE(EpollWakes(chores, 10'000));
    Must(bob.port.Serve());
    EXPECT_EQ(bob.counters().tx_packets_phy, round);
    EXPECT_FALSE(EpollWakes(chores, 0));
  }
}

TEST_F(DataPath, WaitingInEpollLetsARetransmissionHappen) {
  auto [sender, receiver] = fabric.ConnectedPair();
  receiver.PostReceives(1);
  const int fd = Must(receiver.cq.event_fd());
  receiver.cq.Arm();
  fabric.DropNext();
  sender.Send("again");
  do {
    ASSERT_TRUE(EpollWakes(fd, 10'000));
  } while (!Must(receiver.cq.TakeEvent()));
  EXPECT_THAT(receiver.Received(), ElementsAre("again"));
  EXPECT_EQ(sender.retransmits(), 1);
}

TEST_F(DataPath, AFilterOnRdmaOpcodesSparesPlainFrames) {
  for (const auto filter : {kRequest, kAck, kNak, kReadResponse, kAtomicResponse})
    fabric.DropNext(filter);
  fabric.Inject("drop=1:opcode=request,drop=1:opcode=0");
  Must(alice.tx.Send(Numbered(1)));
  EXPECT_EQ(bob.Tags().size(), 1);
}

TEST_F(DataPath, AFrameSentOnADeadLinkIsCountedAsDiscarded) {
  fabric.Inject("flap:node=1:for=1s");
  Must(alice.tx.Send(Numbered(1)));
  EXPECT_EQ(std::pair(alice.counters().tx_discards_phy, alice.counters().tx_packets_phy),
            std::pair(uint64_t{1}, uint64_t{0}));
}

TEST(LoneDevices, EachOfAProcessHasItsOwnAddresses) {
  const auto addresses = [](const Device& device) {
    const PortInfo port = Must(device.WaitForPort());
    return FormatMac(port.mac) + " " + FormatGid(port.gid);
  };
  std::optional first = Must(OpenDevice("emu:roce"));
  const Device second = Must(OpenDevice("emu:roce"));
  EXPECT_EQ(addresses(*first), "00:02:c9:00:00:01 198.18.0.1");
  EXPECT_EQ(addresses(second), "00:02:c9:00:00:02 198.18.0.2");
  first.reset();
  EXPECT_EQ(addresses(Must(OpenDevice("emu:roce"))), "00:02:c9:00:00:01 198.18.0.1");
}

TEST(RealTimeClocks, AreSetSteppedAndSteered) {
  Fabric fabric({.link = emu::LinkType::kRoce, .model = "cx6dx-real-time", .strict = false});
  Station station(fabric.AddDevice({.real_time_stamps = true}));
  const RealTimeClock clock = Must(RealTimeClock::Create(station.device));
  Clock converter = Must(Clock::Create(station.device));
  const absl::Time noon = absl::FromUnixSeconds(1'800'000'000);
  Must(clock.Set(noon));
  const absl::Duration start = fabric.elapsed();
  const auto lead = [&] { return Must(clock.Read()) - noon - (fabric.elapsed() - start); };
  Must(clock.Step(absl::Nanoseconds(-500)));
  Must(clock.Step(absl::Seconds(2)));
  EXPECT_EQ(lead(), absl::Seconds(2) - absl::Nanoseconds(500));
  Must(clock.Steer(100));
  fabric.RunFor(absl::Seconds(5));
  EXPECT_EQ(lead(), absl::Seconds(2));

  // A frame's stamp is of that clock, and still converts to the host's.
  converter.Sync();
  fabric.RunFor(absl::Milliseconds(1));
  Must(station.tx.Send(Octets(60)));
  SentFrame sent;
  ASSERT_TRUE(station.tx.PollSent(sent));
  EXPECT_EQ(sent.timestamp >> 32, 1'800'000'007);
  EXPECT_NEAR(converter.ToNanos(sent.timestamp), absl::ToInt64Nanoseconds(fabric.elapsed()), 2);

  EXPECT_ERROR(clock.Set(absl::InfiniteFuture()), "1970 to 2106");
  EXPECT_ERROR(clock.Steer(-50'000'001), "at most");
  EXPECT_ERROR(RealTimeClock::Create(Must(OpenDevice("emu:roce"))), "REAL_TIME_CLOCK_ENABLE");
}

}  // namespace
}  // namespace wick::testing
