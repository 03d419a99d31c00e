// The streams of a DC initiator. A failure ends only its own stream, until too many have ended.
#pragma once

#include <set>

#include "wick/fw/contexts.h"

namespace wick::emu::internal {

class DcStreams {
 public:
  explicit DcStreams(const fw::QpContext& context)
      : mask_((1U << context.log_num_dci_stream_channels()) - 1),
        fatal_count_(size_t{1} << context.log_num_dci_errored_streams()) {}

  bool IsCurrent(uint16_t stream) const { return (stream & mask_) == current_; }
  void Choose(uint16_t stream) { current_ = stream & mask_; }
  bool HasFailed(uint16_t stream) const { return failed_.contains(stream & mask_); }
  // False if the whole QP must fail.
  bool FailCurrent() {
    failed_.insert(current_);
    return failed_.size() < fatal_count_;
  }
  void Reset(uint16_t stream) { failed_.erase(stream & mask_); }
  void ResetAll() { failed_.clear(); }

 private:
  uint16_t mask_;
  size_t fatal_count_;
  uint16_t current_ = 0;
  std::set<uint16_t> failed_;
};

}  // namespace wick::emu::internal
