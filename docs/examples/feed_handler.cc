// Joins two copies of a MoldUDP64 feed, takes whichever packet comes first, and buys on every low
// quote. It runs on $WICK_DEVICE, or on the emulator, until the session ends or falls silent.
#include <algorithm>
#include <iostream>
#include <map>

#include "wick/devices.h"

using wick::fw::Be16, wick::fw::Be32, wick::fw::Be64;

// Both are big-endian.
struct [[gnu::packed]] Packet {
  char session[10];
  uint64_t sequence;  // Of its first message.
  uint16_t count;
  uint16_t message_size;
  char type;
  uint32_t price;
};
struct [[gnu::packed]] Order {
  char type = 'O';
  uint64_t sequence = 0;
  uint32_t price = 0;
};

constexpr uint32_t kLimitPrice = 100;
constexpr uint16_t kEndOfSession = 0xffff;
constexpr int64_t kLongestSilenceNanos = 20'000'000'000;

class Arbiter {
 public:
  // True for the messages that nobody has seen, unless newer ones have overtaken them.
  bool IsNews(uint64_t first, uint64_t count) {
    if (next_ != 0 && first > next_) gaps_[first] = next_;
    if (first >= next_) {
      next_ = first + count;
      return count != 0;
    }
    // The slower feed may fill a gap that the faster one left.
    const auto gap = gaps_.upper_bound(first);
    if (gap == gaps_.end() || gap->second > first) return false;
    if (gap->second < first) gaps_[first] = gap->second;
    gap->second = first + count;
    if (gap->second >= gap->first) gaps_.erase(gap);
    return false;
  }

  void PrintGaps() const {
    for (const auto& [end, first] : gaps_) std::cout << "lost " << first << '-' << end - 1 << '\n';
  }

 private:
  uint64_t next_ = 0;
  std::map<uint64_t, uint64_t> gaps_;  // From the end of each to its start.
};

void PrintPercentiles(std::vector<int64_t> nanos) {
  std::cout << nanos.size() << " orders\n";
  if (nanos.empty()) return;
  std::ranges::sort(nanos);
  const auto at = [&](size_t per_mille) { return nanos[(nanos.size() - 1) * per_mille / 1000]; };
  std::cout << "tick to trade: median " << at(500) << " ns, 99% " << at(990) << " ns, 99.9% "
            << at(999) << " ns\n";
}

absl::Status Run(const char* feed_a, const char* feed_b, const char* gateway, const char* tap) {
  WICK_ASSIGN_OR_RETURN(wick::UdpAddress a, wick::UdpAddress::Parse(feed_a));
  WICK_ASSIGN_OR_RETURN(wick::UdpAddress b, wick::UdpAddress::Parse(feed_b));
  WICK_ASSIGN_OR_RETURN(wick::UdpAddress exchange, wick::UdpAddress::Parse(gateway));
  WICK_ASSIGN_OR_RETURN(wick::Device device, wick::OpenDevice());
  WICK_RETURN_IF_ERROR(device.WaitForPort().status());
  WICK_ASSIGN_OR_RETURN(wick::Clock clock, wick::Clock::Create(device));
  WICK_ASSIGN_OR_RETURN(auto port, wick::EthernetPort::Create(device, {.tap = tap}));
  WICK_ASSIGN_OR_RETURN(wick::RxQueue ticks, wick::RxQueue::Create(port));
  WICK_ASSIGN_OR_RETURN(wick::TxQueue orders, wick::TxQueue::Create(port));
  WICK_ASSIGN_OR_RETURN(wick::Rule joined_a, wick::Rule::Join(port, a, ticks, {.tag = 1}));
  WICK_ASSIGN_OR_RETURN(wick::Rule joined_b, wick::Rule::Join(port, b, ticks, {.tag = 2}));

  WICK_ASSIGN_OR_RETURN(exchange.mac, port.Resolve(exchange.ip, absl::Seconds(20)));
  const wick::UdpAddress self = {port.ip(), exchange.port, port.mac()};
  WICK_ASSIGN_OR_RETURN(auto blank, wick::UdpFrame(self, exchange, wick::fw::AsBytes(Order())));
  WICK_ASSIGN_OR_RETURN(wick::PreparedFrame order, wick::PreparedFrame::Create(blank));
  std::cout << "ready" << std::endl;

  Arbiter arbiter;
  std::map<uint32_t, uint64_t> wins;
  std::vector<int64_t> causes, delays;  // Of each order.
  const auto time_orders = [&] {
    for (wick::SentFrame sent; orders.PollSent(sent);) {
      delays.push_back(clock.ToNanos(sent.timestamp) - causes[sent.number]);
    }
  };
  int64_t last_heard = 0;
  for (bool is_open = true; is_open || delays.size() < causes.size();) {
    wick::Frame frame;
    if (!ticks.Poll(frame)) {
      time_orders();
      WICK_RETURN_IF_ERROR(port.Serve());
      WICK_RETURN_IF_ERROR(ticks.status());
      if (last_heard != 0 && clock.NowNanos() - last_heard > kLongestSilenceNanos) break;
      (void)orders.Warm(order);
      continue;
    }
    const wick::Bytes payload = frame.udp_payload();
    if (payload.size() < offsetof(Packet, message_size)) continue;
    Packet packet{};
    std::memcpy(&packet, payload.data(), std::min(payload.size(), sizeof(packet)));
    const bool ends = Be16(packet.count) == kEndOfSession;
    const bool is_news = arbiter.IsNews(Be64(packet.sequence), ends ? 0 : Be16(packet.count));
    const bool buys = is_news && packet.type == 'Q' && Be32(packet.price) <= kLimitPrice;
    if (buys) {
      order.Patch(wick::kUdpPayloadOffset,
                  Order{.sequence = packet.sequence, .price = packet.price});
      WICK_RETURN_IF_ERROR(ToStatus(orders.Fire(order)));
    }
    // The bookkeeping waits until the order has gone.
    last_heard = clock.ToNanos(frame.timestamp());
    if (buys) causes.push_back(last_heard);
    if (is_news) ++wins[frame.tag()];
    if (ends) is_open = false;
    if (buys) time_orders();
  }
  std::cout << "first on A " << wins[1] << ", first on B " << wins[2] << '\n';
  arbiter.PrintGaps();
  PrintPercentiles(delays);
  return orders.status();
}

int main(int argc, char** argv) {
  if (argc != 4 && argc != 5) {
    std::cerr << "usage: feed_handler GROUP:PORT GROUP:PORT EXCHANGE:PORT [TAP]\n";
    return 2;
  }
  const absl::Status status = Run(argv[1], argv[2], argv[3], argc == 5 ? argv[4] : "");
  if (!status.ok()) std::cerr << status << '\n';
  return status.ok() ? 0 : 1;
}
