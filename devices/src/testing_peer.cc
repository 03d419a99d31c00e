#include "wick/testing_peer.h"

#include "wick/arp.h"
#include "wick/internal/tcp_core/host.h"
#include "wick/internal/wire/frame_headers.h"

namespace wick {
namespace internal {

class PeerStation final : public emu::OutsideStation, tcp::Output {
 public:
  using Connection = testing::Peer::Connection;
  using Handler = std::function<void(Connection&)>;

  explicit PeerStation(const testing::PeerOptions& given)
      : options(given),
        mac({0x02, 0x01, given.ip[12], given.ip[13], given.ip[14], given.ip[15]}),
        host({.mac = mac,
              .address = Ipv4Of(given.ip),
              .mss = static_cast<uint16_t>(given.mtu - tcp::kIpHeaderBytes - tcp::kTcpHeaderBytes),
              .max_connections = SIZE_MAX,
              // The clock of RFC 793, which ticks every 4 us.
              .pick_sequence =
                  [this] { return static_cast<uint32_t>(now / std::chrono::microseconds(4)); }},
             *this),
        frame_(tcp::kMostHeaderBytes + given.mtu) {}

  bool HasAddress(const Gid& address) const override { return address == options.ip; }

  void OnFrame(emu::Time time, Bytes frame) override {
    const auto to = fw::Load<Mac>(frame.data());
    if (to != mac && !IsGroupMac(to)) return;
    schedule.emplace(time,
                     [this, copy = std::vector(frame.begin(), frame.end())] { Receive(copy); });
  }

  emu::Time NextDeadline() const override {
    return std::max(
        now, std::min(host.deadline(), schedule.empty() ? emu::kNever : schedule.begin()->first));
  }

  void AdvanceTo(emu::Time time, emu::Fabric& fabric) override {
    now = time;
    fabric_ = &fabric;
    while (!schedule.empty() && schedule.begin()->first <= now) {
      schedule.extract(schedule.begin()).mapped()();
      ServeConnections();
    }
    ServeConnections();
  }

  void SendNow(MutableBytes frame, Checksums checksums) const {
    if (checksums == Checksums::kByAdapter) {
      const auto headers = emu::internal::Dissect(frame);
      FillNetworkChecksum(frame, headers);
      FillTransportChecksum(frame, headers);
    }
    fabric_->FromOutside(frame);
  }

  void Listen(uint16_t port, Handler handler, const TcpOptions& tcp_options) {
    listeners_[testing::Must(host.Listen(port, tcp_options, SIZE_MAX))] = {port,
                                                                           std::move(handler)};
  }

  const testing::PeerOptions options;
  const Mac mac;
  tcp::Host host;
  emu::Time now{};
  std::multimap<emu::Time, std::function<void()>> schedule;
  std::vector<testing::Peer::SeenFrame> frames;
  std::function<void(Bytes)> on_frame;

 private:
  struct Accepted {
    Connection connection;
    const Handler& handler;
    // What the handler has last been told: how many bytes came, and whether it ended or failed.
    std::optional<std::tuple<uint64_t, bool, bool>> told{};
  };

  MutableBytes buffer() override { return frame_; }
  bool Send(size_t size, const Note& /*note*/) override {
    SendNow(MutableBytes(frame_).first(size), Checksums::kByAdapter);
    return true;
  }

  void Receive(Bytes frame) {
    if (options.keeps_frames)
      frames.push_back({absl::FromChrono(now), {frame.begin(), frame.end()}});
    if (ArpQuestion(frame) == options.ip) fabric_->FromOutside(ArpAnswer(frame, mac));
    const auto headers = emu::internal::Dissect(frame);
    if (NetworkHeaderHolds(frame, headers) && TransportHeaderHolds(frame, headers)) {
      host.Receive(frame, now);
      host.KeepReceived();
    }
    if (on_frame) on_frame(frame);
  }

  // The handlers run before the host transmits, so that an answer carries the ACK.
  void ServeConnections() {
    do {
      while (const std::optional<uint64_t> id = host.TakeNews()) TakeNews(*id);
      host.Work(now);
    } while (host.has_news());
  }

