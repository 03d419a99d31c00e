// A host's side of IGMP on one VLAN: version 3, or version 2 while the querier there speaks that.
#pragma once

#include <map>

#include "ethernet_state.h"

namespace wick::internal {

class IgmpHost {
 public:
  IgmpHost(const UdpAddress& self, uint16_t vlan, std::function<void(Bytes frame)> send)
      : self_(self), vlan_(vlan), send_(std::move(send)) {}

  // Each join needs a leave. Source zero stands for all.
  void Join(uint32_t group, uint32_t source, absl::Time now);
  void Leave(uint32_t group, uint32_t source, absl::Time now);
  // Answers the packet if it is an IGMP query.
  void OnPacket(Bytes packet, absl::Time now);
  // Reports every group as if it had just been joined.
  void ReportAgain(absl::Time now);
  // Repeats the reports of recent joins, in case they were lost.
  void Tick(absl::Time now);
  std::vector<uint32_t> groups() const;

 private:
  // The kinds of group record in RFC 3376 4.2.12.
  enum class Record : uint8_t {
    kIncludes = 1,
    kExcludes,
    kToInclude,
    kToExclude,
    kAllows,
    kBlocks
  };
  struct Group {
    bool wants_all() const { return users.contains(0); }
    std::vector<uint32_t> sources() const;

    std::map<uint32_t, uint32_t> users;  // How many, by source.
    absl::Time repeat_at = absl::InfiniteFuture();
  };

  void ReportJoin(uint32_t address, const Group& group, absl::Time now);
  void Report(Record record, uint32_t group, std::span<const uint32_t> sources, absl::Time now);
  void Send(uint32_t to, std::vector<uint8_t> message);

  UdpAddress self_;
  uint16_t vlan_;
  std::function<void(Bytes)> send_;
  std::map<uint32_t, Group> groups_;
  absl::Time old_querier_until_ = absl::InfinitePast();
};

}  // namespace wick::internal
