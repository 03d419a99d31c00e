// Cuts a vfio-user stream into messages, and sends others, for either side. It never waits.
#pragma once

#include <poll.h>

#include <deque>
#include <optional>
#include <vector>

#include "wick/internal/os/vfio_user.h"
#include "wick/private_fd.h"

namespace wick::internal::vfio_user {

struct Message {
  bool is_reply() const { return (header.flags & Header::kTypeMask) == Header::kReply; }
  // The error that a reply's errno stands for. OK for a reply without one.
  absl::Status Refusal() const;

  // The struct that the payload starts with.
  template <class T>
  absl::StatusOr<T> FixedPart() const {
    if (payload.size() < sizeof(T)) return TooShortFor(sizeof(T));
    T part;
    std::memcpy(&part, payload.data(), sizeof(T));
    return part;
  }
  // What follows the fixed part, which must be there.
  template <class T>
  std::span<const uint8_t> DataAfter() const {
    return std::span(payload).subspan(sizeof(T));
  }
  absl::Status TooShortFor(size_t bytes) const;

  Header header{};
  std::vector<uint8_t> payload;
  std::vector<UniqueFd> descriptors;
};

class Connection {
 public:
  explicit Connection(UniqueFd socket) : socket_(std::move(socket)) {}

  int fd() const { return socket_.get(); }
  pollfd Interest() const {
    return {fd(), static_cast<int16_t>(backlog_ > 0 ? POLLIN | POLLOUT : POLLIN), 0};
  }
  // False once the peer has hung up, and all that it sent has been read.
  bool open() const { return socket_.valid(); }
  bool is_amid_message() const { return header_filled_ != 0; }
  // The bytes that Flush has yet to send.
  size_t backlog() const { return backlog_; }

  // Gives a message once the whole of it has come. An error says what the peer did, as in
  // "sent...". The next message cannot be found after one, so the connection is of no further use.
  absl::StatusOr<std::optional<Message>> Next();

  // Request and Reply queue a message for Flush. A descriptor must stay open until it has been
  // sent.
  Header Request(Command command, std::string_view payload, uint32_t flags = 0,
                 int descriptor = -1);
  // A payload, or the errno that matches an error, unless the request wants no reply.
  void Reply(const Header& request, const absl::StatusOr<std::string>& outcome);
  // Sends what the socket has room for.
  void Flush();

 private:
  // Messages that go in one call. A descriptor belongs to the first of them.
  struct Batch {
    std::string bytes;
    int descriptor;
    size_t sent = 0;
  };

  // True once `part` is full.
  bool Fill(std::span<uint8_t> part, size_t& filled);
  void Queue(Header header, std::string_view payload, int descriptor);

  PrivateFd socket_;
  Message partial_;
  size_t header_filled_ = 0, payload_filled_ = 0;
  std::deque<Batch> unsent_;
  size_t backlog_ = 0;
  uint16_t last_id_ = 0;
};

}  // namespace wick::internal::vfio_user
