#include "ethernet/pipeline.h"

#include <linux/if_ether.h>

#include "ethernet/nic.h"
#include "ethernet/software_steering.h"

namespace wick::emu::internal {
namespace {

constexpr u64 kDropped = AddressOf(Station::kDrop);

// False if the frame lacks a header that is to be removed.
bool ApplyChanges(const FlowEntry& entry, Transit& frame) {
  using namespace fw::flow_action;
  using enum Transit::Anchor;
  const auto wants = [&](u16 action) { return (entry.action & action) != 0; };
  const Reformat* reformat = wants(kReformat) ? entry.reformat.get() : nullptr;
  const bool leaves_tunnel =
      reformat != nullptr && reformat->type == fw::ReformatType::kFromL3Tunnel;
  if (wants(kDecap) && !frame.RemoveUpTo(kInnerLink)) return false;
  if (leaves_tunnel && !(frame.RemoveUpTo(kInnerNetwork) && frame.Insert(0, reformat->header))) {
    return false;
  }
  if (wants(kPopVlan)) frame.PopVlan();
  if (wants(kRewrite)) {
    for (const FieldChange& change : entry.rewrite->changes) Rewrite(frame, change);
  }
  const u32 tag = fw::Be32(entry.pushed_vlan);
  if (wants(kPushVlan) && !frame.Insert(2 * sizeof(Mac), fw::AsBytes(tag))) return false;
  if (reformat == nullptr || leaves_tunnel) return true;
  return (reformat->type != fw::ReformatType::kToL3Tunnel || frame.RemoveUpTo(kNetwork)) &&
         frame.Encapsulate(reformat->header);
}

u64 AddressOfTable(const FlowTable* table) {
  return table != nullptr ? AddressOf(Station::kTable, table->number) : AddressOf(Station::kMiss);
}

}  // namespace

Pipeline::Pipeline(Engine& engine, Nic& nic)
    : engine_(engine),
      nic_(nic),
      sent_(nic.vxlan_ports),
      received_(nic.vxlan_ports),
      sample_(nic.vxlan_ports) {}

bool Pipeline::Receive(Bytes frame, const TransportDomain* sender, const FlowTable* end) {
  received_.Start(frame, {});
  return Walk({received_, fw::kNicReceiveTable, sender, end}, AddressOfTable(nic_.root())) !=
         Station::kMiss;
}

std::vector<const RawReceiveQueue*> Pipeline::QueuesFor(Bytes frame) {
  std::vector<const RawReceiveQueue*> queues;
  received_.Start(frame, {});
  Walk({received_, fw::kNicReceiveTable, nullptr, nullptr, &queues}, AddressOfTable(nic_.root()));
  return queues;
}

Bytes Pipeline::Send(Bytes frame, u32 metadata) {
  sent_.Start(frame, {.register_a = metadata});
  if (Walk({sent_, fw::kNicTransmitTable}, AddressOfTable(nic_.transmit_root)) == Station::kDrop) {
    return {};
  }
  sent_.PadToShortest();
  return sent_.bytes();
}

Station Pipeline::Walk(const Journey& journey, u64 address) {
  // A table of software's takes two steps for each matcher, and more for collisions.
  constexpr int kMostSteps = 1 << 14;
  const u64 start = address;
  for (int steps = 0; steps < kMostSteps; ++steps) {
    const Station station = StationAt(address);
    if (station == Station::kDrop || station == Station::kAllow || station == Station::kMiss) {
      return station;
    }
    address = Visit(journey, address);
  }
  return StationAt(Abandon(start, "the rules behind it lead in a circle"));
}

u64 Pipeline::Visit(const Journey& journey, u64 address) {
  const u32 number = NumberAt(address);
  const bool receives = journey.table_type == fw::kNicReceiveTable;
  switch (StationAt(address)) {
    case Station::kTir:
      if (const Tir* tir = nic_.tirs.Find(number); tir != nullptr && receives) {
        return Deliver(journey, *tir);
      }
      break;
    case Station::kTable:
      if (const FlowTable* table = nic_.tables.Find(number);
          table != nullptr && table->type == journey.table_type) {
        return VisitTable(journey, *table);
      }
      break;
    case Station::kMeter:
      if (FlowMeter* meter = nic_.meters.Find(number)) return VisitMeter(journey, *meter);
      break;
    case Station::kSampler:
      if (FlowSampler* sampler = nic_.samplers.Find(number); sampler != nullptr && receives) {
        return VisitSampler(journey, *sampler);
      }
      break;
    default: {
      const absl::StatusOr<u64> next = VisitSteeringEntry(
          engine_.objects.steering_memory, nic_, address, journey.frame, journey.queues != nullptr);
      return next.ok() ? *next : Abandon(address, std::string(next.status().message()));
    }
  }
  return Abandon(address, "its object has gone, or is for frames that go the other way");
}

u64 Pipeline::VisitTable(const Journey& journey, const FlowTable& table) {
  if (&table == journey.end) return AddressOf(Station::kMiss);
  if (table.first_entry) return *table.first_entry;
  Transit& frame = journey.frame;
  const FlowEntry* entry = table.MatchWhole(frame.outer().fields, [&] { return frame.Fields(); });
  if (entry == nullptr) return AddressOfTable(table.miss.get());
  if (entry->tag != 0) frame.notes.tag = entry->tag;
  if ((entry->action & fw::flow_action::kCount) != 0 && journey.queues == nullptr) {
    for (const Ref<FlowCounter>& counter : entry->counters) counter->Count(frame.bytes());
  }
  if (!ApplyChanges(*entry, frame)) return kDropped;
  if ((entry->action & fw::flow_action::kAllow) != 0) return AddressOf(Station::kAllow);
  if ((entry->action & fw::flow_action::kForward) == 0) return kDropped;
  for (const Ref<Tir>& tir : entry->tirs) Deliver(journey, *tir);
  if (entry->sampler) return AddressOf(Station::kSampler, entry->sampler->number);
  return entry->next_table ? AddressOfTable(entry->next_table.get()) : kDropped;
}

u64 Pipeline::VisitMeter(const Journey& journey, FlowMeter& meter) {
  Transit& frame = journey.frame;
  TokenBuckets trial = meter.buckets;
  TokenBuckets& buckets = journey.queues != nullptr ? trial : meter.buckets;
  const fw::MeterColor color = meter.context.active()
                                   ? buckets.Charge(frame.bytes(), frame.outer(), engine_.core.now)
                                   : fw::MeterColor::kGreen;
  u32& result = frame.notes.registers_c.at(meter.context.return_reg_id());
  result = (result & ~0xffU) | static_cast<u8>(color);
  return AddressOfTable(meter.next_table.get());
}

u64 Pipeline::VisitSampler(const Journey& journey, FlowSampler& sampler) {
  const bool is_due = sampler.frames % sampler.context.sample_ratio() == 0;
  if (journey.queues == nullptr) ++sampler.frames;
  // The samples' table is a termination table, so a sample meets no other sampler.
  if (is_due) {
    sample_.Start(journey.frame.bytes(), journey.frame.notes);
    Walk({sample_, journey.table_type, journey.sender, journey.end, journey.queues},
         AddressOfTable(sampler.sample_table.get()));
  }
  return AddressOfTable(sampler.next_table.get());
}

u64 Pipeline::Deliver(const Journey& journey, const Tir& tir) {
  Transit& frame = journey.frame;
  if (frame.bytes().size() < ETH_HLEN || !tir.LetsIn(frame.outer(), journey.sender))
    return kDropped;
  const Tunnel* tunnel =
      tir.context.tunneled_offload_en() && frame.tunnel() ? &frame.tunnel() : nullptr;
  SteeredFrame steered = {frame.bytes(), frame.outer(), frame.notes.tag, {}};
  if (tir.table) {
    const fw::HashFields inner = tir.context.inner_fields();
    steered.hash = tunnel != nullptr && inner.selected_fields() != 0
                       ? HashOf(fw::TirContext(tir.context).set_outer_fields(inner), tunnel->inner)
                       : HashOf(tir.context, frame.outer());
  }
  RawReceiveQueue& queue = tir.QueueFor(steered.hash);
  if (journey.queues != nullptr) {
    journey.queues->push_back(&queue);
  } else {
    queue.DeliverWith(steered, frame.notes.register_b, tunnel);
  }
  return kDropped;
}

// Drops a frame that the rules cannot take further. A stream of frames that fail at one address is
// reported only once.
u64 Pipeline::Abandon(u64 address, std::string_view rule) {
  if (std::exchange(last_reported_, address) != address) {
    engine_.core.Violation({"steering"}, "a frame was dropped at address %#x: %s", address,
                           std::string(rule));
  }
  return kDropped;
}

}  // namespace wick::emu::internal
