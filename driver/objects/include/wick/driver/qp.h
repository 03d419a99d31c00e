#pragma once

#include <concepts>

#include "wick/driver/address.h"
#include "wick/driver/cq.h"
#include "wick/driver/keys.h"
#include "wick/driver/prepared.h"
#include "wick/driver/requests.h"
#include "wick/driver/srq.h"
#include "wick/driver/uar.h"
#include "wick/fw/contexts.h"

namespace wick {

enum class Transport : uint8_t { kRc, kUc, kUd, kDc, kXrcInitiator, kXrcTarget };

struct ConnectOptions {
  uint32_t mtu = 0;  // The default is the smaller of the two ports'.
  // The wait for an ACK, of 4.096 us * 2^timeout. Zero waits for ever, and adapters treat 1 to 15
  // as 16.
  uint32_t timeout = 14;
  uint32_t retry_count = 7;
  uint32_t rnr_retry = 7;       // Seven means without end.
  uint32_t min_rnr_timer = 12;  // The specification's code: 0.64 ms.
  // Turns packets round inside the adapter, which needs no active port.
  bool loopback = false;
  PathOptions path{};
  // On RC, takes the peer's packets in any order, as adaptive routing needs. Completions keep their
  // order, but writes may land in another.
  bool out_of_order = false;
};

struct QpOptions {
  Transport transport = Transport::kRc;
  uint32_t send_depth = 256;     // Zero only on a TagQueue, for a QP that carries out rendezvous.
  uint32_t receive_depth = 256;  // Zero for none. Unused with an SRQ.
  uint32_t max_send_sges = 2;
  uint32_t max_receive_sges = 1;
  uint32_t max_inline = 92;
  Access remote_access = Access::kAll;  // What the peer may do, if a region allows it too.
  uint32_t qkey = 0x11111111;
  std::optional<uint32_t> psn{};  // Of the first request. The default differs with each connection.
  const Srq* srq = nullptr;
  const Uar* uar = nullptr;
  // Makes room for requests of this size, if the limits above do not: see KeyRequestBytes.
  uint32_t request_bytes = 0;
  const XrcDomain* xrc_domain = nullptr;  // Of an XRC target.
  // For all of a DC initiator's connections. Of its path, only the service level counts.
  ConnectOptions dc{};
  // Powers of two. With several streams, a failure ends only its own, until so many have ended.
  uint32_t dc_streams = 1, fatal_dc_streams = 1;
  // After a BlockKey has found a bad block in one of its requests, an RC QP stops, at the latest
  // before its next fenced one, and raises kSendQueueDrained.
  bool stops_on_bad_signature = false;
};

// A queue pair. It belongs to the thread that polls its CQs. Posting makes no allocation, lock or
// system call, and buffers are the adapter's until their completion has been polled. Only that
// thread may reset or destroy it.
class Qp : public internal::Handle<internal::QpState>, public Requests<Qp> {
 public:
  // It can take receives at once. A UD or DC QP can also send; the others must be connected.
  static absl::StatusOr<Qp> Create(const Pd& pd, const Cq& send_cq, const Cq& receive_cq,
                                   const QpOptions& options = {});

  // Ask for it once the port is active, since the port has no LID before.
  absl::StatusOr<QpAddress> Address() const;
  absl::Status Connect(const QpAddress& peer, const ConnectOptions& options = {});

  // Completes all outstanding work as flushed.
  absl::Status Fail();
  // Makes it as new, from any state. Its outstanding work and unpolled completions are dropped.
  absl::Status Reset();
  // Lets a UC or UD QP send again after a send has failed and the rest have been flushed, and an RC
  // QP after it has stopped on a bad signature.
  absl::Status ResumeSending();
  // While the QP is stopped on a bad signature, makes each waiting request with this id complete
  // with no effect. Gives how many there were.
  absl::StatusOr<uint32_t> Cancel(uint64_t id);
  // Lets a DC stream that has failed work again. Poll its flushed requests first.
  absl::Status ResumeStream(uint16_t stream);
  absl::StatusOr<fw::QpState> QueryState() const;

  uint32_t number() const;
  uint32_t send_room() const { return rings_->send.room(); }

