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
  const std::optional<size_t> size = wick::internal::ReceiveSome(fd(), bytes, descriptors);
  if (!size) Close();
  return size.value_or(0);
}

void Channel::Flush() {
  if (backlog() == 0) return;
  // What nobody is left to read counts as sent.
  sent_ +=
      wick::internal::SendSome(fd(), std::string_view(unsent_).substr(sent_)).value_or(backlog());
  if (sent_ >= backlog()) unsent_.erase(0, std::exchange(sent_, 0));
}

}  // namespace wick::emu::internal
