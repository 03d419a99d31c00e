// The requests that have overtaken an earlier one, on a QP that allows that. They wait here, and
// the peer is asked to go back only if the gap stays open.
#pragma once

#include <map>

#include "core/timer.h"
#include "wick/emu/transport_headers.h"
#include "wick/internal/wire/record.h"
#include "wick/internal/wire/vocabulary.h"

namespace wick::emu::internal {

class Engine;
class Qp;

class EarlyRequests {
 public:
  EarlyRequests(Engine& engine, Qp& qp);

  void OnRequest(const Packet& packet, const TransportHeaders& headers);

 private:
  struct Request {
    StoredPacket packet;
    bool is_placed;
  };

  // Stores a write of one packet at once, as silicon would. False if it must wait for its turn.
  bool Place(const Packet& packet, const TransportHeaders& headers);
  void Execute(const Request& request);
  void OnTimer();

  Engine& engine_;
  Qp& qp_;
  std::map<u32, Request> by_psn_;
  Timer timer_;
};

}  // namespace wick::emu::internal
