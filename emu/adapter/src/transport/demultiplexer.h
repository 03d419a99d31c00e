// Takes each packet that comes in to the QP, the multicast group or the Ethernet side that it is
// for.
#pragma once

#include "transport/notifications.h"
#include "transport/objects.h"

namespace wick::emu::internal {

class Demultiplexer {
 public:
  Demultiplexer(const Core& core, Vport& vport, Objects& objects, Notifications& notifications)
      : core_(core), vport_(vport), objects_(objects), notifications_(notifications) {
    vport.port().demultiplexer = this;
  }
  Demultiplexer(const Demultiplexer&) = delete;
  ~Demultiplexer() { vport_.port().demultiplexer = nullptr; }

  void Receive(const Packet& packet) {
    vport_.AcceptCommon(packet) ? Deliver(packet) : ReceiveOther(packet);
  }
  // Takes a packet that the embedded switch has found to be for this function.
  void ReceiveOwn(const Packet& packet);
  // Takes a packet that the vport has accepted, or that was looped back.
  void Deliver(const Packet& packet);
  // Call it when a QP changes its state or its context, or is destroyed.
  void ForgetPrediction() { predicted_words_ = kNoPrediction; }

 private:
  static constexpr u64 kNoPrediction = ~u64{0};

  // The P_Key and the QP's number, as the BTH has them.
  static u64 AddressWordsOf(const Packet& packet);
  // Null unless the RC packet is for the same QP as the last one that was let in.
  Qp* Predict(const Packet& packet) const;
  WICK_FLAT void DeliverWriteOnly(const Packet& packet);
  WICK_FLAT void DeliverAck(const Packet& packet);
  template <Service kService, Operation kOperation>
  WICK_FLAT void DeliverOnly(const Packet& packet);
  WICK_APART void ReceiveOther(const Packet& packet);
  void Report(const Packet& packet) const;
  WICK_INLINE void Take(const Packet& packet);
  // False if the packet is this function's to take as any other.
  WICK_COLD bool Divert(const Packet& packet);
  void TakeFromBond(Port& entry, const Packet& packet);
  void DeliverOther(const Packet& packet);
  void DeliverAny(const Packet& packet);
  void DeliverAs(uint8_t opcode, const Packet& packet);
  void DeliverOffloaded(Qp& qp, const Packet& packet);
  bool Admit(Qp& qp, const Packet& packet, const TransportHeaders& headers);
  void DeliverTo(Qp& qp, const Packet& packet, const TransportHeaders& headers);
  void DeliverToGroup(const Packet& packet, const TransportHeaders& headers);

  const Core& core_;
  Vport& vport_;
  Objects& objects_;
  Notifications& notifications_;
  const bool is_ethernet_ = vport_.port().is_ethernet();
  const bool is_reported_ = core_.config.options.transactions != nullptr;
  u64 predicted_words_ = kNoPrediction;
  Qp* predicted_qp_ = nullptr;
};

}  // namespace wick::emu::internal
