// Wick's own API between two nodes of a fabric, each in a process on a core of its own. Prints the
// microseconds that an 8-byte write takes one way, and the millions of such writes in a second.
#include <sys/socket.h>
#include <sys/wait.h>
#include <unistd.h>

#include <chrono>
#include <iostream>

#include "absl/strings/str_format.h"
#include "pinning.h"
#include "wick/testing.h"

namespace wick::bench {
namespace {

using testing::Must;
using Clock = std::chrono::steady_clock;

constexpr uint64_t kWarmUp = 10'000, kRoundTrips = 200'000, kWrites = 2'000'000;
constexpr uint32_t kDepth = 512, kWritesPerCompletion = 64;

class End {
 public:
  End(const std::string& fabric, int node, int socket)
      : device_(Must(OpenDevice(absl::StrFormat("emu:fabric=%s,node=%d", fabric, node)))),
        end_(device_, {.qp = {.send_depth = kDepth, .max_send_sges = 1, .max_inline = 8}}),
        socket_(socket) {
    Must(device_.WaitForPort());
    Must(end_.qp.Connect(Swap(Must(end_.qp.Address()))));
    target_ = Swap(end_.mr.Remote());
    PinToAllowedCore(node - 1);
  }

  template <class T>
  T Swap(T value) const {
    if (write(socket_, &value, sizeof(T)) != sizeof(T) ||
        read(socket_, &value, sizeof(T)) != sizeof(T)) {
      throw std::runtime_error("the other process has gone");
    }
    return value;
  }

  // Each write has its own doorbell.
  void Write(uint64_t value) {
    const PostOptions options = {.signaled = ++posted_ % kWritesPerCompletion == 0};
    while (end_.qp.Write(Inline(&value, sizeof(value)), target_, options) != PostResult::kOk)
      Poll();
  }

  void Await(uint64_t value) {
    while (internal::LoadOnce<uint64_t>(end_.memory.data()) != value) Poll();
  }

 private:
  void Poll() {
    if (Completion completion; end_.cq.Poll(completion)) Must(completion.status());
  }

  Device device_;
  testing::Endpoint end_;
  const int socket_;
  RemoteAddress target_;
  uint64_t posted_ = 0;
};

double MicrosSince(Clock::time_point start) {
  return std::chrono::duration<double, std::micro>(Clock::now() - start).count();
}

constexpr uint64_t kLastPing = kWarmUp + kRoundTrips, kLastWrite = kLastPing + kWrites;

void Lead(End& end) {
  Clock::time_point start;
  for (uint64_t value = 1; value <= kLastPing; ++value) {
    if (value == kWarmUp + 1) start = Clock::now();
    end.Write(value);
    end.Await(value);
  }
  std::cout << MicrosSince(start) / kRoundTrips / 2 << " ";
  start = Clock::now();
  for (uint64_t value = kLastPing + 1; value <= kLastWrite; ++value) end.Write(value);
  end.Await(kLastWrite);
  std::cout << kWrites / MicrosSince(start) << "\n";
}

void Follow(End& end) {
  for (uint64_t value = 1; value <= kLastPing; ++value) {
    end.Await(value);
    end.Write(value);
  }
  end.Await(kLastWrite);
  end.Write(kLastWrite);
}

}  // namespace
}  // namespace wick::bench

int main() {  // NOLINT(bugprone-exception-escape)
  const std::string fabric = "bench-" + std::to_string(getpid());
  int sockets[2];
  if (socketpair(AF_UNIX, SOCK_SEQPACKET | SOCK_CLOEXEC, 0, sockets) != 0) return 1;
  const pid_t child = fork();
  const int side = child == 0 ? 1 : 0;
  close(sockets[1 - side]);
  {
    wick::bench::End end(fabric, 1 + side, sockets[side]);
    side == 0 ? Lead(end) : Follow(end);
    end.Swap(0);
  }
  int status = 0;
  return side == 1 || (waitpid(child, &status, 0) == child && status == 0) ? 0 : 1;
}
