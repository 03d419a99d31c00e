#include "service.h"

#include <fcntl.h>
#include <poll.h>
#include <sys/socket.h>

#include <thread>

#include "absl/strings/str_format.h"
#include "wick/internal/os/sockets.h"
#include "wick/status_macros.h"

namespace wick::emu::internal {
namespace {

using message::Kind;

// Beyond this, its peers' management packets for a member that does not read are dropped. The
// service's own are not, since nobody would send those again.
constexpr size_t kMaxUndelivered = 8192;

template <class T>
Message Done(const T& reply, Bytes tail = {}) {
  return Message::Of(Kind::kDone, reply, tail);
}

UniqueFd Duplicate(const UniqueFd& fd) { return UniqueFd(fcntl(fd.get(), F_DUPFD_CLOEXEC, 0)); }

short EventsNow(const UniqueFd& fd) {
  pollfd polled = {fd.get(), POLLIN, 0};
  poll(&polled, 1, 0);
  return polled.revents;
}

}  // namespace

FabricService::FabricService(UniqueFd listener, const Options& options, Retire retire)
    : listener_(std::move(listener)), retire_(std::move(retire)), runs_{{0, {}}} {
  built_ = Build(options);
}

absl::Status FabricService::Build(const Options& options) {
  const bool is_ethernet = options.link == LinkType::kRoce;
  uint32_t nodes = wick::internal::kSharedNodes;
  std::optional<Topology> topology;
  if (!is_ethernet || !options.topology.empty()) {
    const std::string one_switch = absl::StrFormat("star:%d", nodes);
    WICK_ASSIGN_OR_RETURN(topology,
                          Topology::Load(options.topology.empty() ? one_switch : options.topology));
    hosts_ = topology->Hosts();
    nodes = std::ranges::count_if(topology->nodes, &Topology::Node::is_adapter);
  }
  WICK_ASSIGN_OR_RETURN(roster_, Roster::Create(options.link, nodes));
  directory().network = options.ethernet;
  agent_.emplace(
      directory(),
      [this](MemberId to, MemberId from, const Packet& packet) {
        Post(to, Message::Of(message::Management{from}, StoredPacket(packet).bytes()));
      },
      [this](const Packet& packet) { CarryManagement(0, 0, packet); });
  if (topology) {
    WICK_ASSIGN_OR_RETURN(subnet_, SubnetService::Create(*topology, options.has_manager,
                                                         options.lmc, directory(), *agent_));
    if (is_ethernet) paths_.emplace(subnet_->subnet(), directory());
  }
  cabling_.emplace(directory(), subnet_.get());
  return absl::OkStatus();
}

// `port_id` is the sender's, or zero for the port agent's own.
void FabricService::CarryManagement(MemberId from, uint32_t port_id, const Packet& packet) {
  if (directory().link == LinkType::kInfiniBand) return subnet_->Carry(from, port_id, packet);
  const uint32_t to = directory().DestinationPort(packet);
  // A member has taken its own packets across the topology already.
  if (paths_ && port_id == 0 && to != 0) {
    const uint32_t source = wick::internal::PortIdOfMac(SourceMac(packet));
    if (directory().HasPort(source) && !paths_->Reaches(source, to)) return;
  }
  agent_->Carry(from, to, packet);
}

FabricService::~FabricService() = default;

void FabricService::Run() {
  while (!StopIfUnused()) {
    WaitAndServe();
    DropTheDeparted();
  }
}

void FabricService::WaitAndServe() {
  std::vector<pollfd> polled = {{listener_.get(), POLLIN, 0}};
  for (const User& user : users_) {
    const short wanted = user.undelivered.empty() ? POLLIN : POLLIN | POLLOUT;
    polled.insert(polled.end(), {{user.socket.get(), POLLIN, 0}, {user.inbox.get(), wanted, 0}});
  }
  std::vector<Capture*> captures;
  for (const auto& [number, run] : runs_) {
    if (run.capture && std::ranges::count(captures, run.capture.get()) == 0) {
      captures.push_back(run.capture.get());
      polled.push_back({run.capture->ours.get(), POLLIN, 0});
    }
  }
  if (poll(polled.data(), polled.size(), -1) <= 0) return;
  for (Capture* capture : captures) WriteFrames(*capture);
  const pollfd* next = &polled[1];
  for (User& user : users_) {
    if (next[1].revents != 0) {
      ReadInbox(user);
      Deliver(user);
    }
    if (next[0].revents != 0 && !user.has_left && !is_stopped_) ServeRequest(user);
    next += 2;
  }
  if (polled[0].revents != 0) Accept();
}

void FabricService::Accept() {
  User user;
  user.socket = UniqueFd(accept4(listener_.get(), nullptr, nullptr, SOCK_CLOEXEC | SOCK_NONBLOCK));
  if (!user.socket.valid() && errno == EMFILE) {
    // Out of descriptors. Only a user who leaves can make room, so with no users the service stops.
    is_stopped_ = users_.empty() && retire_([] { return true; });
    std::this_thread::sleep_for(std::chrono::milliseconds(10));
  }
  if (user.socket.valid() && IsSameUser(user.socket.get(), user.pid)) {
    users_.push_back(std::move(user));
  }
}

void FabricService::DropTheDeparted() {
  for (User& user : users_) {
    if (user.has_left && user.entry != nullptr) Unseat(user);
  }
  if (users_.remove_if([](const User& user) { return user.has_left; }) != 0) ForgetEndedRuns();
}

void FabricService::ForgetEndedRuns() {
  std::set<uint32_t> in_use = {0};
  for (const User& user : users_) {
    in_use.insert(user.run);
    if (user.entry != nullptr) in_use.insert(user.entry->joined.run);
  }
  std::erase_if(runs_, [&](const auto& run) {
    if (in_use.contains(run.first)) return false;
    if (run.second.capture) WriteFrames(*run.second.capture);
    roster_->ForgetRun(run.first);
    faults_.ForgetRun(run.first);
    return true;
  });
}

bool FabricService::StopIfUnused() {
  const auto is_unused = [this] { return std::ranges::all_of(users_, &User::has_left); };
  if (!is_stopped_ && !persists_ && is_unused()) {
    is_stopped_ = retire_([this] { return EventsNow(listener_) == 0; });
  }
  return is_stopped_;
}

void FabricService::ServeRequest(User& user) {
  const absl::StatusOr<Message> request = ReceiveMessage(user.socket.get());
  if (absl::IsDeadlineExceeded(request.status())) return;
  absl::StatusOr<Message> reply = request.ok() ? Answer(user, *request) : request.status();
  if (!reply.ok()) {
    const absl::Status& refusal = reply.status();
    reply = Message::Of(Kind::kRefusal, refusal.code(), TextBytes(std::string(refusal.message())));
  }
  if (!SendMessage(user.socket.get(), *reply).ok() || !request.ok()) user.has_left = true;
}

absl::StatusOr<Message> FabricService::Answer(User& user, const Message& request) {
  WICK_RETURN_IF_ERROR(built_);
  Roster& roster = *roster_;
  // Users who have exited are removed first, so that the answer does not count them.
  for (User& other : users_) {
    if (&other == &user || (EventsNow(other.socket) & POLLHUP) == 0) continue;
    other.has_left = true;
    if (other.entry != nullptr) Unseat(other);
  }
  switch (request.kind) {
    case Kind::kDescribe: {
      const std::vector<message::MemberInfo> members = roster.Members();
      const bool has_outsiders = std::ranges::any_of(
          users_, [](const User& each) { return each.pid == 0 && !each.has_left; });
      return Done(
          message::Describe::Reply{directory().link, directory().network.has_router, persists_,
                                   static_cast<uint32_t>(getpid()), has_outsiders},
          {reinterpret_cast<const uint8_t*>(members.data()),
           members.size() * sizeof(message::MemberInfo)});
    }
    case Kind::kFindNode: return FindNode(request.Body<message::FindNode>().node);
    case Kind::kBeginRun: return BeginRun(user, request);
    case Kind::kJoin: return Join(user, request.Body<message::Join>());
    case Kind::kCount: return Done(roster.Count(request.Body<message::Count>()));
    case Kind::kMapSubnet: {
      Message reply = Done(message::MapSubnet::Reply{subnet_ != nullptr});
      if (subnet_) reply.fds.push_back(Duplicate(subnet_->subnet().memory));
      return reply;
    }
    case Kind::kMapDirectory: {
      Message reply = Done(message::Done{});
      reply.fds.push_back(Duplicate(roster.memory()));
      return reply;
    }
    case Kind::kChangeCable:
      WICK_RETURN_IF_ERROR(cabling_->ChangeCable(TextOf(request.Tail<message::ChangeCable>()),
                                                 request.Body<message::ChangeCable>()));
      return Done(message::Done{});
    case Kind::kMoveCard:
      WICK_RETURN_IF_ERROR(cabling_->MoveCard(request.Body<message::MoveCard>()));
      return Done(message::Done{});
    case Kind::kFaults: return GiveFaults(TextOf(request.Tail<message::Faults>()));
    case Kind::kInterface: return ChangeInterface(request.Body<message::Interface>());
    case Kind::kCensus: return StartCensus(request);
    case Kind::kReadTallies:
      for (User& each : users_) ReadInbox(each);
      return Done(message::Done{},
                  TextBytes(faults_.Tallies(request.Body<message::ReadTallies>().run)));
    case Kind::kLeave: return Leave(user);
    case Kind::kDown: is_stopped_ = retire_([] { return true; }); return Leave(user);
    default: break;
  }
  if (user.entry == nullptr) return absl::FailedPreconditionError("that needs a member");
  const uint32_t port_id = user.entry->joined.port_id;
  if (request.kind == Kind::kClaim) {
    const uint64_t service = request.Body<message::Claim>().service;
    return Done(message::Claim::Reply{agent_->Claim(user.entry->id, port_id, service)});
  }
  if (request.kind == Kind::kRelease) {
    // The messages that it sent from that port are read before the port is freed.
    ReadInbox(user);
    const uint64_t service = request.Body<message::Release>().service;
    agent_->Release(user.entry->id, port_id, service);
    user.entry->listening.erase(service);
  } else if (request.kind == Kind::kListen) {
    user.entry->listening.insert(request.Body<message::Listen>().service);
  } else if (request.kind == Kind::kReport) {
    user.entry->reported = request.Body<message::Report>().totals;
  } else {
    return absl::UnimplementedError("the service does not know that request");
  }
  return Done(message::Done{});
}

absl::StatusOr<Message> FabricService::FindNode(uint32_t node) const {
  if (node == 0) node = hosts_.empty() ? 1 : hosts_[0];
  WICK_RETURN_IF_ERROR(directory().CheckPort(node));
  const bool is_aggregation_node =
      subnet_ && subnet_->subnet().CablesOf(node) != 0 && !std::ranges::binary_search(hosts_, node);
  return Done(message::FindNode::Reply{node, is_aggregation_node});
}

absl::StatusOr<Message> FabricService::BeginRun(User& user, const Message& request) {
  const auto wanted = request.Body<message::BeginRun>();
  const std::string text = TextOf(request.Tail<message::BeginRun>());
  const size_t zero = std::min(text.find('\0'), text.size());
  const std::string faults = text.substr(0, zero);
  const std::string path = text.substr(std::min(zero + 1, text.size()));
  const uint32_t number = ++last_run_;
  RunOptions run = runs_[0];
  if (!faults.empty()) run = {wanted.seed, faults, run.capture};
  // Two writers would spoil one file.
  const auto sharer = std::ranges::find_if(runs_, [&](const auto& other) {
    return other.second.capture && other.second.capture->path == path;
  });
  if (sharer != runs_.end()) {
    run.capture = sharer->second.capture;
  } else if (!path.empty()) {
    WICK_ASSIGN_OR_RETURN(auto writer, CaptureWriter::Create(path, directory().link));
    WICK_ASSIGN_OR_RETURN(auto ends, wick::internal::MakeSocketPair(SOCK_SEQPACKET));
    run.capture = std::make_shared<Capture>(
        Capture{number, std::move(writer), std::move(ends.first), std::move(ends.second), path});
  }
  if (wanted.persists != 0) {
    persists_ = true;
    runs_[0] = run;
  }
  runs_[number] = std::move(run);
  user.run = number;
  return Done(message::BeginRun::Reply{number});
}

absl::StatusOr<Message> FabricService::Join(User& user, const message::Join& request) {
  if (user.entry != nullptr) return absl::FailedPreconditionError("it has joined already");
  if (request.run > last_run_) {
    return absl::NotFoundError("the fabric has been restarted since this run began");
  }
  WICK_RETURN_IF_ERROR(directory().CheckPort(request.port_id));
  if (subnet_ && request.role != message::Role::kOnOwnAdapter)
    WICK_RETURN_IF_ERROR(subnet_->subnet().CheckPort(request.port_id));
  cabling_->FollowWiring(request.port_id);
  // A child may outlive its run.
  const RunOptions& run = runs_.try_emplace(request.run, runs_[0]).first->second;
  WICK_ASSIGN_OR_RETURN(auto inbox, wick::internal::MakeSocketPair(SOCK_SEQPACKET));
  WICK_ASSIGN_OR_RETURN(user.ack_promises,
                        wick::internal::MakeMemoryFile("wick-acks", sizeof(AckPromises)));
  WICK_ASSIGN_OR_RETURN(user.entry,
                        roster_->Add(request, user.pid, run.capture ? run.capture->number : 0));
  user.inbox = std::move(inbox.first);
  // A guest has its own network devices, so what a run has left set on them must not hold it down.
  if (directory().SeatOf(user.entry->id).is_guest && user.entry->id != 0) {
    Station& station = directory().StationOf(request.port_id);
    station.interface = station.bond_interface = InterfaceSettings{};
    cabling_->FollowInterfaces(request.port_id);
  }
  const Roster::Entry& entry = *user.entry;
  Message reply = Done(message::Join::Reply{entry.id, entry.block, run.seed + entry.id},
                       TextBytes(faults_.FaultsFor(run.faults)));
  reply.fds.push_back(Duplicate(roster_->memory()));
  reply.fds.push_back(std::move(inbox.second));
  reply.fds.push_back(Duplicate(user.ack_promises));
  if (run.capture) reply.fds.push_back(Duplicate(run.capture->theirs));
  return reply;
}

absl::StatusOr<Message> FabricService::Leave(User& user) {
  user.has_left = true;
  absl::Status written;
  RunOptions& run = runs_[user.run];
  if (run.capture) {
    WriteFrames(*run.capture);
    written = run.capture->writer->Flush();
    // Frames of a child that has outlived the run are not captured.
    if (run.capture != runs_[0].capture) run.capture.reset();
  }
  const bool was_last = StopIfUnused();
  return Done(message::Leave::Reply{was_last}, TextBytes(std::string(written.message())));
}

absl::StatusOr<Message> FabricService::GiveFaults(const std::string& spec) {
  WICK_RETURN_IF_ERROR(faults_.Give(spec));
  for (auto& [number, run] : runs_) {
    if (spec.empty()) run.faults.clear();
  }
  for (const User& user : users_) {
    if (user.entry != nullptr && user.entry->id != 0)
      Post(user.entry->id, Message::Of(message::Faults{}, TextBytes(spec)));
  }
  return Done(message::Done{});
}

std::vector<const Roster::Entry*> FabricService::ProcessesOf(uint32_t port_id) const {
  std::vector<const Roster::Entry*> found;
  for (const User& user : users_) {
    if (user.entry != nullptr && user.entry->joined.port_id == port_id &&
        user.entry->joined.role == message::Role::kProcess) {
      found.push_back(user.entry);
    }
  }
  return found;
}

absl::StatusOr<Message> FabricService::ChangeInterface(const message::Interface& change) {
  WICK_RETURN_IF_ERROR(directory().CheckPort(change.port_id));
  cabling_->FollowWiring(change.port_id);
  Station& station = directory().StationOf(change.port_id);
  station.was_used = true;
  std::atomic<InterfaceSettings>& shared =
      change.is_bond ? station.bond_interface : station.interface;
  const InterfaceSettings before = shared;
  const InterfaceSettings after = {change.mtu.value_or(before.mtu),
                                   change.is_down.value_or(before.is_down),
                                   change.is_promiscuous.value_or(before.is_promiscuous),
                                   change.takes_all_multicast.value_or(before.takes_all_multicast)};
  if (after != before) {
    shared = after;
    cabling_->FollowInterfaces(change.port_id);
    for (const Roster::Entry* each : ProcessesOf(change.port_id))
      Post(each->id, Message::Of(change));
  }
  return Done(after);
}

absl::StatusOr<Message> FabricService::StartCensus(const Message& request) {
  if (request.fds.empty()) return absl::ResourceExhaustedError("the service has too many files");
  const uint32_t port_id = request.Body<message::Census>().port_id;
  std::vector<uint32_t> asked;
  for (const Roster::Entry* each : ProcessesOf(port_id)) {
    Message question = Message::Of(message::Census{port_id, each->pid});
    question.fds.push_back(Duplicate(request.fds[0]));
    Post(each->id, std::move(question));
    asked.push_back(each->pid);
  }
  return Done(message::Done{},
              {reinterpret_cast<const uint8_t*>(asked.data()), asked.size() * sizeof(uint32_t)});
}

void FabricService::Unseat(User& user) {
  ReadInbox(user);
  const MemberId id = user.entry->id;
  if (subnet_ && id != 0) subnet_->CleanUpAfter(id, user.entry->joined.port_id);
  // Its ACKs go out before its peers hear of the disconnection, and flush what is not acknowledged.
  if (id != 0) PassOnLastAcks(user);
  roster_->Remove(*std::exchange(user.entry, nullptr));
  agent_->CleanUpAfter(id);
}

void FabricService::PassOnLastAcks(const User& dead) {
  const message::LastAcks news = {dead.entry->id, dead.entry->joined.port_id, dead.entry->block};
  const int file = dead.ack_promises.get();
  // Each piece fits one message. Most of the file is a hole, which is passed over.
  std::array<AckPromise, 1024> piece;
  for (off_t at = 0; (at = lseek(file, at, SEEK_DATA)) >= 0; at += sizeof(piece)) {
    piece = {};
    if (pread(file, piece.data(), sizeof(piece), at) < 0) return;
    const auto is_none = [](AckPromise each) { return each.word == 0; };
    const size_t count = std::remove_if(piece.begin(), piece.end(), is_none) - piece.begin();
    const Bytes tail = fw::AsBytes(piece).first(count * sizeof(AckPromise));
    for (const User& user : users_) {
      if (tail.empty() || user.has_left || user.entry == nullptr || user.entry->id == 0) continue;
      Post(user.entry->id, Message::Of(news, tail));
    }
  }
}

void FabricService::ReadInbox(User& user) {
  while (user.entry != nullptr && user.inbox.valid()) {
    absl::StatusOr<Message> sent = ReceiveMessage(user.inbox.get(), MSG_DONTWAIT);
    if (!sent.ok()) {
      if (!absl::IsDeadlineExceeded(sent.status())) user.inbox = {};
      return;
    }
    const MemberId from = user.entry->id;
    if (sent->kind == Kind::kManagement) {
      StoredPacket(sent->Tail<message::Management>()).Visit([&](const Packet& packet) {
        const uint32_t to = sent->Body<message::Management>().port_id;
        if (to == 0) CarryManagement(from, user.entry->joined.port_id, packet);
        if (directory().HasPort(to)) agent_->Carry(from, to, packet);
      });
    } else if (sent->kind == Kind::kRing) {
      Message passed = Message::Of(message::NewRing{from});
      passed.fds = std::move(sent->fds);
      Post(sent->Body<message::NewRing>().peer, std::move(passed));
    } else if (sent->kind == Kind::kTally) {
      faults_.Add(user.entry->joined.run, TextOf(sent->Tail<message::Tally>()),
                  sent->Body<message::Tally>().more);
    } else if (sent->kind == Kind::kWhoHas) {
      for (const User& other : users_) {
        if (other.entry != nullptr && other.entry->joined.role == message::Role::kGuestWithUplink) {
          Post(other.entry->id, Message::Of(sent->Body<message::WhoHas>()));
        }
      }
    }
  }
}

void FabricService::Post(MemberId to, Message message) {
  for (User& user : users_) {
    if (user.entry == nullptr || user.entry->id != to) continue;
    if (message.kind == Kind::kManagement && message.Body<message::Management>().sender != 0 &&
        user.undelivered.size() >= kMaxUndelivered) {
      return;
    }
    user.undelivered.push_back(std::move(message));
    return Deliver(user);
  }
}

void FabricService::Deliver(User& user) {
  if (user.undelivered.empty() || user.entry == nullptr) return;
  for (; !user.undelivered.empty(); user.undelivered.pop_front()) {
    const absl::Status sent = SendMessage(user.inbox.get(), user.undelivered.front(), MSG_DONTWAIT);
    if (!sent.ok() && !absl::IsUnavailable(sent) && user.inbox.valid()) break;
  }
  directory().SeatOf(user.entry->id).Announce();
}

void FabricService::WriteFrames(Capture& capture) {
  // More than a socket holds, and few enough to let other users in.
  constexpr int kMaxFrames = 1024;
  uint8_t frame[PlainFrame::kMaxBytes];
  int count = 0;
  for (; count < kMaxFrames; ++count) {
    const ssize_t size = recv(capture.ours.get(), frame, sizeof(frame), MSG_DONTWAIT);
    if (size <= 0) break;
    capture.writer->Write(std::chrono::system_clock::now().time_since_epoch(),
                          {frame, static_cast<size_t>(size)});
  }
  // A failure is remembered, and told when the run leaves.
  if (count != 0) capture.writer->Flush().IgnoreError();
}

}  // namespace wick::emu::internal
