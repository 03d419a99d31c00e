// Echoes whatever any TCP client sends to PORT, on $WICK_DEVICE, until it is killed.
#include <charconv>
#include <iostream>
#include <map>

#include "wick/devices.h"
#include "wick/tcp.h"

// False once the connection is over. What the send buffer has no room for stays unread, which
// closes the client's window.
bool Echo(wick::TcpConnection& client) {
  while (const size_t sent = client.Send(client.Peek().bytes)) client.Consume(sent);
  return client.status().ok() && !client.is_at_end();
}

absl::Status Run(uint16_t number) {
  WICK_ASSIGN_OR_RETURN(wick::Device device, wick::OpenDevice());
  WICK_RETURN_IF_ERROR(device.WaitForPort().status());
  WICK_ASSIGN_OR_RETURN(wick::EthernetPort port, wick::EthernetPort::Create(device));
  WICK_ASSIGN_OR_RETURN(wick::TcpStack stack, wick::TcpStack::Create(port));
  WICK_ASSIGN_OR_RETURN(wick::TcpListener listener, stack.Listen(number));
  std::cout << "listening on " << wick::FormatGid(port.ip()) << ':' << number << std::endl;

  for (std::map<uint64_t, wick::TcpConnection> clients;;) {
    WICK_ASSIGN_OR_RETURN(const uint64_t id, stack.Wait(absl::InfiniteDuration()));
    if (id != listener.id()) {
      if (!Echo(clients.at(id))) clients.erase(id);
      continue;
    }
    while (std::optional<wick::TcpConnection> client = listener.Accept()) {
      const uint64_t new_id = client->id();
      clients.emplace(new_id, *std::move(client));
    }
  }
}

int main(int argc, char** argv) {  // NOLINT(bugprone-exception-escape)
  const std::string_view text = argc == 2 ? argv[1] : "";
  uint16_t port = 0;
  if (std::from_chars(text.begin(), text.end(), port).ptr != text.end() || port == 0) {
    std::cerr << "usage: tcp_echo PORT\n";
    return 2;
  }
  std::cerr << Run(port) << '\n';
  return 1;
}
