// The flow table of a function that no kernel driver steers for.
#pragma once

#include <map>

#include "wick/internal/channel/control_channel.h"

namespace wick::internal {

// One table, which exists while it has rules. Each priority has a band of its indexes, cut into
// groups of one size.
class OwnFlowTable {
 public:
  // Linux has 16 for a program's rules, then one for multicast and one for the defaults.
  static constexpr uint32_t kPriorities = 18;

  // `destroy` runs a command whose failure nobody can be told of.
  OwnFlowTable(ControlChannel& channel, std::function<void(Bytes command)> destroy)
      : channel_(channel), destroy_(std::move(destroy)) {}

  ControlChannel::Made<Resource> Add(const FlowRule& rule);

 private:
  class Installed;
  // An adapter takes each match once, so rules with the same one share an entry.
  using Entry = std::vector<const FlowRule*>;
  struct Group {
    uint32_t id;
    fw::MatchWords mask;
    std::map<uint32_t, Entry> entries;  // By index.
  };

  absl::Status CreateTable();
  absl::StatusOr<uint32_t> FindIndex(const FlowRule& rule);
  absl::StatusOr<uint32_t> CreateGroup(const FlowRule& rule);
  Group& GroupOf(uint32_t index);
  std::vector<uint8_t> EntryCommand(uint32_t index, uint16_t op_mod);
  void Remove(uint32_t index, const FlowRule* rule);
  void DestroyTheEmpty();

  ControlChannel& channel_;
  std::function<void(Bytes)> destroy_;
  std::optional<uint32_t> table_id_;
  std::map<uint32_t, Group> groups_;  // By first index.
};

}  // namespace wick::internal
