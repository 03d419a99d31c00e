#include "wick/internal/shared_fabric/messages.h"

#include <sys/socket.h>
#include <sys/un.h>

#include "absl/strings/str_format.h"
#include "wick/status_macros.h"

namespace wick::emu::internal {
namespace {

constexpr size_t kMaxFds = 4, kMaxMessageBytes = 16 << 10;
constexpr timeval kServicePatience = {30, 0};

struct Envelope {
  uint32_t version = kFabricVersion;
  message::Kind kind{};
};

struct Parts {
  Parts(const std::vector<uint8_t>& bytes, size_t fds)
      : pieces{{&envelope, sizeof(envelope)}, {const_cast<uint8_t*>(bytes.data()), bytes.size()}} {
    header.msg_iov = pieces;
    header.msg_iovlen = std::size(pieces);
    header.msg_control = control;
    header.msg_controllen = fds == 0 ? 0 : CMSG_SPACE(fds * sizeof(int));
  }

  Envelope envelope;
  iovec pieces[2];
  alignas(cmsghdr) uint8_t control[CMSG_SPACE(kMaxFds * sizeof(int))]{};
  msghdr header{};
};

absl::Status SocketError(int error) {
  if (error == EAGAIN) return absl::DeadlineExceededError("the fabric's service does not answer");
  if (error == EPIPE || error == ECONNRESET) {
    return absl::UnavailableError("the fabric's service has gone");
  }
  return absl::ErrnoToStatus(error, "cannot talk to the fabric's service");
}

// Gives a socket, and what `use` made of it and the service's address.
template <class Use>
absl::StatusOr<UniqueFd> OpenSocket(const std::string& folder, Use use) {
  sockaddr_un address = {.sun_family = AF_UNIX, .sun_path = {}};
  const std::string path = folder + "/socket";
  if (path.size() >= sizeof(address.sun_path)) {
    return absl::InvalidArgumentError(path + " is too long a path for a socket");
  }
  path.copy(address.sun_path, path.size());
  UniqueFd socket(::socket(AF_UNIX, SOCK_SEQPACKET | SOCK_CLOEXEC, 0));
  if (socket.valid() && use(socket.get(), reinterpret_cast<sockaddr*>(&address), sizeof(address))) {
    return socket;
  }
  if (errno == ENOENT || errno == ECONNREFUSED) {
    return absl::NotFoundError("the fabric is not up");
  }
  if (errno == EACCES) return absl::PermissionDeniedError("the fabric belongs to another user");
  return absl::ErrnoToStatus(errno, "cannot open " + path);
}

}  // namespace

absl::Status Message::ExpectFds(size_t count) const {
  if (fds.size() >= count) return absl::OkStatus();
  return absl::ResourceExhaustedError("too many files are open; see 'ulimit -n'");
}

absl::Status SendMessage(int socket, const Message& message, int flags) {
  Parts parts(message.bytes, message.fds.size());
  parts.envelope.kind = message.kind;
  if (cmsghdr* control = CMSG_FIRSTHDR(&parts.header)) {
    control->cmsg_level = SOL_SOCKET;
    control->cmsg_type = SCM_RIGHTS;
    control->cmsg_len = CMSG_LEN(message.fds.size() * sizeof(int));
    for (size_t i = 0; i < message.fds.size(); ++i) {
      fw::Store(CMSG_DATA(control) + i * sizeof(int), message.fds[i].get());
    }
  }
  if (TEMP_FAILURE_RETRY(sendmsg(socket, &parts.header, flags | MSG_NOSIGNAL)) >= 0) {
    return absl::OkStatus();
  }
  return SocketError(errno);
}

absl::StatusOr<Message> ReceiveMessage(int socket, int flags) {
  Message message{.bytes = std::vector<uint8_t>(kMaxMessageBytes)};
  Parts parts(message.bytes, kMaxFds);
  ssize_t size = 0;
  // A peer that dies with messages unread causes one ECONNRESET, ahead of what it had sent.
  do {
    size = recvmsg(socket, &parts.header, flags | MSG_CMSG_CLOEXEC);
  } while (size < 0 && (errno == EINTR || errno == ECONNRESET));
  if (size <= 0) return SocketError(size == 0 ? EPIPE : errno);
  if (const cmsghdr* control = CMSG_FIRSTHDR(&parts.header)) {
    for (size_t at = 0; CMSG_LEN(at) < control->cmsg_len; at += sizeof(int)) {
      message.fds.emplace_back(fw::Load<int>(CMSG_DATA(control) + at));
    }
  }
  if (static_cast<size_t>(size) < sizeof(Envelope) || parts.envelope.version != kFabricVersion) {
    return absl::FailedPreconditionError(absl::StrFormat(
        "the fabric is of another version of Wick (its protocol is %d, and this one's %d); end its "
        "users, or choose another name",
        parts.envelope.version, kFabricVersion));
  }
  message.kind = parts.envelope.kind;
  message.has_lost_fds = (parts.header.msg_flags & MSG_CTRUNC) != 0;
  message.bytes.resize(size - sizeof(Envelope));
  message.bytes.shrink_to_fit();
  return message;
}

void SkipMessage(int socket) {
  while (recv(socket, nullptr, 0, MSG_DONTWAIT) < 0 && (errno == EINTR || errno == ECONNRESET)) {
  }
}

bool IsSameUser(int socket, uint32_t& pid) {
  ucred peer{};
  socklen_t size = sizeof(peer);
  const bool known = getsockopt(socket, SOL_SOCKET, SO_PEERCRED, &peer, &size) == 0;
  pid = peer.pid;
  return known && peer.uid == geteuid();
}

absl::StatusOr<ServiceClient> ServiceClient::Connect(const std::string& folder) {
  WICK_ASSIGN_OR_RETURN(UniqueFd socket, OpenSocket(folder, [](int fd, auto* to, size_t size) {
                          return TEMP_FAILURE_RETRY(connect(fd, to, size)) == 0;
                        }));
  if (uint32_t pid = 0; !IsSameUser(socket.get(), pid)) {
    return absl::PermissionDeniedError("the fabric belongs to another user");
  }
  setsockopt(socket.get(), SOL_SOCKET, SO_RCVTIMEO, &kServicePatience, sizeof(kServicePatience));
  return ServiceClient(std::move(socket));
}

absl::StatusOr<UniqueFd> ServiceClient::Listen(const std::string& folder) {
  return OpenSocket(folder, [](int fd, auto* at, size_t size) {
    return bind(fd, at, size) == 0 && listen(fd, SOMAXCONN) == 0;
  });
}

absl::StatusOr<Message> ServiceClient::Exchange(const Message& request) const {
  WICK_RETURN_IF_ERROR(SendMessage(fd(), request));
  absl::StatusOr<Message> reply = ReceiveMessage(fd());
  // A late reply would otherwise be taken for the next one.
  if (absl::IsDeadlineExceeded(reply.status())) shutdown(fd(), SHUT_RDWR);
  if (!reply.ok() || reply->kind != message::Kind::kRefusal) return reply;
  return absl::Status(reply->Body<absl::StatusCode>(), TextOf(reply->Tail<absl::StatusCode>()));
}

}  // namespace wick::emu::internal
