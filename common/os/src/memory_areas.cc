#include "wick/internal/os/memory_areas.h"

#include <sys/ioctl.h>

#include <cerrno>
#include <cinttypes>
#include <climits>
#include <string_view>

namespace wick::internal {
namespace {

// Linux 6.11's PROCMAP_QUERY, which Debian 12's headers lack.
struct AreaQuery {
  static constexpr uint64_t kReadable = 1, kWritable = 2, kShared = 8, kOrNext = 16;

  uint64_t size = sizeof(AreaQuery), flags = kOrNext, address = 0;
  uint64_t start = 0, end = 0, rights = 0, page_size = 0, offset = 0, inode = 0, device = 0;
  uint32_t name_size = 0, build_id_size = 0;
  uint64_t name = 0, build_id = 0;
};

// MAP_HUGETLB makes a file that has no descriptor.
bool IsAnonymous(uint64_t inode, std::string_view name) {
  return inode == 0 || name == "/anon_hugepage (deleted)";
}

std::optional<MemoryArea> ReadNextArea(FILE* maps) {
  MemoryArea area;
  char rights[5], name[32] = "";
  // NOLINTBEGIN(cert-err34-c): the kernel wrote these numbers.
  if (fscanf(maps, "%" SCNxPTR "-%" SCNxPTR " %4s %" SCNx64 " %*s %" SCNu64 "%*[ ]%31[^\n]%*[^\n]",
             &area.start, &area.end, rights, &area.offset, &area.inode, name) < 5) {
    return std::nullopt;
  }
  // NOLINTEND(cert-err34-c)
  area.is_readable = rights[0] == 'r';
  area.is_writable = rights[1] == 'w';
  area.is_private_anonymous = rights[3] == 'p' && IsAnonymous(area.inode, name);
  return area;
}

}  // namespace

// /proc/self has no mappings once the main thread has exited.
MemoryAreas::MemoryAreas() : maps_(fopen("/proc/thread-self/maps", "re"), fclose) {}

std::optional<MemoryArea> MemoryAreas::From(uintptr_t address, size_t most_lines) {
  if (!maps_) return std::nullopt;
  char name[PATH_MAX] = {};  // Valgrind does not see the kernel fill it in.
  AreaQuery query = {
      .address = address, .name_size = sizeof(name), .name = reinterpret_cast<uintptr_t>(name)};
  if (ioctl(fileno(maps_.get()), _IOWR('f', 17, AreaQuery), &query) == 0) {
    return MemoryArea{query.start,
                      query.end,
                      (query.rights & AreaQuery::kReadable) != 0,
                      (query.rights & AreaQuery::kWritable) != 0,
                      (query.rights & AreaQuery::kShared) == 0 && IsAnonymous(query.inode, name),
                      query.inode,
                      query.offset};
  }
  if (errno == ENOENT) return std::nullopt;
  for (; most_lines != 0; --most_lines) {
    const std::optional<MemoryArea> area = ReadNextArea(maps_.get());
    if (!area || area->end > address) return area;
  }
  return std::nullopt;
}

}  // namespace wick::internal
