#include "wick/emu/fabric.h"
#include "wick/emu/faults.h"
#include "wick/internal/network/wire.h"

namespace wick::emu {

void FaultSet::Give(Entry& entry, internal::Wire& wire) {
  const auto* fault = std::get_if<PacketFault>(&entry.fault.what);
  if (fault == nullptr || entry.is_cleared) return;
  entry.counters.emplace_back(
      [&wire, handle = wire.AddFault(*fault)] { return wire.times_fired(handle); });
}

void FaultSet::Give(Entry& entry, uint32_t node, Adapter& adapter) {
  const auto* fault = std::get_if<DeviceFault>(&entry.fault.what);
  if (fault == nullptr || entry.is_cleared || entry.fault.node.value_or(node) != node) return;
  entry.counters.emplace_back(
      [&adapter, handle = adapter.Inject(*fault)] { return adapter.times_fired(handle); });
}

void FaultSet::Add(const std::vector<Fault>& faults) {
  for (const Fault& fault : faults) {
    Entry& entry = entries_.emplace_back(Entry{fault});
    if (wire_ != nullptr) Give(entry, *wire_);
    for (const auto& [node, adapter] : adapters_) Give(entry, node, *adapter);
  }
}

void FaultSet::Attach(Fabric& wire) { Attach(wire.wire()); }

void FaultSet::Attach(internal::Wire& wire) {
  wire_ = &wire;
  for (Entry& entry : entries_) Give(entry, wire);
}

void FaultSet::Attach(uint32_t node, Adapter& adapter) {
  adapters_.emplace_back(node, &adapter);
  for (Entry& entry : entries_) Give(entry, node, adapter);
}

void FaultSet::Clear() {
  for (Entry& entry : entries_) entry.is_cleared = true;
  if (wire_ != nullptr) wire_->ClearFaults();
  for (const auto& [node, adapter] : adapters_) adapter->ClearFaults();
}

uint64_t FaultSet::times_fired(size_t fault) const {
  uint64_t total = 0;
  for (const auto& counter : entries_.at(fault).counters) total += counter();
  return total;
}

}  // namespace wick::emu
