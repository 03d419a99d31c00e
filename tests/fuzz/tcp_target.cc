// Segments, calls and time, in any order, against a TCP host.
#include <cstdlib>

#include "fuzz/targets.h"
#include "wick/internal/tcp_core/host.h"

namespace wick::fuzz {
namespace {

namespace tcp = internal::tcp;

void Insist(bool holds) {
  if (!holds) std::abort();
}

// Each byte of a stream follows from its sequence number, so that either end can check it.
uint8_t ByteAt(uint32_t sequence) { return sequence * 7 + (sequence >> 8); }

class TcpScene final : tcp::Output {
 public:
  explicit TcpScene(Chooser& choose)
      : choose_(choose),
        first_(choose.Value() - 2000),
        options_{.send_buffer = 1024U << choose.Below(4),
                 .receive_buffer = 1024U << choose.Below(8),
                 .keep_alive = choose.ConsumeBool() ? absl::Seconds(1) : absl::InfiniteDuration(),
                 .retries = static_cast<uint8_t>(choose.Below(6))},
        host_({kLocal.mac, kLocal.address, 0, kMss, kMostConnections, [this] { return first_; }},
              *this) {
    Insist(host_.Listen(kLocal.port, options_, kBacklog).ok());
  }

  void Step() {
    const uint16_t port = choose_.Below(kPeers);
    switch (choose_.Below(8)) {
      case 0: now_ += tcp::Time(int64_t{1} << choose_.Below(38)); break;
      case 1: is_full_ = choose_.Below(4) == 0; break;
      case 2:
      case 3: Call(port); break;
      default: Inject(port);
    }
    host_.Work(now_);
    while (host_.TakeNews()) continue;
    Insist(host_.sockets().size() <= kMostConnections + kBacklog + kPeers || is_full_);
    // Nothing stays due, which would keep a real stack spinning.
    Insist(is_full_ || host_.deadline() > now_);
  }

 private:
  static constexpr uint16_t kMss = 1460, kPeers = 3, kBacklog = 2, kMostConnections = 2;
  static constexpr tcp::Path::End kLocal = {{2, 0, 0, 0, 0, 1}, 0x0a000001, 80};
  static tcp::Path::End Remote(uint16_t port) { return {{2, 0, 0, 0, 0, 2}, 0x0a000002, port}; }

  struct Peer {
    uint32_t sequence = 0, ack = 0;  // What the host last asked for, and how far it has sent.
    tcp::Socket* socket = nullptr;
  };

  MutableBytes buffer() override { return frame_; }
  bool Send(size_t size, const Note& /*note*/) override {
    if (is_full_) return false;
    tcp::Path path;
    tcp::Segment segment;
    Insist(tcp::ParseFrame(Bytes(frame_).first(size), path, segment) &&
           segment.payload.size() <= kMss);
    for (uint32_t i = 0; i < segment.payload.size(); ++i)
      Insist(segment.payload[i] == ByteAt(segment.sequence + i));
    if (path.local.port >= kPeers || segment.Has(tcp::kReset)) return true;
    Peer& peer = peers_[path.local.port];
    peer.sequence = segment.ack;
    peer.ack = segment.sequence + segment.length();
    return true;
  }

  uint32_t Near(uint32_t number) {
    return choose_.ConsumeBool()
               ? number
               : number + (choose_.Below(8) != 0 ? choose_.Below(8000) - 4000 : choose_.Value());
  }

