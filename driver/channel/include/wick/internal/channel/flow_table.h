// A root flow table of a function that no kernel driver steers for.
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
  OwnFlowTable(ControlChannel& channel, uint8_t type, std::function<void(Bytes command)> destroy)
      : channel_(channel), type_(type), destroy_(std::move(destroy)) {}

  ControlChannel::Made<Resource> Add(const FlowRule& rule);

 private:
  class Installed;
  // An adapter takes each match once, so rules with the same one share an entry.
  using Entry = std::vector<const FlowRule*>;
  struct Group {
    uint32_t id;
    fw::WholeMatchWords mask;
    std::map<uint32_t, Entry> entries;  // By index.
  };

  template <class Command>
  Command InTable(Command command) const {
    return command.set_table_type(type_).set_table_id(table_id_.value_or(0));
  }
  absl::Status CreateTable();
  absl::StatusOr<uint32_t> FindIndex(const FlowRule& rule);
  absl::StatusOr<uint32_t> CreateGroup(const FlowRule& rule);
  Group& GroupOf(uint32_t index);
  std::vector<uint8_t> EntryCommand(uint32_t index, uint16_t op_mod);
  void Remove(uint32_t index, const FlowRule* rule);
  // Destroys each group that has no entry, and the table if it has no group left.
  void DestroyUnused();

  ControlChannel& channel_;
  const uint8_t type_;
  std::function<void(Bytes)> destroy_;
  std::optional<fw::FlowTableProperties> offered_;
  std::optional<uint32_t> table_id_;
  std::map<uint32_t, Group> groups_;  // By first index.
};

}  // namespace wick::internal
