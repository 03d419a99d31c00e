#include "wick/internal/shared_fabric/payload_copier.h"

#include <algorithm>
#include <cstring>

#ifdef __x86_64__
#include <x86intrin.h>
#endif

namespace wick::emu::internal {

#ifdef __x86_64__

namespace {

constexpr uint32_t kCopiesPerTrial = 256;

// A string move overwrites whole lines without fetching them.
void CopyCached(Bytes from, uint8_t* to) {
  const uint8_t* bytes = from.data();
  size_t size = from.size();
  asm volatile("rep movsb" : "+D"(to), "+S"(bytes), "+c"(size) : : "memory");
}

[[gnu::target("avx2")]] void CopyAndClaim(Bytes from, uint8_t* to, const uint8_t* next) {
  const size_t lines = from.size() & -size_t{64};
  for (size_t at = 0; at < lines; at += 64) {
    PayloadCopier::Claim(next + at);
    const auto* source = reinterpret_cast<const __m256i*>(from.data() + at);
    auto* target = reinterpret_cast<__m256i*>(to + at);
    _mm256_store_si256(target, _mm256_loadu_si256(source));
    _mm256_store_si256(target + 1, _mm256_loadu_si256(source + 1));
  }
  std::memcpy(to + lines, from.data() + lines, from.size() - lines);
}

void CopyStreamed(Bytes from, uint8_t* to) {
  const size_t lines = from.size() & -size_t{64};
#pragma GCC unroll 4
  for (size_t at = 0; at < lines; at += sizeof(__m128i)) {
    _mm_stream_si128(reinterpret_cast<__m128i*>(to + at), fw::Load<__m128i>(from.data() + at));
  }
  std::memcpy(to + lines, from.data() + lines, from.size() - lines);
}

void TimeCopy(void (*copy)(Bytes, uint8_t*), Bytes from, uint8_t* to, uint64_t& recent_cost) {
  _mm_mfence();
  const uint64_t start = __rdtsc();
  copy(from, to);
  _mm_mfence();
  const uint64_t cost = (__rdtsc() - start) * 1024 / from.size();
  // An interrupt may have come in between, so one trial counts only so much.
  recent_cost = recent_cost == 0 ? cost : (recent_cost * 3 + std::min(cost, recent_cost * 2)) / 4;
}

}  // namespace

bool PayloadCopier::Copy(Bytes from, uint8_t* to, const uint8_t* next, bool may_stream) {
  if (may_stream && __builtin_cpu_is("intel") && __builtin_cpu_supports("avx2")) {
    CopyAndClaim(from, to, next);
    return false;
  }
  if (may_stream) {
    if (const uint32_t turn = ++copies_ % kCopiesPerTrial; turn % (kCopiesPerTrial / 2) == 0) {
      turn == 0 ? TimeCopy(CopyCached, from, to, cached_cost_)
                : TimeCopy(CopyStreamed, from, to, streamed_cost_);
      return false;
    }
    if (streamed_cost_ < cached_cost_) {
      CopyStreamed(from, to);
      return true;
    }
  }
  CopyCached(from, to);
  return false;
}

void PayloadCopier::Settle() { _mm_sfence(); }

#else

bool PayloadCopier::Copy(Bytes from, uint8_t* to, const uint8_t* /*next*/, bool /*may_stream*/) {
  std::memcpy(to, from.data(), from.size());
  return false;
}

void PayloadCopier::Settle() {}

#endif

}  // namespace wick::emu::internal
