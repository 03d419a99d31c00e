#include "roster.h"

#include <fcntl.h>

#include <fstream>

#include "absl/strings/str_format.h"
#include "whole_file.h"
#include "wick/internal/adapter/card.h"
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

absl::StatusOr<std::unique_ptr<Roster>> Roster::Create(LinkType link, uint32_t nodes) {
  WICK_ASSIGN_OR_RETURN(
      UniqueFd memory,
      wick::internal::MakeMemoryFile("wick-fabric", Directory::BytesFor(nodes), SeatOffset(0)));
  WICK_ASSIGN_OR_RETURN(auto mapping, MapWholeFile(memory));
  std::unique_ptr<Roster> roster(new Roster(std::move(memory), std::move(mapping)));
  roster->directory_.link = link;
  roster->directory_.nodes = nodes;
  roster->directory_.started = std::chrono::steady_clock::now();
  return roster;
}

absl::StatusOr<uint32_t> Roster::FindBlock(const message::Join& request) {
  const uint32_t port_id = request.port_id, node = wick::internal::NodeOfPortId(port_id);
  if (directory_.StationOf(wick::internal::PhysicalPortId(port_id)).is_removed()) {
    return absl::NotFoundError(
        absl::StrFormat("node %d's card has been removed; 'wick fabric card' puts it back", node));
  }
  for (const auto& [order, other] : entries_) {
    if (other.id == 0 || other.joined.port_id != port_id) continue;
    if (!IsGuest(other.joined.role) && !IsGuest(request.role)) break;
    const bool is_virtual = wick::internal::IsVirtualPortId(port_id);
    return absl::AlreadyExistsError(absl::StrFormat(
        "%snode %d is in use by %s (process %d), and a guest needs a %s to itself; choose "
        "another with %s",
        is_virtual ? "that virtual function of " : "", node,
        IsGuest(other.joined.role) ? "a guest" : "a program", other.pid,
        is_virtual ? "function" : "node", is_virtual ? "--vf" : "--node"));
  }
  for (uint32_t tries = 0; tries < kBlocks; ++tries) {
    const uint32_t block = next_block_[port_id]++ % kBlocks;
    if (directory_.StationOf(port_id).owners[block] == 0) return block;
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
  seat.port_id = entry.joined.port_id;
  seat.has_groups = seat.is_guest = IsGuest(entry.joined.role);
  seat.is_uplink = entry.joined.role == message::Role::kGuestWithUplink;
  seat.id = entry.id;
  directory_.seats_in_use = std::max(directory_.seats_in_use.load(), index + 1);
  ++directory_.members;
  auto& owners = directory_.StationOf(entry.joined.port_id).owners;
  for (uint32_t block = 0; block < kBlocks; ++block) {
    if (seat.is_guest || block == entry.block) owners[block] = entry.id;
  }
  return absl::OkStatus();
}

absl::StatusOr<Roster::Entry*> Roster::Add(const message::Join& request, uint32_t pid,
                                           uint32_t capture) {
  Entry entry{.joined = request, .pid = pid};
  if (request.role != message::Role::kOnOwnAdapter) WICK_RETURN_IF_ERROR(TakeSeat(entry, capture));
  const bool is_known = std::ranges::any_of(entries_, [&](const auto& other) {
    return other.second.pid == pid && other.second.joined.run == request.run;
  });
  directory_.NoteJoined(wick::internal::NodeOfPortId(request.port_id));
  for (const uint32_t each : {request.port_id, wick::internal::PhysicalPortId(request.port_id)}) {
    directory_.StationOf(each).was_used = true;
  }
  if (!is_known) ++processes_of_run_[request.run];
  return &(entries_[joins_++] = entry);
}

void Roster::Remove(const Entry& entry) {
  const Totals totals = TotalsOf(entry);
  left_port_[entry.joined.port_id] += totals;
  left_run_[entry.joined.run] += totals;
  if (entry.id != 0) {
    for (auto& owner : directory_.StationOf(entry.joined.port_id).owners) {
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
  Totals totals = {seat.counters, {}, seat.page_faults, seat.page_faults_resumed, seat.tag_matches};
  totals.link.bad_frames = seat.bad_frames;
  totals.congestion = seat.congestion;
  for (const QueueCounters& set : seat.counter_sets) totals += {.queues = set};
  return totals;
}

Totals Roster::CountCable(uint32_t port_id) const {
  Totals totals = Count({port_id, 0}).totals;
  LinkCounters& link = totals.link;
  link.sent[0] -= link.second_sent;
  link.received[0] -= link.second_received;
  const LinkCounters partner = Count({PartnerOf(port_id), 0}).totals.link;
  totals += {.link = {.sent = {partner.second_sent}, .received = {partner.second_received}}};
  if (wick::internal::IndexOfPortId(port_id) >= Card::kMaxPorts) return totals;
  for (uint32_t i = 0; i < wick::internal::kMaxVirtualFunctions; ++i) {
    totals += Count({wick::internal::VirtualPortId(port_id, i), 0}).totals;
  }
  return totals;
}

message::Count::Reply Roster::Count(const message::Count& request) const {
  if (request.is_of_cable) return {CountCable(request.port_id), 0};
  const auto value = [](const auto& map, uint32_t key) {
    const auto found = map.find(key);
    return found != map.end() ? found->second : decltype(found->second){};
  };
  const bool by_port = request.port_id != 0;
  message::Count::Reply reply = {
      by_port ? value(left_port_, request.port_id) : value(left_run_, request.run),
      by_port ? 0 : value(processes_of_run_, request.run)};
  for (const auto& [order, entry] : entries_) {
    if (by_port ? entry.joined.port_id == request.port_id : entry.joined.run == request.run) {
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
        entry.joined.port_id, entry.pid, qps, IsGuest(entry.joined.role), port, {}});
    std::ifstream(absl::StrFormat("/proc/%d/comm", entry.pid))
        .getline(info.name, sizeof(info.name));
  }
  return members;
}

}  // namespace wick::emu::internal
