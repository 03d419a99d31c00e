#include "absl/strings/str_format.h"
#include "wick/testing.h"

namespace wick::testing {

Endpoint::Endpoint(const Device& device, const EndpointOptions& options)
    : memory(options.memory_bytes),
      pd(Must(Pd::Create(device))),
      mr(Must(Mr::Register(pd, memory.data(), memory.size(), Access::kAll))),
      cq(Must(Cq::Create(device, {.depth = options.qp.send_depth + options.qp.receive_depth}))),
      is_datagram_(options.qp.transport == Transport::kUd),
      device_(device.Share()),
      qp(Must(Qp::Create(pd, cq, cq, options.qp))) {}

void Connect(Endpoint& a, Endpoint& b, const ConnectOptions& options) {
  const QpAddress of_a = Must(a.qp.Address()), of_b = Must(b.qp.Address());
  if (a.is_datagram_) {
    a.peer = Must(AddressHandle::Create(a.device_, of_b, options.path));
    b.peer = Must(AddressHandle::Create(b.device_, of_a, options.path));
    return;
  }
  Must(a.qp.Connect(of_b, options));
  if (&a != &b) Must(b.qp.Connect(of_a, options));
}

uint64_t Endpoint::TakeMailbox() {
  if (free_mailboxes_.empty()) {
    std::vector<uint8_t> bytes(fw::kGrhBytes + kMessageBytes);
    Mr region = Must(Mr::Register(pd, bytes.data(), bytes.size(), Access::kLocalWrite));
    mailboxes_.push_back({std::move(bytes), std::move(region)});
    return mailboxes_.size() - 1;
  }
  const uint64_t index = free_mailboxes_.back();
  free_mailboxes_.pop_back();
  return index;
}

void Endpoint::Send(std::string_view message) {
  if (message.size() > kMessageBytes) {
    throw Error(absl::InvalidArgumentError(absl::StrFormat(
        "Endpoint::Send takes at most %d bytes; post longer messages to its qp", kMessageBytes)));
  }
  if (qp.send_room() == 0) Drain();
  const uint64_t index = TakeMailbox();
  std::ranges::copy(message, mailboxes_[index].bytes.begin());
  const Sge buffer = mailboxes_[index].mr.Slice(0, message.size());
  const PostOptions options = {.id = kOwnId | index};
  Must(peer ? qp.SendTo(*peer, buffer, options) : qp.Send(buffer, options));
}

void Endpoint::PostReceives(uint32_t count) {
  for (; count > 0; --count) {
    const uint64_t index = TakeMailbox();
    Must(qp.Receive(mailboxes_[index].mr.All(), kOwnId | index));
  }
}

void Endpoint::Sort(const Completion& completion) {
  const uint64_t index = completion.id ^ kOwnId;
  const bool is_own = index < mailboxes_.size();
  if (is_own) free_mailboxes_.push_back(index);
  if (!is_own || !completion.ok() || completion.kind == Completion::Kind::kWriteReceived) {
    completions_.push_back(completion);
  } else if (completion.is_receive()) {
    const auto start = mailboxes_[index].bytes.begin();
    received_.emplace_back(start + (is_datagram_ ? fw::kGrhBytes : 0), start + completion.length);
  }
}

void Endpoint::Drain() {
  while (const auto completion = cq.Poll()) Sort(*completion);
}

std::vector<std::string> Endpoint::Received() {
  Drain();
  return std::exchange(received_, {});
}

Completion Endpoint::Wait(absl::Duration timeout) {
  while (completions_.empty()) Sort(Must(cq.Wait(timeout)));
  const Completion next = completions_.front();
  completions_.pop_front();
  return next;
}

uint64_t Endpoint::retransmits() const {
  if (!host_) throw Error(absl::FailedPreconditionError("the endpoint is not from ConnectedPair"));
  return host_->adapter(node_).counters().retransmits;
}

}  // namespace wick::testing
