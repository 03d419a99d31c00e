// CQs, QPs, SRQs and DC targets on the caller's own rings, UAR and user context. Each call needs
// the device's lock.
#pragma once

#include "wick/fw/ethernet.h"
#include "wick/internal/channel/ring_pool.h"
#include "wick/internal/hw/contexts.h"

namespace wick::internal {

// A queue's ring and doorbell record, as commands name them: by bus addresses, or on DevX by
// offsets in umems.
struct QueuePlace {
  static QueuePlace Of(const RingPool::Block& ring, const RingPool::Block& record);
  // For pinned memory, which may start anywhere in a page. A QP may have no ring.
  static QueuePlace Of(const DmaMemory* ring, uint64_t record_address);

  Bytes bytes{};
  std::vector<uint64_t> pages{};  // Big-endian.
  uint8_t page_offset = 0;        // Of the ring in its first page, in 64ths of one.
  std::optional<uint32_t> ring_umem{}, record_umem{};
  uint64_t ring_umem_offset = 0, record = 0;
};

struct Ownership {
  uint16_t uid = 0;  // Of the user context. Zero is the driver's own.
  uint32_t uar = 0;
};

struct SrqShape {
  struct Xrc {
    uint32_t domain, cq, user_index;
  };
  struct Tags {
    uint32_t count, cq, user_index;
  };
  uint32_t pd, entries, stride;
  std::optional<Xrc> xrc{};
  std::optional<Tags> tags{};
};

// Each adds to the context all that follows from the adapter, the owner and the place, and
// subscribes to the events of its kind. The handler of page faults can read the WQEs of a QP or an
// SRQ for as long as it exists.
absl::StatusOr<NewObject> CreateCqAt(Hardware& hardware, Ownership owner, const QueuePlace& place,
                                     fw::CqContext context);
// The ring holds the receive queue and then the send queue, of the sizes that the context gives.
absl::StatusOr<NewObject> CreateQpAt(Hardware& hardware, Ownership owner, const QueuePlace& place,
                                     fw::QpContext context);
absl::StatusOr<NewObject> CreateSrqAt(Hardware& hardware, uint16_t uid, const QueuePlace& place,
                                      const SrqShape& shape);
absl::StatusOr<NewObject> CreateDcTarget(Hardware& hardware, uint16_t uid, fw::DctContext context);

// For an RMP, RQ or SQ.
fw::WorkQueueContext WorkQueueOf(const QueuePlace& place, fw::WorkQueueType type, uint32_t pd,
                                 uint32_t entries, uint32_t stride);

// Asks for one event, when fewer receives than this are left.
fw::ModifyRmp ArmRmp(uint32_t number, uint32_t limit);
fw::ArmXrcSrq ArmXrcSrq(uint32_t number, uint32_t limit);

}  // namespace wick::internal
