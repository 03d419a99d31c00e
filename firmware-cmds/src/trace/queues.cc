#include "wick/trace/queues.h"

#include <optional>

#include "wick/fw/bar.h"
#include "wick/fw/cqe.h"
#include "wick/fw/decode.h"
#include "wick/fw/ethernet.h"
#include "wick/fw/tags.h"
#include "wick/internal/firmware_cmds/command_table.h"
#include "wick/trace.h"

namespace wick::internal {

using namespace fw;

// Reads the rings out of one command that makes or moves them.
class WatchedQueues::RingReader {
 public:
  RingReader(WatchedQueues& queues, Bytes input, uint32_t number)
      : queues_(queues), input_(input), number_(number) {}

  void OfQp() {
    const auto in = Peek<CreateQp>(input_);
    const QpContext qp = in.qpc();
    WatchedRing ring = {Memory(sizeof(in), qp.log_page_size(), qp.page_offset(),
                               Umem(in.wq_umem_valid(), in.wq_umem_id()), in.wq_umem_offset()),
                        1U << qp.log_rq_size(), kSegmentBytes << qp.log_rq_stride(),
                        Record(Umem(qp.dbr_umem_valid(), qp.dbr_umem_id()), qp.dbr_addr()),
                        qp.uar_page()};
    if (qp.rq_type() == ReceiveQueueType::kOwn) {
      Add(queues_.receives, ring);
      ring.memory.offset += uint64_t{ring.entries} * ring.stride;
    }
    ring.flags = static_cast<u8>(qp.st());
    ring.entries = 1U << qp.log_sq_size();
    ring.stride = kBlockBytes;
    ring.record += kSendRecord * sizeof(u32);
    if (!qp.no_sq()) Add(queues_.sends, ring);
  }

  template <class Command>
  void OfCq() {
    const auto in = Peek<Command>(input_);
    const CqContext cq = in.cqc();
    WatchedRing ring = {Memory(sizeof(in), cq.log_page_size(), cq.page_offset(),
                               Umem(in.cq_umem_valid(), in.cq_umem_id()), in.cq_umem_offset()),
                        1U << cq.log_cq_size(), CqeBytes(cq.cqe_sz()),
                        Record(Umem(cq.dbr_umem_valid(), cq.dbr_umem_id()), cq.dbr_addr())};
    if (const auto old = queues_.completions.find(number_);
        std::is_same_v<Command, ModifyCq> && old != queues_.completions.end()) {
      ring.record = old->second.record;
      ring.flags = old->second.flags;
      ring.done = old->second.done + 1;  // The old ring's last entry marks the move.
    }
    Add(queues_.completions, ring);
  }

  void OfEq() {
    const EqContext eq = Peek<CreateEq>(input_).eqc();
    Add(queues_.events, {Memory(sizeof(CreateEq), eq.log_page_size(), eq.page_offset()),
                         1U << eq.log_eq_size(), sizeof(Eqe), 0, eq.uar_page()});
  }

  void OfXrcSrq() {
    const auto in = Peek<CreateXrcSrq>(input_);
    const XrcSrqContext srq = in.ctx();
    Add(queues_.shared_receives,
        {Memory(sizeof(in), srq.log_page_size(), srq.page_offset(),
                Umem(in.xrc_srq_umem_valid(), in.xrc_srq_umem_id()), in.xrc_srq_umem_offset()),
         1U << srq.log_xrc_srq_size(), kSegmentBytes << srq.log_rq_stride(),
         Record(Umem(srq.dbr_umem_valid(), srq.dbr_umem_id()), srq.dbr_addr()), 0,
         trace::kOfSharedQueue, true});
  }

  // An RMP, XRQ, SQ or RQ.
  template <class Command>
  void OfWorkQueue(Rings& rings, uint8_t flags, uint32_t record_index) {
    const WorkQueueContext wq = Peek<Command>(input_).ctx().wq();
    const bool is_linked =
        record_index == kReceiveRecord && (wq.wq_type() == WorkQueueType::kLinkedList ||
                                           wq.wq_type() == WorkQueueType::kLinkedStriding);
    Add(rings, {Memory(sizeof(Command), wq.log_wq_pg_sz(), wq.page_offset(),
                       Umem(wq.wq_umem_valid(), wq.wq_umem_id()), wq.wq_umem_offset()),
                1U << wq.log_wq_sz(), 1U << wq.log_wq_stride(),
                Record(Umem(wq.dbr_umem_valid(), wq.dbr_umem_id()), wq.dbr_addr()) +
                    record_index * sizeof(u32),
                wq.uar_page(), flags, is_linked});
  }

  void OfUmem() {
    const UmemContext umem = Peek<CreateUmem>(input_).umem();
    PageRun& run = queues_.umems[number_] = Memory(sizeof(CreateUmem), umem.log_page_size(), 0);
    run.offset = umem.page_offset();
  }

  std::vector<WatchedRing*> made;

