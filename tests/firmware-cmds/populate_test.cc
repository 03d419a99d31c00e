#include "wick/populate.h"

#include <gtest/gtest.h>

#include "absl/cleanup/cleanup.h"

namespace wick::internal {
namespace {

TEST(Populate, BothWaysTellAPagesRightsAndChangeNothing) {
  constexpr size_t kPage = fw::kPageSize;
  void* mapped =
      mmap(nullptr, 3 * kPage, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
  ASSERT_NE(mapped, MAP_FAILED);
  const absl::Cleanup unmap = [&] { munmap(mapped, 3 * kPage); };
  auto* pages = static_cast<uint8_t*>(mapped);
  pages[0] = 42;
  ASSERT_EQ(mprotect(pages + kPage, kPage, PROT_READ), 0);
  ASSERT_EQ(mprotect(pages + 2 * kPage, kPage, PROT_NONE), 0);

  for (const bool writable : {false, true}) {
    const size_t allowed = writable ? 1 : 2;
    for (size_t i = 0; i < 3; ++i) {
      EXPECT_EQ(TouchPage(pages + i * kPage, writable), i < allowed) << i;
      EXPECT_EQ(Populate(pages, (i + 1) * kPage, writable), i < allowed) << i;
    }
    EXPECT_FALSE(TouchPage(nullptr, writable));
  }
  EXPECT_EQ(pages[0], 42);
}

}  // namespace
}  // namespace wick::internal
