#include <algorithm>
#include <functional>

#include "wick/fw/steering.h"

namespace wick::fw {
namespace {

template <class Match>
Match WithEveryField() {
  Match match;
  for (const Field& field : Match::kFields) {
    for (u32 bit = field.first_bit; bit < field.first_bit + field.width; ++bit) {
      AsMutableBytes(match)[bit / 8] |= 0x80 >> bit % 8;
    }
  }
  return match;
}

}  // namespace

const HeaderMatch& KnownHeaderBits() {
  static const auto kBits = WithEveryField<HeaderMatch>();
  return kBits;
}

const FlowMatch& KnownMatchBits() {
  static const FlowMatch kBits =
      Widened(KnownHeaderBits(), WithInner(WithEveryField<FlowMatch>(), KnownHeaderBits()));
  return kBits;
}

bool NamesOnly(Bytes mask, const FlowMatch& fields) {
  const auto ours = Load<FlowMatch>(mask.data());
  return WordsOf(Masked(ours, fields)) == WordsOf(ours) &&
         std::ranges::all_of(mask.subspan(sizeof(ours)), std::logical_not());
}

}  // namespace wick::fw
