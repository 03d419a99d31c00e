// Tests the trading session against a scripted exchange, on the virtual clock.
#include "trading_session.h"

#include <gmock/gmock.h>
#include <unistd.h>

#include <filesystem>
#include <fstream>

#include "wick/testing_peer.h"

namespace {

using namespace std::chrono_literals;
using ::testing::AllOf, ::testing::Each, ::testing::Lt, ::testing::SizeIs;
using wick::fw::Be16, wick::fw::Be32, wick::fw::Be64;
using wick::testing::Must, wick::testing::Peer;

constexpr uint64_t kQuotes = 200;
const Plan::Feed kFeedA = {Must(wick::UdpAddress::Parse("239.1.1.1:5001")), 100};
const Plan::Feed kFeedB = {Must(wick::UdpAddress::Parse("239.1.1.2:5002")), 200};

// Every odd quote is low enough to buy.
std::vector<uint64_t> LowQuotes() {
  std::vector<uint64_t> sequences;
  for (uint64_t sequence = 1; sequence <= kQuotes; sequence += 2) sequences.push_back(sequence);
  return sequences;
}

// Starts both feeds at the logon, and fills every order.
class Exchange {
 public:
  explicit Exchange(wick::testing::Fabric& fabric) : peer(fabric) {
    peer.Listen(6000, [this](Peer::Connection& trader) {
      for (Message message; trader.received.size() >= sizeof(message);) {
        std::memcpy(&message, trader.received.data(), sizeof(message));
        trader.received.erase(0, sizeof(message));
        message.type == 'L' ? StartFeeds() : orders.push_back(Be64(message.sequence));
        message.type = message.type == 'L' ? 'A' : 'F';
        trader.Send(wick::fw::AsBytes(message));
      }
      if (trader.has_ended()) trader.Close();
    });
  }

  Peer peer;
  std::vector<uint64_t> orders;

 private:
  void StartFeeds() {
    for (uint64_t sequence = 1; sequence <= kQuotes + 1; ++sequence) {
      const uint16_t count = sequence <= kQuotes ? 1 : 0xffff;
      const Packet quote = {
          "SESSION", Be64(sequence), Be16(count), Be16(5), 'Q', Be32(sequence % 2 != 0 ? 90 : 110)};
      absl::Duration time = peer.now() + sequence * absl::Microseconds(100);
      for (const Plan::Feed& feed : {kFeedA, kFeedB}) {
        const auto frame =
            Must(wick::UdpFrame(peer.Address(5000), feed.group, wick::fw::AsBytes(quote)));
        peer.SendAt(time, Must(wick::TaggedFrame(frame, feed.vlan)));
        time += absl::Microseconds(20);
      }
    }
  }
};

// The trader is node 1, and the drop copy goes to node 2.
struct Market {
  explicit Market(wick::emu::Time strategy = 1us, uint64_t seed = 1, const std::string& pcap = "")
      : fabric({.seed = seed,
                .link = wick::emu::LinkType::kRoce,
                .pcap = pcap,
                .ethernet_timing = wick::emu::EthernetTiming{},
                .program_time = wick::emu::ProgramTime{.per_poll = strategy}}) {
    ends.second.PostReceives(kQuotes);
  }

  void Trade() { Must(session.Run({kFeedA, kFeedB, {exchange.peer.Address(6000).ip, 6000}})); }
  wick::testing::Fabric::Fault LoseATenthOfTcp() {
    return fabric.Inject({.filter = wick::testing::kTcpSegment, .probability = 0.1});
  }
  std::vector<uint64_t> Copied() {
    std::vector<uint64_t> sequences;
    for (const std::string& fill : ends.second.Received()) {
      sequences.push_back(Be64(wick::fw::Load<Message>(fill.data()).sequence));
    }
    return sequences;
  }

  wick::testing::Fabric fabric;
  std::pair<wick::testing::Endpoint, wick::testing::Endpoint> ends =
      fabric.ConnectedPair({.qp = {.receive_depth = kQuotes}});
  wick::EthernetPort port = Must(wick::EthernetPort::Create(fabric.device(1)));
  Exchange exchange{fabric};
  Session session{port, {ends.first.qp, ends.first.cq}};
};

TEST(TradingSession, BuysEveryLowQuoteWithinItsBudget) {
  Market market;
  market.Trade();
  EXPECT_EQ(market.exchange.orders, LowQuotes());
  EXPECT_EQ(market.Copied(), LowQuotes());
  EXPECT_EQ(market.session.wins[1], kQuotes);
  EXPECT_THAT(market.session.tick_to_trade, AllOf(SizeIs(kQuotes / 2), Each(Lt(1100))));
  EXPECT_THAT(market.fabric.Violations(), SizeIs(0));
}

TEST(TradingSession, ASlowerStrategyTradesThatMuchLater) {
  Market fast(1us), slow(6us);
  fast.Trade();
  slow.Trade();
  for (size_t i = 0; i < kQuotes / 2; ++i) {
    // The adapter's clock ticks every 6.4 ns.
    EXPECT_NEAR(slow.session.tick_to_trade.at(i) - fast.session.tick_to_trade.at(i), 5000, 13);
  }
}

TEST(TradingSession, OrdersArriveOnceEachWithFeedACutAndSegmentsLost) {
  for (uint64_t seed = 1; seed <= 20; ++seed) {
    Market market(1us, seed);
    market.fabric.Inject({.filter = wick::testing::OnVlan(kFeedA.vlan)});
    const auto loss = market.LoseATenthOfTcp();
    market.Trade();
    EXPECT_GT(loss.times_fired(), 0);
    EXPECT_EQ(market.exchange.orders, LowQuotes());
    EXPECT_EQ(market.Copied(), LowQuotes());
    EXPECT_EQ(market.session.wins[2], kQuotes);
  }
}

TEST(TradingSession, ASeedRepeatsTheCaptureByteForByte) {
  const auto capture = [](uint64_t seed) {
    const std::string path = ::testing::TempDir() + "session-" + std::to_string(getpid());
    {
      Market market(1us, seed, path);
      market.LoseATenthOfTcp();
      market.Trade();
    }
    std::ostringstream bytes;
    bytes << std::ifstream(path).rdbuf();
    std::filesystem::remove(path);
    return bytes.str();
  };
  const std::string first = capture(7);
  EXPECT_GT(first.size(), 2 * kQuotes * sizeof(Packet));
  RecordProperty("capture", std::to_string(std::hash<std::string>()(first)));
  EXPECT_TRUE(capture(7) == first);
  EXPECT_FALSE(capture(8) == first);
}

}  // namespace
