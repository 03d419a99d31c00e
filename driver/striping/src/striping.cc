#include "wick/striping.h"

#include "absl/strings/str_format.h"
#include "wick/status_macros.h"

namespace wick {

absl::StatusOr<StripedTransfer> StripedTransfer::Create(std::span<const Rail> rails,
                                                        const void* address, size_t size,
                                                        const StripingOptions& options) {
  if (rails.empty() || options.stripes_in_flight == 0 || options.stripe_bytes == 0 ||
      options.stripe_bytes > 1U << 30) {
    return absl::InvalidArgumentError(
        "a striped transfer needs a rail, a stripe in flight, and stripes of 1 byte to 1 GiB");
  }
  StripedTransfer transfer(static_cast<const uint8_t*>(address), size, options);
  for (const Rail& rail : rails) {
    const uint64_t offset = rail.local.At(address, 0).address - rail.local.All().address;
    if (offset > rail.local.size() || size > rail.local.size() - offset) {
      return absl::OutOfRangeError(absl::StrFormat("the buffer is not all in the region of rail %d",
                                                   transfer.lanes_.size()));
    }
    if (std::ranges::any_of(transfer.lanes_,
                            [&](const Lane& other) { return &other.rail.cq == &rail.cq; })) {
      return absl::InvalidArgumentError("each rail needs a CQ of its own");
    }
    transfer.lanes_.push_back({rail});
  }
  return transfer;
}

uint64_t StripedTransfer::LengthAt(uint64_t offset) const {
  return std::min<uint64_t>(options_.stripe_bytes, size_ - offset);
}

// A stripe may have arrived in part, or whole with its ACK lost. Moving it again does no harm.
void StripedTransfer::Abandon(Lane& lane, absl::Status cause) {
  lane.report.failure = std::move(cause);
  orphans_.insert(orphans_.end(), lane.in_flight.rbegin(), lane.in_flight.rend());
  lane.in_flight.clear();
}

void StripedTransfer::Poll(Lane& lane) {
  for (Completion completion; lane.rail.cq.Poll(completion);) {
    // What follows a rail's failure is only the flush of the stripes that it has given up.
    if (lane.in_flight.empty()) continue;
    if (!completion.ok()) {
      Abandon(lane, completion.status());
      continue;
    }
    const uint64_t length = LengthAt(lane.in_flight.front());
    lane.in_flight.pop_front();
    lane.report.bytes += length;
    done_ += length;
  }
}

void StripedTransfer::Post(Lane& lane) {
  const Rail& rail = lane.rail;
  while (lane.report.failure.ok() && lane.in_flight.size() < options_.stripes_in_flight &&
         (next_ < size_ || !orphans_.empty())) {
    const uint64_t offset = orphans_.empty() ? next_ : orphans_.back();
    const Sge local = rail.local.At(address_ + offset, LengthAt(offset));
    const RemoteAddress remote = {rail.remote.address + offset, rail.remote.rkey};
    const PostResult posted =
        options_.reads ? rail.qp.Read(local, remote) : rail.qp.Write(local, remote);
    if (posted == PostResult::kQueueFull && !lane.in_flight.empty()) return;
    if (posted != PostResult::kOk) return Abandon(lane, ToStatus(posted));
    lane.in_flight.push_back(offset);
    if (orphans_.empty()) {
      next_ += local.length;
    } else {
      orphans_.pop_back();
    }
  }
}

absl::StatusOr<bool> StripedTransfer::Progress() {
  for (Lane& lane : lanes_) {
    Post(lane);
    Poll(lane);
  }
  if (done_ == size_) return true;
  if (std::ranges::any_of(lanes_, [](const Lane& lane) { return lane.report.failure.ok(); })) {
    return false;
  }
  const absl::Status& first = lanes_[0].report.failure;
  return absl::Status(
      first.code(), absl::StrFormat("every rail has died, with %d of %d bytes moved; the first: %s",
                                    done_, size_, first.message()));
}

absl::Status StripedTransfer::Wait(const Device& clock, absl::Duration timeout) {
  for (const absl::Time deadline = clock.Now() + timeout;;) {
    WICK_ASSIGN_OR_RETURN(const bool is_done, Progress());
    if (is_done) return absl::OkStatus();
    if (clock.Now() >= deadline) {
      return absl::DeadlineExceededError(absl::StrFormat("%d of %d bytes had moved after %s", done_,
                                                         size_, absl::FormatDuration(timeout)));
    }
  }
}

}  // namespace wick