 private:
  using InUmem = std::optional<const PageRun*>;

  InUmem Umem(bool is_valid, uint32_t number) const {
    static const PageRun kUnknown;
    const auto found = queues_.umems.find(number);
    return !is_valid ? InUmem() : found != queues_.umems.end() ? &found->second : &kUnknown;
  }

  // `offset` is in 64ths of a page.
  PageRun Memory(size_t list_start, u32 log_page_size, u32 offset, InUmem umem = {},
                 u64 umem_offset = 0) const {
    if (umem) return {(*umem)->pages, (*umem)->shift, (*umem)->offset + (umem_offset & kSane)};
    const u32 shift = kPageShift + std::min(log_page_size, 31U);
    PageRun run = {{}, shift, u64{offset} << (shift - 6)};
    for (size_t at = list_start; at + sizeof(u64) <= input_.size(); at += sizeof(u64)) {
      run.pages.push_back(queues_.translate(Be64(Load<u64>(&input_[at])) >> shift << shift));
    }
    return run;
  }

  u64 Record(InUmem umem, u64 address) const {
    if (!umem) return queues_.translate(address);
    return (*umem)->Holds((address & kSane) + 1) ? (*umem)->AddressOf(address & kSane) : 0;
  }

  void Add(Rings& rings, WatchedRing ring) {
    rings.erase(number_);
    const bool is_whole = ring.stride >= kSegmentBytes && ring.stride <= kMaxWqeBytes &&
                          ring.memory.offset % kSegmentBytes == 0 &&
                          ring.memory.Holds(u64{ring.entries} * ring.stride);
    if (is_whole) made.push_back(&(rings[number_] = std::move(ring)));
  }

  static constexpr u64 kSane = (u64{1} << 48) - 1;  // So that no sum wraps.

  WatchedQueues& queues_;
  const Bytes input_;
  const uint32_t number_;
};

std::vector<WatchedRing*> WatchedQueues::Learn(Bytes input, Bytes output) {
  using Role = fw::internal::CommandFacts::Role;
  const fw::internal::CommandFacts* facts = fw::internal::FactsOf(input);
  if (facts == nullptr) return {};
  const u32 named =
      fw::internal::NumberIn(facts->number, facts->role == Role::kCreates ? output : input)
          .value_or(0);
  if (facts->role == Role::kDestroys) Forget(facts->creator, named);
  const auto header = Peek<CommandHeader>(input);
  RingReader reader(*this, input, named);
  switch (header.opcode()) {
    case CreateQp::kOpcode: reader.OfQp(); break;
    case CreateCq::kOpcode: reader.OfCq<CreateCq>(); break;
    case CreateEq::kOpcode: reader.OfEq(); break;
    case CreateXrcSrq::kOpcode: reader.OfXrcSrq(); break;
    case CreateUmem::kOpcode: reader.OfUmem(); break;
    case CreateRmp::kOpcode:
      reader.OfWorkQueue<CreateRmp>(shared_receives, trace::kOfSharedQueue, kReceiveRecord);
      break;
    case CreateXrq::kOpcode:
      reader.OfWorkQueue<CreateXrq>(shared_receives, trace::kOfSharedQueue, kReceiveRecord);
      break;
    case CreateSq::kOpcode:
      reader.OfWorkQueue<CreateSq>(sends, trace::kOfEthernetQueue, kSendRecord);
      break;
    case CreateRq::kOpcode:
      reader.OfWorkQueue<CreateRq>(receives, trace::kOfEthernetQueue, kReceiveRecord);
      if (const auto cq = completions.find(Peek<CreateRq>(input).ctx().cqn());
          cq != completions.end()) {
        cq->second.flags = trace::kOfEthernetQueue;
      }
      break;
    case QpToReset::kOpcode:
      for (Rings* rings : {&sends, &receives}) {
        if (const auto found = rings->find(named); found != rings->end()) found->second.done = 0;
      }
      break;
    case TeardownHca::kOpcode:
      for (Rings* rings : {&sends, &receives, &shared_receives, &completions, &events}) {
        rings->clear();
      }
      break;
    case ModifyCq::kOpcode:
      if (header.op_mod() == kResizeCq) reader.OfCq<ModifyCq>();
      break;
    default: break;
  }
  return reader.made;
}

void WatchedQueues::Forget(uint32_t creator, uint32_t number) {
  if (creator == CreateQp::kOpcode || creator == CreateSq::kOpcode) sends.erase(number);
  if (creator == CreateQp::kOpcode || creator == CreateRq::kOpcode) receives.erase(number);
  if (creator == CreateCq::kOpcode) completions.erase(number);
  if (creator == CreateEq::kOpcode) events.erase(number);
  if (creator == CreateUmem::kOpcode) umems.erase(number);
  if (creator == CreateRmp::kOpcode || creator == CreateXrcSrq::kOpcode ||
      creator == CreateXrq::kOpcode) {
    shared_receives.erase(number);
  }
}

}  // namespace wick::internal
