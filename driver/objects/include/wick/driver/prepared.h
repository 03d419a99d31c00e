// Requests that are built early, so that almost nothing is left to do when their moment comes. Each
// is a plain value that holds its own payload, and may be patched and fired any number of times.
#pragma once

#include "absl/status/statusor.h"
#include "wick/driver/internal/prepared_wqe.h"
#include "wick/driver/work.h"

namespace wick {

// For Qp::Fire, on an RC or UC QP whose max_inline allows the payload. Of the options, `id` and
// `more` are not used.
class PreparedRequest : public internal::Patchable {
 public:
  static absl::StatusOr<PreparedRequest> Send(Inline payload, const PostOptions& options = {});
  static absl::StatusOr<PreparedRequest> Write(Inline payload, RemoteAddress to,
                                               const PostOptions& options = {});

 private:
  PreparedRequest() = default;
  static absl::StatusOr<PreparedRequest> Make(fw::WqeOpcode opcode, Bytes segments, Inline payload,
                                              const PostOptions& options);
};

// Who fills in a frame's IP, UDP and TCP checksums.
enum class Checksums : uint8_t { kByAdapter, kAsGiven };

// For TxQueue::Fire. Its payload is the whole frame, without the FCS.
class PreparedFrame : public internal::Patchable {
 public:
  static constexpr size_t kMaxBytes = 482;

  static absl::StatusOr<PreparedFrame> Create(Bytes frame,
                                              Checksums checksums = Checksums::kByAdapter);

 protected:
  PreparedFrame() = default;
};

}  // namespace wick
