#include "absl/strings/str_format.h"
#include "wick/testing.h"

namespace wick::testing {

Endpoint::Endpoint(const Device& device, const EndpointOptions& options)
    : memory(options.memory_bytes),
      pd(Must(Pd::Create(device))),
      mr(Must(Mr::Register(pd, memory.data(), memory.size(), Access::kAll))),
      cq(Must(Cq::Create(device, {.depth = options.qp.send_depth + options.qp.receive_depth}))),
      mailbox_count_(size_t{options.qp.send_depth} + options.qp.receive_depth),
      mailbox_bytes_(std::make_unique_for_overwrite<uint8_t[]>(mailbox_count_ * kMailboxBytes)),
      mailboxes_(
          Must(Mr::Register(pd, Mailbox(0), mailbox_count_ * kMailboxBytes, Access::kLocalWrite))),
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
    if (mailboxes_used_ == mailbox_count_) Must(PostResult::kQueueFull);
    return mailboxes_used_++;
  }
  const uint64_t index = free_mailboxes_.back();
  free_mailboxes_.pop_back();
  return index;
}

void Endpoint::CheckPosted(uint64_t mailbox, PostResult result) {
  if (result != PostResult::kOk) free_mailboxes_.push_back(mailbox);
  Must(result);
}

void Endpoint::Send(std::string_view message) {
  if (message.size() > kMessageBytes) {
    throw Error(absl::InvalidArgumentError(absl::StrFormat(
        "Endpoint::Send takes at most %d bytes; post longer messages to its qp", kMessageBytes)));
  }
  if (qp.send_room() == 0) Drain();
  const uint64_t index = TakeMailbox();
  std::ranges::copy(message, Mailbox(index));
  const Sge buffer = mailboxes_.Slice(index * kMailboxBytes, message.size());
  const PostOptions options = {.id = kOwnId | index};
  CheckPosted(index, peer ? qp.SendTo(*peer, buffer, options) : qp.Send(buffer, options));
}

void Endpoint::PostReceives(uint32_t count) {
  for (; count > 0; --count) {
    const uint64_t index = TakeMailbox();
    CheckPosted(index,
                qp.Receive(mailboxes_.Slice(index * kMailboxBytes, kMailboxBytes), kOwnId | index));
  }
}

void Endpoint::Sort(const Completion& completion) {
  const uint64_t index = completion.id ^ kOwnId;
  const bool is_own = index < mailboxes_used_;
  if (is_own) free_mailboxes_.push_back(index);
  if (!is_own || !completion.ok() || completion.kind == Completion::Kind::kWriteReceived) {
    completions_.push_back(completion);
  } else if (completion.is_receive()) {
    const uint8_t* start = Mailbox(index);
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
  const absl::Time deadline = device_.Now() + timeout;
  for (; completions_.empty(); timeout = deadline - device_.Now()) Sort(Must(cq.Wait(timeout)));
  const Completion next = completions_.front();
  completions_.pop_front();
  return next;
}

uint64_t Endpoint::retransmits() const {
  if (!host_) throw Error(absl::FailedPreconditionError("the endpoint is not from ConnectedPair"));
  return host_->adapter(node_).counters().retransmits;
}

}  // namespace wick::testing