  void Inject(uint16_t port) {
    constexpr uint8_t kUsualFlags[] = {
        tcp::kAck, tcp::kAck, tcp::kAck, tcp::kSyn, tcp::kSyn | tcp::kAck, tcp::kFin | tcp::kAck};
    const Peer& peer = peers_[port];
    tcp::Segment segment = {.sequence = Near(peer.sequence),
                            .ack = Near(peer.ack),
                            .flags = choose_.Below(8) != 0 ? choose_.PickValueInArray(kUsualFlags)
                                                           : choose_.ConsumeIntegral<uint8_t>(),
                            .window = static_cast<uint16_t>(~choose_.Value())};
    if (segment.Has(tcp::kSyn)) {
      segment.mss = choose_.Value();
      segment.permits_sack = choose_.ConsumeBool();
      if (choose_.ConsumeBool()) segment.window_scale = choose_.Value();
    } else {
      segment.sack_count = choose_.Below(tcp::Segment::kMostBlocks + 1);
      for (auto& block : std::span(segment.sacks).first(segment.sack_count))
        block = {Near(peer.ack), Near(peer.ack)};
    }
    const size_t size = choose_.ConsumeBool() ? 0 : choose_.Below(3000);
    std::vector<uint8_t> frame(tcp::kMostHeaderBytes + size);
    const size_t header = tcp::WriteHeaders({Remote(port), kLocal}, segment, size, frame.data());
    for (uint32_t i = 0; i < size; ++i) frame[header + i] = ByteAt(segment.sequence + i);
    frame.resize(header + size);
    if (choose_.Below(8) == 0) {
      is_damaged_ = true;
      frame[choose_.Below(header)] = choose_.Value();
      if (choose_.ConsumeBool()) frame.resize(choose_.Below(frame.size()));
    }
    // A copy of the exact size lets the sanitizer see a read past its end.
    const std::vector<uint8_t> exact(frame);
    host_.Receive(exact, now_);
    if (choose_.ConsumeBool()) Call(port);
    host_.KeepReceived();
  }

  void Read(tcp::Socket& socket) {
    const Bytes bytes = socket.Peek();
    const TcpInfo info = socket.info();
    Insist(info.unread <= options_.receive_buffer);
    const uint32_t next =
        socket.NextHeader().ack - (socket.state() == TcpState::kCloseWait ? 1 : 0);
    // A damaged header may give a payload another sequence number.
    for (uint32_t i = 0; i < bytes.size() && socket.CanSend() && !is_damaged_; ++i) {
      Insist(bytes[i] == ByteAt(next - info.unread + i));
    }
    socket.Consume(choose_.Below(bytes.size() + 1));
  }

  void Call(uint16_t port) {
    tcp::Socket*& socket = peers_[port].socket;
    if (socket == nullptr) {
      socket = choose_.ConsumeBool()
                   ? host_.Accept(kLocal.port)
                   : host_.Connect(kLocal.port, Remote(port), options_).value_or(nullptr);
      return;
    }
    std::vector<uint8_t> bytes(choose_.Below(5000));
    for (uint32_t i = 0; i < bytes.size(); ++i)
      bytes[i] = ByteAt(first_ + 1 + socket->bytes_written() + i);
    switch (choose_.Below(12)) {
      case 0: socket->Shutdown(); break;
      case 1: socket->Abort(absl::CancelledError("")); break;
      case 2: return host_.Release(*std::exchange(socket, nullptr));
      case 3: {
        const MutableBytes space = socket->SpaceForImmediate();
        const size_t size = std::min(space.size(), bytes.size());
        std::copy_n(bytes.begin(), size, space.begin());
        if (size != 0) socket->OnSentImmediately(size, 1, now_);
        break;
      }
      default: choose_.ConsumeBool() ? static_cast<void>(socket->Write(bytes)) : Read(*socket);
    }
    host_.Transmit(*socket, now_);
  }

  Chooser& choose_;
  const uint32_t first_;
  const TcpOptions options_;
  tcp::Host host_;
  tcp::Time now_{};
  bool is_full_ = false, is_damaged_ = false;
  std::array<Peer, kPeers> peers_;
  std::array<uint8_t, tcp::kMostHeaderBytes + kMss> frame_{};
};

}  // namespace

void Segments(Bytes input) {
  Chooser choose(input);
  for (TcpScene scene(choose); choose.remaining_bytes() != 0;) scene.Step();
}

}  // namespace wick::fuzz
