// Builders of the parts of contexts and paths that are the same whoever makes the object. What a
// caller may ask for, and what it gets by default, is that caller's policy.
#pragma once

#include "wick/fw/wqe.h"
#include "wick/internal/hw/hardware.h"

namespace wick::internal {

// A requester asks for an ACK at least every 2^8 packets, as Linux has it do.
inline constexpr uint8_t kLogAckEvery = 8;

// 256 bytes is 1, and 4,096 is 5.
inline uint8_t MtuCode(uint32_t mtu) { return Log2(mtu) - 7; }

// The two lowest bits of a traffic class are ECN.
inline uint8_t DscpOf(uint8_t traffic_class) { return traffic_class >> 2; }

struct RemoteRights {
  bool writes = false, reads = false, atomics = false;
};

// For the context of a QP or of a DC target.
template <class Context>
Context& Grant(RemoteRights rights, Context& context) {
  return context.set_rwe(rights.writes)
      .set_rre(rights.reads)
      .set_rae(rights.atomics)
      .set_atomic_mode(rights.atomics ? fw::kAtomicMode8Bytes : 0);
}

// What goes into a GRH, or on RoCE into the IP header.
struct GlobalRoute {
  Gid destination{};
  uint8_t source_index = 0, hop_limit = 0, traffic_class = 0;
  uint32_t flow_label = 0;
};

fw::AddressPath InfiniBandPath(uint16_t lid, uint8_t service_level,
                               const std::optional<GlobalRoute>& global);
// RoCEv1 has no UDP port.
fw::AddressPath RocePath(const Mac& mac, uint8_t priority, const GlobalRoute& global,
                         std::optional<uint16_t> udp_source_port);
// The same path as a datagram gives it. The caller adds the peer's QP and its key.
fw::AddressVector VectorOf(const fw::AddressPath& path, bool ethernet);

// A context of an XRC QP must name these objects, although it never uses them.
struct XrcStandIns {
  uint32_t srq, cq, domain, pd;
  uint64_t record;  // The address of a doorbell record.
};
void NameStandIns(const XrcStandIns& stand_ins, bool is_target, fw::QpContext& context);

// The table of an indirect key is sized in units of this many entries.
inline constexpr size_t kEntriesPerUnit = 4;
// A key that UMR requests give its entries.
fw::CreateMkey FreeIndirectKey(uint32_t pd, uint32_t entries, bool peer_may_invalidate);

}  // namespace wick::internal
