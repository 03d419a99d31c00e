#include "wick/internal/hw/pager.h"

#include "absl/strings/str_format.h"

namespace wick::internal {
namespace {

// An implicit region is an indirect key with an entry for each GiB of a process's addresses.
constexpr uint32_t kLogChildBytes = 30, kLogAddressSpace = 47;
constexpr uint64_t kChildBytes = uint64_t{1} << kLogChildBytes;
constexpr uint64_t kSmallestBudget = 4 * fw::kPageSize;
// One fault takes no more of the budget than this, so that other queues keep their pages.
constexpr uint64_t kBudgetShares = 8, kLargestWindow = 16 << 20;
constexpr uint64_t kAdvicePerServe = 4 << 20;
constexpr size_t kRecentFaults = 256;
constexpr int kMaxIndirection = 4;

absl::Status CheckPagingIsOffered(const fw::GeneralCaps& caps, const fw::PagingCaps& paging) {
  WICK_RETURN_IF_ERROR(CheckOffered(caps.pg(), "page faults"));
  WICK_RETURN_IF_ERROR(
      CheckOffered(paging.rc_send() && paging.rc_receive() && paging.rc_write() && paging.rc_read(),
                   "page faults in each of RC's sends, receives, writes and reads"));
  WICK_RETURN_IF_ERROR(CheckOffered(caps.umr_extended_translation_offset(), "large table updates"));
  return UmrQueue::CheckOffered(caps);
}

PinCache::Intent IntentOf(const PrefetchOptions& options) {
  const bool writes = options.advice == PrefetchOptions::Advice::kWrite;
  return {.needs_write = writes,
          .grants_write = options.advice != PrefetchOptions::Advice::kRead,
          .resident_only = options.advice == PrefetchOptions::Advice::kNoFault};
}

}  // namespace

class Pager::PagedRegion final : public Region {
 public:
  PagedRegion(Pager& pager, const PageTable::Shape& whole) : shape(whole), pager_(pager) {}
  PagedRegion(const PagedRegion&) = delete;
  ~PagedRegion() override {
    pager_.regions_.erase(lkey);
    std::erase_if(pager_.advice_, [this](const Advice& each) { return each.extent.key == lkey; });
  }

  absl::Status CreateTable() {
    WICK_ASSIGN_OR_RETURN(tables_[0], PageTable::Create(pager_.cache_, shape));
    return Publish(tables_[0]->key());
  }

  absl::Status CreateParent() {
    PciChannel& channel = pager_.channel_;
    WICK_ASSIGN_OR_RETURN(const auto special, Call(channel, fw::QuerySpecialContexts()));
    null_key_ = special.null_mkey();
    const fw::MkeyContext context = channel.RegionContext(shape.pd, shape.access)
                                        .set_access_mode_1_0(fw::AccessMode::kKsm)
                                        .set_length64(true)
                                        .set_log_page_size(kLogChildBytes);
    WICK_ASSIGN_OR_RETURN(const uint32_t key,
                          channel.CreateEmptyKey(context, shape.length / kChildBytes * 2,
                                                 EntryFor(null_key_, 0), parent_));
    return Publish(key);
  }

  bool Holds(const Extent& extent) const {
    const uint64_t offset = extent.start - shape.start;
    return offset <= shape.length && extent.length <= shape.length - offset;
  }

  absl::Status Map(Extent extent, const PinCache::Intent& intent) {
    if (!Holds(extent)) return absl::InvalidArgumentError("the range lies outside the region");
    if (intent.needs_write && !Allows(shape.access, Access::kLocalWrite)) {
      return absl::PermissionDeniedError("the region is not writable");
    }
    if (!parent_) return pager_.cache_.Map(*tables_[0], extent.start, extent.length, intent);
    while (extent.length != 0) {
      const uint64_t piece = std::min(extent.length, kChildBytes - extent.start % kChildBytes);
      WICK_ASSIGN_OR_RETURN(PageTable * child, ChildAt(extent.start / kChildBytes));
      WICK_RETURN_IF_ERROR(pager_.cache_.Map(*child, extent.start, piece, intent));
      extent.start += piece;
      extent.length -= piece;
    }
    return absl::OkStatus();
  }

  const PageTable::Shape shape;

 private:
  static std::array<uint64_t, 2> EntryFor(uint32_t key, uint64_t address) {
    return {kChildBytes << 32 | key, address};
  }

  absl::Status Publish(uint32_t key) {
    lkey = rkey = key;
    pager_.regions_[key] = this;
    return absl::OkStatus();
  }

