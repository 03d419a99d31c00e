// Wick's end of tcp_linux_test.py: it echoes on connections that either end opens, through a TAP
// device and any faults. It prints how each connection ended.
//
//   tcp_partner TAP FAULTS PCAP MIN_RTO listen|connect ADDRESS:PORT CONNECTIONS
//
// A connection whose first byte is R is reset. One that starts with H is half closed at once, and
// then read to its end. With S, its reader stalls for a second after each 20 MiB.
#include <iostream>

#include "absl/strings/numbers.h"
#include "wick/tcp.h"
#include "wick/testing.h"

namespace wick::testing {
namespace {

struct Echo {
  // False once the connection is over.
  bool Step(absl::Time now) {
    constexpr uint64_t kBetweenStalls = 20 << 20;
    if (mode == 0 && !connection.Peek().bytes.empty()) mode = connection.Peek().bytes[0];
    if (mode == 'R') connection.Abort();
    if (mode == 'H') connection.Shutdown();
    while (now >= stalls_until) {
      const Bytes bytes = connection.Peek().bytes;
      const size_t taken = mode == 'H' ? bytes.size() : connection.Send(bytes);
      if (taken == 0) break;
      connection.Consume(taken);
      if (mode == 'S' && (read + taken) / kBetweenStalls != read / kBetweenStalls)
        stalls_until = now + absl::Seconds(1);
      read += taken;
    }
    if (connection.is_at_end()) connection.Shutdown();
    return connection.state() != TcpState::kClosed && connection.state() != TcpState::kTimeWait;
  }

  TcpConnection connection;
  uint8_t mode = 0;
  uint64_t read = 0;
  absl::Time stalls_until = absl::InfinitePast();
};

void Run(const std::vector<std::string>& words) {
  Fabric fabric({.link = emu::LinkType::kRoce, .strict = false, .pcap = words[2]});
  Must(fabric.host().AttachTap(words[0]));
  const EthernetPort port = Must(EthernetPort::Create(fabric.AddDevice()));
  if (!words[1].empty()) fabric.Inject(words[1]);
  TcpOptions options;
  const TcpAddress address = Must(TcpAddress::Parse(words[5]));
  size_t count = 0;
  if (!absl::ParseDuration(words[3], &options.min_rto) || !absl::SimpleAtoi(words[6], &count)) {
    throw std::invalid_argument("MIN_RTO or CONNECTIONS is malformed");
  }
  TcpStack stack = Must(TcpStack::Create(port));
  std::optional<TcpListener> listener;
  if (words[4] == "listen") listener = Must(stack.Listen(address.port, options));
  std::cout << "ready" << std::endl;

  std::map<uint64_t, Echo> open;
  const auto add = [&](TcpConnection connection) {
    const uint64_t id = connection.id();
    open.emplace(id, Echo{std::move(connection)});
  };
  for (size_t opened = 0; !listener && opened < count; ++opened)
    add(Must(stack.Connect(address, options)));
  while (count != 0) {
    const absl::StatusOr<uint64_t> id = stack.Wait(absl::Milliseconds(20));
    if (!absl::IsDeadlineExceeded(id.status())) Must(id.status());
    while (auto accepted = listener ? listener->Accept() : std::nullopt) add(*std::move(accepted));
    // A reader that has stalled gets no news, so all are looked at when there is none.
    auto [each, end] = id.ok() ? open.equal_range(*id) : std::pair(open.begin(), open.end());
    while (each != end) {
      const auto echo = each++;
      if (echo->second.Step(port.device().Now())) continue;
      const TcpConnection& connection = echo->second.connection;
      std::cout << connection.status() << " read=" << echo->second.read << ' '
                << connection.info().ToString() << '\n';
      open.erase(echo);
      --count;
    }
  }
  // The last ACK may have been lost.
  while (stack.Wait(absl::Milliseconds(300)).ok()) continue;
}

}  // namespace
}  // namespace wick::testing

int main(int argc, char** argv) {  // NOLINT(bugprone-exception-escape)
  if (argc != 8) return 2;
  wick::testing::Run({argv + 1, argv + argc});
}
