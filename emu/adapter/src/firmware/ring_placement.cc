#include "firmware/ring_placement.h"

namespace wick::emu::internal {
namespace {

constexpr u32 kMaxPageShift = 48;

void DropAccessBits(std::vector<u64>& entries, u32 page_shift) {
  for (u64& entry : entries) entry &= ~u64{0} << page_shift;
}

}  // namespace

u64 SliceUmem(const Umem& umem, u64 offset, u64 bytes, std::vector<u64>& entries) {
  const u64 size = (u64{umem.entries.size()} << umem.page_shift) - umem.page_offset;
  RequireParameter(offset <= size && bytes <= size - offset,
                   "%d bytes at %#x lie outside umem %#x, which has %d", bytes, offset, umem.number,
                   size);
  const u64 start = umem.page_offset + offset;
  const u64 page_mask = (u64{1} << umem.page_shift) - 1;
  const auto first = static_cast<ptrdiff_t>(start >> umem.page_shift);
  const auto end = static_cast<ptrdiff_t>((start + bytes + page_mask) >> umem.page_shift);
  entries.assign(umem.entries.begin() + first, umem.entries.begin() + end);
  return start & page_mask;
}

Placement PlaceRing(Firmware& firmware, const Call& call, const RingDescription& ring) {
  Placement placement;
  if (ring.bytes == 0) return placement;
  std::vector<u64> pages;
  u32 shift = fw::kPageShift + ring.log_page_size;
  u64 offset = 0;
  if (ring.in_umem) {
    placement.ring_umem = call.Use(firmware.engine.objects.umems, ring.umem_id);
    shift = placement.ring_umem->page_shift;
    offset = SliceUmem(*placement.ring_umem, ring.umem_offset, ring.bytes, pages);
    RequireParameter(offset % fw::kBlockBytes == 0, "the ring is not aligned to 64 bytes");
    DropAccessBits(pages, shift);
  } else {
    RequireAtMost("the log of the page size", shift, kMaxPageShift);
    offset = u64{ring.page_offset} << (shift - 6);
    pages = call.ListEntries((offset + ring.bytes + (u64{1} << shift) - 1) >> shift);
    for (const u64 page : pages) {
      // Linux leaves an MTT's access bits on in some lists.
      const u64 stray = page & ((u64{1} << shift) - 1) & (firmware.core.strict() ? ~0ULL : ~3ULL);
      RequireParameter(stray == 0,
                       "page %#x is not aligned to 2^%d; log_page_size counts from 4 KiB", page,
                       shift);
    }
    DropAccessBits(pages, shift);
  }
  placement.ring = PagedBuffer(std::move(pages), shift, offset);
  return placement;
}

Placement PlaceQueue(Firmware& firmware, const Call& call, const RingDescription& ring,
                     const RecordDescription& record) {
  Placement placement = PlaceRing(firmware, call, ring);
  placement.record = record.address;
  if (record.in_umem) {
    placement.record_umem = call.Use(firmware.engine.objects.umems, record.umem_id);
    std::vector<u64> pages;
    const u64 offset = SliceUmem(*placement.record_umem, record.address, record.bytes, pages);
    DropAccessBits(pages, placement.record_umem->page_shift);
    placement.record = pages[0] + offset;
  }
  RequireParameter(placement.record % 4 == 0, "the doorbell record is not aligned");
  return placement;
}

}  // namespace wick::emu::internal
