// What the processes of a node share of their port: rdma_cm's port numbers, QP 0 and QP 1.
#pragma once

#include <functional>
#include <map>

#include "wick/cm_messages.h"
#include "wick/internal/shared_fabric/directory.h"
#include "wick/internal/shared_fabric/ring.h"

namespace wick::emu::internal {

class PortAgent {
 public:
  // `from` is zero for the agent's own packets.
  using Deliver = std::function<void(MemberId to, MemberId from, const Packet&)>;

  // Puts one of the agent's own packets on the wire.
  using Send = std::function<void(const Packet&)>;

  PortAgent(Directory& directory, Deliver deliver, Send send)
      : directory_(directory), deliver_(std::move(deliver)), send_(std::move(send)) {}

  bool Claim(MemberId member, uint32_t port_id, uint64_t service);
  void Release(MemberId member, uint32_t port_id, uint64_t service);
  // Steers a packet that has come to a node, or answers it if it is for nobody.
  void Carry(MemberId from, uint32_t port_id, const Packet& packet);
  // Frees a member's ports, and ends its connections. It must have left the directory.
  void CleanUpAfter(MemberId member);

 private:
  using Header = wick::internal::cm::Header;

  struct Connection {
    StoredPacket from_peer;  // The peer's request or reply.
    uint32_t local_id;       // Zero until this side has answered a request.
  };

  void NoteSent(MemberId from, const Header& header);
  void NoteReceived(MemberId to, const Header& header, const Packet& packet);
  std::vector<MemberId> Addressees(MemberId from, uint32_t port_id, const Header& header) const;
  void Answer(const Packet& asked, const wick::internal::cm::Mad& mad);

  Directory& directory_;
  Deliver deliver_;
  Send send_;
  std::map<std::pair<uint32_t, uint64_t>, MemberId> ports_;  // By PortId and service.
  // By member, and then by the peer's communication id.
  std::map<MemberId, std::map<uint32_t, Connection>> connections_;
};

}  // namespace wick::emu::internal
