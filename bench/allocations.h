#pragma once

#include <cstdint>

// How often this program has called operator new. Linking allocations.cc replaces it.
uint64_t AllocationCount();
