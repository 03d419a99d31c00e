#include "reduction/arithmetic.h"

#include <cmath>

#include "wick/internal/net/reduction_messages.h"

namespace wick::emu::internal {
namespace {

template <class T>
T Reduce(Reduction operation, T a, T b) {
  if constexpr (std::is_floating_point_v<T>) {
    if (operation == Reduction::kSum) return a + b;
    return operation == Reduction::kMinimum ? std::fmin(a, b) : std::fmax(a, b);
  } else {
    using Unsigned = std::make_unsigned_t<T>;
    if (operation == Reduction::kSum)
      return static_cast<T>(static_cast<Unsigned>(a) + static_cast<Unsigned>(b));
    return operation == Reduction::kMinimum ? std::min(a, b) : std::max(a, b);
  }
}

template <class T>
bool ReduceAll(Reduction operation, MutableBytes total, Bytes part) {
  if (total.size() % sizeof(T) != 0) return false;
  for (size_t at = 0; at < total.size(); at += sizeof(T)) {
    Store(&total[at], Reduce(operation, Load<T>(&total[at]), Load<T>(&part[at])));
  }
  return true;
}

// False if it cannot be done.
bool ReduceElements(ElementType type, Reduction operation, MutableBytes total, Bytes part) {
  if (operation > Reduction::kMaximum || total.size() != part.size()) return false;
  switch (type) {
    case ElementType::kInt32: return ReduceAll<int32_t>(operation, total, part);
    case ElementType::kUint32: return ReduceAll<u32>(operation, total, part);
    case ElementType::kInt64: return ReduceAll<int64_t>(operation, total, part);
    case ElementType::kUint64: return ReduceAll<u64>(operation, total, part);
    case ElementType::kFloat: return ReduceAll<float>(operation, total, part);
    case ElementType::kDouble: return ReduceAll<double>(operation, total, part);
  }
  return false;
}

}  // namespace

void ReduceInto(MutableBytes total, Bytes part) {
  using wick::internal::reduction::Header;
  auto header = Load<Header>(total.data());
  if (std::memcmp(total.data(), part.data(), sizeof(Header)) != 0 ||
      !ReduceElements(header.type(), header.operation(), total.subspan(sizeof(Header)),
                      part.subspan(sizeof(Header)))) {
    Store(total.data(), header.set_is_mismatch(true));
  }
}

}  // namespace wick::emu::internal
