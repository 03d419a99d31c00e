// Flow tables, and the TIRs to which they lead.
#pragma once

#include <map>

#include "absl/functional/function_ref.h"
#include "ethernet/raw_receive_queue.h"
#include "ethernet/raw_send_queue.h"
#include "ethernet/rewriting.h"
#include "ethernet/token_buckets.h"
#include "wick/internet.h"

namespace wick::emu::internal {

inline constexpr u32 kLongestTunnelHeader = 128;

struct FlowTable;

// Holds the first of the receive tables. While any object claims the Pipeline, Steer is given a
// null table and misses at once. So the quick way needs to test no flag.
class ReceiveRoot {
 public:
  struct Release {
    void operator()(ReceiveRoot* root) const { root->Set(root->table_, root->claims_ - 1); }
  };
  using Claim = std::unique_ptr<ReceiveRoot, Release>;

  const FlowTable* table() const { return table_; }
  const FlowTable* for_quick_way() const { return for_quick_way_; }
  bool needs_pipeline() const { return claims_ != 0; }

  void Set(const FlowTable* table) { Set(table, claims_); }
  Claim ClaimPipeline() {
    Set(table_, claims_ + 1);
    return Claim(this);
  }

 private:
  void Set(const FlowTable* table, u32 claims) {
    table_ = table;
    claims_ = claims;
    for_quick_way_ = claims == 0 ? table : nullptr;
  }

  const FlowTable *table_ = nullptr, *for_quick_way_ = nullptr;
  u32 claims_ = 0;
};

struct Rqt : Object {
  u32 max_size = 0;
  std::vector<Ref<RawReceiveQueue>> queues;  // A power of two of them.
};

// A TIR leads either to one queue, or to a table of queues that a frame's hash picks from.
struct Tir : Object {
  // `sender` is set if the frame has looped back. Despite its name, a bit that is set in
  // self_lb_block lets the frames of the TIR's own transport domain in.
  bool LetsIn(const FrameHeaders& headers, const TransportDomain* sender) const {
    const bool is_multicast = wick::internal::IsGroupMac(headers.fields.dmac());
    const u8 needed = is_multicast ? fw::kOwnMulticast : fw::kOwnUnicast;
    return sender != domain.get() || (context.self_lb_block() & needed) != 0;
  }
  RawReceiveQueue& QueueFor(const RssHash& hash) const {
    return queue ? *queue : *table->queues[hash.value % table->queues.size()];
  }

  fw::TirContext context;
  Ref<TransportDomain> domain;
  Ref<RawReceiveQueue> queue;
  Ref<Rqt> table;
  ReceiveRoot::Claim pipeline;
};

struct FlowCounter : Object {
  void Count(Bytes frame) {
    ++packets;
    octets += frame.size();
  }

  u64 packets = 0, octets = 0;
};

struct HeaderRewrite : Object {
  u8 table_type = 0;
  std::vector<FieldChange> changes;
};

struct Reformat : Object {
  fw::ReformatType type{};
  std::vector<u8> header;
};

struct FlowMeter : Object {
  fw::FlowMeterContext context;
  TokenBuckets buckets;
  Ref<FlowTable> next_table;
};

struct FlowSampler : Object {
  fw::SamplerContext context;
  u64 frames = 0;
  Ref<FlowTable> sample_table, next_table;
};

// A piece of Objects::steering_memory.
struct SteeringBlock : Object {
  const DeviceMemoryBlock* memory = nullptr;
};

struct FlowEntry {
  u16 action = 0;
  u32 tag = 0;
  std::vector<Ref<Tir>> tirs;
  Ref<FlowTable> next_table;
  std::vector<Ref<FlowCounter>> counters;
  // Only the Pipeline heeds these.
  Ref<FlowSampler> sampler;
  Ref<HeaderRewrite> rewrite;
  Ref<Reformat> reformat;
  u32 pushed_vlan = 0;
  ReceiveRoot::Claim pipeline;
  fw::FlowMatch value;
};

// Orders the keys of a group's entries. Any order will do, and memcmp's is the quickest.
struct BytewiseLess {
  template <class Words>
  bool operator()(const Words& left, const Words& right) const {
    return std::memcmp(left.data(), right.data(), sizeof(left)) < 0;
  }
};

struct FlowGroup : Object {
  bool HasValue(const fw::FlowMatch& value) const;
  void List(const FlowEntry& entry);
  void Unlist(const FlowEntry& entry);

  Ref<FlowTable> table;
  u32 first = 0, last = 0;
  fw::HeaderMatch mask;
  std::map<u32, FlowEntry> entries;  // By index.
  std::map<fw::MatchWords, const FlowEntry*, BytewiseLess> by_value;
  fw::FlowMatch whole_mask;
  // A group is wide if `whole_mask` names more than the outer headers. Its entries are then listed
  // in `by_whole_value`, and not in `by_value`.
  bool is_wide = false;
  std::map<fw::WholeMatchWords, const FlowEntry*, BytewiseLess> by_whole_value;
};

struct FlowTable : Object {
  const FlowEntry* Match(const fw::HeaderMatch& fields) const;
  // Match, for a table that may have wide groups. It calls `whole` only if it comes to one.
  const FlowEntry* MatchWhole(const fw::HeaderMatch& fields,
                              absl::FunctionRef<fw::FlowMatch()> whole) const;
  // Call it when an entry comes or goes.
  void ForgetRecent() { recent_.reset(); }
  // Null if no group has the index.
  FlowGroup* GroupOf(u32 index) const;

  u8 level = 0, log_size = 0;
  Ref<FlowTable> miss;
  std::map<u32, FlowGroup*> groups;  // By first index.
  u8 type = fw::kNicReceiveTable;
  bool may_reformat = false, may_decap = false, is_termination = false;
  // The address of the first steering entry, if software owns the table. It then has no groups.
  std::optional<u64> first_entry;
  ReceiveRoot::Claim pipeline;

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
