#include "run/transfers.h"

#include "wick/internal/adapter/random.h"
#include "wick/status_macros.h"

namespace wick::tool {
namespace {

// A flow is cut into messages, of which a few are in flight. So a long one needs no more memory.
constexpr uint64_t kMessageBytes = 1 << 20, kMessagesInFlight = 4;
// Each message starts at another of this many places in the noise. It is a prime.
constexpr uint64_t kNoisePlaces = 65521, kNoiseBytes = kMessageBytes + 8 * kNoisePlaces;

}  // namespace

uint64_t Transfers::Shape::LaneBytes() const {
  return std::min(longest_flow, kMessageBytes * kMessagesInFlight) * (carries_data ? 2 : 1);
}

uint64_t Transfers::Lane::messages() const {
  return std::max<uint64_t>(1, (flow->bytes + kMessageBytes - 1) / kMessageBytes);
}

Transfers::Transfers(Cluster& cluster, const Shape& shape, internal::Mapping memory)
    : cluster_(cluster),
      shape_(shape),
      memory_(std::move(memory)),
      lanes_(size_t{cluster.size()} * shape.flows_of_host) {}

absl::StatusOr<std::unique_ptr<Transfers>> Transfers::Create(Cluster& cluster, const Shape& shape) {
  const uint64_t slots = uint64_t{cluster.size()} * shape.flows_of_host * shape.LaneBytes();
  WICK_ASSIGN_OR_RETURN(auto memory,
                        internal::Mapping::ForDevice(slots + kNoiseBytes, std::nullopt));
  uint8_t* const bytes = memory.bytes();
  emu::internal::Random random(1);
  for (uint64_t at = 0; at < kNoiseBytes; at += 8) fw::Store(bytes + slots + at, random.Next());

  std::unique_ptr<Transfers> transfers(new Transfers(cluster, shape, std::move(memory)));
  for (uint32_t host = 0; host < cluster.size(); ++host) {
    WICK_ASSIGN_OR_RETURN(Pd pd, Pd::Create(cluster.device(host)));
    WICK_ASSIGN_OR_RETURN(Mr mr,
                          Mr::Register(pd, bytes, slots + kNoiseBytes, Access::kRemoteWrite));
    WICK_ASSIGN_OR_RETURN(Cq cq, Cq::Create(cluster.device(host), {.depth = 256}));
    transfers->hosts_.push_back({std::move(pd), std::move(mr), std::move(cq)});
  }
  return transfers;
}

uint8_t* Transfers::SlotOf(const Lane& lane, uint64_t message) const {
  return memory_.bytes() + (&lane - lanes_.data()) * shape_.LaneBytes() +
         message % kMessagesInFlight * kMessageBytes;
}

MutableBytes Transfers::SourceOf(const Lane& lane, uint64_t message) const {
  const uint64_t size = std::min(kMessageBytes, lane.flow->bytes - message * kMessageBytes);
  if (shape_.carries_data) return {SlotOf(lane, message) + shape_.LaneBytes() / 2, size};
  const uint64_t place = (lane.serial * 257 + message) % kNoisePlaces;
  return {memory_.bytes() + lanes_.size() * shape_.LaneBytes() + 8 * place, size};
}

absl::StatusOr<Qp> Transfers::TakeQp(uint32_t host) {
  Host& own = hosts_[host];
  if (own.spare_qps.empty()) {
    return Qp::Create(own.pd, own.cq, own.cq,
                      {.send_depth = kMessagesInFlight, .receive_depth = kMessagesInFlight});
  }
  Qp qp = std::move(own.spare_qps.back());
  own.spare_qps.pop_back();
  return qp;
}

// Commands take no virtual time, so connecting only as flows start costs them nothing. It keeps an
// all-to-all from needing a QP for each pair at once.
absl::Status Transfers::Aim(Lane& lane, uint32_t from, uint32_t to) {
  if (lane.far_qp) {
    if (lane.peer == to) return absl::OkStatus();
    WICK_RETURN_IF_ERROR(lane.qp->Reset());
    WICK_RETURN_IF_ERROR(lane.far_qp->Reset());
    hosts_[lane.peer].spare_qps.push_back(*std::move(lane.far_qp));
  } else {
    WICK_ASSIGN_OR_RETURN(lane.qp, TakeQp(from));
  }
  WICK_ASSIGN_OR_RETURN(lane.far_qp, TakeQp(to));
  lane.peer = to;
  return cluster_.Connect(from, *lane.qp, to, *lane.far_qp);
}

absl::Status Transfers::Send(Flow flow) {
  const uint32_t from = flow.from;
  hosts_[from].waiting.push_back(std::move(flow));
  return StartWaiting(from);
}

absl::Status Transfers::StartWaiting(uint32_t host) {
  std::deque<Flow>& waiting = hosts_[host].waiting;
  for (Lane& lane :
       std::span(lanes_).subspan(size_t{host} * shape_.flows_of_host, shape_.flows_of_host)) {
    if (lane.flow || waiting.empty()) continue;
    lane.flow = std::move(waiting.front());
    waiting.pop_front();
    lane.started = cluster_.now();
    lane.serial = ++flows_started_;
    lane.posted = lane.arrived = lane.completed = 0;
    WICK_RETURN_IF_ERROR(Aim(lane, host, lane.flow->to));
    WICK_RETURN_IF_ERROR(Post(lane));
  }
  return absl::OkStatus();
}

// Each write has an immediate value, so that its receiver learns of it.
absl::Status Transfers::Post(Lane& lane) {
  const Flow& flow = *lane.flow;
  const auto id = static_cast<uint64_t>(&lane - lanes_.data());
  const uint64_t end =
      std::min(lane.messages(), std::min(lane.arrived, lane.completed) + kMessagesInFlight);
  for (; lane.posted < end; ++lane.posted) {
    const MutableBytes source = SourceOf(lane, lane.posted);
    if (shape_.carries_data) {
      std::ranges::copy(Bytes(flow.data).subspan(lane.posted * kMessageBytes, source.size()),
                        source.begin());
    }
    WICK_RETURN_IF_ERROR(ToStatus(lane.far_qp->Receive(std::span<const Sge>(), id)));
    WICK_RETURN_IF_ERROR(ToStatus(lane.qp->Write(
        hosts_[flow.from].mr.At(source.data(), source.size()),
        hosts_[flow.to].mr.RemoteAt(SlotOf(lane, lane.posted)), {.id = id, .immediate = 0})));
  }
  return absl::OkStatus();
}

absl::Status Transfers::Verify(Lane& lane) {
  const Bytes sent = SourceOf(lane, lane.arrived);
  const uint8_t* const slot = SlotOf(lane, lane.arrived);
  if (std::memcmp(slot, sent.data(), sent.size()) != 0) {
    return absl::DataLossError("its bytes arrived changed");
  }
  verified_bytes_ += sent.size();
  if (shape_.carries_data) lane.received.insert(lane.received.end(), slot, slot + sent.size());
  return absl::OkStatus();
}

absl::Status Transfers::Take(const Completion& completion) {
  Lane& lane = lanes_[completion.id];
  const uint32_t from = lane.flow->from;
  absl::Status status = completion.status();
  if (status.ok() && completion.is_receive()) status = Verify(lane);
  if (!status.ok()) {
    return absl::Status(status.code(),
                        absl::StrFormat("the flow from %s to %s failed: %s", cluster_.NameOf(from),
                                        cluster_.NameOf(lane.flow->to), status.message()));
  }
  ++(completion.is_receive() ? lane.arrived : lane.completed);
  if (completion.is_receive() && lane.arrived == lane.messages() && lane.flow->on_arrival) {
    WICK_RETURN_IF_ERROR(lane.flow->on_arrival(std::exchange(lane.received, {})));
  }
  if (std::min(lane.arrived, lane.completed) < lane.messages()) return Post(lane);
  const Flow ended = *std::exchange(lane.flow, std::nullopt);
  if (ended.on_completion) WICK_RETURN_IF_ERROR(ended.on_completion(lane.started));
  return StartWaiting(from);
}

absl::Status Transfers::Poll(uint32_t host) {
  for (Completion each; hosts_[host].cq.Poll(each);) WICK_RETURN_IF_ERROR(Take(each));
  return absl::OkStatus();
}

}  // namespace wick::tool
