#include "tcp_state.h"

#include <random>

#include "wick/internal/objects/state.h"

namespace wick::internal {
namespace {

// An emulator's run must repeat, and elsewhere nobody may guess a port or a sequence number.
std::function<uint32_t()> RandomFor(const EthernetPort& port, uint16_t vlan) {
  if (StateOf(port.device())->channel->has_own_calendar()) {
    return [source = std::make_shared<std::random_device>()] { return (*source)(); };
  }
  const int64_t now = absl::ToUnixNanos(port.device().Now());
  std::seed_seq seed{now, now >> 32, int64_t{Get32(&port.mac()[2])}, int64_t{vlan}};
  return [source = std::mt19937(seed)]() mutable { return static_cast<uint32_t>(source()); };
}

tcp::Host::Config WithSequences(tcp::Host::Config config, std::optional<uint32_t> fixed,
                                std::function<uint32_t()>& random) {
  config.pick_sequence = [fixed, &random] { return fixed ? *fixed : random(); };
  return config;
}

}  // namespace

TcpStackState::TcpStackState(EthernetPort shared_port, RxQueue new_receiver, TxQueue new_sender,
                             const TcpStackOptions& options, tcp::Host::Config config)
    : port(std::move(shared_port)),
      vlan(options.vlan),
      address(config.address),
      receiver(std::move(new_receiver)),
      sender(std::move(new_sender)),
      random_(RandomFor(port, vlan)),
      frame_(tcp::kMostHeaderBytes + config.mss),
      host_(WithSequences(std::move(config), options.first_sequence, random_), *this) {
  log.entries.resize(std::bit_ceil(options.send.depth));
  log.mask = log.entries.size() - 1;
}

TcpStackState::~TcpStackState() { core().AbortAll(Now()); }

bool TcpStackState::Send(size_t size, const Note& note) {
  const uint64_t number = sender.sent();
  if (sender.Send(Bytes(frame_).first(size)) != PostResult::kOk) return false;
  if (note.connection != 0)
    log.For(number) = {number, note.connection, note.end, note.is_retransmission};
  return true;
}

void TcpStackState::CatchUp() {
  const tcp::Time now = Now();
  while (log.fired != nullptr) {
    TcpFastPath& path = *std::exchange(log.fired, log.fired->next_fired);
    tcp::Socket& socket = path.owner->socket;
    socket.OnSentImmediately(path.end - socket.bytes_written(), std::exchange(path.firings, 0),
                             now);
    host_.MarkBusy(socket);  // So that the host learns of its timer.
  }
}

void TcpStackState::Deliver(const Frame& frame) {
  if (frame.ip_ok() && frame.transport_ok()) host_.Receive(frame.bytes(), Now(), frame.timestamp());
}

bool TcpStackState::ReceiveOne() {
  Frame frame;
  if (!receiver.Poll(frame)) return false;
  Deliver(frame);
  return true;
}

absl::Duration TcpStackState::TimeToNextTimer() {
  const tcp::Time deadline = core().deadline(), now = Now();
  return deadline == tcp::kNever ? absl::InfiniteDuration()
                                 : absl::FromChrono(std::max(deadline, now) - now);
}

absl::Status TcpStackState::Await(absl::Duration timeout, std::string_view failure,
                                  absl::FunctionRef<bool()> is_done) {
  // No event tells of room in the send queue, so it is looked for this often.
  constexpr absl::Duration kWhileQueueIsFull = absl::Microseconds(10);
  const absl::Time deadline = port.device().Now() + timeout;
  for (bool is_late = false;; is_late = port.device().Now() >= deadline) {
    if (is_done()) return absl::OkStatus();
    Work();
    if (is_done()) return absl::OkStatus();
    if (is_late) {
      return absl::DeadlineExceededError(std::string(failure) + " within " +
                                         absl::FormatDuration(timeout));
    }
    const absl::Duration sleep = std::max(TimeToNextTimer(), kWhileQueueIsFull);
    const absl::StatusOr<Frame> frame =
        receiver.Wait(std::min(sleep, deadline - port.device().Now()));
    if (frame.ok()) {
      Deliver(*frame);
    } else {
      WICK_RETURN_IF_ERROR(absl::IsDeadlineExceeded(frame.status()) ? sender.status()
                                                                    : frame.status());
    }
  }
}

absl::StatusOr<uint16_t> TcpStackState::ClaimPort(uint16_t number) {
  // The dynamic ports of RFC 6335, taken from a random start as RFC 6056 advises.
  constexpr uint32_t kFirstDynamic = 49152, kDynamicPorts = 16384;
  if (number == 0) {
    const uint32_t start = random_();
    for (uint32_t tried = 0; tried < kDynamicPorts; ++tried) {
      const auto candidate = static_cast<uint16_t>(kFirstDynamic + (start + tried) % kDynamicPorts);
      if (claims_.contains(candidate)) continue;
      absl::StatusOr<uint16_t> claimed = ClaimPort(candidate);
      if (!absl::IsAlreadyExists(claimed.status())) return claimed;
    }
    return absl::ResourceExhaustedError("no TCP port is free");
  }
  if (claims_.contains(number)) return number;
  WICK_ASSIGN_OR_RETURN(TcpPortReservation reservation, port.ReserveTcpPort(vlan, number));
  const Match match = {.vlan = vlan != 0 ? vlan : Pattern<uint16_t>(),
                       .destination_ip = Ipv4Gid(address),
                       .protocol = IpProtocol::kTcp,
                       .destination_port = number};
  // A match without a VLAN fits tagged frames too, so it must yield to a stack that has one.
  WICK_ASSIGN_OR_RETURN(Rule rule, Rule::Steer(port, match, receiver, {.priority = vlan == 0}));
  claims_.emplace(number, Claim{std::move(reservation), std::move(rule)});
  return number;
}

void TcpStackState::ReleaseUnusedPorts() {
  std::erase_if(claims_, [this](const auto& claim) { return !host_.UsesPort(claim.first); });
}

}  // namespace wick::internal
