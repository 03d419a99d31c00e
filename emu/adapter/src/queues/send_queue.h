// A send ring, and the decoding of its entries.
#pragma once

#include "queues/placement.h"
#include "wick/emu/transport_headers.h"

namespace wick::emu::internal {

// A copy of a WQE, so that software cannot change it between a check and a use.
struct WqeBytes {
  fw::ControlSegment control() const { return Load<fw::ControlSegment>(bytes); }

  alignas(16) u8 bytes[fw::kMaxWqeBytes];
};

// Where the parts of such a copy are.
struct SendWqe {
  // Each of these must be one that the opcode and the service call for.
  fw::RemoteSegment remote() const { return Load<fw::RemoteSegment>(bytes + remote_offset); }
  fw::AtomicSegment atomic() const {
    return Load<fw::AtomicSegment>(bytes + remote_offset + fw::kSegmentBytes);
  }
  bool is_masked() const {
    return control.opcode() == fw::WqeOpcode::kMaskedCompareSwap ||
           control.opcode() == fw::WqeOpcode::kMaskedFetchAdd;
  }
  Bytes masked_operands() const { return {bytes + remote_offset + fw::kSegmentBytes, data.bytes}; }
  u32 xrc_srqn() const { return Load<fw::XrcSegment>(bytes + fw::kSegmentBytes).xrc_srqn(); }
  fw::AddressVector address_vector() const;
  Bytes body() const {
    return {bytes + fw::kSegmentBytes, size_t{control.ds() - 1U} * fw::kSegmentBytes};
  }

  const u8* bytes = nullptr;
  fw::ControlSegment control{};
  fw::ServiceType service{};
  SegmentList data{};
  u64 length = 0;
  u32 pieces = 0;  // How many buffers, inline or not, make up that length.
  u16 kind = 0;    // trait::kSend, kWrite, kRead or kAtomic. Zero if it puts nothing on the wire.
  u8 blocks = 0;
  u8 remote_offset = 0;
};

class SendQueue {
 public:
  // The placement must outlive it. The ring starts `offset` bytes into it.
  SendQueue(Dma& dma, const Placement& placement, u32 offset, u32 blocks)
      : dma_(dma), placement_(placement), offset_(offset), blocks_(blocks) {}

  u32 blocks() const { return blocks_; }
  [[nodiscard]] WICK_INLINE bool ReadRecord(u16& posted) const {
    u32 record = 0;
    if (!dma_.ReadRecord(placement_.record + fw::kSendRecord * 4, record)) return false;
    posted = static_cast<u16>(record);
    return true;
  }

  // Null on a DMA fault.
  WICK_INLINE const u8* BlockAt(u32 index) const {
    return dma_.MapToRead(AddressOf(index), fw::kBlockBytes, Purpose::kSendWqe);
  }
  // How many blocks follow that one in the host's memory as they do in the ring.
  WICK_INLINE u32 BlocksAfter(u32 index) const {
    const u32 in_page = ~AddressOf(index) % fw::kPageSize / fw::kBlockBytes;
    return std::min(in_page, ~index & (blocks_ - 1));
  }

  // Copies the WQE that starts at a block. False on a DMA fault.
  [[nodiscard]] WICK_INLINE bool Fetch(u16 index, WqeBytes& wqe) const {
    u32 block = 0;
    do {
      const u8* from = BlockAt(index + block);
      if (from == nullptr) [[unlikely]]
        return false;
      std::memcpy(wqe.bytes + size_t{block} * fw::kBlockBytes, from, fw::kBlockBytes);
    } while (++block < std::min(fw::BlocksFor(wqe.control().ds()), kMaxBlocks));
    return true;
  }

 private:
  static constexpr u32 kMaxBlocks = fw::kMaxWqeBytes / fw::kBlockBytes;

  WICK_INLINE u64 AddressOf(u32 index) const {
    return placement_.ring.AddressOf(offset_ + u64{index & (blocks_ - 1)} * fw::kBlockBytes);
  }

  Dma& dma_;
  const Placement& placement_;
  u32 offset_;
  u32 blocks_;
};

// Finds the segments of a WQE whose first three members are set. Gives the rule that it breaks,
// or null.
const char* Decode(SendWqe& wqe, u32 qpn, u16 index);

}  // namespace wick::emu::internal
