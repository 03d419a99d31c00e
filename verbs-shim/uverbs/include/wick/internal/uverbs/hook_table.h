// Finds the shim's object for one of libibverbs', by its address and without a lock. No field of
// that object is trusted, since libmlx5 posts and polls whatever a program has put in them.
#pragma once

#include <array>
#include <atomic>
#include <cstdint>

#include "wick/fw/layout.h"

namespace wick::shim {

// While one of these lives, its address leads to its object. Making and destroying one needs the
// kernel's lock.
template <class Object>
class HookEntry {
 public:
  HookEntry(uint64_t address, Object& object) : link_(&PlaceFor(address)), object_(&object) {
    link_->object.store(object_, std::memory_order_release);
    link_->address.store(address, std::memory_order_release);
  }
  HookEntry(const HookEntry&) = delete;
  ~HookEntry() {
    if (link_->object == object_) link_->address = 0;
  }

  // Null if there is none.
  WICK_INLINE static Object* Find(const void* library_object) {
    const auto address = reinterpret_cast<uintptr_t>(library_object);
    for (const Link* link = BucketOf(address).load(std::memory_order_acquire); link != nullptr;
         link = link->next) {
      if (link->address.load(std::memory_order_acquire) == address) [[likely]]
        return link->object.load(std::memory_order_relaxed);
    }
    return nullptr;
  }

 private:
  // Never freed, since a reader may be passing through. A vacant one has the address zero.
  struct Link {
    std::atomic<uint64_t> address;
    std::atomic<Object*> object;
    Link* next;
  };
  static constexpr int kLogBuckets = 15;

  WICK_INLINE static std::atomic<Link*>& BucketOf(uint64_t address) {
    constinit static std::array<std::atomic<Link*>, 1 << kLogBuckets> buckets{};
    return buckets[address * 0x9e3779b97f4a7c15 >> (64 - kLogBuckets)];
  }

  static Link& PlaceFor(uint64_t address) {
    std::atomic<Link*>& bucket = BucketOf(address);
    for (const uint64_t wanted : {address, uint64_t{0}}) {
      for (Link* link = bucket; link != nullptr; link = link->next) {
        if (link->address == wanted) return *link;
      }
    }
    return *(bucket = new Link{0, nullptr, bucket});
  }

  Link* const link_;
  Object* const object_;
};

}  // namespace wick::shim
