#include "wick/internal/network/wire.h"

#include "wick/emu/frame.h"

namespace wick::emu::internal {

size_t Wire::AddFault(PacketFault fault) {
  is_watched_ = true;
  return faults_.Add(std::move(fault));
}

void Wire::AddTap(Tap tap) {
  is_watched_ = true;
  taps_.push_back(std::move(tap));
}

void Wire::Carry(uint32_t node, uint32_t source, const Packet& packet) {
  using enum PacketFault::Action;
  const PacketFault* fault = faults_.Choose(node, packet);
  std::vector<uint8_t> frame;
  if (!taps_.empty() || (fault != nullptr && fault->action != kDrop)) frame = ToFrame(packet);
  for (const Tap& tap : taps_) tap(now_, frame);

  if (fault == nullptr) {
    far_end_.Forward(source, packet);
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

void Wire::ForwardFrame(uint32_t source, Bytes frame, const Packet& as_sent) {
  if (IsPlain(as_sent)) return far_end_.Forward(source, PlainFrame(frame));
  const ParsedFrame parsed(link_, frame);
  parsed.verdict() == ParsedFrame::Verdict::kGood ? far_end_.Forward(source, parsed.packet())
                                                  : far_end_.ForwardDamaged(source, frame, as_sent);
}

void Wire::ReleaseHeld() {
  while (const auto held = faults_.TakeDue(now_)) {
    ForwardFrame(held->source, held->frame, held->as_sent);
  }
}

}  // namespace wick::emu::internal
