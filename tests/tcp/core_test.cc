// The TCP core against single segments, as a hostile or an old-fashioned peer would send them.
#include "support/support.h"
#include "wick/internal/tcp_core/host.h"

namespace wick::internal::tcp {
namespace {

using namespace std::chrono_literals;
using ::testing::ElementsAre, ::testing::HasSubstr, ::testing::IsEmpty, ::testing::SizeIs;
using testing::ErrorOf;

class TcpCore : public ::testing::Test, Output {
 protected:
  // Both initial sequence numbers lie just before the wrap. Tests give numbers relative to them.
  static constexpr uint32_t kOurs = 0xffffff00, kTheirs = 0xfffffff0;
  static constexpr uint16_t kMss = 1000;

  struct Sent : Segment {
    size_t size;
  };

  // Gives what the host sends in answer, with relative numbers.
  std::vector<Sent> Inject(Segment segment, size_t size = 0) {
    segment.sequence += kTheirs;
    segment.ack += kOurs;
    for (auto& [start, end] : segment.sacks) start += kOurs, end += kOurs;
    std::vector<uint8_t> frame(kMostHeaderBytes + size, 'x');
    frame.resize(WriteHeaders({path.remote, path.local}, segment, size, frame.data()) + size);
    host.Receive(frame, now);
    return After({});
  }
  std::vector<Sent> Ack(uint32_t ack, uint32_t sequence = 1) {
    return Inject({.sequence = sequence, .ack = ack, .flags = kAck, .window = 60000});
  }
  std::vector<Sent> Data(uint32_t sequence, size_t size) {
    return Inject({.sequence = sequence, .ack = 1, .flags = kAck, .window = 60000}, size);
  }
  std::vector<Sent> After(Time time) {
    host.Work(now += time);
    return std::exchange(sent_, {});
  }
  std::vector<Sent> Write(Socket& socket, size_t size) {
    EXPECT_EQ(socket.Write(std::vector<uint8_t>(size)), size);
    host.MarkBusy(socket);
    return After({});
  }
  Socket& Open(bool has_sack = true, const TcpOptions& options = {}) {
    EXPECT_OK(host.Listen(path.local.port, options, 4).status());
    Inject({.flags = kSyn, .window = 60000, .mss = kMss, .permits_sack = has_sack});
    Ack(1);
    return *host.Accept(path.local.port);
  }
  static std::vector<uint32_t> Sequences(const std::vector<Sent>& segments) {
    std::vector<uint32_t> numbers(segments.size());
    std::ranges::transform(segments, numbers.begin(), &Sent::sequence);
    return numbers;
  }

  Path path = {{{2, 0, 0, 0, 0, 1}, 0x0a000001, 80}, {{2, 0, 0, 0, 0, 2}, 0x0a000002, 4000}};
  Time now = 1s;
  Host host{{path.local.mac, path.local.address, 0, 1460, 8, [] { return kOurs; }}, *this};

 private:
  MutableBytes buffer() override { return frame_; }
  bool Send(size_t size, const Note& /*note*/) override {
    Path back;
    Sent sent{};
    EXPECT_TRUE(ParseFrame(Bytes(frame_).first(size), back, sent));
    sent.size = std::exchange(sent.payload, {}).size();
    sent.sequence -= kOurs;
    sent.ack -= kTheirs;
    for (auto& [start, end] : sent.sacks) start -= kTheirs, end -= kTheirs;
    sent_.push_back(sent);
    return true;
  }

