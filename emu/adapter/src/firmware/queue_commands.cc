// Commands for event queues and completion queues.
#include "firmware/firmware.h"
#include "firmware/ring_placement.h"

namespace wick::emu::internal {
namespace {

using namespace fw;

// Silicon never initialises a ring, so it would read stale entries as new ones.
template <class Entry, class IsPreset>
void CheckPreset(Firmware& firmware, const char* command, const PagedBuffer& ring, u32 entries,
                 u32 stride, IsPreset is_preset) {
  if (!firmware.core.strict()) return;
  Dma& dma = firmware.core.dma;
  const Dma::Peeking peeking(dma);
  for (const u32 index : {0U, entries / 2, entries - 1}) {
    const u64 address = ring.AddressOf(u64{index + 1} * stride - sizeof(Entry));
    const u8* entry = dma.MapToWrite(address) != nullptr
                          ? dma.MapToRead(address, sizeof(Entry), Purpose::kNone)
                          : nullptr;
    if (entry == nullptr || !is_preset(Load<Entry>(entry))) {
      firmware.core.Violation({command}, "entry %d of the ring is not %s", index,
                              entry == nullptr ? "mapped for DMA" : "marked as the adapter's");
      return;
    }
  }
}

void NewEq(Firmware& firmware, const CreateEq& in, CreateEq::Reply& out, Call& call) {
  Engine& engine = firmware.engine;
  const EqContext context = in.eqc();
  RequireAtMost("log_eq_size", context.log_eq_size(), firmware.caps.general.log_max_eq_sz());
  RequireAtMost("intr", context.intr(), firmware.core.pci.vectors() - 1);
  Call::RequireRoom(engine.objects.events.queues, MostEventQueues(firmware.caps.general));
  Ref<Uar> uar = call.Use(engine.objects.uars, context.uar_page());
  Placement placement = PlaceRing(
      firmware, call,
      {sizeof(Eqe) << context.log_eq_size(), context.log_page_size(), context.page_offset()});
  CheckPreset<Eqe>(firmware, "CREATE_EQ", placement.ring, 1U << context.log_eq_size(), sizeof(Eqe),
                   [](const Eqe& entry) { return entry.owner(); });
  EventQueue& eq = engine.objects.events.Add(std::make_unique<EventQueue>(
      firmware.core, context, in.event_bitmask(), std::move(placement.ring), std::move(uar)));
  eq.uid = call.uid;
  out.set_eq_number(eq.number);
}

void GetEq(Firmware& firmware, const QueryEq& in, QueryEq::Reply& out, Call& call) {
  const EventQueue& eq = call.Find(firmware.engine.objects.events.queues, in.eq_number());
  out.set_eqc(eq.Query()).set_event_bitmask(eq.mask());
}

void FreeEq(Firmware& firmware, const DestroyEq& in, DestroyEq::Reply&, Call& call) {
  firmware.engine.objects.events.Remove(
      call.FindUnused(firmware.engine.objects.events.queues, in.eq_number()));
}

template <class Command>
RingDescription CqRing(const Firmware& firmware, const Command& in) {
  const CqContext context = in.cqc();
  RequireAtMost("log_cq_size", context.log_cq_size(), firmware.caps.general.log_max_cq_sz());
  RequireAtMost("cqe_sz", context.cqe_sz(), kCqeSize128Padded);
  return {u64{CqeBytes(context.cqe_sz())} << context.log_cq_size(),
          context.log_page_size(),
          context.page_offset(),
          in.cq_umem_valid(),
          in.cq_umem_id(),
          in.cq_umem_offset()};
}

// An entry's two halves are written through one mapping, so they must share a page.
void CheckEntryAlignment(const Placement& placement, u32 entry_bytes) {
  RequireParameter(placement.ring.AddressOf(0) % entry_bytes == 0,
                   "the ring is not aligned to its entries of %d bytes", entry_bytes);
}

void CheckCompression(const Firmware& firmware, const CqContext& context) {
  const MiniCqeFormat format = context.mini_cqe_res_format();
  const bool is_offered =
      format <= MiniCqeFormat::kChecksum || (format == MiniCqeFormat::kChecksumAndStride &&
                                             firmware.caps.general.mini_cqe_resp_stride_index());
  RequireParameter(is_offered && context.cqe_compression_layout() == 0,
                   "that cqe_compression_layout or mini_cqe_res_format is not offered");
}

void NewCq(Firmware& firmware, const CreateCq& in, CreateCq::Reply& out, Call& call) {
  Engine& engine = firmware.engine;
  const CqContext context = in.cqc();
  RequireParameter(!context.cc(), "collapsed CQs are not offered");
  RequireParameter(context.status() == 0, "status is the adapter's to set");
  if (context.cqe_comp_en()) CheckCompression(firmware, context);
  const RingDescription ring = CqRing(firmware, in);
  Placement placement =
      PlaceQueue(firmware, call, ring,
                 {context.dbr_addr(), 8, context.dbr_umem_valid(), context.dbr_umem_id()});
  CheckEntryAlignment(placement, CqeBytes(context.cqe_sz()));
  CheckPreset<Cqe>(firmware, "CREATE_CQ", placement.ring, 1U << context.log_cq_size(),
                   CqeBytes(context.cqe_sz()), [](const Cqe& entry) {
                     return entry.opcode() == CqeOpcode::kInvalid || entry.owner();
                   });
  auto cq = std::make_unique<CompletionQueue>(
      firmware.core, engine.objects.events, context, std::move(placement),
      call.Use(engine.objects.events.queues, context.c_eqn()),
      call.Use(engine.objects.uars, context.uar_page()),
      std::bind_front(&Scheduler::NoteOpenRun, &engine.scheduler));
  cq->ChooseClock(kStampInTicks, firmware.caps.qp_ts_format());
  cq->longest_run = firmware.caps.general.cqe_compression_max_num();
  out.set_cqn(call.Add(engine.objects.cqs, std::move(cq)).number);
}

void GetCq(Firmware& firmware, const QueryCq& in, QueryCq::Reply& out, Call& call) {
  out.set_cqc(call.Find(firmware.engine.objects.cqs, in.cqn()).Query());
}

void ChangeCq(Firmware& firmware, const ModifyCq& in, ModifyCq::Reply&, Call& call) {
  CompletionQueue& cq = call.Find(firmware.engine.objects.cqs, in.cqn());
  const CqContext context = in.cqc();
  if (in.op_mod() == kModerateCq) {
    RequireParameter(
        (in.field_select() & ~(kSelectCqPeriod | kSelectCqCount | kSelectCqOverrun)) == 0,
        "field_select %#x names a field that cannot change", in.field_select());
    return cq.Moderate(context, in.field_select());
  }
  Require(in.op_mod() == kResizeCq, CommandStatus::kBadOpcode, "it has no op_mod %d", in.op_mod());
  const RingDescription ring = CqRing(firmware, in);
  RequireParameter(CqeBytes(context.cqe_sz()) == cq.entry_bytes(), "cqe_sz cannot change");
  Placement placement = PlaceRing(firmware, call, ring);
  CheckEntryAlignment(placement, cq.entry_bytes());
  Require(cq.Resize(context, std::move(placement)), CommandStatus::kTooManyCqes,
          "the entries not yet polled do not fit");
}

void FreeCq(Firmware& firmware, const DestroyCq& in, DestroyCq::Reply&, Call& call) {
  call.Destroy(firmware.engine.objects.cqs, in.cqn());
}

constexpr Handler kQueueHandlers[] = {
    Handle<CreateEq, NewEq>(),   Handle<QueryEq, GetEq>(),
    Handle<DestroyEq, FreeEq>(), Handle<CreateCq, NewCq>(When::kRunningAndCreates),
    Handle<QueryCq, GetCq>(),    Handle<ModifyCq, ChangeCq>(),
    Handle<DestroyCq, FreeCq>(),
};

}  // namespace

std::span<const Handler> QueueHandlers() { return kQueueHandlers; }

}  // namespace wick::emu::internal
