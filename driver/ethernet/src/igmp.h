// A host's side of IGMP: version 3, or version 2 while the network's querier speaks that.
#pragma once

#include <map>

#include "ethernet_state.h"

namespace wick::internal {

class IgmpHost {
 public:
  IgmpHost(const UdpAddress& self, std::function<void(Bytes frame)> send)
      : self_(self), send_(std::move(send)) {}

  // Each join needs a leave.
  void Join(uint32_t group, absl::Time now);
  void Leave(uint32_t group, absl::Time now);
  // Answers it if it is a query.
  void OnFrame(Bytes frame, absl::Time now);
  // Repeats the reports of recent joins, in case they were lost.
  void Tick(absl::Time now);
  std::vector<uint32_t> groups() const;

 private:
  enum class Record : uint8_t { kIsMember = 2, kLeaves = 3, kJoins = 4 };
  struct Membership {
    uint32_t users = 0;
    absl::Time repeat_at = absl::InfiniteFuture();
  };

  void Report(Record record, uint32_t group, absl::Time now);

  UdpAddress self_;
  std::function<void(Bytes)> send_;
  std::map<uint32_t, Membership> memberships_;
  absl::Time old_querier_until_ = absl::InfinitePast();
};

}  // namespace wick::internal
