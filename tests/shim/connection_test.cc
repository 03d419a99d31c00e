// The CM's state machine by itself: two sides, a wire that may lose messages, and a virtual clock.
#include "wick/internal/cm/connection.h"

#include <gmock/gmock.h>

#include <deque>
#include <functional>
#include <random>

namespace wick::shim::cm {
namespace {

using ::testing::ElementsAre;
using ::testing::IsEmpty;
using News = Connection::News;
using State = Connection::State;
using enum wire::Kind;

constexpr absl::Duration kTimeWait = absl::Milliseconds(300), kTick = absl::Milliseconds(10);
constexpr uint32_t kClientQpn = 0x111, kServerQpn = 0x222;

struct Side {
  Connection connection;
  std::vector<News> news{};
  std::vector<wire::Kind> sent{};
};

class Pair {
 public:
  explicit Pair(int ignored_rejections = 0)
      : client{Connection({1, 0xc1, kTimeWait, ignored_rejections})},
        server{Connection({2, 0x5e, kTimeWait})} {}

  void Connect() {
    Do(client, client.connection.Connect(wire::Request().set_qpn(kClientQpn), now));
  }
  void Accept() { Do(server, server.connection.Accept(wire::Reply().set_qpn(kServerQpn), now)); }
  void Confirm() { Do(client, client.connection.Confirm()); }
  void Establish() {
    Connect();
    Accept();
    Confirm();
    client.news.clear();
    server.news.clear();
  }

  // Performs a side's actions, and all that follows from them at once.
  void Do(Side& side, const Connection::Actions& actions) {
    Post(side, actions);
    Deliver();
  }
  void Post(Side& side, const Connection::Actions& actions) {
    if (actions.news != News::kNone) side.news.push_back(actions.news);
    if (!actions.send) return;
    const auto message = std::bit_cast<wire::Header>(*actions.send);
    side.sent.push_back(message.kind());
    if (!loses(message.kind()))
      in_flight_.emplace_back(&side == &client ? &server : &client, message);
  }

  void Wait(absl::Duration span) {
    for (const absl::Time end = now + span; now < end;) {
      now += kTick;
      for (Side* side : {&client, &server}) Do(*side, side->connection.OnTimer(now));
    }
  }

  Side client, server;
  absl::Time now;
  bool server_listens = true;
  std::function<bool(wire::Kind)> loses = [](wire::Kind) { return false; };

 private:
  void Deliver() {
    for (; !in_flight_.empty(); in_flight_.pop_front()) {
      const auto [to, message] = in_flight_.front();
      if (to->connection.state() != State::kIdle) {
        Post(*to, to->connection.OnMessage(message, now));
      } else if (server_listens && (message.kind() == kRequest || message.kind() == kSidrRequest)) {
        to->connection.TakeRequest(message);
      } else {
        Post(*to, {wire::AnswerUnwanted(message)});
      }
    }
  }

