// Prints the microseconds in which a 32-byte message goes over TCP to another process and back:
// through Wick on a shared fabric, or through Linux's loopback with both ends polling or sleeping.
//
//   tcp_round_trip wick|linux-polling|linux-sleeping
#include <netinet/in.h>
#include <netinet/tcp.h>
#include <sys/wait.h>

#include <chrono>
#include <iostream>

#include "absl/strings/str_format.h"
#include "pinning.h"
#include "wick/tap_device.h"
#include "wick/tcp.h"
#include "wick/testing.h"

namespace wick::bench {
namespace {

using testing::Must;

constexpr int kWarmUp = 2000, kRoundTrips = 50'000;
constexpr uint16_t kPort = 7000;
constexpr std::array<uint8_t, 32> kMessage{};

class WickEnd {
 public:
  WickEnd(const std::string& fabric, bool leads)
      : device_(
            Must(OpenDevice(absl::StrFormat("emu:roce,fabric=%s,node=%d", fabric, leads ? 1 : 2)))),
        port_((Must(device_.WaitForPort()), Must(EthernetPort::Create(device_)))),
        stack_(Must(TcpStack::Create(port_))),
        connection_(leads ? Connect() : Accept()),
        message_(Must(connection_.Prepare(kMessage))) {}

  void Send() { Must(message_.Fire()); }
  void Receive() {
    while (connection_.Peek().bytes.size() < kMessage.size()) {
      if (stack_.Poll()) Must(connection_.status());
    }
    connection_.Consume(kMessage.size());
  }
  void Finish() { stack_.Flush(absl::Milliseconds(100)).IgnoreError(); }

 private:
  TcpConnection Connect() {
    TcpConnection connection =
        Must(stack_.Connect({NodeGid(2), kPort}, {.min_rto = absl::Milliseconds(20)}));
    Must(connection.WaitUntilOpen(absl::Seconds(20)));
    return connection;
  }
  TcpConnection Accept() {
    for (TcpListener listener = Must(stack_.Listen(kPort));; Must(stack_.Wait(absl::Seconds(20)))) {
      if (std::optional<TcpConnection> connection = listener.Accept())
        return *std::move(connection);
    }
  }

  Device device_;
  EthernetPort port_;
  TcpStack stack_;
  TcpConnection connection_;
  PreparedSend message_;
};

void Check(bool has_worked) {
  if (!has_worked) Must(absl::ErrnoToStatus(errno, "a socket's call failed"));
}

struct LinuxEnd {
  void Send() const {
    Check(send(socket.get(), kMessage.data(), kMessage.size(), 0) == std::ssize(kMessage));
  }
  void Receive() const {
    auto message = kMessage;
    while (recv(socket.get(), message.data(), message.size(), flags) < 0) Check(errno == EAGAIN);
  }
  void Finish() const {}

  internal::UniqueFd socket;
  int flags;
};

std::array<internal::UniqueFd, 2> LoopbackPair() {
  const internal::UniqueFd listener(socket(AF_INET, SOCK_STREAM, 0));
  internal::UniqueFd near(socket(AF_INET, SOCK_STREAM, 0));
  sockaddr address = internal::SocketAddress(INADDR_LOOPBACK);
  socklen_t size = sizeof(address);
  const int on = 1;
  for (const int each : {listener.get(), near.get()})
    Check(setsockopt(each, IPPROTO_TCP, TCP_NODELAY, &on, sizeof(on)) == 0);
  Check(bind(listener.get(), &address, size) == 0 && listen(listener.get(), 1) == 0 &&
        getsockname(listener.get(), &address, &size) == 0 &&
        connect(near.get(), &address, size) == 0);
  return {std::move(near), internal::UniqueFd(accept(listener.get(), nullptr, nullptr))};
}

template <class End>
void PingPong(End end, bool leads) {
  PinToAllowedCore(leads ? 0 : 1);
  std::chrono::steady_clock::time_point start;
  for (int round = -kWarmUp; round < kRoundTrips; ++round) {
    if (round == 0) start = std::chrono::steady_clock::now();
    if (leads) end.Send();
    end.Receive();
    if (!leads) end.Send();
  }
  const std::chrono::duration<double, std::micro> taken = std::chrono::steady_clock::now() - start;
  if (leads) std::cout << taken.count() / kRoundTrips << '\n';
  end.Finish();
}

int Run(std::string_view kind) {
  const std::string fabric = "bench-" + std::to_string(getpid());
  std::array<internal::UniqueFd, 2> sockets = LoopbackPair();
  const pid_t child = fork();
  const bool leads = child != 0;
  if (kind == "wick") {
    PingPong(WickEnd(fabric, leads), leads);
  } else {
    PingPong(
        LinuxEnd{std::move(sockets[leads ? 0 : 1]), kind == "linux-polling" ? MSG_DONTWAIT : 0},
        leads);
  }
  int status = 0;
  return !leads || (waitpid(child, &status, 0) == child && status == 0) ? 0 : 1;
}

}  // namespace
}  // namespace wick::bench

int main(int argc, char** argv) {  // NOLINT(bugprone-exception-escape)
  const std::string_view kind = argc == 2 ? argv[1] : "";
  if (kind == "wick" || kind == "linux-polling" || kind == "linux-sleeping")
    return wick::bench::Run(kind);
  std::cerr << "usage: tcp_round_trip wick|linux-polling|linux-sleeping\n";
  return 2;
}
