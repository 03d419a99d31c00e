// The server's end of the socket to one client: it takes that client's requests, and asks it for
// DMA.
#pragma once

#include <poll.h>

#include <deque>

#include "vfio-user/protocol.h"
#include "wick/fw/layout.h"

namespace wick::emu::internal::vfio_user {

class ClientLink {
 public:
  // A wait for the client also ends when `stop_fd` is readable, as if the client had left.
  ClientLink(wick::internal::UniqueFd socket, absl::Duration patience, int stop_fd);

  bool open() const { return connection_.has_value() && connection_->open(); }
  // Why the link was closed, unless the client simply left.
  const absl::Status& failure() const { return failure_; }
  pollfd Interest() const;

  // Never waits. It closes the link if the stream makes no sense, or has stood still for too long.
  std::optional<Message> NextRequest(bool is_ready);
  void Reply(const Header& request, const absl::StatusOr<std::string>& outcome);

  bool has_negotiated() const { return capabilities_.has_value(); }
  void SetNegotiated(const Capabilities& clients) { capabilities_ = clients; }

  // Read and WriteAll wait for the client, and put its requests aside meanwhile. If the client
  // refuses, they fail but the link stays open.
  absl::Status Read(uint64_t address, MutableBytes bytes);
  struct Write {
    uint64_t address;
    Bytes bytes;
  };
  // The writes land in the order given.
  absl::Status WriteAll(std::span<const Write> writes);

 private:
  std::optional<Message> Receive();
  absl::StatusOr<Message> AwaitReply(const Header& request);
  void PutAside(Message request);
  void CloseIfStalled();
  absl::Status Close(const absl::Status& cause);

  std::optional<Connection> connection_;
  const absl::Duration patience_;
  const int stop_fd_;
  absl::Status failure_;
  std::optional<Capabilities> capabilities_;
  absl::Time last_progress_;
  std::deque<Message> put_aside_;
  size_t bytes_put_aside_ = 0;
};

}  // namespace wick::emu::internal::vfio_user
