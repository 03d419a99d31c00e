// Two TCP stacks on an emulated switch, which one thread polls in turn.
#pragma once

#include "driver/ethernet_support.h"
#include "wick/tcp.h"
#include "wick/testing_peer.h"

namespace wick::testing {

inline Bytes BytesOf(std::string_view text) {
  return {reinterpret_cast<const uint8_t*>(text.data()), text.size()};
}

inline std::string ReadAll(TcpConnection& connection) {
  std::string text;
  for (Bytes bytes = connection.Peek().bytes; !bytes.empty(); bytes = connection.Peek().bytes) {
    text.append(bytes.begin(), bytes.end());
    connection.Consume(bytes.size());
  }
  return text;
}

struct TwoStacks {
  static constexpr uint16_t kPort = 7000;

  explicit TwoStacks(const FabricOptions& network = {.link = emu::LinkType::kRoce},
                     const TcpStackOptions& of_client = {}, const TcpStackOptions& of_server = {})
      : fabric(network),
        client_port(Must(EthernetPort::Create(fabric.AddDevice()))),
        server_port(Must(EthernetPort::Create(fabric.AddDevice()))),
        client(Must(TcpStack::Create(client_port, of_client))),
        server(Must(TcpStack::Create(server_port, of_server))) {
    fabric.host().fabric().AddTap([this](emu::Time, Bytes) { skip = kFirstSkip; });
  }
  TwoStacks(const TwoStacks&) = delete;

  // False if the time runs out first.
  bool RunUntil(const std::function<bool()>& is_done, absl::Duration limit = absl::Seconds(10)) {
    for (const absl::Duration end = fabric.elapsed() + limit; !is_done();) {
      if (fabric.elapsed() >= end) return false;
      const bool client_has_news = client.Poll().has_value(),
                 server_has_news = server.Poll().has_value();
      if (client_has_news || server_has_news) continue;
      // Time passes in ever longer steps while no frame is sent, but never past a timer.
      const auto network = absl::FromChrono(fabric.host().NextEvent()) - fabric.elapsed();
      const absl::Duration step =
          std::min({client.time_to_next_timer(), server.time_to_next_timer(), network, skip});
      skip = step < skip ? kFirstSkip : std::min(skip * 16, kLongestSkip);
      fabric.host().RunFor(absl::ToChronoNanoseconds(step));
    }
    return true;
  }
  void RunFor(absl::Duration time) {
    RunUntil([] { return false; }, time);
  }

  // The client's end, and the server's.
  std::pair<TcpConnection, TcpConnection> Connected(const TcpOptions& of_client = {},
                                                    const TcpOptions& of_server = {}) {
    TcpListener listener = Must(server.Listen(kPort, of_server));
    TcpConnection near =
        Must(client.Connect({server_port.ip(), kPort, server_port.mac()}, of_client));
    std::optional<TcpConnection> far;
    const auto is_open = [&] {
      far = listener.Accept();
      return far.has_value();
    };
    if (!RunUntil(is_open, absl::Hours(1)) || !far)
      throw Error(absl::UnavailableError(client.Dump() + server.Dump()));
    return {std::move(near), *std::move(far)};
  }

  static constexpr absl::Duration kFirstSkip = absl::Microseconds(1),
                                  kLongestSkip = absl::Milliseconds(50);

  absl::Duration skip = kFirstSkip;
  Fabric fabric;
  EthernetPort client_port, server_port;
  TcpStack client, server;
};

}  // namespace wick::testing