  std::array<uint8_t, 2000> frame_{};
  std::vector<Sent> sent_;
};

TEST_F(TcpCore, OnlyAnExactResetResets) {
  Socket& socket = Open();
  EXPECT_THAT(Inject({.sequence = 0, .flags = kReset}), IsEmpty());
  EXPECT_THAT(Inject({.sequence = 1 << 30, .flags = kReset}), IsEmpty());
  const auto challenge = Inject({.sequence = 2, .flags = kReset});
  ASSERT_THAT(challenge, SizeIs(1));
  EXPECT_EQ(std::tuple(challenge[0].flags, challenge[0].sequence, challenge[0].ack),
            std::tuple(kAck, 1U, 1U));
  EXPECT_THAT(Inject({.sequence = 3, .flags = kReset}), IsEmpty()) << "challenges are rationed";
  EXPECT_EQ(socket.state(), TcpState::kEstablished);
  EXPECT_THAT(Inject({.sequence = 1, .flags = kReset}), IsEmpty());
  EXPECT_ERROR(socket.status(), "reset");
}

TEST_F(TcpCore, AForgedSynOrAckIsChallengedAndChangesNothing) {
  Socket& socket = Open();
  const Segment forgeries[] = {
      {.sequence = 1, .flags = kSyn},
      {.sequence = 1 << 30, .flags = kSyn},
      {.sequence = 1, .ack = 2, .flags = kAck},
      {.sequence = 1, .ack = static_cast<uint32_t>(-70000), .flags = kAck}};
  for (const Segment& forged : forgeries) {
    now += 1s;
    EXPECT_THAT(Inject(forged, 10), SizeIs(1));
  }
  EXPECT_EQ(socket.info().counters.challenge_acks, 4);
  EXPECT_EQ(socket.unread(), 0);
  EXPECT_EQ(socket.state(), TcpState::kEstablished);
}

TEST_F(TcpCore, OptionsAreUsedOnlyIfBothEndsOfferThem) {
  EXPECT_OK(host.Listen(80, {}, 4).status());
  const auto plain = Inject({.flags = kSyn});
  ASSERT_THAT(plain, SizeIs(1));
  EXPECT_FALSE(plain[0].window_scale || plain[0].permits_sack);
  Ack(1);
  EXPECT_EQ(host.Accept(80)->mss(), 536);

  ++path.remote.port;
  const auto scaled = Inject({.flags = kSyn, .mss = 1, .window_scale = 200, .permits_sack = true});
  ASSERT_THAT(scaled, SizeIs(1));
  EXPECT_EQ(std::tuple(scaled[0].window, scaled[0].window_scale, scaled[0].mss),
            std::tuple(65535, 3, 1460));
  Inject({.sequence = 1, .ack = 1, .flags = kAck, .window = 2});
  const TcpInfo info = host.Accept(80)->info();
  EXPECT_EQ(std::tuple(info.mss, info.send_window, info.has_sack), std::tuple(64U, 2U << 14, true));
}

TEST_F(TcpCore, HolesAreReportedLatestFirstAndFilledInOrder) {
  Socket& socket = Open();
  Data(301, 100);
  const auto ack = Data(101, 100);
  ASSERT_THAT(ack, SizeIs(1));
  ASSERT_EQ(std::tuple(ack[0].ack, ack[0].sack_count), std::tuple(1U, 2));
  EXPECT_EQ(std::tuple(ack[0].sacks[0].start, ack[0].sacks[0].end, ack[0].sacks[1].start),
            std::tuple(101U, 201U, 301U));
  EXPECT_EQ(Data(1, 150).at(0).ack, 201);
  EXPECT_EQ(Data(201, 100).at(0).ack, 401);
  EXPECT_EQ(socket.unread(), 400);
  EXPECT_THAT(Data(401, 10), IsEmpty()) << "an ACK waits for data to ride on";
  EXPECT_EQ(After(1ms).at(0).ack, 411);
}

TEST_F(TcpCore, NoPeerMakesItHoldMoreThanItsBuffer) {
  Socket& socket = Open(true, {.receive_buffer = 4096});
  for (uint32_t at = 3; at < 10'000; at += 2) Data(at, 1);
  for (uint32_t at = 1; at < 10'000; at += 1000) Data(at, 1000);
  EXPECT_EQ(socket.unread(), 4096);
  EXPECT_EQ(Data(4097, 1).at(0).window, 0);
  EXPECT_FALSE(socket.Consume(999)) << "a sliver is not offered";
  EXPECT_TRUE(socket.Consume(1));
}

TEST_F(TcpCore, AFloodOfSynsIsBoundedAndTimesOut) {
  EXPECT_OK(host.Listen(80, {}, 4).status());
  for (int i = 0; i < 1000; ++i, ++path.remote.port) Inject({.flags = kSyn});
  EXPECT_THAT(host.sockets(), SizeIs(4));
  for (int i = 0; i < 70; ++i) After(1s);
  EXPECT_THAT(host.sockets(), IsEmpty());
  EXPECT_THAT(Inject({.flags = kSyn}), SizeIs(1));
}

TEST_F(TcpCore, SlowStartDoublesAndATimeoutStartsAgainFromOneSegment) {
  Socket& socket = Open();
  EXPECT_THAT(Write(socket, 100'000), SizeIs(10));
  EXPECT_THAT(Ack(2001), SizeIs(4));
  EXPECT_THAT(After(199ms), IsEmpty());
  EXPECT_THAT(Sequences(After(2ms)), ElementsAre(2001));
  EXPECT_THAT(After(398ms), IsEmpty());
  EXPECT_THAT(Sequences(After(3ms)), ElementsAre(2001));
  EXPECT_THAT(Sequences(Ack(3001)), ElementsAre(3001, 4001));
}

TEST_F(TcpCore, WithoutSackThreeDuplicatesAndPartialAcksRecoverWithNoTimeout) {
  Socket& socket = Open(/*has_sack=*/false);
  Write(socket, 10'000);
  EXPECT_THAT(Ack(1), IsEmpty());
  EXPECT_THAT(Ack(1), IsEmpty());
  EXPECT_THAT(Sequences(Ack(1)), ElementsAre(1));
  EXPECT_EQ(socket.info().congestion_window, 5000);
  EXPECT_THAT(Sequences(Ack(4001)), ElementsAre(4001));
  EXPECT_THAT(Ack(10'001), IsEmpty());
  EXPECT_EQ(socket.info().counters.timeouts, 0);
}

TEST_F(TcpCore, WithSackOnlyTheHolesGoAgain) {
  Socket& socket = Open();
  Write(socket, 10'000);
  const Segment holes = {.sequence = 1,
                         .ack = 1,
                         .flags = kAck,
                         .window = 60000,
                         .sacks = {{{5001, 9001}, {1001, 4001}, {9001, 20'000}}},
                         .sack_count = 3};
  EXPECT_THAT(Sequences(Inject(holes)), ElementsAre(1, 4001));
  EXPECT_THAT(Inject(holes), IsEmpty());
  // The peer reneges: it drops what it had selectively acknowledged.
  After(1s);
  EXPECT_THAT(Sequences(Ack(1001)), ElementsAre(1001, 2001));
}

TEST_F(TcpCore, BothEndsMayOpenAndCloseAtOnce) {
  Socket& socket = *testing::Must(host.Connect(80, path.remote, {}));
  EXPECT_EQ(After({}).at(0).flags, kSyn);
  EXPECT_EQ(Inject({.flags = kSyn}).at(0).flags, kSyn | kAck);
  Inject({.ack = 1, .flags = kSyn | kAck});
  EXPECT_EQ(socket.state(), TcpState::kEstablished);
  socket.Shutdown();
  host.Transmit(socket, now);
  Inject({.sequence = 1, .ack = 1, .flags = kFin | kAck});
  EXPECT_EQ(socket.state(), TcpState::kClosing);
  Ack(2, 2);
  Inject({.sequence = 2, .flags = kReset});
  EXPECT_EQ(socket.state(), TcpState::kTimeWait);

  // A later SYN takes the place of a connection in TIME-WAIT.
  EXPECT_OK(host.Listen(80, {}, 4).status());
  EXPECT_EQ(Inject({.sequence = 5000, .flags = kSyn}).at(0).flags, kSyn | kAck);
  EXPECT_EQ(socket.state(), TcpState::kClosed);
}

TEST_F(TcpCore, ALateSimultaneousOpenStillTimesOut) {
  Socket& socket = *testing::Must(host.Connect(80, path.remote, {.retries = 10}));
  for (int tries = 0; tries < 8; ++tries) After(200s);
  EXPECT_EQ(Inject({.flags = kSyn}).at(0).flags, kSyn | kAck);
  for (int tries = 0; tries < 12; ++tries) After(200s);
  EXPECT_EQ(socket.state(), TcpState::kClosed);
}

TEST_F(TcpCore, SegmentsForNobodyAreRefused) {
  const auto to_syn = Inject({.flags = kSyn});
  EXPECT_EQ(std::tuple(to_syn.at(0).flags, to_syn[0].ack), std::tuple(kReset | kAck, 1U));
  const auto to_ack = Ack(77);
  EXPECT_EQ(std::tuple(to_ack.at(0).flags, to_ack[0].sequence), std::tuple(kReset, 77U));
  EXPECT_THAT(Inject({.flags = kReset}), IsEmpty());
  path.remote.address = 0xe0000001;
  EXPECT_THAT(Inject({.flags = kSyn}), IsEmpty());
}

}  // namespace
}  // namespace wick::internal::tcp
