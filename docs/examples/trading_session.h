// A whole trading session: two copies of a feed on two VLANs, a logon, prepared orders over TCP,
// their fills, and a drop copy of each fill over RC.
#pragma once

#include "feed.h"
#include "wick/tcp.h"

// Every message of the order session, in either direction. It is big-endian.
struct [[gnu::packed]] Message {
  char type = 0;          // Logon, Accepted, Order or Fill.
  uint64_t sequence = 0;  // Of the quote that the order answers.
  uint32_t price = 0;
};

struct Plan {
  struct Feed {
    wick::UdpAddress group;
    uint16_t vlan = 0;
  };

  Feed a, b;
  wick::TcpAddress exchange;
  wick::TcpOptions tcp{};
};

// An RC connection to whoever records the fills. Each goes as one message.
struct DropCopy {
  wick::Qp& qp;
  wick::Cq& cq;
};

class Session {
 public:
  Session(const wick::EthernetPort& port, const DropCopy& drop_copy)
      : port_(port), drop_copy_(drop_copy) {}

  // Trades until the feed ends or falls silent, and every order has been filled and copied.
  absl::Status Run(const Plan& plan) {
    WICK_ASSIGN_OR_RETURN(wick::Clock clock, wick::Clock::Create(port_.device()));
    WICK_ASSIGN_OR_RETURN(wick::RxQueue ticks, wick::RxQueue::Create(port_));
    WICK_ASSIGN_OR_RETURN(wick::Rule a, wick::Rule::Join(port_, plan.a.group, ticks,
                                                         {.tag = 1, .vlan = plan.a.vlan}));
    WICK_ASSIGN_OR_RETURN(wick::Rule b, wick::Rule::Join(port_, plan.b.group, ticks,
                                                         {.tag = 2, .vlan = plan.b.vlan}));
    WICK_ASSIGN_OR_RETURN(wick::TcpStack tcp, wick::TcpStack::Create(port_));
    WICK_ASSIGN_OR_RETURN(wick::TcpConnection exchange, tcp.Connect(plan.exchange, plan.tcp));
    WICK_RETURN_IF_ERROR(LogOn(tcp, exchange));
    WICK_ASSIGN_OR_RETURN(wick::PreparedSend order,
                          exchange.Prepare(wick::fw::AsBytes(Message{'O'})));

    last_heard_ = clock.NowNanos();
    while (is_open_ || copied_ < causes_.size()) {
      if (wick::Frame frame; ticks.Poll(frame)) {
        WICK_RETURN_IF_ERROR(OnTick(frame, order, clock));
        continue;
      }
      if (tcp.Poll()) WICK_RETURN_IF_ERROR(ReadFills(exchange));
      WICK_RETURN_IF_ERROR(CopyFills());
      TimeOrders(tcp, clock);
      WICK_RETURN_IF_ERROR(port_.Serve());
      WICK_RETURN_IF_ERROR(ticks.status());
      if (clock.NowNanos() - last_heard_ > kLongestSilenceNanos)
        return absl::DeadlineExceededError("the session fell silent");
      (void)order.Warm();
    }
    exchange.Shutdown();
    WICK_RETURN_IF_ERROR(tcp.Flush(kPatience));
    TimeOrders(tcp, clock);
    return exchange.status();
  }

  Arbiter arbiter;
  std::map<uint32_t, uint64_t> wins;  // By feed: how often it was first.
  std::vector<Message> fills;
  std::vector<int64_t> tick_to_trade;  // In nanoseconds, from the adapter and back to it.

 private:
  static constexpr absl::Duration kPatience = absl::Seconds(20);

  // Nothing if a whole one has yet to come.
  std::optional<Message> Read(wick::TcpConnection& exchange) {
    const wick::MutableBytes whole = wick::fw::AsMutableBytes(partial_);
    for (wick::Bytes bytes = exchange.Peek().bytes; !bytes.empty(); bytes = exchange.Peek().bytes) {
      const size_t size = std::min(bytes.size(), whole.size() - partial_size_);
      std::ranges::copy(bytes.first(size), &whole[partial_size_]);
      exchange.Consume(size);
      partial_size_ = (partial_size_ + size) % whole.size();
      if (partial_size_ == 0) return partial_;
    }
    return std::nullopt;
  }

  static absl::Status CheckOpen(const wick::TcpConnection& exchange) {
    return exchange.is_at_end() ? absl::UnavailableError("the exchange has closed the session")
                                : exchange.status();
  }

  absl::Status LogOn(wick::TcpStack& tcp, wick::TcpConnection& exchange) {
    WICK_RETURN_IF_ERROR(exchange.WaitUntilOpen(kPatience));
    if (exchange.Send(wick::fw::AsBytes(Message{'L'})) != sizeof(Message)) return exchange.status();
    for (;;) {
      if (const std::optional<Message> answer = Read(exchange)) {
        return answer->type == 'A' ? absl::OkStatus()
                                   : absl::PermissionDeniedError("the exchange refused the logon");
      }
      WICK_RETURN_IF_ERROR(CheckOpen(exchange));
      WICK_RETURN_IF_ERROR(tcp.Wait(kPatience).status());
    }
  }

  absl::Status OnTick(const wick::Frame& frame, wick::PreparedSend& order, wick::Clock& clock) {
    const Tick tick = ReadTick(frame, arbiter);
    if (tick.buys) {
      if (!order.Patch(0, Message{'O', tick.sequence, tick.price})) {
        return absl::InternalError("the order does not fit its segment");
      }
      WICK_RETURN_IF_ERROR(ToStatus(order.Fire()));
    }
    // The bookkeeping waits until the order has gone.
    last_heard_ = clock.ToNanos(frame.timestamp());
    if (tick.buys) causes_.push_back(last_heard_);
    if (tick.is_news) ++wins[frame.tag()];
    if (tick.ends) is_open_ = false;
    return absl::OkStatus();
  }

  absl::Status ReadFills(wick::TcpConnection& exchange) {
    while (const std::optional<Message> message = Read(exchange)) {
      if (message->type != 'F') return absl::DataLossError("the exchange sent an unknown message");
      fills.push_back(*message);
    }
    return is_open_ || fills.size() < causes_.size() ? CheckOpen(exchange) : absl::OkStatus();
  }

  absl::Status CopyFills() {
    for (; posted_ < fills.size() && drop_copy_.qp.send_room() != 0; ++posted_) {
      const wick::Inline fill(&fills[posted_], sizeof(Message));
      WICK_RETURN_IF_ERROR(ToStatus(drop_copy_.qp.Send(fill)));
    }
    for (wick::Completion done; copied_ < posted_ && drop_copy_.cq.Poll(done); ++copied_) {
      WICK_RETURN_IF_ERROR(done.status());
    }
    return absl::OkStatus();
  }

  // The stream holds the logon and then the orders, and a segment may carry several of them.
  void TimeOrders(wick::TcpStack& tcp, wick::Clock& clock) {
    for (wick::TcpSent sent; tcp.PollSent(sent);) {
      while (tick_to_trade.size() + 1 < sent.end / sizeof(Message)) {
        tick_to_trade.push_back(clock.ToNanos(sent.timestamp) - causes_[tick_to_trade.size()]);
      }
    }
  }

  const wick::EthernetPort& port_;
  const DropCopy drop_copy_;
  bool is_open_ = true;
  int64_t last_heard_ = 0;
  std::vector<int64_t> causes_;  // When each order's tick came.
  size_t posted_ = 0, copied_ = 0;
  Message partial_;
  size_t partial_size_ = 0;
};
