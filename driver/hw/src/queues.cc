#include "wick/internal/hw/queues.h"

#include "wick/fw/tags.h"

namespace wick::internal {

// A QP or an SRQ, whose rings are listed for the handler of page faults until it is destroyed.
class PagedQueue final : public FirmwareObject {
 public:
  enum class Kind : uint8_t { kQp, kSrq };

  static NewObject List(Hardware& hardware, Kind kind, NewObject made, const QueueRings& rings) {
    Hardware::RingsByNumber& list = kind == Kind::kQp ? hardware.qp_rings_ : hardware.srq_rings_;
    const uint32_t number = made.number;
    list[number] = rings;
    return {std::make_unique<PagedQueue>(list, std::move(made)), number};
  }

  PagedQueue(Hardware::RingsByNumber& list, NewObject made) : list_(list), made_(std::move(made)) {}
  ~PagedQueue() override { list_.erase(made_.number); }

  absl::Status Modify(Bytes input, MutableBytes output) override {
    return made_.object->Modify(input, output);
  }
  absl::Status Query(Bytes input, MutableBytes output) override {
    return made_.object->Query(input, output);
  }
  absl::Status Subscribe(std::span<const fw::EventType> types) override {
    return made_.object->Subscribe(types);
  }

 private:
  Hardware::RingsByNumber& list_;
  NewObject made_;
};

namespace {

template <class Command>
absl::StatusOr<NewObject> CreateSubscribed(const Hardware& hardware, const Command& command,
                                           const QueuePlace& place,
                                           std::initializer_list<fw::EventType> events) {
  typename Command::Reply reply;
  WICK_ASSIGN_OR_RETURN(auto object,
                        hardware.channel->Create(WithList(command, ListBytes(place.pages)),
                                                 fw::AsMutableBytes(reply)));
  WICK_RETURN_IF_ERROR(object->Subscribe(events));
  return NewObject{std::move(object), CreatedNumber(fw::AsBytes(command), fw::AsBytes(reply))};
}

template <class Context>
Context& Locate(const QueuePlace& place, Context& context) {
  return context.set_page_offset(place.page_offset)
      .set_dbr_umem_valid(place.record_umem.has_value())
      .set_dbr_umem_id(place.record_umem.value_or(0))
      .set_dbr_addr(place.record);
}

absl::StatusOr<NewObject> CreateAnySrq(const Hardware& hardware, uint16_t uid,
                                       const QueuePlace& place, const SrqShape& shape) {
  const auto events = {fw::EventType::kSrqLimit, fw::EventType::kSrqError};
  if (!shape.xrc) {
    const auto queue =
        WorkQueueOf(place, fw::WorkQueueType::kLinkedList, shape.pd, shape.entries, shape.stride);
    if (shape.tags) {
      // One entry of the list is always free.
      const auto tagged =
          fw::XrqContext()
              .set_topology(fw::kTagTopology)
              .set_offload(hardware.caps.rndv_offload_rc() ? fw::kRendezvousOffload : 0)
              .set_user_index(shape.tags->user_index)
              .set_cqn(shape.tags->cq)
              .set_log_matching_list_sz(Log2(shape.tags->count + 1))
              .set_wq(queue);
      return CreateSubscribed(hardware, fw::CreateXrq().set_uid(uid).set_ctx(tagged), place,
                              events);
    }
    const auto context = fw::RmpContext().set_state(fw::RmpState::kReady).set_wq(queue);
    return CreateSubscribed(hardware, fw::CreateRmp().set_uid(uid).set_ctx(context), place, events);
  }
  auto context = fw::XrcSrqContext()
                     .set_pd(shape.pd)
                     .set_xrcd(shape.xrc->domain)
                     .set_cqn(shape.xrc->cq)
                     .set_user_index(shape.xrc->user_index)
                     .set_log_xrc_srq_size(Log2(shape.entries))
                     .set_log_rq_stride(Log2(shape.stride / fw::kSegmentBytes));
  const auto command = fw::CreateXrcSrq()
                           .set_uid(uid)
                           .set_ctx(Locate(place, context))
                           .set_xrc_srq_umem_valid(place.ring_umem.has_value())
                           .set_xrc_srq_umem_id(place.ring_umem.value_or(0))
                           .set_xrc_srq_umem_offset(place.ring_umem_offset);
  return CreateSubscribed(hardware, command, place, events);
}

QueueRings RingsOf(const fw::QpContext& context, Bytes ring) {
  const bool receives = context.rq_type() == fw::ReceiveQueueType::kOwn;
  const uint32_t stride = receives ? fw::kSegmentBytes << context.log_rq_stride() : 0;
  const size_t receive_bytes = size_t{stride} << context.log_rq_size();
  const size_t send_bytes = context.no_sq() ? 0 : size_t{fw::kBlockBytes} << context.log_sq_size();
  return {context.st(), ring.subspan(receive_bytes, send_bytes), ring.first(receive_bytes), stride};
}

}  // namespace

QueuePlace QueuePlace::Of(const RingPool::Block& ring, const RingPool::Block& record) {
  const auto umem_of = [](const RingPool::Block& block) {
    return block.in_umem() ? std::optional(block.umem()) : std::nullopt;
  };
  return {.bytes = {ring.bytes(), ring.size()},
          .pages = ring.PageList(),
          .ring_umem = umem_of(ring),
          .record_umem = umem_of(record),
          .ring_umem_offset = ring.umem_offset(),
          .record = record.address()};
}

QueuePlace QueuePlace::Of(const DmaMemory* ring, uint64_t record_address) {
  if (ring == nullptr) return {.record = record_address};
  const uint64_t offset = ring->iova % fw::kPageSize;
  return {.bytes = {ring->bytes, ring->size},
          .pages = PageList(ring->iova - offset, offset + ring->size),
          .page_offset = static_cast<uint8_t>(offset / (fw::kPageSize / 64)),
          .record = record_address};
}

absl::StatusOr<NewObject> CreateCqAt(Hardware& hardware, Ownership owner, const QueuePlace& place,
                                     fw::CqContext context) {
  Locate(place, context).set_uar_page(owner.uar).set_c_eqn(hardware.channel->completion_eqn());
  const auto command = fw::CreateCq()
                           .set_uid(owner.uid)
                           .set_cqc(context)
                           .set_cq_umem_valid(place.ring_umem.has_value())
                           .set_cq_umem_id(place.ring_umem.value_or(0))
                           .set_cq_umem_offset(place.ring_umem_offset);
  return CreateSubscribed(hardware, command, place,
                          {fw::EventType::kCompletion, fw::EventType::kCqError});
}

absl::StatusOr<NewObject> CreateQpAt(Hardware& hardware, Ownership owner, const QueuePlace& place,
                                     fw::QpContext context) {
  using enum fw::EventType;
  Locate(place, context)
      .set_pm_state(fw::kPathMigrated)
      .set_ts_format(hardware.stamps.qp)
      .set_uar_page(owner.uar);
  const auto command = fw::CreateQp()
                           .set_uid(owner.uid)
                           .set_qpc(context)
                           .set_wq_umem_valid(place.ring_umem.has_value())
                           .set_wq_umem_id(place.ring_umem.value_or(0))
                           .set_wq_umem_offset(place.ring_umem_offset);
  WICK_ASSIGN_OR_RETURN(NewObject made,
                        CreateSubscribed(hardware, command, place,
                                         {kQpFatal, kQpInvalidRequest, kQpAccessError,
                                          kLastWqeReached, kSendQueueDrained}));
  return PagedQueue::List(hardware, PagedQueue::Kind::kQp, std::move(made),
                          RingsOf(context, place.bytes));
}

absl::StatusOr<NewObject> CreateSrqAt(Hardware& hardware, uint16_t uid, const QueuePlace& place,
                                      const SrqShape& shape) {
  WICK_ASSIGN_OR_RETURN(NewObject made, CreateAnySrq(hardware, uid, place, shape));
  const QueueRings rings = {.receive = place.bytes.first(size_t{shape.entries} * shape.stride),
                            .receive_stride = shape.stride};
  return PagedQueue::List(hardware, PagedQueue::Kind::kSrq, std::move(made), rings);
}

absl::StatusOr<NewObject> CreateDcTarget(Hardware& hardware, uint16_t uid, fw::DctContext context) {
  context.set_port(fw::kOwnPort).set_counter_set_id(hardware.counter_set_id);
  return CreateSubscribed(hardware, fw::CreateDct().set_uid(uid).set_dctc(context), {},
                          {fw::EventType::kDctKeyViolation});
}

fw::WorkQueueContext WorkQueueOf(const QueuePlace& place, fw::WorkQueueType type, uint32_t pd,
                                 uint32_t entries, uint32_t stride) {
  auto context = fw::WorkQueueContext()
                     .set_wq_type(type)
                     .set_pd(pd)
                     .set_log_wq_sz(Log2(entries))
                     .set_log_wq_stride(Log2(stride))
                     .set_wq_umem_valid(place.ring_umem.has_value())
                     .set_wq_umem_id(place.ring_umem.value_or(0))
                     .set_wq_umem_offset(place.ring_umem_offset);
  return Locate(place, context);
}

fw::ModifyRmp ArmRmp(uint32_t number, uint32_t limit) {
  return fw::ModifyRmp()
      .set_rmpn(number)
      .set_rmp_state(fw::RmpState::kReady)
      .set_select_lwm(true)
      .set_ctx(fw::RmpContext()
                   .set_state(fw::RmpState::kReady)
                   .set_wq(fw::WorkQueueContext().set_lwm(limit)));
}

fw::ArmXrcSrq ArmXrcSrq(uint32_t number, uint32_t limit) {
  constexpr uint16_t kXrcSrq = 1;
  return fw::ArmXrcSrq().set_op_mod(kXrcSrq).set_xrc_srqn(number).set_lwm(limit);
}

}  // namespace wick::internal
