#include "memory/umr.h"

namespace wick::emu::internal {
namespace {

constexpr u32 kOctwordsPerUnit = 4;  // Tables change in units of 64 bytes.
constexpr u64 kSourceAlignment = 2048;
constexpr size_t kFixedBytes = sizeof(fw::UmrSegment) + sizeof(fw::MkeyContext);

const char* CheckOffered(const Mkey& mkey, const fw::UmrSegment& umr, const fw::GeneralCaps& caps) {
  if ((umr.mkey_mask() & fw::umr_mask::kPageSize) && caps.umr_modify_entity_size_disabled()) {
    return "it changes the page size, despite umr_modify_entity_size_disabled";
  }
  if ((umr.mkey_mask() & fw::umr_mask::kAtomic) && caps.umr_modify_atomic_disabled()) {
    return "it changes the right to atomics, despite umr_modify_atomic_disabled";
  }
  if (mkey.mode >= fw::AccessMode::kKlm && umr.xlt_octowords() != 0 &&
      caps.umr_indirect_mkey_disabled()) {
    return "it changes an indirect key, despite umr_indirect_mkey_disabled";
  }
  if (umr.offset_valid() && umr.xlt_offset_47_16() != 0 &&
      !caps.umr_extended_translation_offset()) {
    return "its offset needs umr_extended_translation_offset";
  }
  return nullptr;
}

const char* CheckState(const Mkey& mkey, const fw::UmrSegment& umr, const UmrRequest& request) {
  const u64 mask = umr.mkey_mask();
  if (!mkey.umr_enabled) return "the key was created without umr_en";
  if (umr.fail_if_free() && mkey.free) return "the key is already free";
  if (umr.fail_unless_free() && !mkey.free) return "the key is not free";
  if (umr.check_qpn() && !mkey.free && mkey.qpn != fw::kNoQpn && mkey.qpn != request.qpn) {
    return "the key is bound to another QP";
  }
  if (mkey.device_memory) return "a key on device memory cannot change";
  if (request.privileged) return nullptr;
  if (mkey.pd.get() != request.pd) return "the key belongs to another PD";
  if (mask & fw::umr_mask::kPd) return "only a QP with fre may move a key to another PD";
  if (mkey.mode < fw::AccessMode::kKlm && umr.xlt_octowords() != 0) {
    return "only a QP with fre may give page addresses";
  }
  return nullptr;
}

}  // namespace

std::string ExecuteUmr(const UmrRequest& request, Keys& keys, const ObjectTable<Pd>& pds,
                       const ProtectionObjects& protections, const fw::GeneralCaps& caps,
                       bool strict) {
  if (request.body.size() < kFixedBytes) return "the WQE ends before its mkey context does";
  const auto umr = Load<fw::UmrSegment>(request.body.data());
  const auto context = Load<fw::MkeyContext>(&request.body[sizeof(umr)]);
  const u64 mask = umr.mkey_mask();

  // A request that sets the key byte names the key by its new one.
  Mkey* mkey =
      mask & fw::umr_mask::kKey ? keys.table.Find(request.key >> 8) : keys.Find(request.key);
  if (mkey == nullptr) return "no such key exists";
  if (const char* rule = CheckState(*mkey, umr, request)) return rule;
  if (const char* rule = CheckOffered(*mkey, umr, caps)) return rule;
  Pd* pd = mask & fw::umr_mask::kPd ? pds.Find(context.pd()) : mkey->pd.get();
  if (pd == nullptr) return absl::StrFormat("PD %#x does not exist", context.pd());
  if ((mask & fw::umr_mask::kPageSize) && mkey->mode == fw::AccessMode::kMtt &&
      context.log_page_size() < fw::kPageShift) {
    return "log_page_size is absolute in an mkey, so it must be at least 12";
  }

  const u32 count = umr.xlt_octowords();
  const u64 offset = umr.offset_valid() ? u64{umr.xlt_offset_47_16()} << 16 | umr.xlt_offset() : 0;
  if (count % kOctwordsPerUnit != 0 || offset % kOctwordsPerUnit != 0) {
    return "the offset and size of a table update must be multiples of 64 bytes";
  }
  const u64 room =
      (u64{mkey->capacity} + kOctwordsPerUnit - 1) / kOctwordsPerUnit * kOctwordsPerUnit;
  if (offset + count > room) {
    return absl::StrFormat("the update ends at unit %d of a table of %d", offset + count, room);
  }

  Bytes entries = request.body.subspan(kFixedBytes);
  const u32 size = count * fw::kSegmentBytes;
  std::vector<u8> fetched;
  if (size != 0 && !umr.is_inline()) {
    if (entries.size() < sizeof(fw::DataSegment)) return "the WQE lacks a pointer to its entries";
    const auto source = Load<fw::DataSegment>(entries.data());
    if (strict && source.addr() % kSourceAlignment != 0) return "the entries are not 2 KiB-aligned";
    SpanList pieces;
    const KeyFault fault = keys.Resolve(source.lkey(), source.addr(), size,
                                        {request.pd, request.qpn, right::kLocalRead}, pieces);
    if (fault != KeyFault::kNone)
      return "cannot read the entries: " + keys.DescribeLastFault(fault);
    fetched.resize(size);
    Flatten(pieces.view(), fetched.data());
    entries = fetched;
  }
  if (entries.size() < size) return "the WQE holds fewer entries than it announces";

  if (!umr.offset_valid() && umr.xlt_offset() != 0) {
    const size_t bsf_bytes = size_t{umr.xlt_offset()} * fw::kSegmentBytes;
    if (!mkey->protection) return "it has a BSF, but the key was created without bsf_en";
    if (!umr.is_inline() || entries.size() < size + bsf_bytes) return "its BSF is not in the WQE";
    std::string rule =
        mkey->protection->Configure(entries.subspan(size, bsf_bytes), pd, protections, caps);
    if (!rule.empty()) return rule;
  }
  if (size != 0) mkey->StoreEntries(offset, entries.first(size));
  mkey->Apply(context, mask);
  mkey->pd = Ref(*pd);
  return {};
}

}  // namespace wick::emu::internal
