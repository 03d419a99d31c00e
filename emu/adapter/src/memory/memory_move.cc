#include "memory/memory_move.h"

namespace wick::emu::internal {

KeyFault MoveMemory(Keys& keys, const fw::DataSegment& from, const fw::DataSegment& to,
                    const Pd* pd, u32 qpn, SpanList& source, SpanList& target) {
  for (u32 done = 0; done < from.byte_count(); done += fw::kPageSize) {
    const u32 size = std::min(from.byte_count() - done, fw::kPageSize);
    source.Clear();
    target.Clear();
    KeyFault fault =
        keys.Resolve(from.lkey(), from.addr() + done, size, {pd, qpn, right::kLocalRead}, source);
    if (fault == KeyFault::kNone) {
      fault =
          keys.Resolve(to.lkey(), to.addr() + done, size, {pd, qpn, right::kLocalWrite}, target);
    }
    if (fault != KeyFault::kNone) return fault;
    target.Fill(source.view());
  }
  return KeyFault::kNone;
}

}  // namespace wick::emu::internal
