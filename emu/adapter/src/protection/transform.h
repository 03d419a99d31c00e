// What a key does to the bytes that pass through it: a few filters in a row for each direction. The
// transport sees only the wire's side.
#pragma once

#include <map>
#include <memory>
#include <vector>

#include "protection/filter.h"

namespace wick::emu::internal {

class Transform {
 public:
  static constexpr size_t kMostFilters = 3;
  using Filters = std::vector<std::unique_ptr<const Filter>>;

  // Counted from the key's start.
  struct Range {
    u64 end() const { return offset + length; }

    u64 offset;
    u32 length;
  };

  // The caller's room for one range. What the calls below give lies in it.
  struct Work {
    std::vector<u8> input;
    std::array<std::vector<u8>, 2> outputs;
    std::optional<BadBlock> bad;
  };

  // Neither list is empty.
  Transform(Filters to_wire, Filters to_memory)
      : to_wire_(std::move(to_wire)), to_memory_(std::move(to_memory)) {}

  u64 WireBytes(u64 memory_bytes) const;
  u64 BlockAt(u64 wire_offset) const { return wire_offset / to_memory_[0]->block_in; }

  // The memory that it takes to make a range of the wire, which may be rounded out to blocks.
  Range SourceOf(Range on_wire) const;
  Bytes ToWire(Range on_wire, Bytes source, Work& work) const;

  // The memory that a range of the wire settles. Nothing if the range starts within a block, and
  // no earlier one ended there.
  std::optional<Range> TargetOf(Range on_wire) const;
  // Where the wire's bytes must be put before ToMemory.
  MutableBytes RoomFor(Range on_wire, Work& work) const;
  Bytes ToMemory(Range on_wire, Work& work);

 private:
  // Where each filter's input starts, which is at a block, and then where the last one's output is
  // wanted from.
  using Starts = std::array<u64, kMostFilters + 1>;

  Starts StartsToWire(u64 wire_offset) const;
  Starts StartsToMemory(u64 wire_offset) const;
  static Bytes Run(const Filters& filters, const Starts& starts, Bytes in, Work& work);

  Filters to_wire_, to_memory_;
  // The wire's bytes of blocks that have yet to end, by the offset at which each goes on.
  std::map<u64, std::vector<u8>> unfinished_;
  // The entry of `unfinished_` that ToMemory used last. It is erased only by the next call, since a
  // memory fault makes a packet come again.
  std::optional<u64> last_resumed_;
};

}  // namespace wick::emu::internal
