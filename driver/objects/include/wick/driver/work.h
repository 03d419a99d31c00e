// What is posted to a queue, and what comes back.
#pragma once

#include <optional>
#include <span>

#include "absl/status/status.h"
#include "wick/fw/codes.h"

namespace wick {

// Registered memory. Mr::Slice makes one.
struct Sge {
  uint64_t address = 0;
  uint32_t length = 0;
  uint32_t lkey = 0;
};

// Bytes that are copied into the request itself. They need no registration, and may be reused
// as soon as the post returns.
struct Inline {
  Inline(const void* bytes, size_t byte_count) : data(bytes), size(byte_count) {}
  explicit Inline(std::string_view text) : data(text.data()), size(text.size()) {}

  const void* data;
  size_t size;
};

// A place in the peer's registered memory. Mr::Remote makes one.
struct RemoteAddress {
  RemoteAddress operator+(uint64_t offset) const { return {address + offset, rkey}; }

  uint64_t address = 0;
  uint32_t rkey = 0;
};

struct PostOptions {
  uint64_t id = 0;  // Comes back in the completion.
  // For sends and writes. A write with one takes a receive at the peer.
  std::optional<uint32_t> immediate{};
  // An unsignalled request completes only if it fails. Its place in the queue is freed when a
  // later completion is polled.
  bool signaled = true;
  bool fenced = false;     // Waits for the reads and atomics before it.
  bool solicited = false;  // Wakes a peer that armed its CQ for solicited completions.
  bool more = false;       // Leaves the doorbell to a later post, or to Qp::Ring.
};

// A refused post changes nothing.
enum class [[nodiscard]] PostResult : uint8_t{
    kOk,        kQueueFull,      kNotConnected,   kWrongTransport, kTooManySges, kInlineTooLong,
    kBadLength, kNoReceiveQueue, kRequestTooLong, kBadFrameLength, kNotOffered,  kNoScratch,
    kBadFormat,
};

absl::Status ToStatus(PostResult result);

struct Completion {
  enum class Kind : uint8_t {
    kSend,
    kWrite,
    kRead,
    kCompareSwap,
    kFetchAdd,
    kChangeKey,
    kCopy,
    kReceive,
    kWriteReceived,  // The peer's write with an immediate value.
  };

  bool ok() const { return syndrome == fw::Syndrome::kNone; }
  bool is_receive() const { return kind >= Kind::kReceive; }
  // Names the failure and what to try.
  absl::Status status() const;

  uint64_t id = 0;
  uint32_t qpn = 0;
  Kind kind = Kind::kSend;
  fw::Syndrome syndrome = fw::Syndrome::kNone;
  fw::VendorSyndrome vendor_syndrome = fw::VendorSyndrome::kNone;

  // The rest is set only on success.
  uint64_t timestamp = 0;  // In ticks of DeviceInfo::clock_khz, unless real_time_stamps is set.
  // Of a receive or a read. A datagram's counts the 40 bytes that precede its payload.
  uint32_t length = 0;
  std::optional<uint32_t> immediate{};
  std::optional<uint32_t> invalidated_rkey{};
  // Of a datagram or a DC receive. With `has_grh`, its network header is in those 40 bytes.
  uint32_t source_qpn = 0;
  uint16_t source_lid = 0;
  bool has_grh = false;
};

}  // namespace wick
