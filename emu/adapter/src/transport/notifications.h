// Both ends of congestion notification: a marked packet is answered by a CNP, and a CNP or a BECN
// slows the QP that it names.
#pragma once

#include <map>

#include "core/timer.h"
#include "wick/emu/congestion.h"
#include "wick/emu/route.h"
#include "wick/emu/transport_headers.h"
#include "wick/internal/wire/vocabulary.h"

namespace wick::emu::internal {

class Engine;
class Qp;

class Notifications {
 public:
  explicit Notifications(Engine& engine);

  // Looks at the congestion bits of a packet that has come in.
  void OnPacket(const Packet& packet);
  void OnNotification(u32 qpn);

  DcqcnSettings dcqcn;

 private:
  // A sender's address, by its LID and its GID, and its QP.
  using Sender = std::tuple<u16, Gid, u32>;
  struct Owed {
    Route route;
    Bth bth;
  };

  void OnMarked(const Packet& packet);
  bool IsTimeToNotify(const Sender& sender);
  Route RouteBack(const Packet& packet) const;
  void SendOwed();
  std::unique_ptr<RateControl> MakeControl(const Qp& qp) const;

  Engine& engine_;
  std::map<Sender, Time> notified_at_;
  size_t prune_at_size_ = 0;
  // They wait for the timer, since the marked packet's sender may still be in the middle of it.
  std::vector<Owed> owed_;
  Timer timer_;
};

}  // namespace wick::emu::internal
