// Joins two copies of a feed, takes whichever packet comes first, and buys by UDP on every low
// quote. It needs no answer from the exchange, so it also runs on a recorded feed. It runs on
// $WICK_DEVICE until the session ends or falls silent.
#include "feed.h"
#include "wick/devices.h"

struct [[gnu::packed]] Order {
  char type = 'O';
  uint64_t sequence = 0;
  uint32_t price = 0;
};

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
    const Tick tick = ReadTick(frame, arbiter);
    if (tick.buys) {
      if (!order.Patch(wick::kUdpPayloadOffset, Order{'O', tick.sequence, tick.price})) {
        return absl::InternalError("the order does not fit its frame");
      }
      WICK_RETURN_IF_ERROR(ToStatus(orders.Fire(order)));
    }
    // The bookkeeping waits until the order has gone.
    last_heard = clock.ToNanos(frame.timestamp());
    if (tick.buys) causes.push_back(last_heard);
    if (tick.is_news) ++wins[frame.tag()];
    if (tick.ends) is_open = false;
    if (tick.buys) time_orders();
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
