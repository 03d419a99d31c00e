#include "wick/internal/network/wire.h"

#include <linux/if_ether.h>

#include "fabric/router.h"
#include "wick/emu/frame.h"
#include "wick/emu/route.h"
#include "wick/internal/wire/congestion_marks.h"
#include "wick/internet.h"

namespace wick::emu::internal {

size_t Wire::AddFault(PacketFault fault) {
  is_watched_ = true;
  return faults_.Add(std::move(fault));
}

void Wire::AddTap(Tap tap) {
  is_watched_ = true;
  taps_.push_back(std::move(tap));
}

void Wire::TakeTime(const EthernetTiming& timing) {
  is_watched_ = true;
  links_.emplace(timing);
}

void Wire::Carry(uint32_t node, uint32_t source, const Packet& as_sent) {
  using enum PacketFault::Action;
  const PacketFault* fault = faults_.Choose(node, as_sent);
  // A mark comes before the taps, so that a capture shows why a CNP follows.
  std::optional<Packet> marked;
  if (fault != nullptr && fault->action == kMark) {
    MarkCongested(marked.emplace(as_sent));
    fault = nullptr;
  }
  const Packet& packet = marked ? *marked : as_sent;
  std::vector<uint8_t> frame;
  if (!taps_.empty() || (fault != nullptr && fault->action != kDrop)) frame = ToFrame(packet);
  for (const Tap& tap : taps_) tap(now_, frame);

  if (fault == nullptr) {
    Forward(source, packet);
  } else if (fault->action == kDelay || fault->action == kReorder) {
    Packet route = packet;
    route.payload = {};
    return faults_.Hold(now_ + fault->delay,
                        {std::move(frame), route, source, fault->action == kReorder});
  } else if (fault->action == kDuplicate) {
    ForwardFrame(source, frame, packet);
    ForwardFrame(source, frame, packet);
  } else if (fault->action == kCorrupt) {
    // A plain frame is carried without its FCS, so there is nothing to make wrong.
    if (!IsPlain(packet)) faults_.Corrupt(packet, frame);
    far_end_.ForwardDamaged(source, frame, packet);
  }
  faults_.ReleaseOvertaken(source, now_);
}

void Wire::Forward(uint32_t source, const Packet& packet) {
  // What a port sends to itself never leaves it.
  if ((network_ == EthernetNetwork() && !links_) || IsReplay(source) ||
      DestinationMac(packet) == SourceMac(packet)) {
    return far_end_.Forward(source, packet);
  }
  std::vector<uint8_t> frame = ToFrame(packet);
  const bool is_tagged = wick::internal::Get16(&frame[2 * sizeof(Mac)]) == ETH_P_8021Q;
  const size_t header = ETH_HLEN + (is_tagged ? wick::internal::kVlanTagBytes : 0);
  if (network_.switch_mtu != 0 && frame.size() > header + network_.switch_mtu) return;
  if (network_.has_router) {
    if (const auto answer = AnswerForRouter(frame))
      return far_end_.Return(source, PlainFrame(*answer));
    if (!RouteInPlace(frame, [this](uint32_t node) { return far_end_.HasNode(node); })) return;
  }
  if (links_) return links_->Send(now_, {std::move(frame), source, IsPlain(packet)});
  network_.has_router ? Arrive(source, frame, IsPlain(packet)) : far_end_.Forward(source, packet);
}

void Wire::Arrive(uint32_t source, Bytes frame, bool is_plain) {
  if (is_plain) return far_end_.Forward(source, PlainFrame(frame));
  far_end_.Forward(source, ParsedFrame(link_, frame).packet());
}

void Wire::ForwardFrame(uint32_t source, Bytes frame, const Packet& as_sent) {
  if (IsPlain(as_sent)) return Forward(source, PlainFrame(frame));
  const ParsedFrame parsed(link_, frame);
  parsed.verdict() == ParsedFrame::Verdict::kGood ? Forward(source, parsed.packet())
                                                  : far_end_.ForwardDamaged(source, frame, as_sent);
}

void Wire::ReleaseHeld() {
  while (const auto held = faults_.TakeDue(now_)) {
    ForwardFrame(held->source, held->frame, held->as_sent);
  }
  while (const auto arrived = links_ ? links_->TakeArrived(now_) : std::nullopt) {
    Arrive(arrived->source, arrived->bytes, arrived->is_plain);
  }
}

}  // namespace wick::emu::internal
