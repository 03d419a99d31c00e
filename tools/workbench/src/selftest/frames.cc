// The self-test's stage for raw Ethernet.
#include <linux/if_ether.h>

#include "selftest/traffic.h"

namespace wick::tool {
namespace {

constexpr uint16_t kDiscardPort = 9;
constexpr uint32_t kFrameDepth = 16;
// Far more than a frame takes to come, and far less than a misread clock is off by.
constexpr absl::Duration kStampSlack = absl::Milliseconds(100);

absl::Status CheckStamp(Clock& clock, const Frame& frame, int64_t sent_nanos) {
  const int64_t stamp = clock.ToNanos(frame.timestamp());
  const absl::Duration error =
      absl::Nanoseconds(std::max(sent_nanos - stamp, stamp - clock.NowNanos()));
  return Check(error < kStampSlack, "a frame's timestamp is off by " + absl::FormatDuration(error));
}

}  // namespace

absl::Status TestFrames(const Device& sender, const Device& receiver) {
  WICK_ASSIGN_OR_RETURN(const EthernetPort near, EthernetPort::Create(sender));
  WICK_ASSIGN_OR_RETURN(const EthernetPort far, EthernetPort::Create(receiver));
  WICK_ASSIGN_OR_RETURN(TxQueue out, TxQueue::Create(near, {.depth = kFrameDepth}));
  WICK_ASSIGN_OR_RETURN(RxQueue in, RxQueue::Create(far, {.depth = kFrameDepth}));
  const Match match = {.source_mac = near.mac(), .destination_mac = far.mac()};
  WICK_ASSIGN_OR_RETURN(const Rule rule, Rule::Steer(far, match, in));
  // Some hosts cannot read the adapter's clock.
  absl::StatusOr<Clock> clock = Clock::Create(receiver);
  if (!absl::IsUnimplemented(clock.status())) WICK_RETURN_IF_ERROR(clock.status());

  // The ports' own addresses may be IPv6, or missing.
  const UdpAddress from = {NodeGid(1), kDiscardPort, near.mac()};
  const UdpAddress to = {NodeGid(2), kDiscardPort, far.mac()};
  const std::vector<uint8_t> payload(32, 1);
  WICK_ASSIGN_OR_RETURN(const auto datagram, UdpFrame(from, to, payload));
  // The datagram goes whole into its WQE, whereas the adapter must fetch this frame by DMA. It is
  // no IP packet, since a trace keeps only its start, and a replay must get the same completion.
  std::vector<uint8_t> long_frame(300, 2);
  fw::Store(long_frame.data(), std::array{far.mac(), near.mac()});
  fw::Store(&long_frame[2 * sizeof(Mac)], fw::Be16(ETH_P_802_EX1));
  for (const Bytes bytes : {Bytes(datagram), Bytes(long_frame)}) {
    const int64_t sent_nanos = clock.ok() ? clock->NowNanos() : 0;
    WICK_RETURN_IF_ERROR(ToStatus(out.Send(bytes)));
    const absl::StatusOr<Frame> frame = in.Wait(absl::Seconds(5));
    WICK_RETURN_IF_ERROR(out.status());
    WICK_RETURN_IF_ERROR(frame.status());
    WICK_RETURN_IF_ERROR(Check(bytes.size() == long_frame.size()
                                   ? std::ranges::equal(frame->bytes(), bytes)
                                   : std::ranges::equal(frame->udp_payload(), payload),
                               "a frame came with the wrong bytes or checksums"));
    if (clock.ok()) WICK_RETURN_IF_ERROR(CheckStamp(*clock, *frame, sent_nanos));
  }
  return absl::OkStatus();
}

}  // namespace wick::tool
