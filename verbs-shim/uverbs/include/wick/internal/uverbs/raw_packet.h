// Raw-packet QPs, work queues and RSS tables. Unlike Linux, the shim asks no privilege for them.
#pragma once

#include "wick/fw/ethernet.h"
#include "wick/internal/uverbs/request.h"

namespace wick::shim {

// Frames come back to the queues of the domain that sent them only if those ask for it.
struct TransportDomain {
  std::unique_ptr<FirmwareObject> object;
  uint32_t number = 0;
};

// An RQ or an SQ on the adapter, whose events go to `sink`.
class RawQueue {
 public:
  RawQueue(Hca& hca, EventSink& sink, const fw::CreateRq& command, const DmaMemory& ring);
  RawQueue(Hca& hca, EventSink& sink, const fw::CreateSq& command, const DmaMemory& ring);
  RawQueue(const RawQueue&) = delete;
  ~RawQueue();

  uint32_t number() const { return number_; }
  fw::QueueState QueryState() const;
  // An RQ may change whether it strips VLAN tags, too.
  void Enter(fw::QueueState state, std::optional<bool> strips_vlan = {}) const;
  // For an SQ that is ready. Index zero is no limit.
  void LimitRate(uint16_t index) const;

 private:
  void Enlist(EventSink& sink, uint32_t number);

  Hca& hca_;
  const uint16_t uid_;
  const bool sends_;
  std::unique_ptr<FirmwareObject> object_;
  uint32_t number_ = 0;
};

struct Wq final : Object, EventSink {
  using Object::Object;
  ObjectId id() const override { return {fw::CreateRq::kOpcode, queue->number()}; }
  void OnEvent(const fw::Eqe& /*event*/) override { events.Send(IBV_EVENT_WQ_FATAL); }

  std::shared_ptr<Pd> pd;
  std::shared_ptr<Cq> cq;
  QueueMemory memory;
  std::unique_ptr<RawQueue> queue;
  Notifier events;
};

struct IndirectionTable final : Object {
  using Object::Object;
  ObjectId id() const override { return {fw::CreateRqt::kOpcode, number}; }

  std::vector<std::shared_ptr<Wq>> queues;
  std::unique_ptr<FirmwareObject> object;
  uint32_t number = 0;
};

// What stands for a raw-packet QP on the adapter. One for RSS has only a table and a TIR.
struct RawPacketParts {
  bool Includes(ObjectId part) const;

  std::shared_ptr<TransportDomain> domain;
  std::shared_ptr<IndirectionTable> table;
  std::unique_ptr<DmaMemory> send_ring;
  std::unique_ptr<FirmwareObject> tis;
  std::unique_ptr<internal::RateLimit> rate_limit;
  std::unique_ptr<RawQueue> sender, receiver;
  std::unique_ptr<FirmwareObject> tir;
  uint32_t tisn = 0, tirn = 0;
  uint64_t tir_address = 0;  // For software steering, if the adapter offers that.
};

// Fails unless the port is Ethernet.
void RequireRawPackets(const Hca& hca);
// For a ring of a raw-packet QP or of a work queue, which it pins. The caller adds the rest.
fw::RqContext PlaceReceiveRing(Hca& hca, uint64_t address, uint32_t entries, uint32_t log_stride,
                               const Pd& pd, QueueMemory& memory);
// The QP transition that a raw queue's new state stands for, as a SendBell needs it.
uint16_t AsQpTransition(fw::QueueState state);

// The QP has its type and limits already.
mlx5_ib_create_qp_resp CreateRawPacketQp(Request& request, uint64_t flags, QueuePair& qp);
// `rate` is in kilobits a second, and counts only if the attribute mask says so.
void ModifyRawPacketQp(QueuePair& qp, const ib_uverbs_modify_qp& in, uint32_t rate = 0);
ibv_qp_state QueryRawPacketQp(QueuePair& qp);
void DescribeRawPackets(const Hca& hca, ib_uverbs_ex_query_device_resp& core,
                        mlx5_ib_query_device_resp& driver);
// All zero if the adapter does not pace.
fw::QosCaps PacingCapsOf(const Hca& hca);
// Null for a rate of zero, which is no limit.
std::unique_ptr<internal::RateLimit> RateForQp(Hca& hca, uint32_t kilobits_per_second);
// How much of a frame's headers a send must carry inline, as a mlx5_user_inline_mode.
uint8_t LeastInlineHeader(const Hca& hca);

}  // namespace wick::shim
