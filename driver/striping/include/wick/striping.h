// One large RDMA write or read across several rails, finished on the survivors if some die.
#pragma once

#include <deque>
#include <vector>

#include "wick/driver/cq.h"
#include "wick/driver/memory.h"
#include "wick/driver/qp.h"

namespace wick {

// A connected RC QP on one port, and the transfer's two buffers as that port's devices have them
// registered. All must outlive the transfer, which has the QP's sends and the CQ to itself.
struct Rail {
  Qp& qp;
  Cq& cq;
  const Mr& local;
  RemoteAddress remote;  // Of the transfer's first byte.
};

struct StripingOptions {
  bool reads = false;
  uint32_t stripe_bytes = 256 << 10;
  uint32_t stripes_in_flight = 8;  // On each rail. A faster rail comes back for more sooner.
};

// A rail is dead once its QP fails, so ConnectOptions' time-out and retries say how soon that is.
// Its unfinished stripes are sent again on the others. One thread at a time may use it.
class StripedTransfer {
 public:
  struct RailReport {
    uint64_t bytes = 0;    // That it has carried to the end.
    absl::Status failure;  // Why it is dead, if it is.
  };

  // `address` must lie in each rail's region. Nothing moves before Progress or Wait.
  static absl::StatusOr<StripedTransfer> Create(std::span<const Rail> rails, const void* address,
                                                size_t size, const StripingOptions& options = {});

  // Posts and polls once, and never blocks. True once all has arrived. Fails when no rail is left.
  absl::StatusOr<bool> Progress();
  // Calls Progress until then, by the clock of any of the rails' devices.
  absl::Status Wait(const Device& clock, absl::Duration timeout);

  uint64_t bytes_done() const { return done_; }
  const RailReport& report(size_t rail) const { return lanes_.at(rail).report; }

 private:
  struct Lane {
    Rail rail;
    std::deque<uint64_t> in_flight{};  // By their offsets, the oldest first.
    RailReport report{};
  };

  StripedTransfer(const uint8_t* address, size_t size, const StripingOptions& options)
      : address_(address), size_(size), options_(options) {}

  uint64_t LengthAt(uint64_t offset) const;
  void Poll(Lane& lane);
  void Post(Lane& lane);
  void Abandon(Lane& lane, absl::Status cause);

  const uint8_t* address_;
  uint64_t size_;
  StripingOptions options_;
  std::vector<Lane> lanes_;
  uint64_t next_ = 0, done_ = 0;
  std::vector<uint64_t> orphans_;  // The stripes of dead rails.
};

}  // namespace wick
