#include "wick/internal/shared_fabric/member.h"

#include <sys/mman.h>
#include <sys/socket.h>

#include <thread>

#include "spare_descriptor.h"
#include "whole_file.h"
#include "wick/cm_messages.h"
#include "wick/emu/frame.h"
#include "wick/status_macros.h"

namespace wick::emu::internal {
namespace {

using namespace std::chrono_literals;
using wick::internal::Mapping;

constexpr Time kCheckupInterval = 100ms;
// A member whose helper has not run for this long is taken to be stopped.
constexpr Time kStoppedAfter = 50ms;
// Enough for a DREQ to each QP of a process.
constexpr size_t kMostWaitingForAdapter = size_t{1} << kLogBlockQps;

absl::StatusOr<Mapping> MapWithoutChildren(const UniqueFd& memory) {
  WICK_ASSIGN_OR_RETURN(Mapping mapping, MapWholeFile(memory));
  madvise(mapping.bytes(), mapping.size(), MADV_DONTFORK);
  return mapping;
}

}  // namespace

absl::StatusOr<std::unique_ptr<Member>> Member::Join(const std::string& folder,
                                                     const message::Join& request,
                                                     ReportSink report) {
  using Reply = message::Join::Reply;
  WICK_ASSIGN_OR_RETURN(ServiceClient service, ServiceClient::Connect(folder));
  WICK_ASSIGN_OR_RETURN(Message seated, service.Exchange(Message::Of(request)));
  WICK_RETURN_IF_ERROR(seated.ExpectFds(3));
  WICK_ASSIGN_OR_RETURN(Mapping directory, MapWithoutChildren(seated.fds[0]));
  const auto reply = seated.Body<Reply>();
  std::unique_ptr<Member> member(
      new Member(std::move(service), std::move(directory), request.port_id, reply));
  member->inbox_ = PrivateFd(std::move(seated.fds[1]));
  WICK_ASSIGN_OR_RETURN(member->ack_promises_, MapWithoutChildren(seated.fds[2]));
  if (seated.fds.size() > 3) member->capture_ = PrivateFd(std::move(seated.fds[3]));
  member->report_ = std::move(report);

  WICK_ASSIGN_OR_RETURN(auto subnet, SharedSubnet::Map(member->service_));
  if (subnet && member->directory_.link == LinkType::kRoce) {
    member->topology_ = std::move(subnet);
    member->paths_ = std::make_unique<EthernetPaths>(*member->topology_, member->directory_);
  } else if (subnet) {
    member->cable_ = std::make_unique<SubnetCable>(
        std::move(subnet), request.port_id, reply.id,
        Management::Hosts{std::bind_front(&Member::PassManagement, member.get()),
                          std::bind_front(&Directory::AnnounceTo, &member->directory_), nullptr,
                          std::bind_front(&Directory::Now, &member->directory_)});
  }

  const auto offer = [&inbox = member->inbox_](MemberId reader, UniqueFd memory) {
    Message offered = Message::Of(message::NewRing{reader});
    offered.fds.push_back(std::move(memory));
    return SendMessage(inbox.get(), offered);
  };
  WICK_ASSIGN_OR_RETURN(member->peers_, Peers::Create(member->directory_, reply.id, offer));
  member->peers_->on_failure = std::bind_front(&Member::Complain, member.get());
  WICK_RETURN_IF_ERROR(member->Impair(TextOf(seated.Tail<Reply>())));
  return member;
}

Member::Member(ServiceClient service, Mapping directory, uint32_t port_id,
               const message::Join::Reply& reply)
    : service_(std::move(service)),
      directory_mapping_(std::move(directory)),
      directory_(*reinterpret_cast<Directory*>(directory_mapping_.bytes())),
      seat_(directory_.SeatOf(reply.id)),
      id_(reply.id),
      port_id_(port_id),
      block_(reply.block),
      seed_(reply.seed),
      removals_seen_(physical_station().removals & ~1U) {
  seat_.takes_frames = false;
}

Member::~Member() = default;

void Member::Attach(Adapter& adapter) {
  adapter_ = &adapter;
  cable_ ? adapter.AttachPort(cable_->attachment) : adapter.AttachCable(physical_station().cable);
}

void Member::AttachSecond(Adapter& second) {
  second_ = &second;
  second.AttachCable(directory_.StationOf(PartnerOf(port_id_)).cable);
}

absl::Status Member::Impair(const std::string& faults) {
  const bool has_network = paths_ || directory_.network != EthernetNetwork();
  if (!wire_ && (!faults.empty() || capture_.valid() || has_network)) {
    FarEnd& far_end = *this;
    wire_ = std::make_unique<Wire>(directory_.link, directory_.network, seed_, far_end);
    wire_->SetClock(directory_.Now());
    if (capture_.valid()) wire_->AddTap([this](Time, Bytes frame) { Capture(frame); });
    faults_.Attach(*wire_);
  }
  if (faults.empty()) return absl::OkStatus();
  WICK_ASSIGN_OR_RETURN(const std::vector<Fault> parsed, ParseFaults(faults));
  faults_.Add(parsed);
  firings_told_.resize(faults_.size());
  return absl::OkStatus();
}

// The first violation is published at once, since the program may be about to abort.
void Member::CountViolation() {
  if (++violations_ == 1) PublishTally(message::Tally::kViolations, ++violations_told_);
}

void Member::PublishTally(const std::string& name, uint64_t more) const {
  if (more != 0)
    SendMessage(inbox_.get(), Message::Of(message::Tally{more}, TextBytes(name))).IgnoreError();
}

void Member::Complain(const absl::Status& status) {
  report_({Report::Kind::kViolation, node(), "the link", std::string(status.message())});
}

uint32_t Member::PortIdOf(const Packet& packet) const {
  return cable_ ? FunctionAt(cable_->routes.Probe(packet), packet)
                : directory_.DestinationPort(packet);
}

MemberId Member::OwnerOf(const Packet& packet) const { return OwnerAt(PortIdOf(packet), packet); }

inline MemberId Member::OwnerAt(uint32_t port_id, const Packet& packet) const {
  const uint32_t block = DestinationNumber(packet) >> kLogBlockQps;
  return directory_.StationOf(port_id).owners[block].load(std::memory_order_acquire);
}

inline void Member::SendTo(MemberId reader, const Packet& packet) {
  SendTo(reader, packet, (ReadBth(packet).opcode() & 0xe0) == static_cast<uint8_t>(Service::kUd));
}

inline void Member::SendTo(MemberId reader, const Packet& packet, bool is_datagram) {
  const Peers::Outcome outcome = peers_->Send(reader, packet, is_datagram);
  if (outcome == Peers::Outcome::kSent) [[likely]]
    return;
  if (outcome == Peers::Outcome::kDropped) {
    ++seat_.counters.discarded;
  } else if (!is_datagram) {
    adapter_->HoldSender(reader % kMaxMembers);
  }
}

[[gnu::noinline]] void Member::CarryOnWire(const Packet& packet) {
  TouchPayload(packet);
  wire_->Carry(node(), port_id_, packet);
}

void Member::Forward(uint32_t source, const Packet& packet) {
  if (Wire::IsReplay(source)) return SendFrameTo(source - Wire::kReplay, packet);
  if (paths_) return RouteOverTopology(packet);
  IsPlain(packet) ? RouteFrame(packet) : Route(packet);
}

[[gnu::noinline]] void Member::RouteOverTopology(const Packet& packet) {
  const uint32_t to = IsPlain(packet) ? SwitchFrame(packet) : directory_.DestinationPort(packet);
  if (to != 0 && !paths_->Cross(port_id_, to, packet)) return;
  if (!IsPlain(packet)) return Route(packet);
  if (to != 0) return SendFrameTo(to, packet);
  SendFrameIf(packet, [this](const Seat& seat) { return paths_->Reaches(port_id_, seat.port_id); });
}

void Member::ForwardDamaged(uint32_t /*source*/, Bytes /*frame*/, const Packet& as_sent) {
  if (!IsPlain(as_sent)) CountBadFrame(as_sent);
}

void Member::Return(uint32_t /*source*/, const Packet& frame) { adapter_->Receive(frame); }

void Member::Route(const Packet& packet) {
  if (ReadBth(packet).dest_qpn() <= wick::internal::cm::kManagementQpn || IsMulticast(packet))
      [[unlikely]] {
    return RouteOtherwise(packet);
  }
  const MemberId owner = OwnerAt(cable_ ? FunctionAt(cable_->routes.Cross(packet), packet)
                                        : directory_.DestinationPort(packet),
                                 packet);
  if (owner != 0) [[likely]]
    return SendTo(last_reader_ = owner, packet);
  cable_ ? RouteThroughRouters(packet) : RouteOtherwise(packet);
}

[[gnu::noinline]] void Member::RouteThroughRouters(const Packet& packet) {
  Packet routed = packet;
  const uint32_t port_id = cable_->routes.CrossRouters(routed);
  if (const MemberId owner = OwnerAt(FunctionAt(port_id, routed), routed)) SendTo(owner, routed);
}

bool Member::SendLikeLast(const Packet& packet) {
  if (last_reader_ == 0 || wire_) return false;
  ++seat_.counters.sent[0].packets;
  seat_.counters.sent[0].octets += packet.size;
  if (cable_) cable_->routes.CrossAgain(packet);
  SendTo(last_reader_, packet, /*is_datagram=*/false);
  return true;
}

// Passes a packet for QP 0 or QP 1 to the service. A `port_id` other than zero says that it has
// crossed the subnet already.
[[gnu::noinline]] void Member::PassManagement(uint32_t port_id, const Packet& packet) {
  if (port_id == port_id_) {
    const auto mad = fw::Load<mad::Mad>(packet.payload[0].data());
    if (mad::IsResponse(mad) &&
        (seat_.is_guest || mad.agent() >> wick::internal::cm::kProcessShift == block_)) {
      Arrive(0, packet);
      return adapter_->Receive(packet);
    }
  }
  TouchPayload(packet);
  // Tick notices if the service has gone.
  SendMessage(inbox_.get(),
              Message::Of(message::Management{.port_id = port_id}, StoredPacket(packet).bytes()))
      .IgnoreError();
}

[[gnu::noinline]] void Member::RouteOtherwise(const Packet& packet) {
  const uint32_t qpn = ReadBth(packet).dest_qpn();
  if (qpn == wick::internal::cm::kManagementQpn) return PassManagement(0, packet);
  if (cable_ && qpn == 0) return cable_->management.Carry(cable_->attachment.index, packet);
  if (!cable_ && directory_.DestinationPort(packet) != 0) return;
  std::vector<uint32_t> reached;
  if (cable_) cable_->routes.Spread(packet, [&](uint32_t port_id) { reached.push_back(port_id); });
  const auto reaches = [&](const Seat& seat) {
    return !cable_ ||
           std::ranges::count(reached, wick::internal::PhysicalPortId(seat.port_id)) != 0;
  };
  for (uint32_t i = 0; i < directory_.seats_in_use; ++i) {
    const Seat& seat = directory_.seats[i];
    const MemberId id = seat.id;
    // A guest's own switch has shown the packet to all behind it.
    const bool wants = seat.is_uplink || (IsMulticast(packet) && seat.has_groups && reaches(seat));
    if (id == 0 || !wants || (id == id_ && seat.is_guest)) continue;
    if (!paths_ || paths_->Reaches(port_id_, seat.port_id)) SendTo(id, packet);
  }
}

WICK_INLINE uint32_t Member::SwitchFrame(const Packet& frame) {
  const auto is_cabled = [this](uint32_t port_id) { return directory_.HasPort(port_id); };
  return directory_.ethernet.Forward(port_id_, frame, is_cabled).value_or(0);
}

void Member::RouteFrame(const Packet& frame) { SendFrameTo(SwitchFrame(frame), frame); }

void Member::SendFrameTo(uint32_t port_id, const Packet& frame) {
  SendFrameIf(frame, [=](const Seat& seat) { return port_id == 0 || seat.port_id == port_id; });
}

template <class Predicate>
WICK_INLINE void Member::SendFrameIf(const Packet& frame, Predicate is_wanted) {
  if (frame.payload_size > PlainFrame::kMaxBytes) return;
  for (const Seat& seat : std::span(directory_.seats).first(directory_.seats_in_use)) {
    const MemberId id = seat.id;
    if (id == 0 || id == id_ || !(seat.takes_frames || seat.is_uplink) || !is_wanted(seat))
      continue;
    if (peers_->Send(id, frame, /*droppable=*/true) == Peers::Outcome::kDropped) {
      ++seat_.counters.discarded;
    }
  }
}

bool Member::HasOwnStack(uint32_t port_id) {
  const Station& station = directory_.StationOf(port_id);
  // Until a later port is used, its address may be that of any station outside.
  if (wick::internal::IndexOfPortId(port_id) != 0 && !station.was_used) return true;
  const MemberId owner = station.owners[0];
  return owner != 0 && directory_.SeatOf(owner).is_guest && directory_.SeatOf(owner).takes_frames;
}

bool Member::IsReceiverStopped(const Packet& packet) {
  const MemberId owner = OwnerOf(packet);
  if (!directory_.Has(owner)) return false;
  if (peers_->AwaitsRing(owner)) return true;
  return (peers_->HasUnread(owner) || peers_->IsHoldingBack(owner)) &&
         directory_.Now() - directory_.SeatOf(owner).heartbeat.load() > kStoppedAfter;
}

void Member::CountBadFrame(const Packet& as_sent) {
  if (const MemberId owner = OwnerOf(as_sent)) ++directory_.SeatOf(owner).bad_frames;
}

void Member::Drain() {
  peers_->Drain([this](MemberId seat) {
    if (adapter_ != nullptr) adapter_->ReleaseSenders(seat);
  });
}

void Member::ReadNews(absl::FunctionRef<void(const Packet&)> take) {
  news_read_ = seat_.news.load();
  SyncPort();
  ReadInbox();
  // If `take` does not return, its message stays the next.
  for (; CanPassOn(); for_adapter_.pop_front()) {
    const Message& news = for_adapter_.front();
    if (news.kind == message::Kind::kLastAcks) {
      RedeemLastAcks(news, take);
      continue;
    }
    SyncPort();
    VisitRecord(news.Tail<message::Management>(), [&](const Packet& packet) {
      Arrive(news.Body<message::Management>().sender, packet);
      take(packet);
    });
  }
  peers_->ForgetTheDead();
  peers_->Unpark();
}

// A message stays in the inbox until it has been dealt with, so that a shortage loses none.
void Member::ReadInbox() {
  while (!is_lost_) {
    absl::StatusOr<Message> news = ReceiveMessage(inbox_.get(), MSG_DONTWAIT | MSG_PEEK);
    if (absl::IsDeadlineExceeded(news.status()) || absl::IsResourceExhausted(news.status())) return;
    if (!news.ok()) {
      is_lost_ = true;
      return on_lost();
    }
    switch (news->kind) {
      case message::Kind::kRing:
        if (const absl::Status taken = TakeRing(*news); !taken.ok()) {
          if (!std::exchange(has_complained_of_ring_, true)) Complain(taken);
          if (absl::IsResourceExhausted(taken)) return;  // Until the next checkup.
        }
        break;
      case message::Kind::kManagement:
      case message::Kind::kLastAcks: for_adapter_.push_back(*std::move(news)); break;
      case message::Kind::kFaults: {
        const std::string faults = TextOf(news->Tail<message::Faults>());
        faults.empty() ? faults_.Clear()
                       : Impair(faults).IgnoreError();  // The service has checked them.
        break;
      }
      case message::Kind::kWhoHas: on_who_has(news->Body<message::WhoHas>()); break;
      case message::Kind::kInterface: on_interface_change(); break;
      case message::Kind::kCensus: on_census(*std::move(news)); break;
      default: break;
    }
    SkipMessage(inbox_.get());
  }
}

absl::Status Member::TakeRing(const Message& peeked) {
  const auto add = [this](const Message& offer) {
    if (!offer.fds.empty()) {
      return peers_->AddInlet(offer.Body<message::NewRing>().peer, offer.fds[0]);
    }
    return offer.has_lost_fds
               ? absl::ResourceExhaustedError("too many files are open to take a peer's ring")
               : absl::DataLossError("the fabric's service had no descriptor for a peer's ring");
  };
  if (!peeked.has_lost_fds) return add(peeked);
  return WithSpareDescriptor([&] {
    const absl::StatusOr<Message> offer = ReceiveMessage(inbox_.get(), MSG_DONTWAIT | MSG_PEEK);
    return offer.ok() ? add(*offer) : offer.status();
  });
}

bool Member::CanPassOn() const {
  return !for_adapter_.empty() && (adapter_ == nullptr || !adapter_->IsManagementQpFull() ||
                                   for_adapter_.size() > kMostWaitingForAdapter);
}

void Member::RedeemLastAcks(const Message& news, absl::FunctionRef<void(const Packet&)> take) {
  if (adapter_ == nullptr) return;
  const auto dead = news.Body<message::LastAcks>();
  // The answers that the dead member did send come before its promised ACKs.
  peers_->ReceiveRestOf(dead.member, [&](const Packet& packet) {
    Arrive(dead.member, packet);
    take(packet);
  });
  const auto is_to_the_dead = [this, &dead](const Packet& packet) {
    return DestinationNumber(packet) >> kLogBlockQps == dead.block &&
           PortIdOf(packet) == dead.port_id;
  };
  const Bytes promises = news.Tail<message::LastAcks>();
  for (size_t at = 0; at + sizeof(AckPromise) <= promises.size(); at += sizeof(AckPromise)) {
    adapter_->Redeem(fw::Load<AckPromise>(&promises[at]), is_to_the_dead);
  }
}

void Member::Tick(Time now) {
  seat_.heartbeat.store(now, std::memory_order_relaxed);
  if (wire_) {
    wire_->SetClock(now);
    wire_->ReleaseHeld();
  }
  if (CanPassOn()) ReadInboxSoon();
  if (now < next_checkup_) return;
  // A service that is killed announces nothing, so the inbox is read at each checkup too.
  next_checkup_ = now + kCheckupInterval;
  ReadInboxSoon();
  peers_->ParkTheIdle();
  PublishCounters();
}

void Member::SyncPort() {
  if (adapter_ == nullptr) return;
  const Station& station = physical_station();
  // A card that has gone and come back since the last look has still lost its state.
  while (removals_seen_ != station.removals) on_presence(++removals_seen_ % 2 == 0);
  uint32_t generations = station.cable.generation();
  adapter_->SyncPort();
  if (second_ != nullptr) {
    generations += directory_.StationOf(PartnerOf(port_id_)).cable.generation();
    second_->SyncPort();
  }
  if (std::exchange(cable_generations_, generations) != generations) on_interface_change();
}

void Member::PublishCounters() {
  SyncPort();
  if (adapter_ != nullptr) seat_.Publish(adapter_->counters());
  if (cable_) cable_->routes.PublishCounters();
  if (paths_) paths_->PublishCounters();
  if (second_ != nullptr) {
    const Adapter::Traffic second = second_->traffic();
    seat_.counters.second_sent = {second.packets_sent, second.octets_sent};
    seat_.counters.second_received = {second.packets_received, second.octets_received};
  }
  PublishTally(message::Tally::kViolations,
               violations_ - std::exchange(violations_told_, violations_));
  for (size_t i = 0; i < faults_.size(); ++i) {
    const uint64_t fired = faults_.times_fired(i);
    PublishTally(faults_.text(i), fired - std::exchange(firings_told_[i], fired));
  }
}

void Member::Capture(Bytes frame) const {
  TEMP_FAILURE_RETRY(send(capture_.get(), frame.data(), frame.size(), MSG_NOSIGNAL));
}

// A packet is not captured on arrival if its sender writes to the same capture.
void Member::CaptureArrival(MemberId sender, const Packet& packet) const {
  if (sender == 0 || directory_.SeatOf(sender).capture != seat_.capture) {
    Capture(ToFrame(packet));
  }
}

void Member::AddNeighbour(uint32_t address, const Mac& mac) {
  auto* known = std::ranges::find_if(
      seat_.neighbours, [&](const Seat::Neighbour& each) { return each.address == address; });
  if (known == seat_.neighbours.end()) {
    known = &seat_.neighbours[next_neighbour_++ % seat_.neighbours.size()];
  }
  known->mac = mac;
  known->address = address;
}

bool Member::FindPort(uint32_t port_id) const {
  if (!directory_.HasPort(port_id)) return false;
  const Station& station = directory_.StationOf(port_id);
  for (int look = 0; look < 200 && !station.was_used; ++look) std::this_thread::sleep_for(5ms);
  return station.was_used;
}

std::optional<Mac> Member::FindNeighbour(uint32_t address) const {
  constexpr int kLooks = 400, kLooksPerRequest = 100;
  for (int look = 0; look < kLooks; ++look) {
    bool has_uplink = false;
    for (const Seat& seat : std::span(directory_.seats).first(directory_.seats_in_use)) {
      if (seat.id == 0 || !seat.is_uplink) continue;
      has_uplink = true;
      for (const Seat::Neighbour& each : seat.neighbours) {
        if (each.address == address) return each.mac;
      }
    }
    if (!has_uplink) break;
    if (look % kLooksPerRequest == 0) {
      SendMessage(inbox_.get(), Message::Of(message::WhoHas{port_id_, address})).IgnoreError();
    }
    std::this_thread::sleep_for(5ms);
  }
  return std::nullopt;
}

}  // namespace wick::emu::internal
