#include "memory/stage.h"

namespace wick::emu::internal {

Bytes Stage::Load(const Passage& passage) {
  const Transform& transform = *passage.key->transform;
  if (passage.access.right & right::kAnyWrite) {
    pending_ = passage;
    return transform.RoomFor(passage.on_wire, work_);
  }
  Bytes source = pieces_.view()[0];
  if (pieces_.view().size() == 1) {
    pieces_.Touch();  // A memory fault must not strike inside a library.
  } else {
    work_.input.resize(transform.SourceOf(passage.on_wire).length);
    Flatten(pieces_.view(), work_.input.data());
    source = work_.input;
  }
  const Bytes wire = transform.ToWire(passage.on_wire, source, work_);
  if (work_.bad) passage.keys->NoteBadBlock(*passage.key, *work_.bad, passage.access);
  return wire;
}

void Stage::Commit() {
  if (const auto& [dma, address, bytes, queue] = observed_; dma != nullptr) {
    dma->Wrote(address, bytes, Purpose::kPayload, queue);
  }
  if (pending_.key == nullptr) return;
  const Bytes settled = pending_.key->transform->ToMemory(pending_.on_wire, work_);
  pieces_.Fill({&settled, 1});
  if (work_.bad) pending_.keys->NoteBadBlock(*pending_.key, *work_.bad, pending_.access);
}

}  // namespace wick::emu::internal
