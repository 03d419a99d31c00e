// Owns what one of rdma-core's functions made, and gives it to the one that frees it.
#pragma once

#include <memory>

namespace wick::internal {

template <auto kFree>
struct Freer {
  template <class T>
  void operator()(T* object) const {
    kFree(object);
  }
};
template <class T, auto kFree>
using Owned = std::unique_ptr<T, Freer<kFree>>;

}  // namespace wick::internal
