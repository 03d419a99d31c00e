// A pattern of traffic: what it will take, and then its run.
#pragma once

#include "run/transfers.h"
#include "wick/status_macros.h"

namespace wick::tool {

// What the user asked of a pattern.
struct PatternOrder {
  uint32_t hosts;
  uint64_t bytes, seed;
  uint32_t senders;
  bool has_bystander;
};

struct PatternSize {
  uint64_t flows;
  uint64_t bytes;         // That all hosts together send.
  uint64_t memory_bytes;  // For its buffers.
};

class Workload {
 public:
  // In an all-reduce, each host's part counts as one flow, which ends when it has the result.
  struct Finished {
    uint64_t bytes;
    emu::Time start, end;
  };

  virtual ~Workload() = default;

  // Before the clock starts.
  virtual absl::Status Prepare() = 0;
  virtual absl::Status Start() = 0;
  virtual absl::Status Poll(uint32_t host) = 0;
  virtual uint64_t verified_bytes() const = 0;

  std::vector<Finished> finished;
  // The hosts of a flow that runs beside the pattern, for as long as that does.
  std::optional<std::pair<uint32_t, uint32_t>> bystander;
};

// A workload that is made of flows between hosts.
class FlowWorkload : public Workload {
 public:
  FlowWorkload(Cluster& cluster, const PatternOrder& order, const Transfers::Shape& shape)
      : cluster_(cluster), order_(order), shape_(shape) {}

  absl::Status Prepare() final {
    WICK_ASSIGN_OR_RETURN(transfers_, Transfers::Create(cluster_, shape_));
    return absl::OkStatus();
  }
  absl::Status Poll(uint32_t host) final { return transfers_->Poll(host); }
  uint64_t verified_bytes() const final { return transfers_->verified_bytes(); }

 protected:
  Cluster& cluster_;
  const PatternOrder order_;
  const Transfers::Shape shape_;
  std::unique_ptr<Transfers> transfers_;
};

struct Pattern {
  const char* name;
  uint64_t usual_bytes;
  bool is_reduction;  // Its bytes are a vector of 64-bit integers.
  PatternSize (*size)(const PatternOrder&);
  std::unique_ptr<Workload> (*make)(Cluster&, const PatternOrder&);
};

template <class Kind>
constexpr Pattern PatternOf(const char* name, uint64_t usual_bytes, bool is_reduction) {
  return {name, usual_bytes, is_reduction, Kind::Size,
          [](Cluster& cluster, const PatternOrder& order) -> std::unique_ptr<Workload> {
            return std::make_unique<Kind>(cluster, order);
          }};
}

std::span<const Pattern> ExchangePatterns();
std::span<const Pattern> AllReducePatterns();

}  // namespace wick::tool
