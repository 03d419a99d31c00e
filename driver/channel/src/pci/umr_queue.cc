#include "wick/internal/channel/umr_queue.h"

#include "wick/driver/internal/barriers.h"
#include "wick/fw/bar.h"
#include "wick/internal/channel/pci_channel.h"
#include "wick/internal/channel/ring_pool.h"
#include "wick/internal/channel/timestamps.h"

namespace wick::internal {
namespace {

constexpr uint32_t kLogBlocks = 6, kLogCqes = 5, kMostOutstanding = 16;
// Each ring has a page, since a ring's offset in its page is coarse.
constexpr size_t kSendRing = 0, kCqRing = fw::kPageSize,
                 kQpRecord = kCqRing + (sizeof(fw::Cqe) << kLogCqes);
constexpr size_t kCqRecord = kQpRecord + 64, kSource = size_t{2} * fw::kPageSize;
constexpr size_t kSourceBytes = UmrQueue::kMaxWords * sizeof(uint64_t);
// A request's words start on a multiple of this many.
constexpr size_t kSourceAlignment = 2048 / sizeof(uint64_t);
// Fetching this many more words costs about as much as one more request.
constexpr uint64_t kLongestGap = 4096;
constexpr absl::Duration kSpin = absl::Microseconds(200), kPatience = absl::Seconds(10);

struct Wqe {
  fw::ControlSegment control;
  fw::UmrSegment umr;
  fw::MkeyContext context;
  fw::DataSegment source;
  uint8_t padding[48]{};
};
static_assert(sizeof(Wqe) % fw::kBlockBytes == 0);
static_assert(sizeof(Wqe) * kMostOutstanding <= fw::kBlockBytes << kLogBlocks);

}  // namespace

absl::Status UmrQueue::CheckOffered(const fw::GeneralCaps& caps) {
  constexpr std::string_view kFeature = "table updates by UMR";
  WICK_CHECK_CAPABILITY(caps, log_max_qp_sz, kLogBlocks, kFeature);
  WICK_CHECK_CAPABILITY(caps, log_max_cq_sz, kLogCqes, kFeature);
  WICK_CHECK_CAPABILITY(caps, max_wqe_sz_sq, sizeof(Wqe), kFeature);
  return internal::CheckOffered(!caps.umr_modify_entity_size_disabled(),
                                "table updates by UMR: it has umr_modify_entity_size_disabled");
}

absl::StatusOr<std::unique_ptr<UmrQueue>> UmrQueue::Create(PciChannel& channel) {
  WICK_RETURN_IF_ERROR(CheckOffered(channel.caps()));
  std::unique_ptr<UmrQueue> queue(new UmrQueue(channel));
  WICK_RETURN_IF_ERROR(queue->CreateObjects());
  WICK_RETURN_IF_ERROR(queue->Start());
  return queue;
}

absl::Status UmrQueue::CreateObjects() {
  WICK_ASSIGN_OR_RETURN(memory_, channel_.AllocateDma(kSource + kSourceBytes));
  WICK_ASSIGN_OR_RETURN(page_, channel_.AllocateDoorbell(false));
  WICK_ASSIGN_OR_RETURN(domain_, channel_.AllocateDomain());
  WICK_ASSIGN_OR_RETURN(source_, channel_.Register(*domain_, memory_->bytes + kSource, kSourceBytes,
                                                   Access::kReadOnly));
  const auto create = [&](const auto& command, size_t ring, auto& reply) {
    return channel_.Create(WithList(command, ListBytes(PageList(memory_->iova + ring, 1))),
                           fw::AsMutableBytes(reply));
  };
  std::uninitialized_fill_n(reinterpret_cast<fw::Cqe*>(memory_->bytes + kCqRing), 1 << kLogCqes,
                            fw::Cqe().set_opcode(fw::CqeOpcode::kInvalid));
  fw::CreateCq::Reply cq;
  WICK_ASSIGN_OR_RETURN(cq_,
                        create(fw::CreateCq().set_cqc(fw::CqContext()
                                                          .set_log_cq_size(kLogCqes)
                                                          .set_uar_page(page_->index)
                                                          .set_c_eqn(channel_.completion_eqn())
                                                          .set_dbr_addr(memory_->iova + kCqRecord)),
                               kCqRing, cq));
  WICK_ASSIGN_OR_RETURN(const auto formats, QueryTimestampFormats(channel_, channel_.caps()));
  fw::CreateQp::Reply qp;
  WICK_ASSIGN_OR_RETURN(qp_,
                        create(fw::CreateQp().set_qpc(fw::QpContext()
                                                          .set_st(fw::ServiceType::kUmr)
                                                          .set_pm_state(fw::kPathMigrated)
                                                          .set_pd(domain_->number)
                                                          .set_ts_format(formats.qp)
                                                          .set_fre(true)
                                                          .set_rlky(true)
                                                          .set_log_sq_size(kLogBlocks)
                                                          .set_rq_type(fw::ReceiveQueueType::kNone)
                                                          .set_uar_page(page_->index)
                                                          .set_cqn_snd(cq.cqn())
                                                          .set_cqn_rcv(cq.cqn())
                                                          .set_dbr_addr(memory_->iova + kQpRecord)),
                               kSendRing, qp));
  qpn_ = qp.qpn();
  cqn_ = cq.cqn();
  return absl::OkStatus();
}

absl::Status UmrQueue::Start() {
  // It sends no packets. These are the values that Linux gives its own.
  constexpr uint8_t kMtuOf4096 = 5, kLogLargestMessage = 12, kLogAckInterval = 8;
  const auto context = fw::QpContext()
                           .set_st(fw::ServiceType::kUmr)
                           .set_pm_state(fw::kPathMigrated)
                           .set_pd(domain_->number)
                           .set_cqn_snd(cqn_)
                           .set_mtu(kMtuOf4096)
                           .set_log_msg_max(kLogLargestMessage)
                           .set_log_ack_req_freq(kLogAckInterval);
  const auto at_first = fw::QpContext(context).set_rlky(true).set_primary_address_path(
      fw::AddressPath().set_vhca_port_num(fw::kOwnPort));
  posted_ = 0;
  StoreOnce(memory_->bytes + kQpRecord + fw::kSendRecord * sizeof(uint32_t), uint32_t{0});
  WICK_RETURN_IF_ERROR(Run(channel_, fw::Rst2InitQp().set_qpn(qpn_).set_qpc(at_first)));
  WICK_RETURN_IF_ERROR(Run(channel_, fw::Init2RtrQp().set_qpn(qpn_).set_qpc(context)));
  return Run(channel_, fw::Rtr2RtsQp().set_qpn(qpn_).set_qpc(context));
}

void UmrQueue::Post() {
  if (!open_) return;
  const Change change = *std::exchange(open_, std::nullopt);
  const size_t words = source_end_ - open_start_;
  const uint8_t* source = memory_->bytes + kSource + open_start_ * sizeof(uint64_t);
  const uint32_t segments =
      (offsetof(Wqe, source) + (words != 0 ? sizeof(Wqe::source) : 0)) / fw::kSegmentBytes;
  const uint64_t offset = change.first_word / 2;
  const Wqe wqe = {fw::ControlSegment()
                       .set_index(posted_)
                       .set_opcode(fw::WqeOpcode::kUmr)
                       .set_qpn(qpn_)
                       .set_ds(segments)
                       .set_fence(fw::Fence::kSmall)
                       .set_signaled(true)
                       .set_imm(change.key),
                   fw::UmrSegment()
                       .set_is_inline(words == 0)
                       .set_offset_valid(words != 0)
                       .set_xlt_octowords(words / 2)
                       .set_xlt_offset(offset & 0xffff)
                       .set_xlt_offset_47_16(offset >> 16)
                       .set_mkey_mask(change.mask),
                   change.context,
                   fw::DataSegment()
                       .set_byte_count(words * sizeof(uint64_t))
                       .set_lkey(source_->lkey)
                       .set_addr(reinterpret_cast<uintptr_t>(source))};
  for (uint32_t block = 0; block < fw::BlocksFor(segments); ++block, ++posted_) {
    std::memcpy(memory_->bytes + kSendRing + posted_ % (1 << kLogBlocks) * fw::kBlockBytes,
                &fw::AsBytes(wqe)[block * fw::kBlockBytes], fw::kBlockBytes);
  }
  DmaWriteBarrier();  // The adapter may fetch the WQE as soon as the record counts it.
  StoreOnce(memory_->bytes + kQpRecord + fw::kSendRecord * sizeof(uint32_t),
            fw::Be32(posted_ & 0xffff));
  MmioWriteBarrier();
  const uint32_t half = fw::uar::kBlueFlame + requests_++ % 2 * fw::uar::kBlueFlameHalf;
  StoreOnce(page_->page + half, fw::Load<uint64_t>(&wqe));
  if (DataPathObserver* observer = channel_.observer()) {
    observer->OnDoorbell(page_->index, half, fw::AsBytes(wqe).first(sizeof(uint64_t)));
  }
}

absl::StatusOr<fw::Cqe> UmrQueue::AwaitCompletion() {
  const uint8_t* entry = memory_->bytes + kCqRing + consumed_ % (1 << kLogCqes) * sizeof(fw::Cqe);
  const auto is_ready = [&] {
    fw::Cqe last;
    std::end(last.w)[-1] = LoadOnce<uint32_t>(entry + sizeof(last) - sizeof(uint32_t));
    return last.opcode() != fw::CqeOpcode::kInvalid && last.owner() == (consumed_ >> kLogCqes & 1);
  };
  for (const absl::Time start = channel_.Now(); !is_ready();) {
    if (DataPathObserver* observer = channel_.observer()) observer->OnEmptyPoll();
    const absl::Duration waited = channel_.Now() - start;
    if (waited < kSpin || is_ready()) continue;
    if (waited > kPatience)
      return absl::DeadlineExceededError("the adapter did not complete a UMR");
    WICK_RETURN_IF_ERROR(channel_.Progress());
    channel_.WaitUntil(channel_.Now() + kSpin, -1);
  }
  DmaReadBarrier();
  const auto cqe = fw::Load<fw::Cqe>(entry);
  StoreOnce(memory_->bytes + kCqRecord, fw::Be32(++consumed_ & fw::kRingIndexMask));
  return cqe;
}

absl::Status UmrQueue::Open(const Change& change, size_t words) {
  WICK_RETURN_IF_ERROR(stuck_);
  Post();
  source_end_ = (source_end_ + kSourceAlignment - 1) / kSourceAlignment * kSourceAlignment;
  if (requests_ - consumed_ == kMostOutstanding || source_end_ + words > kMaxWords) {
    WICK_RETURN_IF_ERROR(Flush());
  }
  open_ = change;
  open_start_ = source_end_;
  return absl::OkStatus();
}

void UmrQueue::Append(std::span<const uint64_t> words, size_t zeros_before) {
  auto* const source = reinterpret_cast<uint64_t*>(memory_->bytes + kSource);
  uint64_t* end = std::fill_n(source + source_end_, zeros_before, 0);
  end = std::ranges::transform(words, end, fw::Be64).out;
  source_end_ = std::fill_n(end, -words.size() % kWordsPerUnit, 0) - source;
}

absl::Status UmrQueue::Apply(const Change& change) {
  WICK_RETURN_IF_ERROR(Open(change, change.words.size()));
  Append(change.words, 0);
  return Flush();
}

absl::Status UmrQueue::Queue(uint32_t key, uint64_t first_word, std::span<const uint64_t> words,
                             uint64_t zeros_before) {
  // It wraps to a huge number if this change starts before the end of the last.
  uint64_t gap = open_ && open_->key == key
                     ? first_word - (open_->first_word + source_end_ - open_start_)
                     : UINT64_MAX;
  if (gap > std::min(zeros_before, kLongestGap) || source_end_ + gap + words.size() > kMaxWords) {
    WICK_RETURN_IF_ERROR(Open({key, first_word}, words.size()));
    gap = 0;
  }
  Append(words, gap);
  return absl::OkStatus();
}

absl::Status UmrQueue::Flush() {
  WICK_RETURN_IF_ERROR(stuck_);
  Post();
  source_end_ = 0;
  absl::Status failure;
  while (consumed_ != requests_) {
    const absl::StatusOr<fw::Cqe> cqe = AwaitCompletion();
    channel_.RenewRequestForProgress();
    if (!cqe.ok()) return stuck_ = cqe.status();
    if (cqe->opcode() != fw::CqeOpcode::kRequest) {
      failure.Update(CompletionError(cqe->syndrome(), cqe->vendor_syndrome()));
    }
  }
  if (failure.ok()) return failure;
  // A failed request breaks the QP.
  stuck_ = Run(channel_, fw::QpToReset().set_qpn(qpn_));
  if (stuck_.ok()) stuck_ = Start();
  return Annotate(failure, "cannot change a key");
}

}  // namespace wick::internal
