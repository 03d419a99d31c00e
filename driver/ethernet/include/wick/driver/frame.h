// Ethernet frames: a view of a received one, and the making of one to send.
#pragma once

#include <vector>

#include "absl/status/statusor.h"
#include "wick/fw/cqe.h"
#include "wick/gid.h"
#include "wick/internet.h"

namespace wick {

// A view into a receive ring. RxQueueOptions::kept_frames says how long it is good. It must
// not outlive its queue.
class Frame {
 public:
  Frame() = default;
  Frame(const uint8_t* bytes, const fw::Cqe* cqe) : bytes_(bytes), cqe_(cqe) {}

  // Without the FCS, and with any VLAN tag.
  WICK_INLINE Bytes bytes() const { return {bytes_, cqe_->byte_cnt()}; }
  // In the adapter's ticks: see Clock.
  WICK_INLINE uint64_t timestamp() const { return cqe_->timestamp(); }
  // Of the rule that steered it.
  WICK_INLINE uint32_t tag() const { return cqe_->flow_tag(); }
  // Zero unless the rule that steered it has several queues.
  WICK_INLINE uint32_t hash() const { return cqe_->rss_hash(); }
  // Whether it has an IP header, or a TCP or UDP one, with a right length and checksum.
  WICK_INLINE bool ip_ok() const { return cqe_->l3_ok(); }
  WICK_INLINE bool transport_ok() const { return cqe_->l4_ok(); }

  // Empty unless the frame is UDP, and ip_ok() and transport_ok() are both true.
  WICK_INLINE Bytes udp_payload() const {
    if (!ip_ok() || !transport_ok() || cqe_->transport_kind() != fw::TransportKind::kUdp) return {};
    constexpr uint32_t kPlainIpv4 = 0x080045, kUdpStart = 34;
    const bool is_plain = internal::Get32(bytes_ + 12) >> 8 == kPlainIpv4;
    const uint8_t* udp = is_plain ? bytes_ + kUdpStart : FindUdp();
    return {udp + 8, udp + internal::Get16(udp + 4)};
  }

 private:
  const uint8_t* FindUdp() const;

  const uint8_t* bytes_ = nullptr;
  const fw::Cqe* cqe_ = nullptr;
};

struct UdpAddress {
  // Takes "239.1.1.1:5000".
  static absl::StatusOr<UdpAddress> Parse(std::string_view text);

  Gid ip{};
  uint16_t port = 0;
  Mac mac{};  // The station's, or that of the router before it.
};

// Where the payload of a UdpFrame starts.
inline constexpr size_t kUdpPayloadOffset = 42;

// A datagram over IPv4, which leaves its UDP checksum to the adapter.
absl::StatusOr<std::vector<uint8_t>> UdpFrame(const UdpAddress& from, const UdpAddress& to,
                                              Bytes payload);

// A tag moves all that follows the MAC addresses by this much.
inline constexpr size_t kVlanTagSize = internal::kVlanTagBytes;

// The frame with an 802.1Q tag. The priority goes from 0 to 7.
absl::StatusOr<std::vector<uint8_t>> TaggedFrame(Bytes frame, uint16_t vlan, uint8_t priority = 0);

}  // namespace wick
