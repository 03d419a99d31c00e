// What stands behind the public TCP objects: the core, joined to a pair of raw queues.
#pragma once

#include "absl/functional/function_ref.h"
#include "wick/internal/tcp_core/host.h"
#include "wick/status_macros.h"
#include "wick/tcp.h"

namespace wick::internal {

class TcpStackState final : tcp::Output {
 public:
  TcpStackState(EthernetPort port, RxQueue receiver, TxQueue sender, const TcpStackOptions& options,
                tcp::Host::Config config);
  ~TcpStackState();

  // Each way to the core goes through this, which first tells it of what has been fired.
  tcp::Host& core() {
    if (log.fired != nullptr) CatchUp();
    return host_;
  }
  tcp::Time Now() const { return tcp::Time(absl::ToUnixNanos(port.device().Now())); }
  void Work() { core().Work(Now()); }
  // Hands the next frame to the core. False if there is none. Work must come before each call.
  bool ReceiveOne();
  absl::Duration TimeToNextTimer();
  // Works and sleeps until `is_done` is true. `failure` starts the message for a time-out.
  absl::Status Await(absl::Duration timeout, std::string_view failure,
                     absl::FunctionRef<bool()> is_done);

  // Reserves a port and steers its segments here, unless that has been done. Zero picks a free one.
  absl::StatusOr<uint16_t> ClaimPort(uint16_t number);
  // It runs firmware commands, so polling never calls it.
  void ReleaseUnusedPorts();

  const EthernetPort port;
  const uint16_t vlan;
  const uint32_t address;
  RxQueue receiver;
  TxQueue sender;
  TcpSendLog log;

 private:
  struct Claim {
    TcpPortReservation reservation;
    Rule rule;
  };

  MutableBytes buffer() override { return frame_; }
  bool Send(size_t size, const Note& note) override;
  void CatchUp();
  void Deliver(const Frame& frame);

  std::function<uint32_t()> random_;
  std::vector<uint8_t> frame_;
  std::map<uint16_t, Claim> claims_;
  tcp::Host host_;
};

struct TcpConnectionState {
  TcpConnectionState(std::shared_ptr<TcpStackState> owner, tcp::Socket& opened)
      : stack(std::move(owner)), socket(opened) {}
  TcpConnectionState(const TcpConnectionState&) = delete;
  ~TcpConnectionState();

  // The socket, once the core has caught up with what has been fired.
  tcp::Socket& Current() {
    stack->core();
    return socket;
  }
  void Transmit() { stack->core().Transmit(socket, stack->Now()); }
  void RefreshFastPath();

  const std::shared_ptr<TcpStackState> stack;
  tcp::Socket& socket;
  std::shared_ptr<TcpFastPath> fast_path;  // Null until a send is prepared.
};

struct TcpListenerState {
  TcpListenerState(std::shared_ptr<TcpStackState> owner, uint16_t number, uint64_t given_id)
      : stack(std::move(owner)), port(number), id(given_id) {}
  TcpListenerState(const TcpListenerState&) = delete;
  ~TcpListenerState();

  const std::shared_ptr<TcpStackState> stack;
  const uint16_t port;
  const uint64_t id;
};

}  // namespace wick::internal
