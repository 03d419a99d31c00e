// The service's record of who is on a fabric, and of what each has counted.
#pragma once

#include <map>
#include <set>

#include "wick/internal/os/mapping.h"
#include "wick/internal/shared_fabric/messages.h"

namespace wick::emu::internal {

class Roster {
 public:
  struct Entry {
    MemberId id = 0;  // Zero for a process on an adapter of its own.
    uint32_t block = 0;
    message::Join joined{};
    uint32_t pid = 0;
    Totals reported{};
    std::set<uint64_t> listening{};
  };

  static absl::StatusOr<std::unique_ptr<Roster>> Create(LinkType link, uint32_t nodes);

  // The entry stays where it is until it is removed.
  absl::StatusOr<Entry*> Add(const message::Join& request, uint32_t pid, uint32_t capture);
  void Remove(const Entry& entry);
  void ForgetRun(uint32_t run) {
    left_run_.erase(run);
    processes_of_run_.erase(run);
  }

  message::Count::Reply Count(const message::Count& request) const;
  std::vector<message::MemberInfo> Members() const;

  Directory& directory() const { return directory_; }
  const UniqueFd& memory() const { return memory_; }

 private:
  Roster(UniqueFd memory, wick::internal::Mapping mapping)
      : memory_(std::move(memory)),
        mapping_(std::move(mapping)),
        directory_(*reinterpret_cast<Directory*>(mapping_.bytes())) {}

  absl::StatusOr<uint32_t> FindBlock(const message::Join& request);
  absl::Status TakeSeat(Entry& entry, uint32_t capture);
  Totals TotalsOf(const Entry& entry) const;
  Totals CountCable(uint32_t port_id) const;

  UniqueFd memory_;
  wick::internal::Mapping mapping_;
  Directory& directory_;
  std::map<uint64_t, Entry> entries_;  // In the order of joining.
  uint64_t joins_ = 0;
  // Seats and blocks are taken in turn, so that a late packet seldom finds a new owner.
  uint32_t next_seat_ = 0;
  std::map<uint32_t, uint32_t> next_block_;
  std::map<uint32_t, Totals> left_port_, left_run_;
  std::map<uint32_t, uint64_t> processes_of_run_;
};

}  // namespace wick::emu::internal
