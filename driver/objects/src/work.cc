// The errors of posts and completions, with their causes.
#include "wick/driver/work.h"

#include "absl/strings/str_format.h"
#include "wick/internal/channel/control_channel.h"

namespace wick {
namespace {

const char* NameOf(Completion::Kind kind) {
  using enum Completion::Kind;
  switch (kind) {
    case kSend: return "send";
    case kWrite: return "write";
    case kRead: return "read";
    case kCompareSwap: return "compare-and-swap";
    case kFetchAdd: return "fetch-and-add";
    case kChangeKey: return "change of a key";
    case kCopy: return "copy";
    default: return "receive";
  }
}

}  // namespace

absl::Status ToStatus(PostResult result) {
  switch (result) {
    case PostResult::kOk: break;
    case PostResult::kQueueFull:
      return absl::ResourceExhaustedError(
          "the queue is full; poll its CQ, and signal at least one request per queue's worth");
    case PostResult::kNotConnected: return absl::FailedPreconditionError("the QP is not connected");
    case PostResult::kWrongTransport:
      return absl::InvalidArgumentError(
          "the QP's transport lacks this operation: UD has only SendTo, UC only Send and Write, "
          "and DC and XRC take theirs through To");
    case PostResult::kTooManySges:
      return absl::InvalidArgumentError("the list has more buffers than the queue was made for");
    case PostResult::kInlineTooLong:
      return absl::InvalidArgumentError("the inline data is longer than the QP's max_inline");
    case PostResult::kBadLength:
      return absl::InvalidArgumentError(
          "the length is above the largest message (on UD, the MTU), or does not suit the "
          "atomic, key or copy");
    case PostResult::kRequestTooLong:
      return absl::InvalidArgumentError("the request is longer than the QP's request_bytes allows");
    case PostResult::kBadFrameLength:
      return absl::InvalidArgumentError(
          "the frame lacks an Ethernet header, or is longer than the port's MTU allows");
    case PostResult::kNotOffered:
      return absl::UnimplementedError(
          "the adapter does not offer copies, or lets no request give a key the right to atomics");
    case PostResult::kBadFormat:
      return absl::InvalidArgumentError(
          "the format has a size of block, a CRC or an order that the adapter does not offer, or "
          "encrypts with no key of the PD");
    case PostResult::kNoScratch:
      return absl::ResourceExhaustedError(
          "the scratch buffer holds no 64 aligned bytes, and no other could be registered");
    case PostResult::kNoReceiveQueue:
      return absl::FailedPreconditionError("the QP has no receive queue of its own");
  }
  return absl::OkStatus();
}

absl::Status Completion::status() const {
  if (ok()) return absl::OkStatus();
  return internal::Annotate(internal::CompletionError(syndrome, vendor_syndrome),
                            absl::StrFormat("%s %d on QP %#x failed", NameOf(kind), id, qpn));
}

}  // namespace wick