  // On a connected QP, Send, Write, Read and the atomics come from Requests. The other kinds name
  // the target of each.
  template <Payload P>
  WICK_INLINE PostResult SendTo(const AddressHandle& peer, const P& payload,
                                const PostOptions& options = {}) {
    return Post(SendOpcode(options), internal::kCanSendTo, payload, options, peer.vector());
  }
  // A change of target waits for all earlier requests, and then costs a round trip.
  WICK_INLINE RequestsTo<fw::AddressVector, internal::kDcAbilities> To(const DcHandle& target) {
    return {rings_->send, target.vector()};
  }
  WICK_INLINE RequestsTo<fw::AddressVector, internal::kDcAbilities> To(const DcHandle& target,
                                                                       uint16_t stream) {
    return {rings_->send, target.vector(), stream};
  }
  WICK_INLINE RequestsTo<fw::XrcSegment, internal::kXrcAbilities> To(RemoteSrq target) {
    return {rings_->send, fw::XrcSegment().set_xrc_srqn(target.number)};
  }

  // Map, Bind and Invalidate change a key of the QP's PD, and need QpOptions::request_bytes. Before
  // the key is used, wait for their completion, or post the next request with `fenced`.
  PostResult Map(const IndirectKey& key, std::span<const Sge> pieces, Access access,
                 const PostOptions& options = {});
  PostResult Map(const IndirectKey& key, std::span<const Stride> pieces, uint32_t cycles,
                 Access access, const PostOptions& options = {});
  // Gives the window a new rkey, so that the last one stops working.
  PostResult Bind(MemoryWindow& window, const Sge& range, Access access,
                  const PostOptions& options = {});
  PostResult Invalidate(uint32_t key, const PostOptions& options = {});

  // Copies between local buffers, on an RC or DC QP. It may write 64 bytes of its own to `scratch`.
  // Unless that holds 64 aligned bytes, the PD's first copy registers a buffer in its place.
  PostResult Copy(const Sge& from, const Sge& to, const Sge& scratch,
                  const PostOptions& options = {});
  // Any request at all: its segments follow the control segment, which this fills in.
  PostResult PostRaw(fw::WqeOpcode opcode, uint8_t opmod, Bytes segments,
                     const PostOptions& options = {}) {
    return Post({opcode, opmod}, internal::kHasSendQueue, internal::RawSegments{segments}, options);
  }
  WICK_INLINE PostResult Fire(const PreparedRequest& request, uint64_t id = 0) {
    return rings_->send.Fire(WqeOf(request), id);
  }
  // Runs Fire's code over the same memory, to keep both in the caches, and sends nothing.
  PostResult Warm(const PreparedRequest& request) { return rings_->send.Warm(WqeOf(request)); }
  // Rings the doorbell for requests posted with `more`.
  WICK_INLINE void Ring() { rings_->send.Ring(); }

  WICK_INLINE PostResult Receive(const Sge& buffer, uint64_t id = 0) {
    return rings_->receive.Post({&buffer, 1}, id);
  }
  WICK_INLINE PostResult Receive(std::span<const Sge> buffers, uint64_t id = 0) {
    return rings_->receive.Post(buffers, id);
  }

 private:
  explicit Qp(std::shared_ptr<internal::QpState> state);

  friend class Requests<Qp>;
  friend class BlockKey;
  friend class TagQueue;

  template <class P, class... Segments>
  WICK_INLINE PostResult Post(internal::Opcode opcode, internal::Ability needs, const P& payload,
                              const PostOptions& options, const Segments&... segments) {
    return rings_->send.Post(opcode, needs, payload, options, segments...);
  }
  PostResult ChangeKey(uint32_t key, fw::UmrSegment umr, const fw::MkeyContext& context,
                       std::span<const fw::DataSegment> entries, PostOptions options,
                       Bytes bsfs = {});
  PostResult MapPieces(uint32_t key, std::span<const Sge> pieces, fw::MkeyContext context,
                       uint64_t mask, Bytes bsfs, const PostOptions& options);

  internal::QpRings* rings_ = nullptr;
};

}  // namespace wick
