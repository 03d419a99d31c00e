// Flow tables, and the TIRs to which they lead.
#pragma once

#include <map>

#include "ethernet/raw_receive_queue.h"
#include "ethernet/raw_send_queue.h"

namespace wick::emu::internal {

struct Rqt : Object {
  u32 max_size = 0;
  std::vector<Ref<RawReceiveQueue>> queues;  // A power of two of them.
};

// It has either a queue or a table.
struct Tir : Object {
  fw::TirContext context;
  Ref<TransportDomain> domain;
  Ref<RawReceiveQueue> queue;
  Ref<Rqt> table;
};

struct FlowCounter : Object {
  u64 packets = 0, octets = 0;
};

struct FlowTable;

struct FlowEntry {
  fw::MatchWords value{};
  u16 action = 0;
  u32 tag = 0;
  std::vector<Ref<Tir>> tirs;
  Ref<FlowTable> next_table;
  std::vector<Ref<FlowCounter>> counters;
};

// Any order will do, and memcmp's is the quickest.
struct BytewiseLess {
  bool operator()(const fw::MatchWords& left, const fw::MatchWords& right) const {
    return std::memcmp(left.data(), right.data(), sizeof(left)) < 0;
  }
};

struct FlowGroup : Object {
  Ref<FlowTable> table;
  u32 first = 0, last = 0;
  fw::HeaderMatch mask;
  std::map<u32, FlowEntry> entries;  // By index.
  std::map<fw::MatchWords, const FlowEntry*, BytewiseLess> by_value;
};

struct FlowTable : Object {
  const FlowEntry* Match(const fw::HeaderMatch& fields) const;
  // Call it when an entry comes or goes.
  void ForgetRecent() { recent_.reset(); }
  // Null if no group has the index.
  FlowGroup* GroupOf(u32 index) const;

  u8 level = 0, log_size = 0;
  Ref<FlowTable> miss;
  std::map<u32, FlowGroup*> groups;  // By first index.

 private:
  const FlowEntry* Search(const fw::HeaderMatch& fields) const;

  // Frames come in trains of one flow, so the last answer is kept.
  mutable std::optional<std::pair<fw::MatchWords, const FlowEntry*>> recent_;
};

// Takes a frame through the tables to its queues. `sender` is set if it has looped back. False if
// it has missed every rule, or has come to the table `end`.
bool Steer(const FlowTable* root, Bytes frame, const FrameHeaders& headers,
           const TransportDomain* sender, const FlowTable* end = nullptr);
// The queues that Steer would give a frame from the cable to.
std::vector<const RawReceiveQueue*> QueuesFor(const FlowTable* root, const FrameHeaders& headers);

}  // namespace wick::emu::internal
