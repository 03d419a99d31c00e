// A subnet in memory of its own, for one that no other process sees.
#pragma once

#include <memory>

#include "wick/internal/network/subnet.h"

namespace wick::emu::internal {

class OwnedSubnet {
 public:
  explicit OwnedSubnet(const Topology& topology)
      : memory_(std::calloc(Subnet::BytesFor(topology) + kAlignment, 1), std::free),
        subnet_(Aligned(), topology) {}

  Subnet& operator*() { return subnet_; }
  Subnet* operator->() { return &subnet_; }

 private:
  static constexpr size_t kAlignment = 64;

  void* Aligned() const {
    void* memory = memory_.get();
    if (memory == nullptr) throw std::bad_alloc();
    size_t room = kAlignment;
    return std::align(kAlignment, 1, memory, room);
  }

  // From calloc, which leaves untouched pages unmapped.
  std::unique_ptr<void, void (*)(void*)> memory_;
  Subnet subnet_;
};

}  // namespace wick::emu::internal
