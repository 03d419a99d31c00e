// Takes each packet that comes in to the QP, the multicast group or the Ethernet side that it is
// for.
#pragma once

#include "transport/objects.h"

namespace wick::emu::internal {

class Demultiplexer {
 public:
  Demultiplexer(const Core& core, Vport& vport, Objects& objects)
      : core_(core), vport_(vport), objects_(objects) {}

  void Receive(const Packet& packet) {
    vport_.AcceptLocal(packet) ? Deliver(packet) : ReceiveOther(packet);
  }
  // Takes a packet that the vport has accepted, or that was looped back.
  void Deliver(const Packet& packet);

 private:
  template <Service kService, Operation kOperation>
  WICK_FLAT void DeliverOnly(const Packet& packet);
  WICK_APART void ReceiveOther(const Packet& packet);
  void DeliverOther(const Packet& packet);
  void DeliverAny(const Packet& packet);
  void DeliverAs(uint8_t opcode, const Packet& packet);
  void DeliverTo(Qp& qp, const Packet& packet, const TransportHeaders& headers);
  void DeliverToGroup(const Packet& packet, const TransportHeaders& headers);

  const Core& core_;
  Vport& vport_;
  Objects& objects_;
};

}  // namespace wick::emu::internal
