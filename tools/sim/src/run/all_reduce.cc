// The patterns that sum a vector of each host's, and leave the sum on all: round a ring, by
// recursive doubling, and in the switches. A host takes no time to add.
#include <map>

#include "run/workload.h"
#include "wick/internal/adapter/random.h"
#include "wick/internal/devices/reduction_tree.h"
#include "wick/status_macros.h"

namespace wick::tool {
namespace {

using Vector = std::vector<uint64_t>;
constexpr uint64_t kElementBytes = sizeof(Vector::value_type);

// Each host's vector, and the sum that it must become.
class Sums {
 public:
  explicit Sums(const PatternOrder& order)
      : of_hosts(order.hosts, Vector(order.bytes / kElementBytes)),
        sent(order.hosts),
        expected_(order.bytes / kElementBytes) {
    emu::internal::Random random(order.seed);
    for (Vector& vector : of_hosts) {
      for (size_t i = 0; i < vector.size(); ++i) expected_[i] += vector[i] = random.Next();
    }
  }

  absl::Status Finish(const Cluster& cluster, uint32_t host, Workload& workload) const {
    if (of_hosts[host] != expected_) {
      return absl::DataLossError(cluster.NameOf(host) + " has ended with a wrong sum");
    }
    workload.finished.push_back({sent[host], {}, cluster.now()});
    return absl::OkStatus();
  }

  std::vector<Vector> of_hosts;
  std::vector<uint64_t> sent;  // The bytes, by host.

 private:
  Vector expected_;
};

void Merge(std::span<uint64_t> into, Bytes arrived, bool adds) {
  for (size_t i = 0; i < into.size(); ++i) {
    into[i] = fw::Load<uint64_t>(&arrived[i * kElementBytes]) + (adds ? into[i] : 0);
  }
}

class HostAllReduce : public FlowWorkload {
 protected:
  HostAllReduce(Cluster& cluster, const PatternOrder& order, uint64_t longest_flow)
      : FlowWorkload(cluster, order, ShapeFor(longest_flow)), sums_(order) {}

  // Two flows at once, so that a step need not wait for the ACK of the last.
  static Transfers::Shape ShapeFor(uint64_t longest_flow) { return {2, longest_flow, true}; }
  static uint64_t MemoryFor(const PatternOrder& order, uint64_t longest_flow) {
    return order.hosts *
           (order.bytes + 2 * (ShapeFor(longest_flow).LaneBytes() + 2 * longest_flow));
  }

  absl::Status Send(uint32_t from, uint32_t to, std::span<const uint64_t> part,
                    std::function<absl::Status(std::vector<uint8_t>)> on_arrival) {
    const auto* bytes = reinterpret_cast<const uint8_t*>(part.data());
    sums_.sent[from] += part.size_bytes();
    return transfers_->Send(
        {from, to, part.size_bytes(), {bytes, bytes + part.size_bytes()}, std::move(on_arrival)});
  }

  Sums sums_;
};

// Each host starts one piece round the ring. The piece gathers the sum on its first round, and
// leaves it behind on its second.
class RingAllReduce final : public HostAllReduce {
 public:
  RingAllReduce(Cluster& cluster, const PatternOrder& order)
      : HostAllReduce(cluster, order, LongestPiece(order)), pieces_done_(order.hosts) {}

  static PatternSize Size(const PatternOrder& order) {
    return {order.hosts, 2 * (order.hosts - uint64_t{1}) * order.bytes,
            MemoryFor(order, LongestPiece(order))};
  }

  absl::Status Start() override {
    for (uint32_t piece = 0; piece < pieces(); ++piece) WICK_RETURN_IF_ERROR(Pass(piece, 0));
    return absl::OkStatus();
  }

 private:
  static uint64_t LongestPiece(const PatternOrder& order) {
    return (order.bytes / kElementBytes + order.hosts - 1) / order.hosts * kElementBytes;
  }
  uint64_t pieces() const { return std::min<uint64_t>(order_.hosts, order_.bytes / kElementBytes); }

  std::span<uint64_t> PieceOf(uint32_t host, uint32_t piece) {
    Vector& vector = sums_.of_hosts[host];
    return {vector.data() + vector.size() * piece / pieces(),
            vector.data() + vector.size() * (piece + 1) / pieces()};
  }

  absl::Status Pass(uint32_t piece, uint32_t step) {
    const uint32_t hosts = order_.hosts, from = (piece + step) % hosts, to = (from + 1) % hosts;
    return Send(from, to, PieceOf(from, piece), [=, this](const std::vector<uint8_t>& arrived) {
      Merge(PieceOf(to, piece), arrived, /*adds=*/step < hosts - 1);
      if (step + 1 < 2 * (hosts - 1)) WICK_RETURN_IF_ERROR(Pass(piece, step + 1));
      const bool is_done = step >= hosts - 2 && ++pieces_done_[to] == pieces();
      return is_done ? sums_.Finish(cluster_, to, *this) : absl::OkStatus();
    });
  }

