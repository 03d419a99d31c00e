#include "transport/objects.h"

#include <numeric>

#include "transport/dc_target.h"

namespace wick::emu::internal {
namespace {

constexpr u32 k24Bits = 1 << 24;

// In strict mode numbers are large and sparse, to catch a driver that uses them as indexes.
Numbering Numbers(Core& core, u32 first, u32 end) {
  if (!core.strict()) return {first, end};
  u32 stride = core.random.Between(3, 40);
  while (std::gcd(stride, end - first) != 1) ++stride;
  return {first, end, core.random.Between(first, std::min(end - 1, first + (1U << 20))), stride};
}

}  // namespace

// The first numbers are near those that real firmware gives.
Objects::Objects(Core& core, const Port& port)
    : user_contexts("user context", Numbers(core, 1, fw::kSharedUid)),
      counter_sets("counter set", Numbers(core, 1, 256)),
      uars("UAR", Numbers(core, Adapter::kFirstUar, Adapter::kDeviceMemoryStart / fw::kPageSize)),
      pds("PD", Numbers(core, 0x11, k24Bits)),
      xrcds("XRC domain", Numbers(core, 0x10, k24Bits)),
      umems("umem", Numbers(core, 1, k24Bits)),
      protections{{"PSV", {1, k24Bits}}, {"encryption key", {1, k24Bits}}, {"login", {1, k24Bits}}},
      address_mappings("address mapping", {1, k24Bits}),
      scheduling_elements("scheduling element", {1, k24Bits}),
      keys(core.dma, Numbers(core, 0x10, k24Bits)),
      events(Numbers(core, 0x10, 256)),
      cqs("CQ", Numbers(core, 0x10, k24Bits)),
      srqs("SRQ", Numbers(core, 0x10, fw::kNoUserIndex)),
      qps("QP",
          Numbers(core, core.config.first_qp,
                  std::min(core.config.qp_limit, port.is_ethernet() ? kFirstRawQueue : k24Bits))) {}

// A DC target's responders take themselves off lists that would by then be gone.
Objects::~Objects() {
  qps.ForEach([](Qp& qp) { qp.dc_target.reset(); });
  ClearSchedulingElements();
}

u32 Objects::ClearSchedulingElements() {
  const u32 count = scheduling_elements.size();
  while (scheduling_elements.size() != 0) {
    scheduling_elements.ForEach([this](const Object& element) {
      if (element.users == 0) scheduling_elements.Remove(element.number);
    });
  }
  return count;
}

u32 Objects::Clear() {
  u32 count = events.queues.size();
  const auto clear = [&](auto& table) {
    count += table.size();
    table.ForEach([&](const Object& object) { table.Remove(object.number); });
  };
  if (frames) count += frames->DestroyObjects();
  clear(srqs);
  clear(cqs);
  events.queues.ForEach([this](EventQueue& queue) { events.Remove(queue); });
  clear(keys.table);
  count += ClearSchedulingElements();
  clear(address_mappings);
  clear(protections.logins);
  clear(protections.deks);
  clear(protections.psvs);
  count += device_memory.Clear();
  steering_memory.Clear();
  clear(umems);
  clear(xrcds);
  clear(pds);
  clear(uars);
  clear(counter_sets);
  clear(user_contexts);
  return count;
}

}  // namespace wick::emu::internal
