// Commands for protection domains, memory keys and umems.
#include "firmware/firmware.h"
#include "firmware/ring_placement.h"

namespace wick::emu::internal {
namespace {

using namespace fw;

void NewPd(Firmware& firmware, const AllocPd&, AllocPd::Reply& out, Call& call) {
  const u64 limit = u64{1} << firmware.caps.general.log_max_pd();
  out.set_pd(call.Add(firmware.engine.objects.pds, std::make_unique<Pd>(), limit).number);
}

void FreePd(Firmware& firmware, const DeallocPd& in, DeallocPd::Reply&, Call& call) {
  const Pd& pd = call.Find(firmware.engine.objects.pds, in.pd());
  if (pd.users != 0) {
    firmware.engine.objects.keys.table.ForEach([&](const Mkey& mkey) {
      Require(mkey.pd.get() != &pd, {CommandStatus::kBadResourceState, syndrome::kPdHasMkey},
              "mkey %#x of PD %#x still exists", mkey.number, pd.number);
    });
    firmware.engine.objects.protections.deks.ForEach([&](const Dek& dek) {
      Require(dek.pd.get() != &pd,
              {CommandStatus::kBadResourceState, syndrome::kPdHasEncryptionKey},
              "encryption key %#x of PD %#x still exists", dek.number, pd.number);
    });
  }
  call.Destroy(firmware.engine.objects.pds, in.pd());
}

void NewXrcd(Firmware& firmware, const AllocXrcd&, AllocXrcd::Reply& out, Call& call) {
  out.set_xrcd(call.Add(firmware.engine.objects.xrcds, std::make_unique<Xrcd>()).number);
}

void FreeXrcd(Firmware& firmware, const DeallocXrcd& in, DeallocXrcd::Reply&, Call& call) {
  call.Destroy(firmware.engine.objects.xrcds, in.xrcd());
}

void LoadFromUmem(Firmware& firmware, const CreateMkey& in, const Call& call, Mkey& mkey) {
  RequireParameter(mkey.mode == AccessMode::kMtt, "only an MTT key can lie in a umem");
  mkey.umem = call.Use(firmware.engine.objects.umems, in.mkey_umem_id());
  const u64 offset = SliceUmem(*mkey.umem, in.mkey_umem_offset(), mkey.length, mkey.table);
  mkey.page_shift = mkey.umem->page_shift;
  mkey.capacity = (mkey.table.size() + 1) / 2;
  RequireParameter(offset == mkey.start % (u64{1} << mkey.page_shift),
                   "start_addr and the place in the umem differ below the page size");
}

void LoadFromList(const CreateMkey& in, const Call& call, Mkey& mkey) {
  Require(mkey.capacity != 0, {CommandStatus::kBadParameter, syndrome::kEmptyTranslationTable},
          "translations_octword_size is zero");
  const u32 given = in.translations_octword_actual_size();
  RequireAtMost("translations_octword_actual_size", given, mkey.capacity);
  mkey.table = call.ListEntries(u64{given} * 2);
  if (mkey.mode == AccessMode::kKlm) return;
  if (mkey.mode == AccessMode::kKsm) {
    RequireParameter(mkey.page_shift >= kPageShift || mkey.free, "log_page_size is below 12");
    return;
  }

  RequireParameter(mkey.page_shift >= kPageShift || (mkey.free && given == 0),
                   "log_page_size is %d, but it is absolute in an mkey", mkey.page_shift);
  const u64 page_mask = (u64{1} << mkey.page_shift) - 1;
  for (u64& entry : mkey.table) {
    RequireParameter((entry & page_mask & ~(kMttReadable | kMttWritable)) == 0,
                     "page %#x is not aligned to 2^%d", entry, mkey.page_shift);
    if (!in.pg_access()) entry |= kMttReadable | kMttWritable;
  }
  if (mkey.free || mkey.length == 0 || mkey.length64) return;
  const u64 pages = (((mkey.start & page_mask) + mkey.length - 1) >> mkey.page_shift) + 1;
  RequireParameter(pages <= u64{mkey.capacity} * 2, "the region has %d pages, but its table %d",
                   pages, u64{mkey.capacity} * 2);
}

void LoadFromDeviceMemory(Firmware& firmware, Mkey& mkey) {
  Objects& objects = firmware.engine.objects;
  DeviceMemory& memory =
      mkey.mode == AccessMode::kSteeringMemory ? objects.steering_memory : objects.device_memory;
  DeviceMemoryBlock* block = memory.Find(mkey.start, mkey.length);
  RequireParameter(block != nullptr && !mkey.length64,
                   "%d bytes at %#x are not within one block of device memory", mkey.length,
                   mkey.start);
  mkey.device_memory = Ref(*block);
  mkey.device_offset = std::exchange(mkey.start, 0) - block->start;
}

void NewMkey(Firmware& firmware, const CreateMkey& in, CreateMkey::Reply& out, Call& call) {
  const MkeyContext context = in.mkc();
  const AccessMode mode = ModeOf(context);
  RequireParameter(mode <= AccessMode::kDeviceMemory,
                   "the access mode is not one that the capabilities offer");
  RequireParameter(context.free() || context.qpn() == kNoQpn, "qpn must be 0xffffff");
  RequireParameter(context.length64() || context.len() <= ~context.start_addr(),
                   "start_addr and len run past the end of the address space");
  auto mkey = std::make_unique<Mkey>();
  if (context.bsf_en()) {
    RequireParameter(mode == AccessMode::kKlm,
                     "only a key with a list of other keys can have a BSF");
    mkey->protection = std::make_unique<KeyProtection>(KeyProtection{
        .bsf_octwords = context.bsf_octword_size(), .may_encrypt = context.crypto_en() != 0});
  }
  mkey->Apply(context, ~u64{0});
  mkey->pd = call.Use(firmware.engine.objects.pds, context.pd());
  mkey->mode = mode;
  mkey->was_born_free = context.free();
  mkey->umr_enabled = context.umr_en();
  mkey->capacity = context.translations_octword_size();
  if (mkey->mode == AccessMode::kKlm) {
    RequireAtMost("translations_octword_size", mkey->capacity,
                  1U << firmware.caps.general.log_max_klm_list_size());
  }
  if (in.mkey_umem_valid()) {
    LoadFromUmem(firmware, in, call, *mkey);
  } else if (mode == AccessMode::kDeviceMemory || mode == AccessMode::kSteeringMemory) {
    LoadFromDeviceMemory(firmware, *mkey);
  } else if (mode != AccessMode::kPhysical) {
    LoadFromList(in, call, *mkey);
  }
  mkey->Straighten();
  out.set_mkey_index(call.Add(firmware.engine.objects.keys.table, std::move(mkey)).number);
}

void GetMkey(Firmware& firmware, const QueryMkey& in, QueryMkey::Reply& out, Call& call) {
  const Mkey& mkey = call.Find(firmware.engine.objects.keys.table, in.mkey_index());
  out.set_mkc(mkey.ToContext());
  // A fault handler follows an indirect key's entries, of which it gets as many as it has room for.
  const size_t words = std::min(mkey.table.size(), call.reply_list.size() / sizeof(u64));
  for (size_t i = 0; i < words; ++i) call.AppendToReply(Be64(mkey.table[i]));
}

void GetSpecialKeys(Firmware& firmware, const QuerySpecialContexts&,
                    QuerySpecialContexts::Reply& out, Call&) {
  const GeneralCaps& caps = firmware.caps.general;
  out.set_null_mkey(caps.null_mkey() ? kNullKey : 0)
      .set_dump_fill_mkey(caps.dump_fill_mkey() ? kDumpFillKey : 0);
}

void ResumeAfterFault(Firmware& firmware, const PageFaultResume& in, PageFaultResume::Reply&,
                      Call&) {
  const auto& open = firmware.engine.objects.page_faults.by_token;
  const auto found = open.find(in.token());
  // The fault's QP has failed or gone since, which the driver cannot know, so this is no error.
  if (found == open.end()) return;
  const char* rule = found->second->Resume(in);
  if (rule != nullptr) Refuse(CommandStatus::kBadParameter, "%s", rule);
  ++firmware.core.counters.page_faults_resumed;
}

void FreeMkey(Firmware& firmware, const DestroyMkey& in, DestroyMkey::Reply&, Call& call) {
  call.Destroy(firmware.engine.objects.keys.table, in.mkey_index());
}

void NewUmem(Firmware& firmware, const CreateUmem& in, CreateUmem::Reply& out, Call& call) {
  const UmemContext context = in.umem();
  auto umem = std::make_unique<Umem>();
  umem->page_shift = kPageShift + context.log_page_size();
  umem->page_offset = context.page_offset();
  umem->entries = call.ListEntries(context.num_of_mtt());
  RequireParameter(!umem->entries.empty(), "num_of_mtt is zero");
  RequireParameter(std::bit_width(umem->entries.size()) + umem->page_shift < 64, "it is too large");
  RequireParameter(u64{umem->page_offset} >> umem->page_shift == 0,
                   "page_offset lies beyond the first page");
  out.set_umem_id(call.Add(firmware.engine.objects.umems, std::move(umem)).number);
}

void FreeUmem(Firmware& firmware, const DestroyUmem& in, DestroyUmem::Reply&, Call& call) {
  call.Destroy(firmware.engine.objects.umems, in.umem_id());
}

void NewMemic(Firmware& firmware, const AllocMemic& in, AllocMemic::Reply& out, Call&) {
  DeviceMemory& memory = firmware.engine.objects.device_memory;
  const u64 first = in.range_start_addr(), size = in.memic_size();
  RequireParameter(size != 0 && size % kMemicUnit == 0, "memic_size is not a multiple of 64");
  RequireAtMost("log_memic_addr_alignment", in.log_memic_addr_alignment(),
                firmware.caps.device_memory.log_max_memic_addr_alignment());
  RequireParameter(first >= Adapter::kDeviceMemoryStart && first <= Adapter::kBarBytes &&
                       in.range_size() <= Adapter::kBarBytes - first,
                   "the range lies outside memic_bar_start_addr and memic_bar_size");
  Require(size <= memory.free_bytes(), CommandStatus::kExceedsLimit,
          "only %d bytes of device memory are free", memory.free_bytes());
  const u64 step = u64{kMemicUnit} << in.log_memic_addr_alignment();
  u64 start = (first + step - 1) / step * step;
  while (memory.Overlaps(start, size)) start += step;
  // Linux takes this status as advice to try the next range.
  Require(start + size <= first + in.range_size(), CommandStatus::kNoResources,
          "the range has no room");
  out.set_memic_start_addr(memory.Add(start, size).start);
}

void FreeMemic(Firmware& firmware, const DeallocMemic& in, DeallocMemic::Reply&, Call&) {
  DeviceMemory& memory = firmware.engine.objects.device_memory;
  const DeviceMemoryBlock* block = memory.Find(in.memic_start_addr(), in.memic_size());
  RequireParameter(block != nullptr && block->size == in.memic_size(),
                   "no block of %d bytes starts at %#x", in.memic_size(), in.memic_start_addr());
  Require(block->users == 0, CommandStatus::kBadResourceState,
          "the block still has %d keys or windows", block->users);
  memory.Remove(*block);
}

void ChangeMemic(Firmware& firmware, const ModifyMemic& in, ModifyMemic::Reply& out, Call&) {
  DeviceMemory& memory = firmware.engine.objects.device_memory;
  const MemicOperation operation = in.memic_operation_type();
  const auto bit = static_cast<u8>(operation);
  RequireParameter(bit < 32 && (firmware.caps.device_memory.memic_operations() >> bit & 1) != 0,
                   "memic_operations does not offer operation %d", bit);
  Require(in.op_mod() <= kCloseMemicWindow, CommandStatus::kBadOpcode, "it has no op_mod %d",
          in.op_mod());
  DeviceMemoryBlock* block = memory.Find(in.memic_start_addr(), 1);
  RequireParameter(block != nullptr && block->start == in.memic_start_addr(),
                   "no block starts at %#x", in.memic_start_addr());
  if (in.op_mod() == kCloseMemicWindow) {
    return RequireParameter(memory.CloseWindow(*block, operation), "the block has no such window");
  }
  const std::optional<u64> window = memory.OpenWindow(*block, operation);
  Require(window.has_value(), CommandStatus::kNoResources,
          "the block has that window already, or the BAR is full");
  out.set_memic_operation_addr(window.value_or(0));
}

constexpr Handler kMemoryHandlers[] = {
    Handle<ModifyMemic, ChangeMemic>(),
    Handle<AllocMemic, NewMemic>(),
    Handle<DeallocMemic, FreeMemic>(),
    Handle<CreateMkey, NewMkey>(When::kRunningAndCreates),
    Handle<DestroyMkey, FreeMkey>(),
    Handle<QueryMkey, GetMkey>(),
    Handle<PageFaultResume, ResumeAfterFault>(),
    Handle<QuerySpecialContexts, GetSpecialKeys>(),
    Handle<AllocPd, NewPd>(),
    Handle<DeallocPd, FreePd>(),
    Handle<AllocXrcd, NewXrcd>(),
    Handle<DeallocXrcd, FreeXrcd>(),
    Handle<CreateUmem, NewUmem>(),
    Handle<DestroyUmem, FreeUmem>(),
};

}  // namespace

std::span<const Handler> MemoryHandlers() { return kMemoryHandlers; }

}  // namespace wick::emu::internal
