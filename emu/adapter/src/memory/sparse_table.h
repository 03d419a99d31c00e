// The far part of a key's table, which takes memory only where it has entries.
#pragma once

#include <algorithm>
#include <array>
#include <memory>
#include <vector>

namespace wick::emu::internal {

class SparseTable {
 public:
  // Zero where nothing is set.
  uint64_t At(uint64_t index) const {
    const uint64_t leaf = index / kLeafSize;
    return leaf < leaves_.size() && leaves_[leaf] ? leaves_[leaf]->words[index % kLeafSize] : 0;
  }

  void Set(uint64_t index, uint64_t word) {
    const uint64_t before = At(index), place = index / kLeafSize;
    if (word == before) return;
    if (place >= leaves_.size()) leaves_.resize(place + 1);
    std::unique_ptr<Leaf>& leaf = leaves_[place];
    if (!leaf) leaf = std::make_unique<Leaf>();
    leaf->words[index % kLeafSize] = word;
    leaf->used += (word != 0 ? 1 : 0) - (before != 0 ? 1 : 0);
    if (leaf->used == 0) leaf.reset();
  }

 private:
  static constexpr size_t kLeafSize = 512;
  struct Leaf {
    std::array<uint64_t, kLeafSize> words{};
    int used = 0;
  };

  std::vector<std::unique_ptr<Leaf>> leaves_;
};

}  // namespace wick::emu::internal
