// Barriers and all-reduce that the switches of an emulated fabric carry out. The protocol is Wick's
// own, so real switches do not serve it.
#pragma once

#include <memory>

#include "wick/driver/qp.h"
#include "wick/reduction_kinds.h"

namespace wick {
namespace internal {

template <class T>
constexpr ElementType ElementTypeOf() {
  static_assert(std::is_arithmetic_v<T> && (sizeof(T) == 4 || sizeof(T) == 8),
                "elements are integers or floats, of 32 or 64 bits");
  constexpr bool kIsWide = sizeof(T) == 8;
  if (std::is_floating_point_v<T>) return kIsWide ? ElementType::kDouble : ElementType::kFloat;
  if (std::is_signed_v<T>) return kIsWide ? ElementType::kInt64 : ElementType::kInt32;
  return kIsWide ? ElementType::kUint64 : ElementType::kUint32;
}

}  // namespace internal

// One member of a reduction tree. All members must start the same operations in the same order, one
// at a time. One thread at a time may use it. After a failure it gives only that failure.
class Reducer {
 public:
  static absl::StatusOr<Reducer> Create(const Device& device);
  Reducer(Reducer&&) noexcept;
  Reducer& operator=(Reducer&&) noexcept;
  ~Reducer();

  // Whoever builds the tree takes this address, and gives that of an aggregation node.
  absl::StatusOr<QpAddress> Address() const;
  absl::Status Connect(const QpAddress& aggregation_node);

  absl::Status StartBarrier() { return Start(ElementType::kInt32, Reduction::kSum, {}); }
  // Replaces the values with the result, so they must stay until it is done.
  template <class T>
  absl::Status StartAllReduce(std::span<T> values, Reduction operation) {
    return Start(internal::ElementTypeOf<T>(), operation,
                 {reinterpret_cast<uint8_t*>(values.data()), values.size_bytes()});
  }

  // Posts and polls, and never blocks. True once the operation is done.
  absl::StatusOr<bool> Progress();
  // Sleeps until then. Beyond 127 KiB, the other members must be making progress meanwhile.
  absl::Status Wait(absl::Duration timeout);

 private:
  struct State;

  explicit Reducer(std::unique_ptr<State> state);
  absl::Status Start(ElementType type, Reduction operation, MutableBytes values);

  std::unique_ptr<State> state_;
};

}  // namespace wick
