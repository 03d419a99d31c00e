// Indirect keys and windows, and the requests that act on local memory.
#include "wick/driver/keys.h"

#include "wick/internal/channel/umr_queue.h"
#include "wick/internal/objects/qp_state.h"

namespace wick {

namespace {

using internal::kEntriesPerUnit;
using internal::MappedContext;
constexpr size_t kMostEntries =
    (fw::kMaxWqeBytes - KeyRequestBytes(0) + fw::kBlockBytes) / fw::kSegmentBytes;
constexpr uint64_t kMappingMask =
    fw::umr_mask::kFree | fw::umr_mask::kLength | fw::umr_mask::kStartAddress;

absl::Status RegisterScratch(internal::PdState& pd) {
  const internal::Lock lock(pd.device->mutex);
  if (pd.has_scratch) return absl::OkStatus();
  WICK_ASSIGN_OR_RETURN(pd.scratch, pd.device->rings.AllocateRecord());
  WICK_ASSIGN_OR_RETURN(pd.scratch_region,
                        pd.device->channel->Register(*pd.domain, pd.scratch->bytes(),
                                                     fw::kBlockBytes, Access::kLocalWrite));
  pd.has_scratch = true;
  return absl::OkStatus();
}

// A copy's scratch buffer must be 64 bytes that are aligned to their size.
absl::StatusOr<Sge> AlignedScratch(const Sge& given, internal::PdState& pd) {
  const uint64_t skipped = -given.address % fw::kBlockBytes;
  if (skipped + fw::kBlockBytes <= given.length) {
    return Sge{given.address + skipped, fw::kBlockBytes, given.lkey};
  }
  if (!pd.has_scratch) WICK_RETURN_IF_ERROR(RegisterScratch(pd));
  return Sge{reinterpret_cast<uintptr_t>(pd.scratch->bytes()), fw::kBlockBytes,
             pd.scratch_region->lkey};
}

fw::DataSegment SegmentOf(const Sge& sge) {
  return fw::DataSegment().set_byte_count(sge.length).set_lkey(sge.lkey).set_addr(sge.address);
}

}  // namespace

absl::StatusOr<std::shared_ptr<internal::KeyState>> internal::CreateFreeKey(
    const Pd& pd, uint32_t entries, bool peer_may_invalidate, uint32_t bsfs, bool encrypts) {
  const auto& device = StateOf(pd)->device;
  WICK_RETURN_IF_ERROR(CheckOffered(device->info.indirect_keys, "indirect keys or windows"));
  WICK_CHECK_CAPABILITY(device->caps, log_max_klm_list_size,
                        Log2(std::max<uint32_t>(entries, kEntriesPerUnit)),
                        "a key of so many pieces");
  const Lock lock(device->mutex);
  auto state = MakeState<KeyState>(device);
  state->pd = StateOf(pd);
  fw::CreateMkey::Reply reply;
  auto command = FreeIndirectKey(pd.number(), entries, peer_may_invalidate);
  command.set_mkc(command.mkc()
                      .set_bsf_en(bsfs != 0)
                      .set_bsf_octword_size(bsfs * fw::kBlockBytes / fw::kSegmentBytes)
                      .set_crypto_en(encrypts ? 1 : 0));
  WICK_ASSIGN_OR_RETURN(state->object,
                        device->channel->Create(fw::AsBytes(command), fw::AsMutableBytes(reply)));
  state->key = reply.mkey_index() << 8;
  return state;
}

fw::MkeyContext internal::MappedContext(Access access, uint64_t start, uint64_t length) {
  return fw::MkeyContext()
      .set_lw(Allows(access, Access::kLocalWrite))
      .set_rr(Allows(access, Access::kRemoteRead))
      .set_rw(Allows(access, Access::kRemoteWrite))
      .set_a(Allows(access, Access::kRemoteAtomic))
      .set_start_addr(start)
      .set_len(length);
}

absl::StatusOr<IndirectKey> IndirectKey::Create(const Pd& pd, uint32_t max_pieces) {
  // An interleaved table has one entry more.
  WICK_RETURN_IF_ERROR(internal::CheckRange("max_pieces", max_pieces, 1, kMostEntries - 1));
  WICK_ASSIGN_OR_RETURN(auto state, internal::CreateFreeKey(pd, max_pieces + 1, true));
  IndirectKey key(std::move(state));
  key.key_ = key.state_->key;
  return key;
}

absl::StatusOr<MemoryWindow> MemoryWindow::Create(const Pd& pd, Type type) {
  WICK_RETURN_IF_ERROR(internal::CheckRange("the window's type", static_cast<uint8_t>(type), 1, 2));
  WICK_ASSIGN_OR_RETURN(auto state, internal::CreateFreeKey(pd, 1, type == Type::kOneQp));
  MemoryWindow window(std::move(state));
  window.type_ = type;
  window.rkey_ = window.state_->key;
  return window;
}

PostResult Qp::ChangeKey(uint32_t key, fw::UmrSegment umr, const fw::MkeyContext& context,
                         std::span<const fw::DataSegment> entries, PostOptions options,
                         Bytes bsfs) {
  if (!context.free()) {
    const uint64_t rights = internal::RightsMask(state_->device->caps);
    if (context.a() && state_->device->caps.umr_modify_atomic_disabled())
      return PostResult::kNotOffered;
    umr.set_mkey_mask(umr.mkey_mask() | rights);
  }
  const size_t count = (entries.size() + kEntriesPerUnit - 1) / kEntriesPerUnit * kEntriesPerUnit;
  struct Body {
    fw::UmrSegment umr;
    fw::MkeyContext context;
    std::array<fw::DataSegment, kMostEntries> entries{};
  } body = {umr.set_is_inline(true).set_xlt_octowords(count), context};
  const size_t bsf_units = bsfs.size() / fw::kSegmentBytes;
  if (count + bsf_units > kMostEntries) return PostResult::kTooManySges;
  std::ranges::copy(entries, body.entries.begin());
  std::ranges::copy(bsfs,
                    fw::AsMutableBytes(body.entries).subspan(count * fw::kSegmentBytes).begin());
  body.umr.set_xlt_offset(bsf_units);
  options.immediate = key;
  return PostRaw(
      fw::WqeOpcode::kUmr, 0,
      fw::AsBytes(body).first(offsetof(Body, entries) + count * fw::kSegmentBytes + bsfs.size()),
      options);
}

PostResult Qp::Map(const IndirectKey& key, std::span<const Sge> pieces, Access access,
                   const PostOptions& options) {
  return MapPieces(key.key(), pieces, MappedContext(access, 0, 0), 0, {}, options);
}

PostResult Qp::MapPieces(uint32_t key, std::span<const Sge> pieces, fw::MkeyContext context,
                         uint64_t mask, Bytes bsfs, const PostOptions& options) {
  if (pieces.size() > kMostEntries) return PostResult::kTooManySges;
  std::array<fw::DataSegment, kMostEntries> entries;
  size_t count = 0;
  uint64_t length = 0;
  for (const Sge& piece : pieces) {
    if (piece.length != 0) entries[count++] = SegmentOf(piece);
    length += piece.length;
  }
  return ChangeKey(key, fw::UmrSegment().set_mkey_mask(kMappingMask | mask),
                   context.set_len(length), std::span(entries).first(count), options, bsfs);
}

PostResult Qp::Map(const IndirectKey& key, std::span<const Stride> pieces, uint32_t cycles,
                   Access access, const PostOptions& options) {
  if (pieces.size() >= kMostEntries) return PostResult::kTooManySges;
  std::array<fw::DataSegment, kMostEntries> entries;
  size_t count = 1;
  uint32_t cycle_bytes = 0;
  for (const auto& [first, step] : pieces) {
    if (first.length > UINT16_MAX) return PostResult::kBadLength;
    entries[count++] = std::bit_cast<fw::DataSegment>(fw::RepeatEntry()
                                                          .set_stride(step)
                                                          .set_byte_count(first.length)
                                                          .set_memkey(first.lkey)
                                                          .set_va(first.address));
    cycle_bytes += first.length;
  }
  entries[0] = std::bit_cast<fw::DataSegment>(fw::RepeatBlock()
                                                  .set_op(fw::kRepeatBlockMark)
                                                  .set_byte_count(cycle_bytes)
                                                  .set_repeat_count(cycles)
                                                  .set_num_ent(pieces.size()));
  return ChangeKey(key.key(), fw::UmrSegment().set_mkey_mask(kMappingMask),
                   MappedContext(access, 0, uint64_t{cycle_bytes} * cycles),
                   std::span(entries).first(count), options);
}

PostResult Qp::Bind(MemoryWindow& window, const Sge& range, Access access,
                    const PostOptions& options) {
  if (range.length == 0) return PostResult::kBadLength;
  const bool is_own = window.type_ == MemoryWindow::Type::kOneQp;
  const auto key_byte = static_cast<uint8_t>(window.rkey_ + 1);
  const uint64_t mask = kMappingMask | fw::umr_mask::kKey | (is_own ? fw::umr_mask::kQpn : 0);
  const fw::DataSegment entry = SegmentOf(range);
  const PostResult result =
      ChangeKey(window.rkey_, fw::UmrSegment().set_mkey_mask(mask).set_fail_unless_free(is_own),
                MappedContext(access, range.address, range.length)
                    .set_mkey_7_0(key_byte)
                    .set_qpn(is_own ? number() : fw::kNoQpn),
                {&entry, 1}, options);
  if (result == PostResult::kOk) {
    window.rkey_ = (window.rkey_ & ~0xffU) | key_byte;
    window.address_ = range.address;
  }
  return result;
}

PostResult Qp::Invalidate(uint32_t key, const PostOptions& options) {
  return ChangeKey(
      key,
      fw::UmrSegment().set_mkey_mask(fw::umr_mask::kFree | fw::umr_mask::kQpn).set_check_qpn(true),
      fw::MkeyContext().set_free(true).set_qpn(fw::kNoQpn), {}, options);
}

PostResult Qp::Copy(const Sge& from, const Sge& to, const Sge& scratch,
                    const PostOptions& options) {
  if (state_->device->info.max_copy_bytes == 0) return PostResult::kNotOffered;
  if (from.length == 0 || from.length > std::min(to.length, state_->device->info.max_copy_bytes) ||
      scratch.length < fw::kBlockBytes) {
    return PostResult::kBadLength;
  }
  const absl::StatusOr<Sge> aligned = AlignedScratch(scratch, *state_->parents.pd);
  if (!aligned.ok()) return PostResult::kNoScratch;
  return Post({fw::WqeOpcode::kMemoryMove, fw::kMoveByDma}, internal::kCanCopy,
              Sge{to.address, from.length, to.lkey}, options, SegmentOf(*aligned).set_byte_count(0),
              SegmentOf(from));
}

}  // namespace wick
