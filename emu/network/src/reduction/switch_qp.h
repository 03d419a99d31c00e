// An aggregation node's end of an RC connection. It knows only sends of one packet.
#pragma once

#include <deque>

#include "wick/emu/switches.h"
#include "wick/emu/transport_headers.h"
#include "wick/internal/wire/vocabulary.h"

namespace wick::emu::internal {

class SwitchQp {
 public:
  using Message = std::vector<u8>;
  using Sender = std::function<void(const Packet&)>;

  SwitchQp(const Switches::TreeEnd& own, const Switches::TreeEnd& peer, Sender send)
      : own_(own),
        peer_(peer),
        send_(std::move(send)),
        oldest_psn_(own.psn),
        expected_psn_(peer.psn) {}

  void Post(Time now, Message message);
  void OnPacket(Time now, const Packet& packet);
  // Call it at the deadline.
  void Retry(Time now);
  Time deadline() const { return deadline_; }

  std::deque<Message> received;  // Its owner takes them.

 private:
  void OnRequest(const Packet& packet, const TransportHeaders& headers);
  void OnAnswer(Time now, const TransportHeaders& headers);
  void SendRequest(size_t index) const;
  void Answer(u8 syndrome, u32 psn) const;
  void Send(TransportHeaders& headers, Operation operation, u32 psn, Bytes payload) const;

  const Switches::TreeEnd own_, peer_;
  const Sender send_;
  std::deque<Message> unacknowledged_;
  u32 oldest_psn_, expected_psn_, messages_ = 0;
  u32 retries_ = 0;
  bool is_gap_reported_ = false;
  Time deadline_ = kNever;
};

}  // namespace wick::emu::internal
