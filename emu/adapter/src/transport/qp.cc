#include "transport/qp.h"

#include "transport/dc_streams.h"
#include "transport/dc_target.h"
#include "transport/early_requests.h"
#include "transport/engine.h"
#include "transport/rendezvous.h"
#include "transport/tag_receiver.h"
#include "transport/throttle.h"

namespace wick::emu::internal {
namespace {

using fw::QpState;
using fw::ServiceType;

// As timed on a ConnectX-6.
constexpr Time kFirstFlushDelay = 60us;
constexpr Time kFlushInterval = 9350ns;

// The specification allows a wait of one to four times 4.096 us * 2^exponent. The factors make
// eight waits add up to what a ConnectX-6 was timed at.
Time AckTimeout(u32 exponent, bool floor) {
  constexpr u32 kFloor = 16;
  if (exponent == 0) return Time::zero();
  if (floor) return Time(int64_t{4096} << std::max(exponent, kFloor)) * 12 / 7;
  return Time(int64_t{4096} << exponent) * 15 / 14;
}

}  // namespace

Qp::Qp(Engine& engine, const fw::QpContext& created, QpResources resources)
    : service(created.st()),
      wire_service(WireServiceOf(service)),
      counters(engine.queue_counters.data()),
      uses(std::move(resources)),
      requester(engine, *this,
                uses.rendezvous
                    ? uses.rendezvous->queue()
                    : SendQueue(engine.core.dma, uses.placement, ReceiveRingBytes(created),
                                SendRingBytes(created) / fw::kBlockBytes)),
      context(created),
      responder(engine, *this),
      engine_(engine),
      way_out_(&engine.vport),
      flush_timer_(engine.core.timers, [this] { OnFlushTimer(); }) {
  if (created.rq_type() == fw::ReceiveQueueType::kOwn) {
    own_receives.emplace(
        engine.core.dma, uses.placement,
        ReceiveQueue::Shape{created.log_rq_size(), static_cast<u8>(created.log_rq_stride() + 4)});
  }
  if (created.log_num_dci_stream_channels() != 0) streams = std::make_unique<DcStreams>(created);
  if (uses.srq && uses.srq->tags) tags = std::make_unique<TagReceiver>(engine, *this);
}

Qp::~Qp() = default;

u32 Qp::ReceiveRingBytes(const fw::QpContext& context) {
  if (context.rq_type() != fw::ReceiveQueueType::kOwn) return 0;
  return fw::kSegmentBytes << (context.log_rq_size() + context.log_rq_stride());
}

u32 Qp::SendRingBytes(const fw::QpContext& context) {
  return context.no_sq() ? 0 : fw::kBlockBytes << context.log_sq_size();
}

void Qp::Enter(QpState next) {
  const QpState previous = std::exchange(state, next);
  engine_.demultiplexer.ForgetPrediction();
  const fw::AddressPath path = context.primary_address_path();
  pkey = engine_.port.PkeyAt(path.pkey_index());
  mtu_shift = std::max<u8>(context.mtu(), 1) + 7;
  mtu_ = 1U << mtu_shift;
  max_message = is_datagram() ? mtu_ : 1U << context.log_msg_max();
  const fw::GeneralCaps& caps = engine_.caps.general;
  max_wqe_segments =
      (service == ServiceType::kDci ? caps.max_wqe_sz_sq_dc() : caps.max_wqe_sz_sq()) /
      fw::kSegmentBytes;
  const bool manages = service == ServiceType::kQp0 || service == ServiceType::kQp1;
  counters =
      manages ? &engine_.management_counters : &engine_.queue_counters[context.counter_set_id()];
  ack_timeout = AckTimeout(path.ack_timeout(), engine_.core.config.options.ack_timeout_floor);
  // A DC initiator sends its disconnect here, by the old route.
  if (next == QpState::kReset) requester.Reset();
  bth_ = Bth().set_migrated(true).set_pkey(pkey).set_dest_qpn(context.remote_qpn());
  bth_.set_any_order(context.dp_ordering_1());
  built_in_ = {};

  if (next == QpState::kReset) {
    flush_timer_.Cancel();  // Silicon, too, drops the flushes that it had not yet made.
    engine_.WatchForLateReceives(*this, false);
    responder.Reset();
    is_enabled_for_moves = false;
    AbortTagged();
    if (uses.rendezvous) uses.rendezvous->Reset();
    if (streams) streams->ResetAll();
    if (std::exchange(throttle, nullptr)) engine_.scheduler.ThrottleTo(*this, 0);
    early_requests.reset();
    if (request_seat || response_seat) engine_.scheduler.Seat(*this, nullptr, nullptr);
    if (own_receives) own_receives->Reset();
  } else if (next == QpState::kRtr) {
    responder.Start(context.next_rcv_psn());
    StartOffloads();
  } else if (next == QpState::kRts && previous == QpState::kRtr) {
    requester.Open(context.next_send_psn());
  } else if (next == QpState::kRts) {
    engine_.scheduler.MarkReady(*this);
  }
}

void Qp::StartOffloads() {
  constexpr auto kNoService = static_cast<Service>(0xff);
  const bool takes_early = context.dp_ordering_0() || context.dp_ordering_1();
  early_requests = takes_early ? std::make_unique<EarlyRequests>(engine_, *this) : nullptr;
  plain_service = tags || early_requests ? kNoService : wire_service;
}

void Qp::AbortTagged() {
  if (tags) tags->Abort();
  if (uses.rendezvous) uses.rendezvous->CancelAll(*this);
}

void Qp::Aim(fw::AddressPath path, u32 qpn) {
  const fw::AddressPath before = context.primary_address_path();
  path.set_pkey_index(before.pkey_index())
      .set_ack_timeout(before.ack_timeout())
      .set_vhca_port_num(before.vhca_port_num());
  context.set_primary_address_path(path).set_remote_qpn(qpn);
  bth_.set_dest_qpn(qpn);
  built_in_ = {};
  responder.PlacePromise();
}

std::string Qp::PeerName() const {
  return service == ServiceType::kDci ? absl::StrFormat("DCT %#x", dc_header.dctn())
                                      : absl::StrFormat("QP %#x", context.remote_qpn());
}

fw::QpContext Qp::Query() const {
  fw::QpContext result = context;
  requester.FillQuery(result);
  responder.FillQuery(result);
  if (own_receives) result.set_hw_rq_counter(own_receives->consumed());
  return result.set_state(state);
}

Vport& Qp::WayOut() const { return engine_.vport.WayOut(context.lag_tx_port_affinity(), number); }

void Qp::RebuildRoute() {
  const fw::AddressPath path = context.primary_address_path();
  const std::optional<Route> route = engine_.vport.RouteFor(path);
  built_in_ = {.route = engine_.port.generation()};
  route_ = RouteHeader(route.value_or(Route{}));
  way_ = !route ? Way::kNowhere : path.fl() ? Way::kLoopback : Way::kLink;
  way_out_ = &WayOut();
  if (way_ != Way::kLink || way_out_->port().state() != fw::PortState::kActive) return;
  if (route_.framing == Framing::kLocal) built_in_.local = built_in_.route;
  if (ipv4_template::Fits(route_)) {
    built_in_.ipv4 = built_in_.route;
    ipv4_sum_ = ipv4_template::SumOf(route_);
  }
}

void Qp::SendToPeer(TransportHeaders& headers, Packet& packet) {
  if (headers.service() == Service::kDc) headers.dc = dc_header;
  const u32 generation = engine_.port.generation();
  if (built_in_.local == generation) [[likely]] {
    route_.CopyLocalTo(packet);
    WriteTransport(headers, packet);
    return way_out_->SendLocal(packet);
  }
  if (built_in_.ipv4 == generation) [[likely]] {
    ipv4_template::Start(route_, packet);
    WriteTransport(headers, packet);
    return way_out_->SendIpv4(packet, ipv4_sum_);
  }
  if (built_in_.route != generation) [[unlikely]]
    RebuildRoute();
  route_.CopyTo(packet);
  WriteTransport(headers, packet);
  SendOtherwise(packet);
}

void Qp::SendLikeLast(Packet& packet) { way_out_->SendLikeLast(packet, ipv4_sum_); }

WICK_FLAT void Qp::SendOtherwise(Packet& packet) {
  if (way_ == Way::kLink) return way_out_->Send(packet, /*multicast=*/false);
  if (way_ == Way::kLoopback) return engine_.demultiplexer.Deliver(packet);
  ++engine_.core.counters.discarded;
}

bool Qp::IsPeerStopped() const {
  const std::optional<Packet> probe = ProbeOfPeer();
  return probe && engine_.vport.link().IsReceiverStopped(*probe);
}

std::optional<Packet> Qp::ProbeOfPeer() const {
  if (way_ != Way::kLink) return std::nullopt;
  Packet packet{};
  route_.CopyTo(packet);
  TransportHeaders headers;
  headers.bth = StartBth(wire_service, Operation::kSendOnly, 0);
  headers.dc = dc_header;
  WriteTransport(headers, packet);
  return packet;
}

void Qp::FailSendQueue() {
  if (is_reliable() || service == ServiceType::kUmr) {
    Fail();
  } else if (state == QpState::kRts) {
    state = QpState::kSendError;
    requester.Stop();
    FlushSoon();
  }
}

void Qp::Fail(fw::VendorSyndrome first_flush) {
  if (state == QpState::kError) return;
  state = QpState::kError;
  engine_.demultiplexer.ForgetPrediction();
  next_flush_ = first_flush;
  requester.Stop();
  responder.Stop();
  AbortTagged();
  // The failure of one DC connection does not fail its target.
  if (service == ServiceType::kDct) return responder.AbortReceive();
  engine_.WatchForLateReceives(*this, true);
  FlushSoon();
  if (uses.srq) {
    responder.FlushOne(fw::VendorSyndrome::kLaterFlush);
    engine_.objects.events.Raise(fw::EventType::kLastWqeReached, number);
  }
}

void Qp::FailWithEvent(fw::EventType event, const char* rule, Report::Kind kind) {
  if (state == QpState::kError) return;
  engine_.core.Emit(kind, {"QP", number}, rule);
  engine_.objects.events.Raise(event, number);
  Fail();
}

void Qp::OnCqFailed() { FailWithEvent(fw::EventType::kQpFatal, "its CQ has failed"); }

bool Qp::HasWorkToFlush() {
  return requester.HasWorkToFlush() || (state == QpState::kError && responder.HasWorkToFlush());
}

void Qp::FlushSoon() {
  if (flush_timer_.armed()) return;
  flush_at_ = engine_.core.now + kFirstFlushDelay;
  flush_timer_.Arm(flush_at_);
}

void Qp::OnFlushTimer() {
  if (engine_.core.halted() || (state != QpState::kError && state != QpState::kSendError)) return;
  const fw::VendorSyndrome vendor = std::exchange(next_flush_, fw::VendorSyndrome::kLaterFlush);
  if (requester.FlushOne(vendor) || (state == QpState::kError && responder.FlushOne(vendor))) {
    // Counted from the last deadline, so that a host that comes late catches up at once.
    flush_timer_.Arm(flush_at_ += kFlushInterval);
  }
}

}  // namespace wick::emu::internal