  absl::StatusOr<PageTable*> ChildAt(uint64_t index) {
    if (const auto found = tables_.find(index); found != tables_.end()) return found->second.get();
    const uint64_t start = index * kChildBytes;
    WICK_ASSIGN_OR_RETURN(
        auto child,
        PageTable::Create(pager_.cache_, {shape.pd, start, start, kChildBytes, shape.access}));
    PageTable* made = (tables_[index] = std::move(child)).get();
    // An update rewrites the entry's neighbours too.
    constexpr uint64_t kEntriesPerUnit = UmrQueue::kWordsPerUnit / 2;
    const uint64_t first = index / kEntriesPerUnit * kEntriesPerUnit;
    std::vector<uint64_t> words;
    for (uint64_t i = first; i < first + kEntriesPerUnit; ++i) {
      const auto entry = tables_.contains(i) ? EntryFor(tables_[i]->key(), i * kChildBytes)
                                             : EntryFor(null_key_, 0);
      words.insert(words.end(), entry.begin(), entry.end());
    }
    const absl::Status linked = pager_.cache_.umr.Apply({lkey, first * 2, words});
    if (linked.ok()) return made;
    tables_.erase(index);
    return linked;
  }

  Pager& pager_;
  uint32_t null_key_ = 0;
  std::map<uint64_t, std::unique_ptr<PageTable>> tables_;  // An explicit region has one.
  std::unique_ptr<FirmwareObject> parent_;
};

absl::Status Pager::Describe(Hardware& device) {
  DeviceInfo& info = device.info;
  const fw::GeneralCaps& caps = device.caps;
  if (device.channel->kernel_serves_faults()) {
    info.paging_notes =
        "only for regions with remote rights alone: on DevX the kernel resolves faults in WQEs "
        "only for its own QPs; for more, use vfio:";
    return absl::OkStatus();
  }
  if (caps.pg()) {
    WICK_ASSIGN_OR_RETURN(
        device.paging_caps,
        QueryCaps<fw::PagingCaps>(*device.channel, fw::CapabilityType::kOnDemandPaging));
  }
  const absl::Status offered = CheckPagingIsOffered(caps, device.paging_caps);
  info.paging = offered.ok();
  info.implicit_paging = info.paging && caps.fixed_buffer_size() && caps.null_mkey() &&
                         !caps.umr_indirect_mkey_disabled();
  if (!info.paging) {
    info.paging_notes = "none: " + std::string(offered.message());
    return absl::OkStatus();
  }
  const absl::Status tracking = device.options.track_remapping
                                    ? RemapTracker::Probe()
                                    : absl::CancelledError("tracking was turned off");
  info.tracks_remapping = tracking.ok();
  info.paging_notes =
      tracking.ok() ? "remapping is tracked, by userfaultfd"
                    : "remapping needs Device::Invalidate: " + std::string(tracking.message());
  return absl::OkStatus();
}

absl::StatusOr<Pager*> Pager::Of(Hardware& device) {
  if (device.pager_) return device.pager_.get();
  if (!device.info.paging)
    return absl::UnimplementedError("on-demand paging is " + device.info.paging_notes);
  WICK_RETURN_IF_ERROR(
      CheckRange("paging_budget", device.options.paging_budget, kSmallestBudget, UINT64_MAX));
  PciChannel& channel = *device.pci;
  WICK_ASSIGN_OR_RETURN(UmrQueue * umr, channel.Umr());
  WICK_RETURN_IF_ERROR(channel.ListenForPageFaults());
  std::unique_ptr<Pager> pager(new Pager(device, channel, *umr));
  if (device.info.tracks_remapping) {
    WICK_ASSIGN_OR_RETURN(auto tracker, RemapTracker::Share());
    pager->follower_.emplace(std::move(tracker), pager->cache_, device.mutex);
  }
  return (device.pager_ = std::move(pager)).get();
}

Pager::Pager(Hardware& device, PciChannel& channel, UmrQueue& umr)
    : device_(device), channel_(channel), cache_(channel, umr, device.options.paging_budget) {}

Pager::~Pager() = default;

ControlChannel::Made<Region> Pager::Register(const PageTable::Shape& shape) {
  // The size of a key's table is a 32-bit count of pairs.
  WICK_RETURN_IF_ERROR(
      CheckRange("an explicit on-demand region's size", shape.length, 1, uint64_t{1} << 44));
  auto region = std::make_unique<PagedRegion>(*this, shape);
  WICK_RETURN_IF_ERROR(region->CreateTable());
  return region;
}

ControlChannel::Made<Region> Pager::RegisterImplicit(uint32_t pd, Access access) {
  if (!device_.info.implicit_paging) {
    return absl::UnimplementedError(
        "the adapter lacks the null key or the indirect keys that implicit regions need");
  }
  auto region = std::make_unique<PagedRegion>(
      *this, PageTable::Shape{pd, 0, 0, uint64_t{1} << kLogAddressSpace, access});
  WICK_RETURN_IF_ERROR(region->CreateParent());
  return region;
}

absl::Status Pager::Prefetch(uint32_t pd, const Extent& extent, const PrefetchOptions& options) {
  const auto found = regions_.find(extent.key);
  if (found == regions_.end() || found->second->shape.pd != pd) {
    return absl::NotFoundError("only an on-demand region of the PD can be prefetched");
  }
  Advice advice = {extent, IntentOf(options), cache_.budget_bytes()};
  // Checks the rights, also for a caller who does not wait.
  WICK_RETURN_IF_ERROR(
      found->second->Map({extent.key, found->second->shape.start, 0}, advice.intent));
  if (!found->second->Holds(extent)) {
    return absl::InvalidArgumentError("the range to prefetch lies outside the region");
  }
  if (options.wait) {
    do {
      WICK_RETURN_IF_ERROR(Follow(advice, UINT64_MAX));
    } while (advice.extent.length != 0);
    return absl::OkStatus();
  }
  advice_.push_back(advice);
  channel_.AskForProgress();
  return absl::OkStatus();
}

// Maps the next part of a prefetch, and leaves the rest in `advice`.
absl::Status Pager::Follow(Advice& advice, uint64_t most) {
  Extent& rest = advice.extent;
  const Extent part = {rest.key, rest.start, std::min({rest.length, most, advice.budget_left})};
  cache_.BeginRound(/*is_thrashing=*/false);
  absl::Status status = Map(part, advice.intent);
  // Pages that are passed over take nothing from the budget.
  if (!advice.intent.resident_only) advice.budget_left -= part.length;
  rest.start += part.length;
  rest.length = status.ok() && advice.budget_left != 0 ? rest.length - part.length : 0;
  return absl::IsResourceExhausted(status) ? absl::OkStatus() : status;
}

absl::Status Pager::Map(const Extent& extent, const PinCache::Intent& intent, int depth) {
  if (extent.key == 0 || extent.length == 0) return absl::OkStatus();
  const auto found = regions_.find(extent.key);
  return found != regions_.end() ? found->second->Map(extent, intent)
                                 : MapThroughIndirectKey(extent, intent, depth);
}

// A window may lie over an on-demand region. A pinned key is passed over.
absl::Status Pager::MapThroughIndirectKey(const Extent& extent, const PinCache::Intent& intent,
                                          int depth) {
  constexpr size_t kMaxEntries = 256;
  std::vector<uint8_t> output(sizeof(fw::QueryMkey::Reply) + kMaxEntries * sizeof(fw::DataSegment));
  WICK_RETURN_IF_ERROR(
      channel_.Execute(fw::AsBytes(fw::QueryMkey().set_mkey_index(extent.key >> 8)), output));
  const fw::MkeyContext context = fw::Load<fw::QueryMkey::Reply>(output.data()).mkc();
  if (context.access_mode_1_0() != fw::AccessMode::kKlm) return absl::OkStatus();
  uint64_t skip = extent.start - context.start_addr(), left = extent.length;
  const size_t count = depth < kMaxIndirection
                           ? std::min<size_t>(context.translations_octword_size(), kMaxEntries)
                           : 0;
  const auto entry_at = [&](size_t i) {
    return &output[sizeof(fw::QueryMkey::Reply) + i * fw::kSegmentBytes];
  };
  const auto take = [&](uint32_t key, uint64_t address, uint64_t size) {
    const uint64_t passed = std::min(skip, size), piece = std::min(left, size - passed);
    skip -= passed;
    left -= piece;
    return Map({key, address + passed, piece}, intent, depth + 1);
  };
  const auto block = fw::Load<fw::RepeatBlock>(entry_at(0));
  if (block.op() != fw::kRepeatBlockMark) {
    for (size_t i = 0; i < count && left != 0; ++i) {
      const auto entry = fw::Load<fw::DataSegment>(entry_at(i));
      WICK_RETURN_IF_ERROR(take(entry.lkey(), entry.addr(), entry.byte_count()));
    }
  } else if (block.byte_count() != 0 && block.num_ent() < count) {
    uint64_t cycle = skip / block.byte_count(), left_before = 0;
    for (skip %= block.byte_count();
         cycle < block.repeat_count() && left != 0 && std::exchange(left_before, left) != left;
         ++cycle) {
      for (size_t i = 1; i <= block.num_ent(); ++i) {
        const auto entry = fw::Load<fw::RepeatEntry>(entry_at(i));
        WICK_RETURN_IF_ERROR(
            take(entry.memkey(), entry.va() + cycle * entry.stride(), entry.byte_count()));
      }
    }
  }
  return left == 0 ? absl::OkStatus()
                   : absl::InvalidArgumentError("the key's entries end too soon");
}

// The packet that faulted must be mapped. What follows it is mapped as far as that is easy.
absl::Status Pager::MapForFault(const std::vector<Extent>& buffers, uint64_t packet_bytes,
                                bool writes) {
  if (buffers.empty()) return absl::InvalidArgumentError("the WQE has no buffer there");
  const std::pair<uint32_t, uint64_t> place = {buffers[0].key, buffers[0].start};
  const uint64_t window = std::min(cache_.budget_bytes() / kBudgetShares, kLargestWindow);
  // A fault that has come before, with the budget full, lost its pages before it could use them.
  const bool is_repeated = std::ranges::count(recent_faults_, place) != 0 &&
                           cache_.counters.pinned_bytes + window > cache_.budget_bytes();
  if (recent_faults_.size() == kRecentFaults) recent_faults_.pop_front();
  recent_faults_.push_back(place);
  cache_.BeginRound(is_repeated);

  const auto map = [&](uint64_t bytes, const PinCache::Intent& intent) {
    for (const Extent& buffer : buffers) {
      const uint64_t piece = std::min(bytes, buffer.length);
      WICK_RETURN_IF_ERROR(Map({buffer.key, buffer.start, piece}, intent));
      bytes -= piece;
    }
    return absl::OkStatus();
  };
  const bool is_roomy = !is_repeated && window >= kChunkBytes;
  const uint64_t needed = std::max<uint64_t>(packet_bytes, 1);
  const absl::Status mapped =
      map(needed, {.needs_write = writes, .whole_chunks = is_roomy, .checks_present = true});
  if (absl::IsResourceExhausted(mapped)) {
    // The rest of the packet's own chunks may be what fills the budget.
    WICK_RETURN_IF_ERROR(cache_.EvictAll());
    return map(needed, {.needs_write = writes});
  }
  WICK_RETURN_IF_ERROR(mapped);
  if (!is_repeated) map(window, {.needs_write = writes, .whole_chunks = is_roomy}).IgnoreError();
  return absl::OkStatus();
}

absl::Status Pager::Resolve(const fw::Eqe& fault) {
  namespace type = fw::fault_type;
  const uint8_t kind = fault.fault_type();
  auto resume = fw::PageFaultResume().set_page_fault_type(kind).set_wq_number(fault.fault_queue());
  std::optional<std::vector<Extent>> buffers;
  if (fault.sub_type() == fw::kWqeFault) {
    const auto& queues = kind == type::kSharedReceive ? device_.srq_rings_ : device_.qp_rings_;
    const auto queue = queues.find(fault.fault_queue());
    // The queue has been destroyed since it faulted.
    if (queue == queues.end()) return absl::OkStatus();
    buffers = BuffersOf(fault, queue->second);
    resume.set_token(fault.wqe_token());
  } else {
    // A length of zero means that the adapter does not know it.
    const uint32_t committed = fault.bytes_committed();
    const uint32_t left =
        fault.rdma_op_len() > committed ? fault.rdma_op_len() - committed : fault.packet_length();
    if (fault.sub_type() == fw::kRdmaFault)
      buffers = {{fault.r_key(), fault.rdma_va() + committed, left}};
    resume.set_token(fault.fault_queue());
  }
  const absl::Time start = channel_.Now();
  const bool writes = kind != type::kSendOrWrite && kind != type::kRemoteRead;
  const bool mapped = buffers && MapForFault(*buffers, fault.packet_length(), writes).ok();
  const absl::Status resumed = Run(channel_, resume.set_error(!mapped));

  PagingCounters& counters = cache_.counters;
  const absl::Duration taken = channel_.Now() - start;
  ++counters.faults;
  counters.failed_faults += mapped ? 0 : 1;
  counters.time_in_faults += taken;
  counters.longest_fault = std::max(counters.longest_fault, taken);
  // The queue may have failed or been reset in the meantime.
  return absl::IsUnavailable(resumed) || absl::IsDeadlineExceeded(resumed) ? resumed
                                                                           : absl::OkStatus();
}

absl::Status Pager::Serve() {
  // Faults that come meanwhile wait for the next call, so that this call ends.
  for (const fw::Eqe& fault : channel_.TakePageFaults()) WICK_RETURN_IF_ERROR(Resolve(fault));
  if (advice_.empty()) return absl::OkStatus();
  Follow(advice_.front(), kAdvicePerServe).IgnoreError();
  if (advice_.front().extent.length == 0) advice_.pop_front();
  if (!advice_.empty()) channel_.AskForProgress();
  return absl::OkStatus();
}

}  // namespace wick::internal
