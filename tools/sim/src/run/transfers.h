// Moves flows between hosts as RDMA writes on RC, and checks each byte where it lands.
#pragma once

#include <deque>

#include "run/cluster.h"
#include "wick/internal/os/mapping.h"

namespace wick::tool {

class Transfers {
 public:
  struct Shape {
    // The memory that it takes for each flow that runs.
    uint64_t LaneBytes() const;

    uint32_t flows_of_host = 1;  // That it sends at once. The others wait their turn.
    uint64_t longest_flow = 0;
    bool carries_data = false;  // The flows bring their own.
  };
  struct Flow {
    uint32_t from, to;
    uint64_t bytes;
    std::vector<uint8_t> data{};
    // The receiver has it all. It is given the data, if the flow brought any.
    std::function<absl::Status(std::vector<uint8_t>)> on_arrival{};
    // The sender knows so.
    std::function<absl::Status(emu::Time started)> on_completion{};
  };

  static absl::StatusOr<std::unique_ptr<Transfers>> Create(Cluster& cluster, const Shape& shape);

  absl::Status Send(Flow flow);
  absl::Status Poll(uint32_t host);

  uint64_t verified_bytes() const { return verified_bytes_; }

 private:
  // A QP of the sender's, and the flow that it carries. It stays connected between flows.
  struct Lane {
    uint64_t messages() const;

    std::optional<Qp> qp{}, far_qp{};
    uint32_t peer = 0;
    std::optional<Flow> flow{};
    emu::Time started{};
    uint64_t serial = 0;
    uint64_t posted = 0, arrived = 0, completed = 0;  // The flow's messages.
    std::vector<uint8_t> received{};
  };
  struct Host {
    Pd pd;
    Mr mr;
    Cq cq;
    std::vector<Qp> spare_qps{};
    std::deque<Flow> waiting{};
  };

  Transfers(Cluster& cluster, const Shape& shape, internal::Mapping memory);

  absl::StatusOr<Qp> TakeQp(uint32_t host);
  absl::Status StartWaiting(uint32_t host);
  absl::Status Aim(Lane& lane, uint32_t from, uint32_t to);
  absl::Status Post(Lane& lane);
  absl::Status Take(const Completion& completion);
  absl::Status Verify(Lane& lane);
  // Where a message of the lane's flow lands, and what it holds.
  uint8_t* SlotOf(const Lane& lane, uint64_t message) const;
  MutableBytes SourceOf(const Lane& lane, uint64_t message) const;

  Cluster& cluster_;
  const Shape shape_;
  // Every host registers all of it: each lane's slots, and then noise from which flows are cut.
  const internal::Mapping memory_;
  std::vector<Host> hosts_;
  std::vector<Lane> lanes_;
  uint64_t flows_started_ = 0, verified_bytes_ = 0;
};

}  // namespace wick::tool
