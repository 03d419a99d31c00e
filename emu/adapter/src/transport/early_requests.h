// The requests that have overtaken an earlier one, on a QP that allows that. A write's bytes are
// stored at once, and the rest waits here. The peer is asked to go back only if the gap stays open.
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
    StoredPacket packet;  // Without its payload, if that has been placed.
    u32 placed_bytes;
  };
  // Where a write's first packet says that it goes.
  struct Write {
    u32 first_psn;
    u64 address;
    u32 rkey, length;
  };

  // False if the packet's payload must wait for its turn.
  bool Place(const Packet& packet, const TransportHeaders& headers);
  void NoteWrite(const TransportHeaders& headers);
  void Execute(const Request& request);
  void OnTimer();

  Engine& engine_;
  Qp& qp_;
  std::map<u32, Request> by_psn_;
  std::vector<Write> writes_;  // Those that have begun, and not yet ended.
  Timer timer_;
};

}  // namespace wick::emu::internal
