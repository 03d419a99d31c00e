#include "wick/internal/shared_fabric/peers.h"

#include <sys/mman.h>

#include "spare_descriptor.h"
#include "wick/status_macros.h"

namespace wick::emu::internal {
namespace {

constexpr size_t kSpaceBytes = size_t{2} * kMaxMembers * Ring::kBytes;
// What the rings of a whole fabric may grow to. A container has 64 MiB of shared memory.
constexpr uint32_t kFabricRingBytes = 40 << 20;
constexpr size_t kMaxWaitingDatagrams = 4096;

// Unused space reads as an empty ring, so that a thread may poll one that is being dropped.
void* MapVacant(void* at, size_t size) {
  void* mapped =
      mmap(at, size, PROT_READ,
           MAP_PRIVATE | MAP_ANONYMOUS | MAP_NORESERVE | (at != nullptr ? MAP_FIXED : 0), -1, 0);
  if (mapped != MAP_FAILED) madvise(mapped, size, MADV_DONTFORK);
  return mapped;
}

absl::Status MapRing(Ring& ring, const UniqueFd& memory) {
  if (mmap(&ring, Ring::kBytes, PROT_READ | PROT_WRITE, MAP_SHARED | MAP_FIXED, memory.get(), 0) ==
      MAP_FAILED) {
    return absl::ErrnoToStatus(errno, "cannot map a ring in shared memory");
  }
  madvise(&ring, Ring::kBytes, MADV_DONTFORK);
  return absl::OkStatus();
}

}  // namespace

absl::StatusOr<std::unique_ptr<Peers>> Peers::Create(Directory& directory, MemberId self,
                                                     Offer offer) {
  void* space = MapVacant(nullptr, kSpaceBytes);
  if (space == MAP_FAILED) {
    return absl::ErrnoToStatus(
        errno, "cannot set 256 MiB of addresses aside for shared memory; see 'ulimit -v'");
  }
  return std::unique_ptr<Peers>(
      new Peers(directory, self, std::move(offer), static_cast<uint8_t*>(space)));
}

Peers::Peers(Directory& directory, MemberId self, Offer offer, uint8_t* space)
    : directory_(directory), self_(self), offer_(std::move(offer)), space_(space) {
  for (auto* list : {&written_, &watched_, &congested_}) list->reserve(kMaxMembers);
}

Peers::~Peers() { munmap(space_, kSpaceBytes); }

Ring& Peers::RingAt(MemberId peer, bool outgoing) const {
  const size_t index = peer % kMaxMembers * 2 + (outgoing ? 1 : 0);
  return *reinterpret_cast<Ring*>(space_ + index * Ring::kBytes);
}

absl::Status Peers::OpenOutlet(Outlet& outlet, MemberId reader) {
  CloseOutlet(outlet);
  WICK_ASSIGN_OR_RETURN(UniqueFd memory, wick::internal::MakeMemoryFile("wick-ring", Ring::kBytes,
                                                                        Ring::kFirstBytes));
  WICK_RETURN_IF_ERROR(MapRing(RingAt(reader, true), memory));
  outlet.writer = RingWriter(RingAt(reader, true));
  WICK_RETURN_IF_ERROR(reader == self_ ? AddInlet(self_, memory)
                                       : offer_(reader, std::move(memory)));
  outlet.ready_for = outlet.reader = reader;
  if (HasInlet(reader)) RingAt(reader, false).has_twin = true;
  ShareOutMemory();
  return absl::OkStatus();
}

// It stays in congested_, so that Drain releases those who wait for it.
void Peers::CloseOutlet(Outlet& outlet) {
  if (outlet.reader == 0) return;
  MapVacant(&outlet.writer.ring(), Ring::kBytes);
  std::erase(written_, &outlet);
  std::erase(watched_, &outlet);
  outlet = {};
}

void Peers::ShareOutMemory() {
  uint32_t used = 0;
  for (const Outlet& outlet : outlets_) used += outlet.reader != 0 ? outlet.writer.size() : 0;
  const uint32_t share = kFabricRingBytes / std::max(1U, directory_.members.load());
  spare_bytes_ = share - std::min(share, used);
}

[[gnu::noinline]] Peers::Outcome Peers::SendSlowly(MemberId to, const Packet& packet,
                                                   bool droppable) {
  Outlet& outlet = outlets_[to % kMaxMembers];
  if (outlet.reader != to) {
    if (const absl::Status opened = WithSpareDescriptor([&] { return OpenOutlet(outlet, to); });
        !opened.ok()) {
      on_failure(opened);
      return Outcome::kDropped;
    }
    return Send(to, packet, droppable);
  }
  if (droppable && outlet.backlog.size() >= kMaxWaitingDatagrams) return Outcome::kDropped;
  TouchPayload(packet);
  outlet.backlog.emplace_back(packet);
  if (std::exchange(outlet.ready_for, 0) != 0) {
    congested_.push_back(&outlet);
    has_backlog_ = true;
    outlet.writer.ring().writer_waits = true;
  }
  return Outcome::kQueued;
}

void Peers::Drain(absl::FunctionRef<void(MemberId)> on_room) {
  std::erase_if(congested_, [&](Outlet* outlet) {
    for (bool fits = true; fits && !outlet->backlog.empty();) {
      outlet->backlog.front().Visit(
          [&](const Packet& packet) { fits = outlet->writer.Write(packet, spare_bytes_); });
      if (!fits) return false;
      outlet->backlog.pop_front();
      MarkWritten(*outlet);
    }
    if (outlet->reader != 0) {
      // Each stall costs a copy, so senders wait until there is room for a good many packets.
      if (outlet->writer.unread() > outlet->writer.size() / 4 * 3) return false;
      outlet->writer.ring().writer_waits = false;
    }
    outlet->ready_for = outlet->reader;
    on_room(static_cast<MemberId>(outlet - outlets_.data()));
    return true;
  });
  has_backlog_.store(!congested_.empty(), std::memory_order_relaxed);
}

void Peers::ReceiveRestOf(MemberId writer, absl::FunctionRef<void(const Packet&)> take) {
  const auto inlet = std::ranges::find(inlets_, writer, &Inlet::writer);
  while (inlet != inlets_.end() && inlet->reader.Read(take)) {
  }
  PublishInlets();
}

void Peers::Finish() {
  for (Inlet& inlet : std::span(inlets_).first(inlet_count_.load(std::memory_order_relaxed))) {
    if (std::exchange(inlet.was_read, false) && inlet.reader.Release()) {
      directory_.SeatOf(inlet.writer).attention.WakeIfAsleep();
      directory_.PollerOf(inlet.writer).Call();
    }
  }
  if (written_.empty()) return;
  for (Outlet* outlet : written_) outlet->writer.Publish();
  // Either the reader sees the packets before it sleeps, or this sees that it sleeps.
  std::atomic_thread_fence(std::memory_order_seq_cst);
  for (Outlet* outlet : written_) {
    outlet->was_written = false;
    Seat& reader = directory_.SeatOf(outlet->reader);
    outlet->writer.ring().is_parked.load(std::memory_order_relaxed)
        ? reader.Announce()
        : reader.attention.WakeIfAsleep();
    directory_.PollerOf(outlet->reader).Call();
    outlet->writer.PrepareForMore();
    if (!std::exchange(outlet->is_watched, true)) watched_.push_back(outlet);
  }
  written_.clear();
}

void Peers::NudgeStragglers(bool all) {
  std::erase_if(watched_, [&](Outlet* outlet) {
    const uint32_t tail = outlet->writer.tail();
    const bool stands_still = std::exchange(outlet->tail_seen, tail) == tail || all;
    if (outlet->writer.unread() != 0) {
      if (!stands_still) return false;
      directory_.SeatOf(outlet->reader).attention.Wake();
    }
    outlet->is_watched = false;
    outlet->tail_seen = 0;
    return true;
  });
}

bool Peers::HasUnread(MemberId reader) const {
  const Outlet& outlet = outlets_[reader % kMaxMembers];
  return outlet.reader == reader && outlet.writer.unread() != 0;
}

bool Peers::HasInlet(MemberId writer) const {
  return std::ranges::find(inlets_, writer, &Inlet::writer) != inlets_.end();
}

bool Peers::IsHoldingBack(MemberId writer) const {
  return HasInlet(writer) && RingAt(writer, false).writer_waits;
}

bool Peers::AwaitsRing(MemberId peer) const {
  if (outlets_[peer % kMaxMembers].reader != peer) return false;
  const Ring& ring = RingAt(peer, true);
  return !ring.is_taken || (ring.has_twin && !HasInlet(peer));
}

absl::Status Peers::AddInlet(MemberId writer, const UniqueFd& memory) {
  std::erase_if(inlets_, [&](const Inlet& inlet) {
    return inlet.writer % kMaxMembers == writer % kMaxMembers;
  });
  absl::Status mapped = MapRing(RingAt(writer, false), memory);
  if (mapped.ok()) {
    Ring& ring = RingAt(writer, false);
    inlets_.push_back({writer, RingReader(ring)});
    ring.has_twin = outlets_[writer % kMaxMembers].reader == writer;
    ring.is_taken = true;
  }
  PublishInlets();
  return mapped;
}

void Peers::ForgetTheDead() {
  for (Outlet& outlet : outlets_) {
    if (!directory_.Has(outlet.reader)) CloseOutlet(outlet);
  }
  std::erase_if(inlets_, [&](const Inlet& inlet) {
    if (directory_.Has(inlet.writer) || inlet.reader.next_word()->load() != 0) return false;
    MapVacant(&RingAt(inlet.writer, false), Ring::kBytes);
    return true;
  });
  PublishInlets();
  ShareOutMemory();
}

void Peers::ParkTheIdle() {
  if (inlet_count_ <= kAlwaysPolled) return;
  for (Inlet& inlet : inlets_) {
    if (!std::exchange(inlet.is_lively, false))
      inlet.reader.ring().is_parked = inlet.is_parked = true;
  }
  Unpark();  // A writer may have published just before it could see that its ring is parked.
}

void Peers::Unpark() {
  for (Inlet& inlet : inlets_) {
    if (inlet.is_parked && inlet.reader.next_word()->load() != 0)
      inlet.reader.ring().is_parked = inlet.is_parked = false;
  }
  PublishInlets();
}

void Peers::PublishInlets() {
  const auto parked = std::partition(inlets_.begin(), inlets_.end(),
                                     [](const Inlet& each) { return !each.is_parked; });
  const size_t count = parked - inlets_.begin();
  for (size_t i = 0; i < count; ++i) next_words_[i] = inlets_[i].reader.next_word();
  inlet_count_ = count;
}

}  // namespace wick::emu::internal
