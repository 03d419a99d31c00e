#include "wick/internal/channel/page_supplier.h"

#include "absl/strings/str_format.h"
#include "wick/fw/bar.h"

namespace wick::internal {
namespace {

constexpr size_t kPagesPerCommand = 512;
constexpr size_t kSmallestChunk = 16;
// A large chunk gets huge pages, which a small request would leave mostly unused.
constexpr size_t kSmallChunk = 128, kLargeRequest = 1024;

}  // namespace

absl::Status PageSupplier::GiveForStage(uint16_t stage) {
  WICK_ASSIGN_OR_RETURN(const auto wanted, Call(commands_, fw::QueryPages().set_op_mod(stage)));
  return Give(wanted.function_id(), std::max(static_cast<int32_t>(wanted.num_pages()), 0));
}

absl::Status PageSupplier::Serve(uint16_t function, int32_t count) {
  if (count < 0) return Take(function, -int64_t{count}).status();
  absl::Status given = Give(function, count);
  // The firmware may decline what it asked for, and then asks again if it must.
  return absl::IsAborted(given) ? absl::OkStatus() : given;
}

absl::Status PageSupplier::Give(uint16_t function, size_t count) {
  const auto command = fw::ManagePages().set_function_id(function);
  while (count > spare_.size()) {
    const size_t missing = count - spare_.size();
    const size_t pages =
        missing >= kLargeRequest ? missing : std::clamp(missing, kSmallestChunk, kSmallChunk);
    auto chunk = dma_.Allocate(pages * fw::kPageSize);
    if (!chunk.ok()) {
      // Without an answer, the command that waits for the pages would never end.
      Run(commands_, fw::ManagePages(command).set_op_mod(fw::kCannotGivePages)).IgnoreError();
      return Annotate(chunk.status(), absl::StrFormat("the firmware needs %d pages", count));
    }
    for (size_t at = 0; at < (*chunk)->size; at += fw::kPageSize)
      spare_.push_back((*chunk)->iova + at);
    chunks_.push_back(*std::move(chunk));
  }
  while (count > 0) {
    const std::span batch = std::span(spare_).last(std::min(count, kPagesPerCommand));
    std::vector<uint64_t> list(batch.size());
    std::ranges::transform(batch, list.begin(), fw::Be64);
    absl::Status status =
        Run(commands_,
            fw::ManagePages(command).set_op_mod(fw::kGivePages).set_input_num_entries(list.size()),
            ListBytes(list));
    // After a time-out the firmware may yet take them.
    if (status.ok() || absl::IsDeadlineExceeded(status)) {
      lent_.insert(batch.begin(), batch.end());
      spare_.resize(spare_.size() - list.size());
    }
    WICK_RETURN_IF_ERROR(status);
    count -= list.size();
  }
  return absl::OkStatus();
}

absl::StatusOr<size_t> PageSupplier::Take(uint16_t function, size_t count) {
  const size_t before = lent();
  for (count = std::min(count, lent()); count > 0;) {
    const size_t asked = std::min(count, kPagesPerCommand);
    const auto command = fw::ManagePages()
                             .set_op_mod(fw::kTakePages)
                             .set_function_id(function)
                             .set_input_num_entries(asked);
    std::vector<uint8_t> output(sizeof(fw::ManagePages::Reply) + asked * sizeof(uint64_t));
    WICK_RETURN_IF_ERROR(commands_.Execute(fw::AsBytes(command), output));
    const size_t got = std::min<size_t>(
        asked, fw::Load<fw::ManagePages::Reply>(output.data()).output_num_entries());
    for (size_t i = 0; i < got; ++i) {
      const uint64_t page =
          fw::Be64(fw::Load<uint64_t>(&output[sizeof(fw::ManagePages::Reply) + i * sizeof(page)]));
      if (lent_.erase(page) == 0) {
        return absl::InternalError(
            absl::StrFormat("the firmware returned page %#x, never given", page));
      }
      spare_.push_back(page);
    }
    if (got < asked) break;
    count -= asked;
  }
  return before - lent();
}

}  // namespace wick::internal
