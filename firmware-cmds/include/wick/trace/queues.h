// Where a function's rings are, as a bystander learns it from the commands that pass.
#pragma once

#include <functional>
#include <unordered_map>
#include <vector>

#include "wick/fw/layout.h"

namespace wick::internal {

struct PageRun {
  uint64_t AddressOf(uint64_t at) const {
    at += offset;
    return pages[at >> shift] + (at & ((uint64_t{1} << shift) - 1));
  }
  bool Holds(uint64_t bytes) const { return (offset + bytes - 1) >> shift < pages.size(); }

  std::vector<uint64_t> pages;
  uint32_t shift = 12;
  uint64_t offset = 0;
};

struct WatchedRing {
  uint64_t AddressOf(uint32_t index) const {
    return memory.AddressOf(uint64_t{index & (entries - 1)} * stride);
  }

  PageRun memory;
  uint32_t entries = 1, stride = 0;
  uint64_t record = 0;  // The address of its doorbell record. An EQ has none.
  uint32_t uar = 0;
  uint8_t flags = 0;  // Of its trace records.
  bool is_linked = false;
  // For its watcher: how many entries it has dealt with, and the next of a linked ring.
  uint32_t done = 0, next = 0;
};

class WatchedQueues {
 public:
  using Rings = std::unordered_map<uint32_t, WatchedRing>;

  // Takes a command that has succeeded. Gives the rings that it has made or moved.
  std::vector<WatchedRing*> Learn(Bytes input, Bytes output);
  // `creator` is the code of the command that made the object.
  void Forget(uint32_t creator, uint32_t number);

  // Turns a command's address into the kind that the rings are to have.
  std::function<uint64_t(uint64_t)> translate = std::identity();
  std::unordered_map<uint32_t, PageRun> umems;
  Rings sends, receives, shared_receives, completions, events;

 private:
  class RingReader;
};

}  // namespace wick::internal
