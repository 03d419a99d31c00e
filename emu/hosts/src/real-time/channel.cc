#include "real-time/channel.h"

#include <sys/socket.h>

#include "wick/internal/os/sockets.h"
#include "wick/status_macros.h"

namespace wick::emu::internal {

absl::StatusOr<Channel> Channel::Create() {
  WICK_ASSIGN_OR_RETURN(auto ends, wick::internal::MakeSocketPair(SOCK_STREAM));
  return Channel(std::move(ends.first), std::move(ends.second));
}

void Channel::Send(std::string_view bytes) {
  if (!open()) return;
  const bool was_stuck = backlog() > 0;
  unsent_ += bytes;
  if (!was_stuck) Flush();
}

pollfd Channel::Interest() const {
  return {fd(), static_cast<int16_t>(backlog() > 0 ? POLLIN | POLLOUT : POLLIN), 0};
}

void Channel::Exchange() {
  Flush();
  char buffer[1 << 16];
  const ssize_t size = recv(fd(), buffer, sizeof(buffer), MSG_DONTWAIT);
  if (size > 0) {
    received_.append(buffer, size);
  } else if (size == 0 || (errno != EAGAIN && errno != EINTR)) {
    Close();
  }
}

size_t Channel::Receive(MutableBytes bytes, std::vector<wick::internal::UniqueFd>& descriptors) {
  alignas(cmsghdr) char control[CMSG_SPACE(kMaxDescriptors * sizeof(int))];
  iovec piece = {bytes.data(), bytes.size()};
  msghdr message{};
  message.msg_iov = &piece;
  message.msg_iovlen = 1;
  message.msg_control = control;
  message.msg_controllen = sizeof(control);
  const ssize_t size = recvmsg(fd(), &message, MSG_DONTWAIT | MSG_CMSG_CLOEXEC);
  if (size <= 0) {
    if (size == 0 || (errno != EAGAIN && errno != EINTR)) Close();
    return 0;
  }
  for (cmsghdr* part = CMSG_FIRSTHDR(&message); part; part = CMSG_NXTHDR(&message, part)) {
    if (part->cmsg_type != SCM_RIGHTS) continue;
    for (size_t at = 0; CMSG_LEN(at) < part->cmsg_len; at += sizeof(int)) {
      descriptors.emplace_back(fw::Load<int>(CMSG_DATA(part) + at));
    }
  }
  return size;
}

void Channel::Flush() {
  if (backlog() == 0) return;
  const ssize_t size = send(fd(), &unsent_[sent_], backlog(), MSG_DONTWAIT | MSG_NOSIGNAL);
  if (size > 0) sent_ += size;
  // Nobody is left to read the backlog.
  if (size < 0 && errno != EAGAIN && errno != EINTR) sent_ = unsent_.size();
  if (sent_ >= backlog()) unsent_.erase(0, std::exchange(sent_, 0));
}

}  // namespace wick::emu::internal
