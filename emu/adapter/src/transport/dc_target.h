// A DC target. Each initiator that connects gets a responder of its own, which is a QP that
// software cannot see, until it disconnects.
#pragma once

#include <map>
#include <memory_resource>

#include "transport/qp.h"

namespace wick::emu::internal {

class DcTarget {
 public:
  static constexpr u32 kMaxConnections = 4096;

  // `holder` has the target's number, and the objects that it uses.
  DcTarget(Engine& engine, Qp& holder, const fw::DctContext& context);
  ~DcTarget();

  // Null, after an answer if one is due, unless it is a request on an open connection.
  WICK_INLINE Qp* Find(const Packet& packet, const TransportHeaders& headers) {
    const u32 index = headers.bth.dest_qpn() - kFirstResponder;
    if (index < connections_.size() && (headers.traits() & ~trait::kDceth) != 0) [[likely]] {
      Qp& responder = *connections_[index].responder;
      if (IsOn(responder, headers.dc)) [[likely]]
        return &responder;
    }
    OnOther(packet);
    return nullptr;
  }

  // Takes no more connections, closes each once it is idle, and then raises an event.
  void Drain();
  void ArmForKeyViolation() { is_armed_ = true; }
  const fw::DctContext& context() const { return context_; }

 private:
  static constexpr u32 kFirstResponder = 0x800000;

  struct Initiator {
    auto operator<=>(const Initiator&) const = default;
    u32 qpn;
    u16 lid;
    Gid gid;
  };
  struct Connection {
    std::unique_ptr<Qp> responder;
    Initiator initiator{};
  };

  WICK_INLINE static bool IsOn(const Qp& responder, const Dceth& header) {
    return responder.state != fw::QpState::kReset &&
           header.target_id() == responder.dc_header.target_id() &&
           header.initiator_id() == responder.dc_header.initiator_id();
  }
  WICK_COLD void OnOther(const Packet& packet);
  void OnConnect(const Packet& packet, const TransportHeaders& headers);
  std::optional<u32> TakeConnection();
  void Open(Qp& responder, const Packet& packet, const TransportHeaders& headers);
  void Close(u32 index);
  void Answer(Qp& from, u32 psn, u8 syndrome, Bytes payload = {});
  fw::AddressPath PathBack(const Packet& packet) const;
  void CloseIdle();

  Engine& engine_;
  Qp& holder_;
  fw::DctContext context_;
  bool is_armed_ = false;
  u32 last_id_ = 0;
  u32 next_to_evict_ = 0;
  std::vector<Connection> connections_;
  std::vector<u32> closed_;
  std::pmr::unsynchronized_pool_resource pool_;
  std::pmr::map<Initiator, u32> by_initiator_{&pool_};
  Time drain_deadline_{};
  Timer drain_timer_;
};

}  // namespace wick::emu::internal
