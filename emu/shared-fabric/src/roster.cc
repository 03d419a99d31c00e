#include "roster.h"

#include <fcntl.h>

#include <fstream>

#include "absl/strings/str_format.h"
#include "wick/status_macros.h"

namespace wick::emu::internal {
namespace {

bool IsGuest(message::Role role) {
  return role == message::Role::kGuest || role == message::Role::kGuestWithUplink;
}

off_t SeatOffset(uint32_t index) {
  return static_cast<off_t>(offsetof(Directory, seats) + index * sizeof(Seat));
}

}  // namespace

absl::StatusOr<std::unique_ptr<Roster>> Roster::Create(LinkType link) {
  WICK_ASSIGN_OR_RETURN(UniqueFd memory, wick::internal::MakeMemoryFile(
                                             "wick-fabric", sizeof(Directory), SeatOffset(0)));
  WICK_ASSIGN_OR_RETURN(auto mapping,
                        wick::internal::Mapping::Shared(memory.get(), 0, sizeof(Directory),
                                                        "the fabric's shared memory"));
  std::unique_ptr<Roster> roster(new Roster(std::move(memory), std::move(mapping)));
  roster->directory_.link = link;
  roster->directory_.started = std::chrono::steady_clock::now();
  return roster;
}

absl::StatusOr<uint32_t> Roster::FindBlock(const message::Join& request) {
  const uint32_t node = request.node;
  for (const auto& [order, other] : entries_) {
    if (other.id == 0 || other.joined.node != node) continue;
    if (!IsGuest(other.joined.role) && !IsGuest(request.role)) break;
    return absl::AlreadyExistsError(absl::StrFormat(
        "node %d is in use by %s (process %d), and a guest needs a node to itself; choose "
        "another with --node",
        node, IsGuest(other.joined.role) ? "a guest" : "a program", other.pid));
  }
  for (uint32_t tries = 0; tries < kBlocks; ++tries) {
    const uint32_t block = next_block_[node]++ % kBlocks;
    if (directory_.owners[node][block] == 0) return block;
  }
  return absl::ResourceExhaustedError(
      absl::StrFormat("node %d has its %d processes already", node, kBlocks));
}

absl::Status Roster::TakeSeat(Entry& entry, uint32_t capture) {
  if (directory_.members == kMaxMembers) {
    return absl::ResourceExhaustedError(
        absl::StrFormat("the fabric has its %d open adapters already", kMaxMembers));
  }
  WICK_ASSIGN_OR_RETURN(entry.block, FindBlock(entry.joined));
  const auto is_taken = [&](uint32_t index) {
    return index < directory_.seats_in_use && directory_.seats[index].id != 0;
  };
  while (is_taken(next_seat_ % kMaxMembers)) ++next_seat_;
  const uint32_t index = next_seat_++ % kMaxMembers;
  if (fallocate(memory_.get(), FALLOC_FL_PUNCH_HOLE | FALLOC_FL_KEEP_SIZE, SeatOffset(index),
                sizeof(Seat)) != 0 ||
      fallocate(memory_.get(), 0, SeatOffset(index), sizeof(Seat)) != 0) {
    return absl::ErrnoToStatus(errno, "cannot get shared memory for another process");
  }
  entry.id = static_cast<MemberId>((joins_ % (UINT32_MAX / kMaxMembers) + 1) * kMaxMembers + index);
  Seat& seat = directory_.seats[index];
  seat.capture = capture;
  seat.has_groups = seat.is_guest = IsGuest(entry.joined.role);
  seat.is_uplink = entry.joined.role == message::Role::kGuestWithUplink;
  seat.id = entry.id;
  directory_.seats_in_use = std::max(directory_.seats_in_use.load(), index + 1);
  ++directory_.members;
  auto& owners = directory_.owners[entry.joined.node];
  for (uint32_t block = 0; block < kBlocks; ++block) {
    if (seat.is_guest || block == entry.block) owners[block] = entry.id;
  }
  return absl::OkStatus();
}

absl::StatusOr<Roster::Entry*> Roster::Add(const message::Join& request, uint32_t pid,
                                           uint32_t capture) {
  if (request.node == 0 || request.node > kSharedNodes) {
    return absl::InvalidArgumentError(absl::StrFormat(
        "there is no node %d; the fabric's nodes go from 1 to %d", request.node, kSharedNodes));
  }
  Entry entry{.joined = request, .pid = pid};
  if (request.role != message::Role::kOnOwnAdapter) WICK_RETURN_IF_ERROR(TakeSeat(entry, capture));
  const bool is_known = std::ranges::any_of(entries_, [&](const auto& other) {
    return other.second.pid == pid && other.second.joined.run == request.run;
  });
  nodes_used.set(request.node);
  directory_.was_used[request.node] = true;
  if (!is_known) ++processes_of_run_[request.run];
  return &(entries_[joins_++] = entry);
}

void Roster::Remove(const Entry& entry) {
  const Totals totals = TotalsOf(entry);
  left_node_[entry.joined.node] += totals;
  left_run_[entry.joined.run] += totals;
  if (entry.id != 0) {
    for (auto& owner : directory_.owners[entry.joined.node]) {
      if (owner == entry.id) owner = 0;
    }
    directory_.PollerOf(entry.id).state = Poller::kBusy;
    directory_.SeatOf(entry.id).id = 0;
    --directory_.members;
  }
  std::erase_if(entries_, [&](const auto& each) { return &each.second == &entry; });
  for (const auto& [order, other] : entries_) {
    if (other.id != 0) directory_.SeatOf(other.id).Announce();
  }
}

Totals Roster::TotalsOf(const Entry& entry) const {
  if (entry.id == 0) return entry.reported;
  const Seat& seat = directory_.SeatOf(entry.id);
  Totals totals = {seat.counters, {}, seat.page_faults, seat.page_faults_resumed};
  totals.link.bad_frames = seat.bad_frames;
  for (const QueueCounters& set : seat.counter_sets) totals += {.queues = set};
  return totals;
}

message::Count::Reply Roster::Count(const message::Count& request) const {
  const auto value = [](const auto& map, uint32_t key) {
    const auto found = map.find(key);
    return found != map.end() ? found->second : decltype(found->second){};
  };
  const bool by_node = request.node != 0;
  message::Count::Reply reply = {
      by_node ? value(left_node_, request.node) : value(left_run_, request.run),
      by_node ? 0 : value(processes_of_run_, request.run)};
  for (const auto& [order, entry] : entries_) {
    if (by_node ? entry.joined.node == request.node : entry.joined.run == request.run) {
      reply.totals += TotalsOf(entry);
    }
  }
  return reply;
}

std::vector<message::MemberInfo> Roster::Members() const {
  std::vector<message::MemberInfo> members;
  for (const auto& [order, entry] : entries_) {
    const uint32_t qps = entry.id != 0 ? directory_.SeatOf(entry.id).qps.load() : 0;
    const uint16_t port = entry.listening.empty() ? 0 : *entry.listening.begin();
    message::MemberInfo& info = members.emplace_back(message::MemberInfo{
        entry.joined.node, entry.pid, qps, IsGuest(entry.joined.role), port, {}});
    std::ifstream(absl::StrFormat("/proc/%d/comm", entry.pid))
        .getline(info.name, sizeof(info.name));
  }
  return members;
}

}  // namespace wick::emu::internal
