// Checks where a command says that a queue's ring and doorbell record are.
#pragma once

#include "firmware/firmware.h"

namespace wick::emu::internal {

struct RingDescription {
  u64 bytes;
  u32 log_page_size;  // Relative to 4 KiB.
  u32 page_offset;    // In 64ths of a page.
  // Without a umem, the page addresses follow the command.
  bool in_umem = false;
  u32 umem_id = 0;
  u64 umem_offset = 0;
};

struct RecordDescription {
  u64 address;  // An offset, in a umem.
  u32 bytes;
  bool in_umem = false;
  u32 umem_id = 0;
};

// Sets the ring's part of a placement.
Placement PlaceRing(Firmware& firmware, const Call& call, const RingDescription& ring);
Placement PlaceQueue(Firmware& firmware, const Call& call, const RingDescription& ring,
                     const RecordDescription& record);

// The entries of a umem that cover a range of it. Gives the range's offset in the first.
u64 SliceUmem(const Umem& umem, u64 offset, u64 bytes, std::vector<u64>& entries);

}  // namespace wick::emu::internal
