// The two pages by which libmlx5 reads the adapter's clock and turns it into the time of day.
// They are plain memory, so they are only as fresh as the latest Update.
#pragma once

#include <rdma/mlx5-abi.h>

#include "wick/internal/core/hca.h"

namespace wick::shim {

class ClockPages {
 public:
  struct Pages {
    uint8_t* counter;
    mlx5_ib_clock_info* info;
    bool operator==(const Pages&) const = default;
  };

  explicit ClockPages(const Hca& hca) : hca_(hca) {}

  void Add(const Pages& pages);
  void Remove(const Pages& pages) { std::erase(pages_, pages); }
  void Update();

 private:
  const Hca& hca_;
  std::vector<Pages> pages_;
};

}  // namespace wick::shim