  std::vector<uint32_t> pieces_done_;
};

// In round R, each host swaps its sum so far with the host whose number differs in bit R. A host
// beyond the last power of two hands its vector to a partner first, and gets the result last.
class DoublingAllReduce final : public HostAllReduce {
 public:
  DoublingAllReduce(Cluster& cluster, const PatternOrder& order)
      : HostAllReduce(cluster, order, order.bytes),
        core_(std::bit_floor(order.hosts)),
        members_(core_) {}

  static PatternSize Size(const PatternOrder& order) {
    return {order.hosts, order.bytes * order.hosts * std::bit_width(order.hosts),
            MemoryFor(order, order.bytes)};
  }

  absl::Status Start() override {
    for (uint32_t host = 0; host < core_; ++host) {
      const auto on_arrival = [this, host](const std::vector<uint8_t>& arrived) {
        Merge(sums_.of_hosts[host], arrived, /*adds=*/true);
        return Begin(host, 1);
      };
      const uint32_t extra = host + core_;
      WICK_RETURN_IF_ERROR(extra < order_.hosts
                               ? Send(extra, host, sums_.of_hosts[extra], on_arrival)
                               : Begin(host, 1));
    }
    return absl::OkStatus();
  }

 private:
  // Rounds go by their bits.
  struct Member {
    uint32_t round = 0;
    std::map<uint32_t, std::vector<uint8_t>> arrived;  // A partner may be a round or more ahead.
  };

  absl::Status Begin(uint32_t host, uint32_t round) {
    members_[host].round = round;
    if (round == core_) return End(host);
    const uint32_t partner = host ^ round;
    WICK_RETURN_IF_ERROR(
        Send(host, partner, sums_.of_hosts[host], [=, this](std::vector<uint8_t> arrived) {
          members_[partner].arrived[round] = std::move(arrived);
          return GoOn(partner);
        }));
    return GoOn(host);
  }

  absl::Status GoOn(uint32_t host) {
    Member& member = members_[host];
    const auto entry = member.arrived.extract(member.round);
    if (entry.empty()) return absl::OkStatus();
    Merge(sums_.of_hosts[host], entry.mapped(), /*adds=*/true);
    return Begin(host, member.round * 2);
  }

  absl::Status End(uint32_t host) {
    if (const uint32_t extra = host + core_; extra < order_.hosts) {
      WICK_RETURN_IF_ERROR(
          Send(host, extra, sums_.of_hosts[host], [this, extra](const std::vector<uint8_t>& sum) {
            Merge(sums_.of_hosts[extra], sum, /*adds=*/false);
            return sums_.Finish(cluster_, extra, *this);
          }));
    }
    return sums_.Finish(cluster_, host, *this);
  }

  const uint32_t core_;
  std::vector<Member> members_;
};

class TreeAllReduce final : public Workload {
 public:
  TreeAllReduce(Cluster& cluster, const PatternOrder& order)
      : cluster_(cluster), bytes_(order.bytes), sums_(order), is_done_(order.hosts) {
    std::ranges::fill(sums_.sent, order.bytes);
  }

  static PatternSize Size(const PatternOrder& order) {
    return {order.hosts, order.bytes * order.hosts, order.bytes * order.hosts};
  }

  absl::Status Prepare() override {
    std::vector<const Device*> devices(cluster_.size());
    for (uint32_t host = 0; host < cluster_.size(); ++host) devices[host] = &cluster_.device(host);
    WICK_ASSIGN_OR_RETURN(reducers_, internal::ConnectReducers(cluster_.switches(), devices));
    return absl::OkStatus();
  }

  absl::Status Start() override {
    for (uint32_t host = 0; host < cluster_.size(); ++host) {
      WICK_RETURN_IF_ERROR(
          reducers_[host].StartAllReduce(std::span(sums_.of_hosts[host]), Reduction::kSum));
    }
    return absl::OkStatus();
  }

  absl::Status Poll(uint32_t host) override {
    if (is_done_[host]) return absl::OkStatus();
    WICK_ASSIGN_OR_RETURN(is_done_[host], reducers_[host].Progress());
    return is_done_[host] ? sums_.Finish(cluster_, host, *this) : absl::OkStatus();
  }

  uint64_t verified_bytes() const override { return finished.size() * bytes_; }

 private:
  Cluster& cluster_;
  const uint64_t bytes_;
  Sums sums_;
  std::vector<bool> is_done_;
  std::vector<Reducer> reducers_;
};

constexpr Pattern kAllReduces[] = {PatternOf<RingAllReduce>("ring-allreduce", 1 << 20, true),
                                   PatternOf<DoublingAllReduce>("doubling-allreduce", 8, true),
                                   PatternOf<TreeAllReduce>("tree-allreduce", 8, true)};

}  // namespace

std::span<const Pattern> AllReducePatterns() { return kAllReduces; }

}  // namespace wick::tool
