#include "wick/driver/memory.h"
#include "wick/internal/net/reduction_messages.h"
#include "wick/reduction.h"
#include "wick/status_macros.h"

namespace wick {

namespace protocol = internal::reduction;

// Each message has a slot to go out from, and one for its result. Both are used in turn.
struct Reducer::State {
  static constexpr size_t kSlotsBytes = size_t{protocol::kWindow} * protocol::kMtu;

  static size_t OutSlot(uint64_t message) { return message % protocol::kWindow * protocol::kMtu; }
  static size_t InSlot(uint64_t message) { return kSlotsBytes + OutSlot(message); }
  bool is_done() const { return answered == end; }
  // The bytes of the present operation from a message on.
  MutableBytes RestAt(uint64_t message) const {
    return values.subspan((message - first) * protocol::kMostBytes);
  }

  absl::Status Post();
  absl::Status Take(const Completion& completion);

  Device device;
  std::unique_ptr<uint8_t[]> slots;
  Mr mr;
  Cq cq;
  Qp qp;
  absl::Status failure{};
  protocol::Header header{};
  MutableBytes values{};
  // Messages count from the start. The present operation has those from `first` to `end`.
  uint64_t first = 0, end = 0, sent = 0, acknowledged = 0, answered = 0;
};

absl::Status Reducer::State::Post() {
  for (; sent < std::min(end, std::min(acknowledged, answered) + protocol::kWindow); ++sent) {
    const MutableBytes rest = RestAt(sent);
    const size_t size = std::min<size_t>(rest.size(), protocol::kMostBytes);
    fw::Store(&slots[OutSlot(sent)], header.set_remaining(rest.size()));
    std::copy_n(rest.begin(), size, &slots[OutSlot(sent) + sizeof(header)]);
    WICK_RETURN_IF_ERROR(ToStatus(qp.Receive(mr.Slice(InSlot(sent), protocol::kMtu))));
    WICK_RETURN_IF_ERROR(ToStatus(qp.Send(mr.Slice(OutSlot(sent), sizeof(header) + size))));
  }
  return absl::OkStatus();
}

absl::Status Reducer::State::Take(const Completion& completion) {
  WICK_RETURN_IF_ERROR(completion.status());
  if (!completion.is_receive()) {
    ++acknowledged;
    return Post();
  }
  const uint8_t* result = &slots[InSlot(answered)];
  const MutableBytes rest = RestAt(answered);
  const size_t size = std::min<size_t>(rest.size(), protocol::kMostBytes);
  if (completion.length != sizeof(header) + size ||
      fw::Load<protocol::Header>(result).is_mismatch()) {
    return absl::FailedPreconditionError(
        "the members of the reduction tree differ in their operation, its type or its length");
  }
  std::copy_n(result + sizeof(header), size, rest.begin());
  ++answered;
  return Post();
}

Reducer::Reducer(std::unique_ptr<State> state) : state_(std::move(state)) {}
Reducer::Reducer(Reducer&&) noexcept = default;
Reducer& Reducer::operator=(Reducer&&) noexcept = default;
Reducer::~Reducer() = default;

absl::StatusOr<Reducer> Reducer::Create(const Device& device) {
  auto slots = std::make_unique_for_overwrite<uint8_t[]>(2 * State::kSlotsBytes);
  WICK_ASSIGN_OR_RETURN(const Pd pd, Pd::Create(device));
  WICK_ASSIGN_OR_RETURN(Mr mr,
                        Mr::Register(pd, slots.get(), 2 * State::kSlotsBytes, Access::kLocalWrite));
  WICK_ASSIGN_OR_RETURN(Cq cq, Cq::Create(device, {.depth = 2 * protocol::kWindow}));
  WICK_ASSIGN_OR_RETURN(Qp qp, Qp::Create(pd, cq, cq,
                                          {.send_depth = protocol::kWindow,
                                           .receive_depth = protocol::kWindow,
                                           .remote_access = Access::kReadOnly}));
  return Reducer(std::make_unique<State>(
      State{device.Share(), std::move(slots), std::move(mr), std::move(cq), std::move(qp)}));
}

absl::StatusOr<QpAddress> Reducer::Address() const { return state_->qp.Address(); }

absl::Status Reducer::Connect(const QpAddress& aggregation_node) {
  return state_->qp.Connect(aggregation_node, {.mtu = protocol::kMtu});
}

absl::Status Reducer::Start(ElementType type, Reduction operation, MutableBytes values) {
  State& state = *state_;
  WICK_RETURN_IF_ERROR(state.failure);
  if (!state.is_done()) return absl::FailedPreconditionError("the last operation is not yet done");
  if (values.size() > UINT32_MAX) {
    return absl::InvalidArgumentError("an all-reduce takes less than 4 GiB");
  }
  state.header = protocol::Header().set_operation(operation).set_type(type);
  state.values = values;
  state.first = state.end;
  state.end +=
      std::max<size_t>(1, (values.size() + protocol::kMostBytes - 1) / protocol::kMostBytes);
  return state.failure = state.Post();
}

absl::StatusOr<bool> Reducer::Progress() {
  State& state = *state_;
  for (Completion each; state.failure.ok() && !state.is_done() && state.cq.Poll(each);) {
    state.failure = state.Take(each);
  }
  WICK_RETURN_IF_ERROR(state.failure);
  return state.is_done();
}

absl::Status Reducer::Wait(absl::Duration timeout) {
  State& state = *state_;
  const absl::Time deadline = state.device.Now() + timeout;
  while (state.failure.ok() && !state.is_done()) {
    WICK_ASSIGN_OR_RETURN(const Completion next, state.cq.Wait(deadline - state.device.Now()));
    state.failure = state.Take(next);
  }
  return state.failure;
}

}  // namespace wick
