// Wick's version. CMake reads the three numbers from here.
#pragma once

#if defined(__cplusplus) && __cplusplus < 202002L
#error "Wick needs C++20: compile with -std=c++20 or later"
#endif

#define WICK_VERSION_MAJOR 0
#define WICK_VERSION_MINOR 3
#define WICK_VERSION_PATCH 0

// For #if. Wick 0.1 has no such macro, so test `defined(WICK_VERSION_AT_LEAST)` first.
#define WICK_VERSION_AT_LEAST(major, minor) \
  (WICK_VERSION_MAJOR > (major) || (WICK_VERSION_MAJOR == (major) && WICK_VERSION_MINOR >= (minor)))