  std::deque<std::pair<Side*, wire::Header>> in_flight_;
};

TEST(Connection, LivesFromRequestToTheEndOfTimeWait) {
  Pair pair;
  pair.Connect();
  pair.Accept();
  pair.Confirm();
  EXPECT_EQ(pair.client.connection.peer_qpn(), kServerQpn);
  EXPECT_EQ(pair.server.connection.peer_qpn(), kClientQpn);
  for (Side* side : {&pair.client, &pair.server})
    pair.Do(*side, side->connection.Disconnect(pair.now));
  pair.Wait(kTimeWait - kTick);
  EXPECT_EQ(pair.client.connection.state(), State::kTimeWait);
  pair.Wait(kTick);
  EXPECT_THAT(pair.client.sent, ElementsAre(kRequest, kRtu, kDreq));
  EXPECT_THAT(pair.server.sent, ElementsAre(kReply, kDrep));
  EXPECT_THAT(pair.client.news,
              ElementsAre(News::kReply, News::kDisconnected, News::kTimeWaitOver));
  EXPECT_THAT(pair.server.news,
              ElementsAre(News::kEstablished, News::kDisconnected, News::kTimeWaitOver));
}

TEST(Connection, GivesUpAfterItsLastRetry) {
  Pair pair;
  pair.loses = [](wire::Kind) { return true; };
  pair.Connect();
  pair.Wait(Timeout(Connection::kAnswerTimeout) * (Connection::kMaxRetries + 1) - kTick);
  EXPECT_THAT(pair.client.news, IsEmpty());
  pair.Wait(absl::Seconds(1));
  EXPECT_THAT(pair.client.news, ElementsAre(News::kUnreachable));
  EXPECT_EQ(pair.client.sent.size(), Connection::kMaxRetries + 1);
}

TEST(Connection, AnMraLetsASlowProgramAcceptAfterAMinute) {
  Pair pair;
  pair.Connect();
  pair.Wait(absl::Minutes(1));
  pair.Accept();
  EXPECT_THAT(pair.server.sent, ElementsAre(kMra, kReply));
  EXPECT_THAT(pair.client.news, ElementsAre(News::kReply));
}

TEST(Connection, OnlyTheKindnessWaitsForALateListener) {
  for (const int ignored : {0, 3}) {
    Pair pair(ignored);
    pair.server_listens = false;
    pair.Connect();
    pair.Wait(absl::Milliseconds(60));
    pair.server_listens = true;
    pair.Wait(absl::Milliseconds(60));
    EXPECT_EQ(pair.client.connection.state(), ignored == 0 ? State::kClosed : State::kRequestSent);
    EXPECT_EQ(pair.server.connection.state(),
              ignored == 0 ? State::kIdle : State::kRequestReceived);
  }
}

TEST(Connection, DisconnectionsThatCrossEndBothSides) {
  Pair pair;
  pair.Establish();
  pair.Post(pair.client, pair.client.connection.Disconnect(pair.now));
  pair.Do(pair.server, pair.server.connection.Disconnect(pair.now));
  for (const Side* side : {&pair.client, &pair.server}) {
    EXPECT_THAT(side->news, ElementsAre(News::kDisconnected));
    EXPECT_EQ(side->connection.state(), State::kTimeWait);
  }
}

TEST(Connection, ADreqForAnotherQpIsIgnored) {
  Pair pair;
  pair.Establish();
  const auto stale = std::bit_cast<wire::Header>(wire::Dreq().set_remote_qpn(kServerQpn + 1));
  pair.Do(pair.server, pair.server.connection.OnMessage(stale, pair.now));
  EXPECT_EQ(pair.server.connection.state(), State::kEstablished);
}

TEST(Connection, AnAbandonedRequestIsRejected) {
  Pair pair;
  pair.Connect();
  pair.Do(pair.server, pair.server.connection.Abandon(pair.now));
  EXPECT_THAT(pair.client.news, ElementsAre(News::kRejection));
}

TEST(Connection, ALostSidrReplyIsSentAgain) {
  Pair pair;
  pair.Do(pair.client, pair.client.connection.Resolve(wire::SidrRequest(), pair.now));
  pair.loses = [&](wire::Kind kind) { return kind == kSidrReply && pair.server.sent.size() == 1; };
  pair.Do(pair.server, pair.server.connection.Answer(wire::SidrReply()));
  pair.Wait(absl::Seconds(5));
  EXPECT_THAT(pair.server.sent, ElementsAre(kSidrReply, kSidrReply));
  EXPECT_THAT(pair.client.news, ElementsAre(News::kSidrReply));
}

TEST(Connection, EachEventComesOnceWhenAQuarterOfTheMessagesAreLost) {
  for (uint32_t seed = 0; seed < 100; ++seed) {
    SCOPED_TRACE(seed);
    Pair pair;
    std::mt19937 random(seed);
    pair.loses = [&](wire::Kind) { return random() % 4 == 0; };
    const auto await = [&](const Side& side, State state) {
      for (int tick = 0; tick < 10'000 && side.connection.state() != state; ++tick)
        pair.Wait(kTick);
    };
    pair.Connect();
    await(pair.server, State::kRequestReceived);
    pair.Accept();
    await(pair.client, State::kReplyReceived);
    pair.Confirm();
    await(pair.server, State::kEstablished);
    pair.Do(pair.client, pair.client.connection.Disconnect(pair.now));
    await(pair.server, State::kDreqReceived);
    pair.Do(pair.server, pair.server.connection.Disconnect(pair.now));
    await(pair.client, State::kClosed);
    await(pair.server, State::kClosed);
    ASSERT_THAT(pair.client.news,
                ElementsAre(News::kReply, News::kDisconnected, News::kTimeWaitOver));
    ASSERT_THAT(pair.server.news,
                ElementsAre(News::kEstablished, News::kDisconnected, News::kTimeWaitOver));
  }
}

}  // namespace
}  // namespace wick::shim::cm
