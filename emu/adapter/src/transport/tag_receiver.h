// What a QP on an XRQ does with the sends that come in, and with its requests on the tag list.
#pragma once

#include "queues/receive_queue.h"
#include "queues/send_queue.h"
#include "wick/emu/packet.h"

namespace wick::emu::internal {

class Engine;
class Qp;

// Completes on the XRQ's own CQ. `front` is the start of the entry: a TagHeader, or a list's state.
void PushTagCqe(Qp& qp, fw::Cqe cqe, fw::TagEvent event, u16 index, Bytes front = {},
                Bytes scattered = {});
// Gives the rule that the WQE breaks, or null.
const char* RunTagListOperation(Qp& qp, const SendWqe& wqe);

class TagReceiver {
 public:
  TagReceiver(Engine& engine, Qp& qp) : engine_(engine), qp_(qp) {}

  // For a message's first packet. If it is false, the message takes an ordinary receive.
  bool Match(const Packet& packet);
  bool is_matched() const { return entry_.has_value(); }
  // Stores a packet of a matched message, which starts `offset` bytes into that. `last` is the
  // message's CQE, if it ends here.
  KeyFault Store(const Packet& packet, u32 offset, const std::optional<fw::Cqe>& last);

  // Of a message that has taken an ordinary receive.
  void OnUnmatchedStart();
  void OnUnmatchedEnd(const fw::Cqe& cqe);

  // Gives up a message that will not end.
  void Abort();

 private:
  TagList& list() const;
  bool is_tagged() const;
  // False if software must carry it out.
  bool StartRendezvous(const Packet& packet);
  void Consume(bool tell);

  Engine& engine_;
  Qp& qp_;
  std::array<u8, fw::kLongestRendezvousRequest> head_{};  // Of the present message.
  fw::TagHeader header_;
  std::optional<TagList::Entry> entry_;
  bool is_counted_ = false;  // An unexpected message has started, and has yet to end.
};

}  // namespace wick::emu::internal
