// A queue pair: its context, its two halves, and what happens when it fails.
#pragma once

#include "transport/rate_group.h"
#include "transport/requester.h"
#include "transport/responder.h"
#include "transport/vport.h"

namespace wick::emu::internal {

inline constexpr int kBurstPackets = 16;

class DcStreams;
class DcTarget;
class EarlyRequests;
class Rendezvous;
class TagReceiver;
class Throttle;

// The objects that a QP uses. Those that its type does not need are empty.
struct QpResources {
  Placement placement;
  Ref<Pd> pd;
  Ref<Uar> uar;
  Ref<CompletionQueue> send_cq;
  Ref<CompletionQueue> receive_cq;
  Ref<SharedReceiveQueue> srq;
  Ref<Xrcd> xrcd;
  std::shared_ptr<Rendezvous> rendezvous;  // In place of a send ring.
};

constexpr Service WireServiceOf(fw::ServiceType service) {
  switch (service) {
    case fw::ServiceType::kRc: return Service::kRc;
    case fw::ServiceType::kUc: return Service::kUc;
    case fw::ServiceType::kXrc: return Service::kXrc;
    case fw::ServiceType::kDci:
    case fw::ServiceType::kDct: return Service::kDc;
    default: return Service::kUd;
  }
}
constexpr bool IsReliable(Service service) {
  return service == Service::kRc || service == Service::kXrc || service == Service::kDc;
}

class Qp : public Object {
 public:
  Qp(Engine& engine, const fw::QpContext& created, QpResources resources);
  ~Qp();

  // Bytes of ring that a context describes: the receive ring, then the send ring.
  static u32 ReceiveRingBytes(const fw::QpContext& context);
  static u32 SendRingBytes(const fw::QpContext& context);

  // Call this after changing `context`.
  void Enter(fw::QpState next);
  // Gives a DC initiator, or a target's responder, its next peer.
  void Aim(fw::AddressPath path, u32 qpn);
  fw::QpContext Query() const;
  // For reports.
  std::string PeerName() const;

  // Both start flushing. Only a failed send on an unreliable QP leaves receives working.
  WICK_COLD void FailSendQueue();
  WICK_COLD void Fail(fw::VendorSyndrome first_flush = fw::VendorSyndrome::kLaterFlush);
  // Fails the QP where no CQE can say why.
  WICK_COLD void FailWithEvent(fw::EventType event, const char* rule,
                               Report::Kind kind = Report::Kind::kFailedWork);
  WICK_COLD void FlushSoon();
  bool HasWorkToFlush();
  // Gives back the tagged buffers of messages that will not end.
  void AbortTagged();

  bool is_reliable() const { return IsReliable(wire_service); }
  bool is_datagram() const { return wire_service == Service::kUd; }
  bool can_receive() const {
    if (state == fw::QpState::kRts) [[likely]]
      return true;
    return state >= fw::QpState::kRtr && state != fw::QpState::kError;
  }
  bool IsInPartition(u16 other) const {
    constexpr u16 kFullMember = 0x8000;
    return (other | (pkey & kFullMember)) == (pkey | kFullMember);
  }
  u32 mtu() const { return mtu_; }
  u32 PacketsFor(u64 length) const {
    return length <= mtu_ ? 1 : static_cast<u32>((length - 1) >> mtu_shift) + 1;
  }

  // Sends a packet, which has its payload, to the connected peer.
  void SendToPeer(TransportHeaders& headers, Packet& packet);
  // With a short cut, a packet that SendToPeer has just sent can go again with other contents of
  // the same size.
  bool has_short_cut() const { return (built_in_.local | built_in_.ipv4) != 0; }
  void SendLikeLast(Packet& packet);
  // The vport that sends for it now. In a bond it may be the other port's.
  Vport& WayOut() const;
  WICK_COLD bool IsPeerStopped() const;
  // An empty request to the peer, by which a link can tell who that is. Nothing, if it is not on
  // the link.
  std::optional<Packet> ProbeOfPeer() const;
  // A BTH for the connected peer. `as` is the wire service, which the caller may know as a
  // constant.
  WICK_INLINE Bth StartBth(Service as, Operation operation, u32 psn) const {
    return Bth(bth_).set_opcode(MakeOpcode(as, operation)).set_psn(psn);
  }
  WICK_INLINE void PushCqe(CompletionQueue& cq, fw::Cqe& cqe, Bytes scattered) {
    if (!cq.Push(cqe, scattered)) [[unlikely]]
      OnCqFailed();
  }

  fw::QpState state = fw::QpState::kReset;
  const fw::ServiceType service;
  const Service wire_service;
  // The same, unless its requests go to OnOffloadedRequest. It is then one that no packet has, so
  // that other QPs need no second test.
  Service plain_service = wire_service;
  u8 mtu_shift = 8;
  u16 pkey = 0;
  u32 max_message = 0;
  u8 max_wqe_segments = 0;
  bool is_enabled_for_moves = false;  // It counts on an adapter with dma_mmo_qp.
  bool is_ready = false;              // In the scheduler's list of QPs with work.
  // The packets that a turn may send. It is zero under a rate limit, where the scheduler gives them
  // out one by one.
  u8 burst = kBurstPackets;
  Qp* next_ready = nullptr;
  QueueCounters* counters;
  Time ack_timeout{};  // Zero means none.
  QpResources uses;
  std::optional<ReceiveQueue> own_receives;
  Requester requester;
  fw::QpContext context;
  Responder responder;
  Dceth dc_header;                     // What its DC packets carry.
  std::unique_ptr<Pacer> pacer;        // Null without a rate limit or a seat.
  std::unique_ptr<Throttle> throttle;  // Null until its packets have met congestion.
  // Each is null unless the QP has that offload.
  std::unique_ptr<RateGroup::Seat> request_seat, response_seat;
  std::unique_ptr<DcStreams> streams;
  std::unique_ptr<TagReceiver> tags;
  std::unique_ptr<EarlyRequests> early_requests;
  // Set if this entry only holds a DC target's number. It then does no work as a QP.
  std::unique_ptr<DcTarget> dc_target;

 private:
  enum class Way : u8 { kLink, kLoopback, kNowhere };

  void StartOffloads();
  WICK_COLD void RebuildRoute();
  void SendOtherwise(Packet& packet);
  void OnFlushTimer();
  WICK_COLD void OnCqFailed();

  Engine& engine_;
  u32 mtu_ = 1 << 8;
  Bth bth_;
  // The port's generation when the route was built. The last two are zero unless Vport's short cut
  // of that name will do.
  struct Generations {
    u32 route = 0, local = 0, ipv4 = 0;
  } built_in_;
  Vport* way_out_;  // As of when the route was built.
  Way way_ = Way::kNowhere;
  u16 ipv4_sum_ = 0;
  RouteHeader route_;
  fw::VendorSyndrome next_flush_ = fw::VendorSyndrome::kLaterFlush;
  Time flush_at_{};
  Timer flush_timer_;
};

}  // namespace wick::emu::internal
