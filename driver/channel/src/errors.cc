// Turns what the adapter says into errors that name the cause.
#include <cstdio>

#include "absl/strings/str_format.h"
#include "wick/fw/decode.h"
#include "wick/internal/channel/control_channel.h"

namespace wick::internal {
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

}  // namespace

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

absl::Status CheckCapability(std::string_view name, uint64_t value, uint64_t least,
                             std::string_view feature) {
  if (value >= least) return absl::OkStatus();
  return CheckOffered(false, absl::StrFormat("%s: its %s is %d, and at least %d is needed", feature,
                                             name, value, least));
}

absl::Status CompletionError(fw::Syndrome syndrome, fw::VendorSyndrome vendor_syndrome) {
  const auto [name, hint] = fw::Explain(syndrome);
  return {
      syndrome == fw::Syndrome::kFlushed ? absl::StatusCode::kCancelled
                                         : absl::StatusCode::kAborted,
      absl::StrFormat("%s (syndrome %#x, vendor syndrome %#x); %s", name,
                      static_cast<uint8_t>(syndrome), static_cast<uint8_t>(vendor_syndrome), hint)};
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

}  // namespace wick::internal
