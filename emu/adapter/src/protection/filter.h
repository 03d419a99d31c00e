// One change to a stream of bytes, block by block, in one direction. It keeps no state, so a packet
// that is sent again gets the same bytes.
#pragma once

#include <optional>

#include "wick/internal/wire/vocabulary.h"

namespace wick::emu::internal {

struct BadBlock {
  enum class Part : u8 { kGuard, kApplicationTag, kReferenceTag };

  Part part;
  bool is_in_memory;
  u64 index;
  u64 last_byte;  // Counted on the side that has the field, and with all fields.
  // The whole field, with its first byte highest.
  u64 expected, actual;
};

class Filter {
 public:
  Filter(u32 bytes_in, u32 bytes_out) : block_in(bytes_in), block_out(bytes_out) {}
  virtual ~Filter() = default;

  // How much output so many bytes of input settle.
  u64 Yield(u64 in) const { return in / block_in * block_out + YieldOfPart(in % block_in); }
  // How much input it takes to settle so many bytes of output.
  u64 Need(u64 out) const { return out / block_out * block_in + NeedOfPart(out % block_out); }

  // `in` starts with the block of that index. It notes a bad block, unless one has been noted.
  virtual void Run(u64 index, Bytes in, u8* out, std::optional<BadBlock>& bad) const = 0;

  const u32 block_in, block_out;

 private:
  // Yield and Need, for less than one block.
  virtual u32 YieldOfPart(u32 in) const = 0;
  virtual u32 NeedOfPart(u32 out) const = 0;
};

}  // namespace wick::emu::internal
