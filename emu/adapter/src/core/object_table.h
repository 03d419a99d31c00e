// Firmware objects, found by number in constant time.
#pragma once

#include <algorithm>
#include <array>
#include <cstdint>
#include <memory>
#include <utility>
#include <vector>

namespace wick::emu::internal {

struct Object {
  uint32_t number = 0;
  uint32_t users = 0;  // It cannot be destroyed until this is zero.
  uint16_t uid = 0;    // The user context that made it.
};

// One object's use of another.
template <class T>
class Ref {
 public:
  Ref() = default;
  explicit Ref(T& object) : object_(&object) { ++object.users; }
  Ref(Ref&& other) noexcept : object_(std::exchange(other.object_, nullptr)) {}
  Ref& operator=(Ref other) noexcept {
    std::swap(object_, other.object_);
    return *this;
  }
  ~Ref() {
    if (object_ != nullptr) --object_->users;
  }

  T* get() const { return object_; }
  T* operator->() const { return object_; }
  T& operator*() const { return *object_; }
  explicit operator bool() const { return object_ != nullptr; }

 private:
  T* object_ = nullptr;
};

// Hands out numbers from [first, end): `start`, then every `stride`th, and freed ones again.
struct Numbering {
  uint32_t first;
  uint32_t end;
  uint32_t start = first;
  uint32_t stride = 1;  // Must have no factor in common with end - first.
};

template <class T>
class ObjectTable {
 public:
  ObjectTable(const char* kind, const Numbering& numbering)
      : kind_(kind), numbering_(numbering), next_(numbering.start - numbering.first) {}

  const char* kind() const { return kind_; }
  uint32_t size() const { return size_; }
  bool full() const { return size_ == numbering_.end - numbering_.first; }

  T* Find(uint32_t number) const {
    // Remembers the last object. That trades three dependent loads for a branch that the processor
    // predicts.
    if (number == recent_number_) [[likely]] {
      if (recent_ == nullptr) __builtin_unreachable();
      return recent_;
    }
    const uint32_t leaf = LeafOf(number);
    if (leaf >= leaf_count_ || !leaves_[leaf]) return nullptr;
    T* found = (*leaves_[leaf])[number % kLeafSize].get();
    if (found != nullptr) recent_number_ = number, recent_ = found;
    return found;
  }

  // The table must not be full.
  T& Add(std::unique_ptr<T> object) {
    const uint32_t number = object->number = TakeNumber();
    const uint32_t leaf = LeafOf(number);
    if (leaf >= leaf_count_) leaves_.resize(leaf_count_ = leaf + 1);
    if (!leaves_[leaf]) leaves_[leaf] = std::make_unique<Leaf>();
    ++size_;
    return *((*leaves_[leaf])[number % kLeafSize] = std::move(object));
  }

  void Remove(uint32_t number) {
    recent_number_ = kNoNumber;
    (*leaves_[LeafOf(number)])[number % kLeafSize].reset();
    freed_.push_back(number);
    --size_;
  }

  // The visitor may remove the object that it is given.
  template <class Visitor>
  void ForEach(Visitor visit) const {
    for (const auto& leaf : leaves_) {
      if (!leaf) continue;
      for (const auto& object : *leaf) {
        if (object) visit(*object);
      }
    }
  }

 private:
  static constexpr uint32_t kLeafSize = 1024;
  static constexpr uint64_t kNoNumber = ~uint64_t{0};
  // A number rests for a while, so that a stale one rarely names a new object.
  static constexpr size_t kRestingNumbers = 16;
  using Leaf = std::array<std::unique_ptr<T>, kLeafSize>;

  // Leaves count from the first number, which may be in the millions.
  uint32_t LeafOf(uint32_t number) const { return number / kLeafSize - first_leaf_; }

  uint32_t TakeNumber() {
    const uint32_t range = numbering_.end - numbering_.first;
    if (freed_.size() > kRestingNumbers || size_ + freed_.size() == range) {
      const auto rested =
          freed_.end() - static_cast<ptrdiff_t>(std::min(freed_.size(), kRestingNumbers + 1));
      const uint32_t number = *rested;
      freed_.erase(rested);
      return number;
    }
    return numbering_.first + std::exchange(next_, (next_ + numbering_.stride) % range);
  }

  mutable uint64_t recent_number_ = kNoNumber;
  mutable T* recent_ = nullptr;
  const char* kind_;
  Numbering numbering_;
  uint32_t next_;
  uint32_t size_ = 0;
  uint32_t first_leaf_ = numbering_.first / kLeafSize, leaf_count_ = 0;
  std::vector<uint32_t> freed_;
  std::vector<std::unique_ptr<Leaf>> leaves_;
};

}  // namespace wick::emu::internal
