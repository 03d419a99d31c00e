#include "slot/mapped_memory.h"

#include "absl/strings/str_format.h"
#include "wick/internal/os/memory_areas.h"
#include "wick/populate.h"

namespace wick::emu::internal {

absl::Status CheckMapped(const void* address, size_t size, bool writable) {
  const auto populate = [&] { return wick::internal::Populate(address, size, writable); };
  // For a few pages, touching them is far quicker than reading the maps. Pinning would bring them
  // in too.
  constexpr size_t kFewBytes = 64 << 10;
  if (size <= kFewBytes && populate()) return absl::OkStatus();
  wick::internal::MemoryAreas areas;
  if (!areas.valid()) {
    return populate() ? absl::OkStatus()
                      : absl::InvalidArgumentError("the memory is not mapped with those rights");
  }
  for (auto next = reinterpret_cast<uintptr_t>(address), end = next + size; next < end;) {
    auto area = areas.From(next, /*most_lines=*/size / fw::kPageSize);
    if (!area) {
      if (populate()) return absl::OkStatus();
      area = areas.From(next);
    }
    if (!area || area->start > next) {
      return absl::InvalidArgumentError(absl::StrFormat("no memory is mapped at %#x", next));
    }
    if (!area->is_readable || (writable && !area->is_writable)) {
      return absl::InvalidArgumentError(absl::StrFormat(
          "the memory at %#x is not %s", next, area->is_readable ? "writable" : "readable"));
    }
    next = area->end;
  }
  return absl::OkStatus();
}

}  // namespace wick::emu::internal
