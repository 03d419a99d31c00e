// The memory keys of a function that we own.
#include "wick/internal/channel/dma_buf.h"
#include "wick/internal/channel/pci_channel.h"

namespace wick::internal {
namespace {

constexpr uint32_t kLargestPageShift = 30;

struct PinnedRegion : Region {
  std::unique_ptr<DmaSpace::Lease> lease;
  bool is_relaxed = false, allows_atomics = false;
  size_t capacity = 0;  // The size of the key's table, in words.
  std::unique_ptr<FirmwareObject> object;
};

absl::Status CheckRegionSize(const fw::GeneralCaps& caps, uint64_t size) {
  return CheckCapability("log_max_mrw_sz", caps.log_max_mrw_sz(), std::bit_width(size - 1),
                         "so large a region");
}

// The bus addresses are contiguous, so pages can be as large as their agreement with the key's.
// Fills the range in, and gives the table in whole units.
std::vector<uint64_t> DescribePages(uint64_t iova, uint64_t start, size_t size,
                                    fw::MkeyContext& context) {
  const uint32_t shift = std::countr_zero((iova ^ start) | uint64_t{1} << kLargestPageShift);
  std::vector<uint64_t> pages;
  for (uint64_t page = iova >> shift; page <= (iova + size - 1) >> shift; ++page) {
    pages.push_back(page << shift | fw::kMttReadable | (context.lw() ? fw::kMttWritable : 0));
  }
  while (pages.size() % UmrQueue::kWordsPerUnit != 0) pages.push_back(0);
  context.set_start_addr(start).set_len(size).set_log_page_size(shift);
  return pages;
}

}  // namespace

fw::MkeyContext PciChannel::RegionContext(uint32_t pd, Access access) {
  const bool is_relaxed = Allows(access, Access::kRelaxedOrdering);
  return fw::MkeyContext()
      .set_access_mode_1_0(fw::AccessMode::kMtt)
      .set_umr_en(true)
      .set_lr(true)
      .set_lw(Allows(access, Access::kLocalWrite))
      .set_rr(Allows(access, Access::kRemoteRead))
      .set_rw(Allows(access, Access::kRemoteWrite))
      .set_a(caps_.atomic() && Allows(access, Access::kRemoteAtomic))
      .set_relaxed_ordering_write(caps_.relaxed_ordering_write() && is_relaxed)
      .set_relaxed_ordering_read(caps_.relaxed_ordering_read() && is_relaxed)
      .set_qpn(fw::kNoQpn)
      .set_mkey_7_0(++next_key_byte_)
      .set_pd(pd);
}

absl::Status PciChannel::CheckRegion(uint64_t size) const {
  WICK_RETURN_IF_ERROR(failure_);
  return CheckRegionSize(caps_, size);
}

ControlChannel::Made<Region> PciChannel::Register(const Domain& domain, const void* address,
                                                  size_t size, Access access) {
  WICK_RETURN_IF_ERROR(CheckRegion(size));
  WICK_ASSIGN_OR_RETURN(auto lease, dma_.Map(address, size, Allows(access, Access::kLocalWrite)));
  return RegisterLeased(domain, std::move(lease), address, size, access,
                        reinterpret_cast<uintptr_t>(address));
}

ControlChannel::Made<Region> PciChannel::RegisterAnew(const Domain& domain, const void* address,
                                                      size_t size, Access access) {
  WICK_RETURN_IF_ERROR(CheckRegion(size));
  WICK_ASSIGN_OR_RETURN(auto lease,
                        dma_.MapAlone(address, size, Allows(access, Access::kLocalWrite)));
  return RegisterLeased(domain, std::move(lease), address, size, access,
                        reinterpret_cast<uintptr_t>(address));
}

absl::StatusOr<std::unique_ptr<DmaSpace::Lease>> PciChannel::LeaseDmaBuf(const DmaBuf& range,
                                                                         bool writable,
                                                                         uint8_t*& bytes) {
  WICK_ASSIGN_OR_RETURN(const DmaBufKind kind, ExamineDmaBuf(range));
  // A function that has an observer is a model in software. Its DMA goes through our mapping, which
  // follows the buffer.
  if (kind == DmaBufKind::kExported && function_->observer() == nullptr) {
    return absl::UnimplementedError(
        "VFIO cannot import a dma-buf, and would not hear if its exporter moved it; use devx:");
  }
  WICK_ASSIGN_OR_RETURN(MappedDmaBuf mapped, MappedDmaBuf::Create(range, writable));
  bytes = mapped.bytes;
  auto lease = dma_.Adopt(std::move(mapped.pages), bytes, range.size, writable);
  if (!absl::IsInvalidArgument(lease.status())) return lease;
  return absl::UnimplementedError(
      "this kind of device cannot pin the exporter's mapping; use devx:");
}

ControlChannel::Made<Region> PciChannel::RegisterDmaBuf(const Domain& domain, const DmaBuf& range,
                                                        Access access) {
  uint8_t* bytes = nullptr;
  WICK_ASSIGN_OR_RETURN(auto lease, LeaseDmaBuf(range, Allows(access, Access::kLocalWrite), bytes));
  WICK_RETURN_IF_ERROR(CheckRegion(range.size));
  WICK_ASSIGN_OR_RETURN(auto region, RegisterLeased(domain, std::move(lease), bytes, range.size,
                                                    access, range.address.value_or(range.offset)));
  region->is_dma_buf = true;
  return region;
}

ControlChannel::Made<Region> PciChannel::RegisterLeased(const Domain& domain,
                                                        std::unique_ptr<DmaSpace::Lease> lease,
                                                        const void* address, size_t size,
                                                        Access access, uint64_t start) {
  auto region = std::make_unique<PinnedRegion>();
  fw::MkeyContext context = RegionContext(domain.number, access);
  region->lease = std::move(lease);
  std::vector<uint64_t> pages = DescribePages(region->lease->IovaOf(address), start, size, context);
  // Only an adapter that pages has rights in the entries that come with the command.
  const uint64_t kept = caps_.pg() ? ~uint64_t{0} : ~(fw::kMttReadable | fw::kMttWritable);
  for (uint64_t& page : pages) page = fw::Be64(page & kept);
  region->allows_atomics = context.a();
  region->capacity = pages.size();
  region->is_relaxed = Allows(access, Access::kRelaxedOrdering);
  const auto command = fw::CreateMkey()
                           .set_pg_access(caps_.pg())
                           .set_translations_octword_actual_size(pages.size() / 2)
                           .set_mkc(context.set_translations_octword_size(pages.size() / 2));
  fw::CreateMkey::Reply reply;
  WICK_ASSIGN_OR_RETURN(region->object,
                        Create(WithList(command, ListBytes(pages)), fw::AsMutableBytes(reply)));
  region->lkey = region->rkey = reply.mkey_index() << 8 | context.mkey_7_0();
  return region;
}

absl::Status PciChannel::Reregister(std::unique_ptr<Region>& region, const Domain& domain,
                                    const void* address, size_t size, Access access,
                                    uint64_t start) {
  fw::MkeyContext context = RegionContext(domain.number, access);
  // As in Linux, a new region gets the pages that are there now. A library's cache may still hold
  // one on those that were there before.
  WICK_ASSIGN_OR_RETURN(auto lease, region ? dma_.Map(address, size, context.lw())
                                           : dma_.MapAnew(address, size, context.lw()));
  const std::vector<uint64_t> pages = DescribePages(lease->IovaOf(address), start, size, context);
  auto* pinned = dynamic_cast<PinnedRegion*>(region.get());
  if (pinned == nullptr || pinned->is_dma_buf ||
      pinned->is_relaxed != Allows(access, Access::kRelaxedOrdering) ||
      (pinned->allows_atomics != context.a() && caps_.umr_modify_atomic_disabled()) ||
      pages.size() > std::min(pinned->capacity, UmrQueue::kMaxWords) ||
      !UmrQueue::CheckOffered(caps_).ok()) {
    WICK_RETURN_IF_ERROR(CheckRegion(size));
    WICK_ASSIGN_OR_RETURN(region,
                          RegisterLeased(domain, std::move(lease), address, size, access, start));
    return absl::OkStatus();
  }
  WICK_ASSIGN_OR_RETURN(UmrQueue * umr, Umr());
  WICK_RETURN_IF_ERROR(umr->Apply({region->lkey, 0, pages, RegionMask(caps_), context}));
  pinned->allows_atomics = context.a();
  pinned->lease = std::move(lease);
  return absl::OkStatus();
}

ControlChannel::Made<Region> PciChannel::RegisterNull(const Domain& /*domain*/) {
  WICK_CHECK_CAPABILITY(caps_, dump_fill_mkey, 1, "a null region");
  WICK_ASSIGN_OR_RETURN(const auto special, Call(*this, fw::QuerySpecialContexts()));
  auto region = std::make_unique<Region>();
  region->lkey = special.dump_fill_mkey();
  return region;
}

// A new table holds whatever the firmware's pages did, so the key stays free until that is
// overwritten.
absl::StatusOr<uint32_t> PciChannel::CreateEmptyKey(fw::MkeyContext context, uint64_t words,
                                                    std::array<uint64_t, 2> empty,
                                                    std::unique_ptr<FirmwareObject>& object) {
  WICK_RETURN_IF_ERROR(CheckRegionSize(caps_, context.length64() ? UINT64_MAX : context.len()));
  WICK_ASSIGN_OR_RETURN(UmrQueue * umr, Umr());
  const auto unused = fw::MkeyContext()
                          .set_free(true)
                          .set_umr_en(true)
                          .set_lr(true)
                          .set_a(context.a())  // Some adapters let no UMR change it.
                          .set_access_mode_1_0(context.access_mode_1_0())
                          .set_qpn(fw::kNoQpn)
                          .set_mkey_7_0(context.mkey_7_0())
                          .set_pd(context.pd())
                          .set_log_page_size(context.log_page_size())
                          .set_translations_octword_size(words / 2);
  fw::CreateMkey::Reply reply;
  WICK_ASSIGN_OR_RETURN(
      object, Create(fw::AsBytes(fw::CreateMkey().set_mkc(unused)), fw::AsMutableBytes(reply)));
  const uint32_t key = reply.mkey_index() << 8 | context.mkey_7_0();
  std::vector<uint64_t> filler(std::min(words, UmrQueue::kMaxWords));
  for (size_t i = 0; i < filler.size(); ++i) filler[i] = empty[i % 2];
  for (uint64_t done = 0; done < words; done += filler.size()) {
    WICK_RETURN_IF_ERROR(
        umr->Apply({key, done, std::span(filler).first(std::min(filler.size(), words - done))}));
  }
  WICK_RETURN_IF_ERROR(umr->Apply(
      {.key = key, .mask = RegionMask(caps_) | fw::umr_mask::kFree, .context = context}));
  return key;
}

absl::StatusOr<UmrQueue*> PciChannel::Umr() {
  if (!umr_) {
    WICK_ASSIGN_OR_RETURN(umr_, UmrQueue::Create(*this));
  }
  return umr_.get();
}

}  // namespace wick::internal
