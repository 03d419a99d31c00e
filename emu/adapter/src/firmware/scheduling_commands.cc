// Commands for scheduling elements, which DevX programs make as general objects and Linux by
// opcodes of their own, and for tying an address's rate to a QP's.
#include "firmware/firmware.h"

namespace wick::emu::internal {
namespace {

using namespace fw;

void Apply(const Firmware& firmware, SchedulingElement& element, const SchedulingContext& context) {
  const QosCaps& caps = firmware.caps.qos;
  RequireAtMost("bw_share", context.bw_share(), caps.nic_bw_share() ? caps.max_tsar_bw_share() : 0);
  RequireOffer(context.max_average_bw() == 0 || caps.nic_rate_limit(), "nic_rate_limit");
  u64 rate = u64{context.max_average_bw()} * 1'000'000;
  // Shares count only where something is scarce, so a root has at most the port's rate.
  if (!element.parent) {
    const AdapterConfig& config = firmware.core.config;
    const auto of_port =
        static_cast<u64>(PortRate(config.options.profile, config.link).signal_gbps() * 1e9);
    rate = rate == 0 ? of_port : std::min(rate, of_port);
  }
  element.context = context;
  element.group->Set(context.bw_share(), rate);
}

template <class Command>
u32 Create(Firmware& firmware, const Command& in, const Call& call) {
  auto& elements = firmware.engine.objects.scheduling_elements;
  const SchedulingContext context = in.scheduling_context();
  const bool is_leaf = context.element_type() == ElementType::kQueueGroup;
  RequireParameter(firmware.caps.general.qos() && firmware.caps.qos.nic_element_type() != 0,
                   "it needs the capabilities qos and nic_element_type");
  RequireParameter(in.scheduling_hierarchy() == kNicHierarchy,
                   "only the NIC's hierarchy is offered");
  RequireParameter(is_leaf || (context.element_type() == ElementType::kArbiter &&
                               context.tsar_type() == kWeightedRoundRobin),
                   "only queue groups and weighted round-robin arbiters are offered");
  auto element = std::make_unique<SchedulingElement>();
  if (is_leaf || context.parent_element_id() != 0) {
    element->parent = call.Use(elements, context.parent_element_id());
    RequireParameter(element->parent->context.element_type() == ElementType::kArbiter,
                     "its parent is a queue group");
  }
  element->group = std::make_shared<RateGroup>(firmware.core,
                                               element->parent ? element->parent->group : nullptr);
  Apply(firmware, *element, context);
  return call
      .Add(elements, std::move(element), u64{1} << firmware.caps.qos.log_max_qos_nic_queue_group())
      .number;
}

void Change(Firmware& firmware, const Call& call, u32 number, u64 select,
            const SchedulingContext& given) {
  SchedulingElement& element = call.Find(firmware.engine.objects.scheduling_elements, number);
  RequireAtMost("the mask of its fields", select, kSelectShare | kSelectMaxRate);
  SchedulingContext context = element.context;
  if (select & kSelectShare) context.set_bw_share(given.bw_share());
  if (select & kSelectMaxRate) context.set_max_average_bw(given.max_average_bw());
  Apply(firmware, element, context);
}

void NewObject(Firmware& firmware, const CreateSchedElem& in, CreateSchedElem::Reply& out,
               Call& call) {
  out.set_element_id(Create(firmware, in, call));
}

void ChangeObject(Firmware& firmware, const ModifySchedElem& in, ModifySchedElem::Reply&,
                  Call& call) {
  Change(firmware, call, in.element_id(), in.modify_field_select(), in.scheduling_context());
}

void FreeObject(Firmware& firmware, const DestroySchedElem& in, DestroySchedElem::Reply&,
                Call& call) {
  call.Destroy(firmware.engine.objects.scheduling_elements, in.element_id());
}

void NewElement(Firmware& firmware, const CreateSchedulingElement& in,
                CreateSchedulingElement::Reply& out, Call& call) {
  out.set_scheduling_element_id(Create(firmware, in, call));
}

void ChangeElement(Firmware& firmware, const ModifySchedulingElement& in,
                   ModifySchedulingElement::Reply&, Call& call) {
  Change(firmware, call, in.scheduling_element_id(), in.modify_bitmask(), in.scheduling_context());
}

void FreeElement(Firmware& firmware, const DestroySchedulingElement& in,
                 DestroySchedulingElement::Reply&, Call& call) {
  call.Destroy(firmware.engine.objects.scheduling_elements, in.scheduling_element_id());
}

// The mapping tells congestion control which QP's history to use. The model only checks it.
void NewMapping(Firmware& firmware, const CreateAvQpMapping& in, CreateAvQpMapping::Reply& out,
                Call& call) {
  const u8 index = in.remote_address_vector().gid_index();
  RequireParameter(firmware.port.is_ethernet() ? firmware.vport.RoceAddressAt(index) != nullptr
                                               : index < kGidTableSize,
                   "the port has no source address %d", index);
  RequireParameter(in.qpn() <= kQueueNumberMask, "qpn has more than 24 bits");
  out.set_mapping_id(
      call.Add(firmware.engine.objects.address_mappings, std::make_unique<Object>()).number);
}

void FreeMapping(Firmware& firmware, const DestroyAvQpMapping& in, DestroyAvQpMapping::Reply&,
                 Call& call) {
  call.Destroy(firmware.engine.objects.address_mappings, in.mapping_id());
}

constexpr Handler kSchedulingHandlers[] = {
    Handle<CreateSchedElem, NewObject>(),
    Handle<ModifySchedElem, ChangeObject>(),
    Handle<DestroySchedElem, FreeObject>(),
    Handle<CreateSchedulingElement, NewElement>(),
    Handle<ModifySchedulingElement, ChangeElement>(),
    Handle<DestroySchedulingElement, FreeElement>(),
    Handle<CreateAvQpMapping, NewMapping>(),
    Handle<DestroyAvQpMapping, FreeMapping>(),
};

}  // namespace

std::shared_ptr<RateGroup> FindQueueGroup(const Firmware& firmware, const Call& call, u32 number) {
  if (number == 0) return nullptr;
  const SchedulingElement& element = call.Find(firmware.engine.objects.scheduling_elements, number);
  RequireParameter(element.context.element_type() == ElementType::kQueueGroup,
                   "scheduling element %#x is not a queue group", number);
  return element.group;
}

std::span<const Handler> SchedulingHandlers() { return kSchedulingHandlers; }

}  // namespace wick::emu::internal
