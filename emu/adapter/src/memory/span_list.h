// The pieces of host memory that one packet's payload comes from, or goes to.
#pragma once

#include <memory>
#include <vector>

#include "wick/internal/wire/ordered_copy.h"
#include "wick/internal/wire/pieces.h"

namespace wick::emu::internal {

class Stage;

class SpanList {
 public:
  SpanList();
  ~SpanList();

  void Clear() { count_ = stage_count_ = 0; }
  WICK_INLINE void Append(const uint8_t* bytes, size_t size) {
    if (count_ > 0) {
      Bytes& last = spans_[count_ - 1];
      if (last.data() + last.size() == bytes) {
        last = {last.data(), last.size() + size};
        return;
      }
      if (count_ == spans_.size()) [[unlikely]]
        Grow();
    }
    spans_[count_++] = {bytes, size};
  }
  std::span<const Bytes> view() const { return {spans_.data(), count_}; }

  // Room for bytes that pass through a key's transform. It lasts until Clear, and Fill commits it.
  Stage& NewStage();

  bool has_stages() const { return stage_count_ != 0; }
  // One piece, with nothing to commit.
  bool is_plain() const { return count_ == 1 && stage_count_ == 0; }
  // For a caller that has stored to the pieces itself.
  void Commit() const;

  void Touch() const { TouchPieces(view()); }

  // Copies `source`, of the same total size, into memory that was resolved for writing.
  WICK_INLINE void Fill(std::span<const Bytes> source) const {
    if (is_plain() && source.size() == 1) [[likely]] {
      CopyInOrder(const_cast<uint8_t*>(spans_[0].data()), source[0].data(), source[0].size());
    } else {
      FillPieces(source);
    }
  }

 private:
  static constexpr size_t kUsualPieces = 128;

  [[gnu::noinline]] void Grow() { spans_.resize(spans_.size() * 2); }
  void FillPieces(std::span<const Bytes> source) const;

  std::vector<Bytes> spans_;
  uint32_t count_ = 0, stage_count_ = 0;
  std::vector<std::unique_ptr<Stage>> stages_;
};

}  // namespace wick::emu::internal
