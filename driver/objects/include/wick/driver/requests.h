// The requests that go to a peer, whether a QP is connected to it or each request names it.
#pragma once

#include <concepts>
#include <span>

#include "wick/driver/internal/send_ring.h"

namespace wick {

// An Sge, a list of them, or Inline bytes.
template <class T>
concept Payload = std::same_as<T, Sge> || std::same_as<T, Inline> ||
    std::convertible_to<const T&, std::span<const Sge>>;

template <class T>
concept AtomicWord = std::same_as<T, uint32_t> || std::same_as<T, uint64_t>;

// If the bits of `compare_mask` are as in `compare`, those of `swap_mask` become as in `swap`.
template <AtomicWord Word>
struct MaskedSwap {
  Word swap = 0, compare = 0, swap_mask = ~Word{0}, compare_mask = ~Word{0};
};

// No carry passes on from the bits of `boundaries`, so one word can hold several counters.
template <AtomicWord Word>
struct MaskedAdd {
  Word addend = 0, boundaries = 0;
};

template <class Self>
class Requests {
 public:
  template <Payload P>
  WICK_INLINE PostResult Send(const P& payload, const PostOptions& options = {}) {
    return self().Post(SendOpcode(options), internal::kCanSend, payload, options);
  }
  // Also ends the peer's window or indirect key, in place of giving an immediate value.
  template <Payload P>
  WICK_INLINE PostResult SendAndInvalidate(const P& payload, uint32_t rkey,
                                           PostOptions options = {}) {
    options.immediate = rkey;
    return self().Post(fw::WqeOpcode::kSendInvalidate, internal::kIsReliable, payload, options);
  }
  template <Payload P>
  WICK_INLINE PostResult Write(const P& payload, RemoteAddress to,
                               const PostOptions& options = {}) {
    const auto opcode = options.immediate ? fw::WqeOpcode::kWriteImmediate : fw::WqeOpcode::kWrite;
    return self().Post(opcode, internal::kCanWrite, payload, options, Segment(to));
  }
  template <Payload P>
  requires(!std::same_as<P, Inline>) WICK_INLINE PostResult
      Read(const P& into, RemoteAddress from, const PostOptions& options = {}) {
    return self().Post(fw::WqeOpcode::kRead, internal::kIsReliable, into, options, Segment(from));
  }

  // Each atomic puts the value that it found at the start of `original`. One of four bytes arrives
  // big-endian.
  WICK_INLINE PostResult CompareSwap(const Sge& original, RemoteAddress target, uint64_t expected,
                                     uint64_t desired, const PostOptions& options = {}) {
    return Atomic<uint64_t>(fw::WqeOpcode::kCompareSwap, original, target, options,
                            Operands(desired, expected));
  }
  WICK_INLINE PostResult FetchAdd(const Sge& original, RemoteAddress target, uint64_t addend,
                                  const PostOptions& options = {}) {
    return Atomic<uint64_t>(fw::WqeOpcode::kFetchAdd, original, target, options,
                            Operands(addend, 0));
  }
  template <AtomicWord Word>
  WICK_INLINE PostResult CompareSwap(const Sge& original, RemoteAddress target,
                                     const MaskedSwap<Word>& how, const PostOptions& options = {}) {
    constexpr internal::Opcode kOpcode = Masked<Word>(fw::WqeOpcode::kMaskedCompareSwap);
    if constexpr (sizeof(Word) == sizeof(uint64_t)) {
      return Atomic<Word>(kOpcode, original, target, options, Operands(how.swap, how.compare),
                          Operands(how.swap_mask, how.compare_mask));
    } else {
      return Atomic<Word>(
          kOpcode, original, target, options,
          Operands(Pair(how.swap, how.compare), Pair(how.swap_mask, how.compare_mask)));
    }
  }
  template <AtomicWord Word>
  WICK_INLINE PostResult FetchAdd(const Sge& original, RemoteAddress target,
                                  const MaskedAdd<Word>& how, const PostOptions& options = {}) {
    return Atomic<Word>(Masked<Word>(fw::WqeOpcode::kMaskedFetchAdd), original, target, options,
                        sizeof(Word) == sizeof(uint64_t)
                            ? Operands(how.addend, how.boundaries)
                            : Operands(Pair(how.addend, how.boundaries), 0));
  }

 protected:
  WICK_INLINE static fw::WqeOpcode SendOpcode(const PostOptions& options) {
    return options.immediate ? fw::WqeOpcode::kSendImmediate : fw::WqeOpcode::kSend;
  }

 private:
  WICK_INLINE Self& self() { return static_cast<Self&>(*this); }
  WICK_INLINE static fw::RemoteSegment Segment(RemoteAddress remote) {
    return fw::RemoteSegment().set_raddr(remote.address).set_rkey(remote.rkey);
  }
  WICK_INLINE static uint64_t Pair(uint64_t first, uint64_t second) { return first << 32 | second; }
  WICK_INLINE static fw::AtomicSegment Operands(uint64_t first, uint64_t second) {
    return fw::AtomicSegment().set_swap_add(first).set_compare(second);
  }
  template <class Word>
  static constexpr internal::Opcode Masked(fw::WqeOpcode opcode) {
    return {opcode, sizeof(Word) == sizeof(uint64_t) ? fw::kMasked8Bytes : fw::kMasked4Bytes};
  }
  template <class Word, class... Segments>
  WICK_INLINE PostResult Atomic(internal::Opcode opcode, const Sge& original, RemoteAddress target,
                                const PostOptions& options, const Segments&... operands) {
    if (original.length < sizeof(Word)) [[unlikely]]
      return PostResult::kBadLength;
    return self().Post(opcode, internal::kIsReliable,
                       Sge{original.address, sizeof(Word), original.lkey}, options, Segment(target),
                       operands...);
  }
};

// What Qp::To gives: a QP's requests for one target. It is good for as long as the QP.
template <class Target, int kAbilities>
class RequestsTo : public Requests<RequestsTo<Target, kAbilities>> {
 private:
  friend class Qp;
  friend class Requests<RequestsTo>;
  WICK_INLINE RequestsTo(internal::SendRing& ring, const Target& target, uint16_t stream = 0)
      : ring_(ring), target_(target), stream_(stream) {}

  template <class P, class... Segments>
  WICK_INLINE PostResult Post(internal::Opcode opcode, internal::Ability needs, const P& payload,
                              const PostOptions& options, const Segments&... segments) {
    opcode.dc_stream = stream_;
    return ring_.Post(opcode, static_cast<internal::Ability>(needs << kAbilities), payload, options,
                      target_, segments...);
  }

  internal::SendRing& ring_;
  Target target_;
  uint16_t stream_;
};

}  // namespace wick
