// Cuts a vfio-user client's stream into requests, and sends the replies. It never waits.
#pragma once

#include <optional>
#include <vector>

#include "real-time/channel.h"
#include "vfio-user/protocol.h"

namespace wick::emu::internal::vfio_user {

struct Request {
  Header header{};
  std::vector<uint8_t> payload;
  std::vector<wick::internal::UniqueFd> descriptors;
};

class Connection {
 public:
  explicit Connection(wick::internal::UniqueFd socket) : channel_(std::move(socket)) {}

  bool open() const { return channel_.open(); }
  pollfd Interest() const;

  // Call it when the socket is ready. Gives a request once the whole of it has come. After an error
  // the next message cannot be found, so the connection is of no further use.
  absl::StatusOr<std::optional<Request>> Next();
  // Sends a payload, or the errno that matches an error, unless the request wants no reply.
  void Reply(const Header& request, const absl::StatusOr<std::string>& outcome);

 private:
  // True once `part` is full.
  bool Fill(MutableBytes part, size_t& filled);

  Channel channel_;
  Request partial_;
  size_t header_filled_ = 0, payload_filled_ = 0;
};

}  // namespace wick::emu::internal::vfio_user
