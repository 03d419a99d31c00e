// Runs a property over many seeds.
#pragma once

#include <gtest/gtest.h>
#include <rapidcheck.h>

namespace wick::testing {

// Gives how many seeds it ran: the same thousand each time, unless RC_PARAMS is set.
template <class Property>
uint64_t CheckSeeds(Property property) {
  setenv("RC_PARAMS", "seed=1 max_success=1000", /*replace=*/0);
  uint64_t runs = 0;
  EXPECT_TRUE(rc::check([&] {
    property(*rc::gen::noShrink(rc::gen::resize(rc::kNominalSize, rc::gen::arbitrary<uint64_t>())));
    ++runs;
  }));
  return runs;
}

}  // namespace wick::testing
