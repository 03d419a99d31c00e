// Turns what the adapter says into errors that name the cause.
#include <cstdio>

#include "absl/strings/str_format.h"
#include "control_channel.h"
#include "wick/fw/decode.h"

namespace wick {
namespace {

absl::StatusCode CodeOf(fw::CommandStatus status) {
  using enum fw::CommandStatus;
  switch (status) {
    case kBadOpcode: return absl::StatusCode::kUnimplemented;
    case kBadParameter:
    case kBadIndex: return absl::StatusCode::kInvalidArgument;
    case kBadSystemState:
    case kBadResourceState:
    case kBadQpState: return absl::StatusCode::kFailedPrecondition;
    case kResourceBusy: return absl::StatusCode::kAborted;
    case kBadResource:
    case kExceedsLimit:
    case kNoResources: return absl::StatusCode::kResourceExhausted;
    default: return absl::StatusCode::kInternal;
  }
}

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
    case PostResult::kNoReceiveQueue:
      return absl::FailedPreconditionError("the QP has no receive queue of its own");
  }
  return absl::OkStatus();
}

absl::Status Completion::status() const {
  if (ok()) return absl::OkStatus();
  const auto [name, hint] = fw::Explain(syndrome);
  return {syndrome == fw::Syndrome::kFlushed ? absl::StatusCode::kCancelled
                                             : absl::StatusCode::kAborted,
          absl::StrFormat("%s %d on QP %#x failed: %s (syndrome %#x, vendor syndrome %#x); %s",
                          NameOf(kind), id, qpn, name, static_cast<uint8_t>(syndrome),
                          static_cast<uint8_t>(vendor_syndrome), hint)};
}

namespace internal {

absl::Status CheckReply(Bytes input, Bytes output) {
  const auto reply = fw::Load<fw::ReplyHeader>(output.data());
  if (reply.status() == fw::CommandStatus::kOk) return absl::OkStatus();
  const auto [name, hint] = fw::Explain(reply.status());
  const std::string_view cause = fw::KnownCause(reply.syndrome());
  return {CodeOf(reply.status()),
          absl::StrFormat("%s failed: %s, syndrome %#x; %s", fw::DescribeCommand(input), name,
                          reply.syndrome(), cause.empty() ? hint : cause)};
}

absl::Status CheckRange(std::string_view name, uint64_t value, uint64_t low, uint64_t high) {
  if (value >= low && value <= high) return absl::OkStatus();
  return absl::InvalidArgumentError(
      absl::StrFormat("%s is %d, but must be from %d to %d", name, value, low, high));
}

absl::Status CheckOffered(bool is_offered, std::string_view feature) {
  if (is_offered) return absl::OkStatus();
  return absl::UnimplementedError(absl::StrFormat("the adapter does not offer %s", feature));
}

absl::Status Annotate(const absl::Status& status, std::string_view context) {
  if (status.ok()) return status;
  return {status.code(), absl::StrFormat("%s: %s", context, status.message())};
}

void Warn(const DeviceOptions& options, std::string_view warning) {
  if (options.on_warning) return options.on_warning(warning);
  absl::FPrintF(stderr, "wick: warning: %s\n", warning);
}

absl::Status FinishStage(const DeviceOptions& options, std::string_view stage,
                         const absl::Status& status) {
  if (const auto& tell = status.ok() ? options.on_stage : options.on_failed_stage) tell(stage);
  return Annotate(status, absl::StrFormat("stage '%s' failed", stage));
}

}  // namespace internal
}  // namespace wick
