#include "wick/internal/network/fault_injector.h"

#include <algorithm>

#include "wick/internal/wire/congestion_marks.h"

namespace wick::emu::internal {
namespace {

// Subnet management and the notifications themselves are spared.
bool TakesMark(Packet copy, const PacketInfo& info) {
  return !IsPlain(copy) && info.headers.bth.dest_qpn() != 0 &&
         info.headers.service() != Service::kCnp && MarkCongested(copy);
}

}  // namespace

size_t FaultInjector::Add(PacketFault fault) {
  rules_.push_back({std::move(fault)});
  return rules_.size() - 1;
}

void FaultInjector::Clear() {
  for (Rule& rule : rules_) rule.fault.count = rule.fired;
}

const PacketFault* FaultInjector::Choose(uint32_t source, const Packet& packet) {
  PacketInfo info{source, {}, packet.payload_size};
  if (IsPlain(packet)) {
    info.frame = FrameOf(packet);
  } else {
    ReadTransport(packet, info.headers);
  }
  for (auto& [fault, fired] : rules_) {
    if (fired == fault.count || (fault.filter && !fault.filter(info))) continue;
    if (fault.action == PacketFault::Action::kMark && !TakesMark(packet, info)) continue;
    if (fault.skip > 0) {
      --fault.skip;
    } else if (random_.Chance(fault.probability)) {
      ++fired;
      return &fault;
    }
  }
  return nullptr;
}

void FaultInjector::Corrupt(const Packet& packet, MutableBytes frame) {
  // The bit lies at or after the destination QP, since some bits before that are masked out of the
  // CRC.
  const uint32_t first = packet.transport_offset + 5;
  frame[random_.Between(first, packet.header_size + packet.payload_size - 1)] ^=
      1 << random_.Between(0, 7);
}

std::optional<FaultInjector::Held> FaultInjector::TakeDue(Time now) {
  if (NextDeadline() > now) return std::nullopt;
  return std::move(held_.extract(held_.begin()).mapped());
}

void FaultInjector::ReleaseOvertaken(uint32_t source, Time now) {
  for (auto next = held_.upper_bound(now); next != held_.end();) {
    const auto each = next++;
    if (!each->second.until_next || each->second.source != source) continue;
    auto entry = held_.extract(each);
    entry.key() = now;
    held_.insert(std::move(entry));
  }
}

}  // namespace wick::emu::internal
