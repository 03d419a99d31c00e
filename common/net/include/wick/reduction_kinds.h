// What an all-reduce computes, and on what.
#pragma once

#include <cstdint>

namespace wick {

// A sum of integers wraps round. A minimum or maximum passes over a NaN, unless all are NaN.
enum class Reduction : uint8_t { kSum, kMinimum, kMaximum };

enum class ElementType : uint8_t { kInt32, kUint32, kInt64, kUint64, kFloat, kDouble };

}  // namespace wick
