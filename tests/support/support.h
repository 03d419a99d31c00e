// What most tests need: matchers for statuses, and bytes to send.
#pragma once

#include <gmock/gmock.h>
#include <gtest/gtest.h>

#include <map>

#include "wick/testing.h"

namespace wick::testing {

using ::testing::Contains;
using ::testing::ElementsAre;
using ::testing::HasSubstr;
using ::testing::IsEmpty;

inline std::string ErrorOf(const absl::Status& status) { return std::string(status.message()); }
inline std::string ErrorOf(PostResult result) { return ErrorOf(ToStatus(result)); }
template <class T>
std::string ErrorOf(const absl::StatusOr<T>& result) {
  return ErrorOf(result.status());
}

#define EXPECT_ERROR(result, words) EXPECT_THAT(ErrorOf(result), HasSubstr(words))
#define EXPECT_OK(result) EXPECT_EQ(ErrorOf(result), "")

void FillRandom(MutableBytes bytes, uint64_t seed);
// Whether `size` bytes at these offsets of the two endpoints' memory are the same.
bool SameBytes(const Endpoint& a, size_t a_offset, const Endpoint& b, size_t b_offset, size_t size);
std::vector<uint8_t> FromHex(const std::string& hex);

}  // namespace wick::testing
