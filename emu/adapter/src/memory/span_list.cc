#include "memory/span_list.h"

#include "memory/stage.h"

namespace wick::emu::internal {

SpanList::SpanList() : spans_(kUsualPieces) {}
SpanList::~SpanList() = default;

Stage& SpanList::NewStage() {
  if (stage_count_ == stages_.size()) stages_.push_back(std::make_unique<Stage>());
  return *stages_[stage_count_++];
}

void SpanList::FillPieces(std::span<const Bytes> source) const {
  const Bytes* next = spans_.data();
  Bytes to;
  for (Bytes from : source) {
    while (!from.empty()) {
      if (to.empty()) to = *next++;
      const size_t size = std::min(to.size(), from.size());
      CopyInOrder(const_cast<uint8_t*>(to.data()), from.data(), size);
      to = to.subspan(size);
      from = from.subspan(size);
    }
  }
  Commit();
}

void SpanList::Commit() const {
  for (uint32_t i = 0; i < stage_count_; ++i) stages_[i]->Commit();
}

}  // namespace wick::emu::internal
