// The patterns that only move bytes: incast, permutation and all-to-all.
#include <numeric>

#include "run/workload.h"
#include "wick/internal/adapter/random.h"
#include "wick/status_macros.h"

namespace wick::tool {
namespace {

class Exchange : public FlowWorkload {
 protected:
  using FlowWorkload::FlowWorkload;

  static PatternSize SizeOf(const PatternOrder& order, uint64_t flows, uint64_t at_once) {
    return {flows, flows * order.bytes,
            at_once * Transfers::Shape{.longest_flow = order.bytes}.LaneBytes()};
  }

  absl::Status Send(uint32_t from, uint32_t to,
                    const std::function<absl::Status()>& then = absl::OkStatus) {
    const auto on_completion = [this, then](emu::Time started) {
      finished.push_back({order_.bytes, started, cluster_.now()});
      return then();
    };
    return transfers_->Send(
        {.from = from, .to = to, .bytes = order_.bytes, .on_completion = on_completion});
  }
};

// The last hosts send to the first. The bystander goes from the host before them to the last.
class Incast final : public Exchange {
 public:
  Incast(Cluster& cluster, const PatternOrder& order)
      : Exchange(cluster, order, {.longest_flow = order.has_bystander ? kEndless : order.bytes}) {}

  static PatternSize Size(const PatternOrder& order) {
    return SizeOf(order, order.senders, order.senders + 1);
  }

  absl::Status Start() override {
    const uint32_t first = order_.hosts - order_.senders;
    for (uint32_t from = first; from < order_.hosts; ++from) WICK_RETURN_IF_ERROR(Send(from, 0));
    if (!order_.has_bystander) return absl::OkStatus();
    bystander = {first - 1, order_.hosts - 1};
    return transfers_->Send({bystander->first, bystander->second, kEndless});
  }

 private:
  static constexpr uint64_t kEndless = uint64_t{1} << 60;
};

// Each host sends to one other, and hears from one other.
class Permutation final : public Exchange {
 public:
  Permutation(Cluster& cluster, const PatternOrder& order)
      : Exchange(cluster, order, {.longest_flow = order.bytes}) {}

  static PatternSize Size(const PatternOrder& order) {
    return SizeOf(order, order.hosts, order.hosts);
  }

  absl::Status Start() override {
    // Sattolo's shuffle leaves no host in its place.
    std::vector<uint32_t> to(order_.hosts);
    std::iota(to.begin(), to.end(), 0);
    emu::internal::Random random(order_.seed);
    for (uint32_t i = order_.hosts - 1; i > 0; --i) std::swap(to[i], to[random.Between(0, i - 1)]);
    for (uint32_t from = 0; from < order_.hosts; ++from) WICK_RETURN_IF_ERROR(Send(from, to[from]));
    return absl::OkStatus();
  }
};

// Each host sends to the next, then to the one after that, and so on round, a few at a time.
class AllToAll final : public Exchange {
 public:
  AllToAll(Cluster& cluster, const PatternOrder& order)
      : Exchange(cluster, order, {AtOnce(order), order.bytes}), sent_(order.hosts) {}

  static PatternSize Size(const PatternOrder& order) {
    return SizeOf(order, uint64_t{order.hosts} * (order.hosts - 1),
                  uint64_t{order.hosts} * AtOnce(order));
  }

  absl::Status Start() override {
    for (uint32_t turn = 0; turn < AtOnce(order_); ++turn) {
      for (uint32_t from = 0; from < order_.hosts; ++from) WICK_RETURN_IF_ERROR(SendNext(from));
    }
    return absl::OkStatus();
  }

 private:
  static uint32_t AtOnce(const PatternOrder& order) { return std::min(order.hosts - 1, 8U); }

  absl::Status SendNext(uint32_t from) {
    if (sent_[from] == order_.hosts - 1) return absl::OkStatus();
    return Send(from, (from + ++sent_[from]) % order_.hosts,
                [this, from] { return SendNext(from); });
  }

  std::vector<uint32_t> sent_;
};

constexpr Pattern kExchanges[] = {PatternOf<Incast>("incast", 1 << 20, false),
                                  PatternOf<Permutation>("permutation", 1 << 20, false),
                                  PatternOf<AllToAll>("all-to-all", 64 << 10, false)};

}  // namespace

std::span<const Pattern> ExchangePatterns() { return kExchanges; }

}  // namespace wick::tool
