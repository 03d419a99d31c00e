#pragma once

#include <concepts>

#include "wick/driver/address.h"
#include "wick/driver/cq.h"
#include "wick/driver/memory.h"
#include "wick/driver/srq.h"
#include "wick/driver/uar.h"
#include "wick/fw/contexts.h"

namespace wick {

enum class Transport : uint8_t { kRc, kUc, kUd };

struct QpOptions {
  Transport transport = Transport::kRc;
  uint32_t send_depth = 256;
  uint32_t receive_depth = 256;  // Zero for none. Unused with an SRQ.
  uint32_t max_send_sges = 2;
  uint32_t max_receive_sges = 1;
  uint32_t max_inline = 92;
  Access remote_access = Access::kAll;  // What the peer may do, if a region allows it too.
  uint32_t qkey = 0x11111111;
  std::optional<uint32_t> psn{};  // Of the first request. The default differs with each connection.
  const Srq* srq = nullptr;
  const Uar* uar = nullptr;
};

struct ConnectOptions {
  uint32_t mtu = 0;  // The default is the smaller of the two ports'.
  // Of 4.096 us * 2^n. Zero waits for ever, and adapters treat 1 to 15 as 16.
  uint32_t timeout = 14;
  uint32_t retry_count = 7;
  uint32_t rnr_retry = 7;       // Seven means without end.
  uint32_t min_rnr_timer = 12;  // The specification's code: 0.64 ms.
  // Turns packets round inside the adapter, which needs no active port.
  bool loopback = false;
  PathOptions path{};
};

// An Sge, a list of them, or Inline bytes.
template <class T>
concept Payload = std::same_as<T, Sge> || std::same_as<T, Inline> ||
    std::convertible_to<const T&, std::span<const Sge>>;

// A queue pair. It belongs to the thread that polls its CQs. Posting makes no allocation, lock or
// system call, and buffers are the adapter's until their completion has been polled.
class Qp : public internal::Handle<internal::QpState> {
 public:
  // It can take receives at once. A UD QP can also send; the others must be connected.
  static absl::StatusOr<Qp> Create(const Pd& pd, const Cq& send_cq, const Cq& receive_cq,
                                   const QpOptions& options = {});

  // Ask for it once the port is active, since the port has no LID before.
  absl::StatusOr<QpAddress> Address() const;
  absl::Status Connect(const QpAddress& peer, const ConnectOptions& options = {});

  // Completes all outstanding work as flushed.
  absl::Status Fail();
  // Makes it as new, from any state. Its outstanding work and unpolled completions are dropped.
  absl::Status Reset();
  // Lets a UC or UD QP send again after a send has failed and the rest have been flushed.
  absl::Status ResumeSending();
  absl::StatusOr<fw::QpState> QueryState() const;

  uint32_t number() const;
  uint32_t send_room() const { return rings_->send.room(); }

  template <Payload P>
  WICK_INLINE PostResult Send(const P& payload, const PostOptions& options = {}) {
    return rings_->send.Post(SendOpcode(options), internal::kCanSend, payload, options);
  }

  template <Payload P>
  WICK_INLINE PostResult SendTo(const AddressHandle& peer, const P& payload,
                                const PostOptions& options = {}) {
    return rings_->send.Post(SendOpcode(options), internal::kCanSendTo, payload, options,
                             peer.vector());
  }

  template <Payload P>
  WICK_INLINE PostResult Write(const P& payload, RemoteAddress to,
                               const PostOptions& options = {}) {
    const auto opcode = options.immediate ? fw::WqeOpcode::kWriteImmediate : fw::WqeOpcode::kWrite;
    return rings_->send.Post(opcode, internal::kCanWrite, payload, options, Segment(to));
  }

  template <Payload P>
  requires(!std::same_as<P, Inline>) WICK_INLINE PostResult
      Read(const P& into, RemoteAddress from, const PostOptions& options = {}) {
    return rings_->send.Post(fw::WqeOpcode::kRead, internal::kCanReadAndAtomic, into, options,
                             Segment(from));
  }

  // Both put the value that they found in the first eight bytes of `original`.
  WICK_INLINE PostResult CompareSwap(const Sge& original, RemoteAddress target, uint64_t expected,
                                     uint64_t desired, const PostOptions& options = {}) {
    return Atomic(fw::WqeOpcode::kCompareSwap, original, target, options,
                  fw::AtomicSegment().set_swap_add(desired).set_compare(expected));
  }
  WICK_INLINE PostResult FetchAdd(const Sge& original, RemoteAddress target, uint64_t addend,
                                  const PostOptions& options = {}) {
    return Atomic(fw::WqeOpcode::kFetchAdd, original, target, options,
                  fw::AtomicSegment().set_swap_add(addend));
  }

  // Rings the doorbell for requests posted with `more`.
  WICK_INLINE void Ring() { rings_->send.Ring(); }

  WICK_INLINE PostResult Receive(const Sge& buffer, uint64_t id = 0) {
    return rings_->receive.Post({&buffer, 1}, id);
  }
  WICK_INLINE PostResult Receive(std::span<const Sge> buffers, uint64_t id = 0) {
    return rings_->receive.Post(buffers, id);
  }

 private:
  using Handle::Handle;

  WICK_INLINE static fw::WqeOpcode SendOpcode(const PostOptions& options) {
    return options.immediate ? fw::WqeOpcode::kSendImmediate : fw::WqeOpcode::kSend;
  }
  WICK_INLINE static fw::RemoteSegment Segment(RemoteAddress remote) {
    return fw::RemoteSegment().set_raddr(remote.address).set_rkey(remote.rkey);
  }
  WICK_INLINE PostResult Atomic(fw::WqeOpcode opcode, const Sge& original, RemoteAddress target,
                                const PostOptions& options, const fw::AtomicSegment& operands) {
    if (original.length < sizeof(uint64_t)) [[unlikely]]
      return PostResult::kBadLength;
    return rings_->send.Post(opcode, internal::kCanReadAndAtomic,
                             Sge{original.address, sizeof(uint64_t), original.lkey}, options,
                             Segment(target), operands);
  }

  internal::QpRings* rings_ = nullptr;
};

}  // namespace wick
