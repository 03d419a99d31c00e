#include "support/support.h"

#include <random>

#include "wick/hex.h"

namespace wick::testing {

void FillRandom(MutableBytes bytes, uint64_t seed) {
  std::mt19937_64 random(seed);
  for (size_t at = 0; at < bytes.size(); at += 8) {
    const uint64_t word = random();
    std::memcpy(&bytes[at], &word, std::min<size_t>(8, bytes.size() - at));
  }
}

bool SameBytes(const Endpoint& a, size_t a_offset, const Endpoint& b, size_t b_offset,
               size_t size) {
  return std::memcmp(a.memory.data() + a_offset, b.memory.data() + b_offset, size) == 0;
}

std::vector<uint8_t> FromHex(const std::string& hex) {
  const std::string bytes = internal::BytesFromHex(hex).value();
  return {bytes.begin(), bytes.end()};
}

}  // namespace wick::testing
