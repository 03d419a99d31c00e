// What a card does with a packet before any function sees it: waking, bit errors, the bond and the
// embedded switch.
#include "card/embedded_switch.h"
#include "transport/demultiplexer.h"

namespace wick::emu::internal {

// The fabric's switch knows nothing of bonds, and sends a packet to the port that has its address.
// So the card stands in for the switch's own aggregation, and takes it in by a port that works.
bool Demultiplexer::Divert(const Packet& packet) {
  if (vport_.is_asleep()) {
    vport_.on_wake();
    Receive(packet);
    return true;
  }
  const Card& card = core_.card();
  const Bond& bond = card.bond();
  const bool comes_once = bond.is_active && (!IsMulticast(packet) || bond.has_one_function);
  Port& entry = comes_once ? card.EntryFor(core_.config.port) : vport_.port();
  if (entry.state() == fw::PortState::kDown || !entry.Passes(packet)) return true;
  if (!bond.is_active) {
    return entry.embedded_switch != nullptr && entry.embedded_switch->Receive(packet);
  }
  card.port(0).demultiplexer->TakeFromBond(entry, packet);
  return true;
}

void Demultiplexer::TakeFromBond(Port& entry, const Packet& packet) {
  if (is_reported_) Report(packet);
  if (!IsPlain(packet)) {
    const bool is_second_copy = IsMulticast(packet) && &entry != &core_.card().EntryFor(0);
    if (is_second_copy || !entry.vport->AcceptFor(vport_, packet)) return;
    notifications_.OnPacket(packet);
    Deliver(packet);
  } else if (&entry == &vport_.port()) {
    objects_.frames->Receive(FrameOf(packet));
  } else if (!objects_.frames->ReceiveFromSecondPort(FrameOf(packet))) {
    entry.demultiplexer->objects_.frames->Receive(FrameOf(packet));
  }
}

}  // namespace wick::emu::internal