  void TakeNews(uint64_t id) {
    if (const auto listener = listeners_.find(id); listener != listeners_.end()) {
      const auto& [port, handler] = listener->second;
      while (tcp::Socket* socket = host.Accept(port)) {
        accepted_.emplace(socket->id(), Accepted{{*this, *socket}, handler});
      }
      return;
    }
    auto& [connection, handler, told] = accepted_.at(id);
    connection.Read();
    connection.Flush();
    const std::tuple news = {connection.info().counters.bytes_received, connection.has_ended(),
                             connection.status().ok()};
    if (std::exchange(told, news) != news) handler(connection);
  }

  emu::Fabric* fabric_ = nullptr;
  std::vector<uint8_t> frame_;
  std::map<uint64_t, std::pair<uint16_t, Handler>> listeners_;  // By id, as are the connections.
  std::map<uint64_t, Accepted> accepted_;
};

}  // namespace internal

namespace testing {

bool kTcpSegment(const emu::PacketInfo& packet) {
  return !packet.frame.empty() && emu::internal::Dissect(packet.frame).is_tcp();
}

PacketFilter OnVlan(uint16_t vlan) {
  return [vlan](const emu::PacketInfo& packet) {
    const std::optional<internal::LinkHeader> link = internal::ReadLinkHeader(packet.frame);
    return link && link->vlan == vlan;
  };
}

void Peer::Connection::Read() {
  for (Bytes bytes = socket_.Peek(); !bytes.empty(); bytes = socket_.Peek()) {
    received.append(bytes.begin(), bytes.end());
    socket_.Consume(bytes.size());
  }
}

void Peer::Connection::Flush() {
  unsent_.erase(0,
                socket_.Write({reinterpret_cast<const uint8_t*>(unsent_.data()), unsent_.size()}));
  if (closes_ && unsent_.empty()) socket_.Shutdown();
  station_.host.MarkBusy(socket_);
}

void Peer::Connection::Send(Bytes bytes) {
  if (closes_) throw Error(absl::FailedPreconditionError("the peer has closed this connection"));
  unsent_.append(bytes.begin(), bytes.end());
  Flush();
}

void Peer::Connection::Close() {
  closes_ = true;
  Flush();
}

void Peer::Connection::Reset() {
  socket_.Abort(absl::CancelledError("the test reset the connection"));
  station_.host.MarkBusy(socket_);
}

bool Peer::Connection::has_ended() const { return socket_.is_at_end(); }
const absl::Status& Peer::Connection::status() const { return socket_.status(); }
TcpInfo Peer::Connection::info() const { return socket_.info(); }

Peer::Peer(Fabric& fabric, const PeerOptions& options) {
  constexpr uint16_t kLeastMtu = 576, kMostMtu = 9000;
  if (!internal::IsIpv4Station(options.ip) || options.mtu < kLeastMtu || options.mtu > kMostMtu) {
    throw Error(absl::InvalidArgumentError(
        "a peer needs a host's IPv4 address, and an MTU from 576 to 9000"));
  }
  station_ = std::make_shared<internal::PeerStation>(options);
  Must(fabric.host().AddStation(station_));
}

UdpAddress Peer::Address(uint16_t port) const {
  return {station_->options.ip, port, station_->mac};
}
absl::Duration Peer::now() const { return absl::FromChrono(station_->now); }
const std::vector<Peer::SeenFrame>& Peer::frames() const { return station_->frames; }
void Peer::OnFrame(std::function<void(Bytes)> handler) { station_->on_frame = std::move(handler); }

void Peer::At(absl::Duration time, std::function<void()> action) {
  station_->schedule.emplace(absl::ToChronoNanoseconds(std::max(time, now())), std::move(action));
}

void Peer::SendAt(absl::Duration time, Bytes frame, Checksums checksums) {
  if (frame.size() < internal::kEthernetHeaderBytes || frame.size() > emu::PlainFrame::kMaxBytes) {
    Must(PostResult::kBadFrameLength);
  }
  At(time, [station = station_.get(), copy = std::vector(frame.begin(), frame.end()),
            checksums]() mutable { station->SendNow(copy, checksums); });
}

void Peer::Listen(uint16_t port, std::function<void(Connection&)> handler,
                  const TcpOptions& options) {
  station_->Listen(port, std::move(handler), options);
}

}  // namespace testing
}  // namespace wick
