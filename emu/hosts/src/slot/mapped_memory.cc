#include "slot/mapped_memory.h"

#include <sys/ioctl.h>

#include <cinttypes>
#include <cstdio>
#include <memory>
#include <optional>

#include "absl/strings/str_format.h"
#include "wick/populate.h"

namespace wick::emu::internal {
namespace {

struct MappedArea {
  uintptr_t start = 0, end = 0;
  bool is_readable = false, is_writable = false;
};

// Linux 6.11's PROCMAP_QUERY, which Debian 12's headers lack. An older kernel gives nothing, and an
// address with no memory an empty area.
std::optional<MappedArea> AskForArea(FILE* maps, uintptr_t address) {
  struct Query {
    uint64_t size = sizeof(Query), flags = 0, address = 0, start = 0, end = 0, rights = 0;
    uint64_t unused[7] = {};
  } query = {.address = address};
  if (ioctl(fileno(maps), _IOWR('f', 17, Query), &query) == 0) {
    return MappedArea{query.start, query.end, (query.rights & 1) != 0, (query.rights & 2) != 0};
  }
  return errno == ENOENT ? std::optional(MappedArea{}) : std::nullopt;
}

std::optional<MappedArea> ReadNextArea(FILE* maps) {
  MappedArea area;
  char rights[5];
  // NOLINTNEXTLINE(cert-err34-c): the kernel wrote these numbers.
  if (fscanf(maps, "%" SCNxPTR "-%" SCNxPTR " %4s%*[^\n]", &area.start, &area.end, rights) != 3) {
    return std::nullopt;
  }
  area.is_readable = rights[0] == 'r';
  area.is_writable = rights[1] == 'w';
  return area;
}

}  // namespace

absl::Status CheckMapped(const void* address, size_t size, bool writable) {
  const auto populate = [&] { return wick::internal::Populate(address, size, writable); };
  // For a few pages, touching them is far quicker than reading the maps. Pinning would bring them
  // in too.
  constexpr size_t kFewBytes = 64 << 10;
  if (size <= kFewBytes && populate()) return absl::OkStatus();
  // /proc/self has no mappings once the main thread has exited.
  const std::unique_ptr<FILE, int (*)(FILE*)> maps(fopen("/proc/thread-self/maps", "re"), fclose);
  if (!maps) {
    return populate() ? absl::OkStatus()
                      : absl::InvalidArgumentError("the memory is not mapped with those rights");
  }
  size_t lines_worth_reading = size / fw::kPageSize;
  for (auto next = reinterpret_cast<uintptr_t>(address), end = next + size; next < end;) {
    std::optional<MappedArea> area = AskForArea(maps.get(), next);
    if (!area) {
      while ((area = ReadNextArea(maps.get())) && area->end <= next) {
        if (--lines_worth_reading == 0 && populate()) return absl::OkStatus();
      }
    }
    if (!area || area->start > next || area->end <= next) {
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
