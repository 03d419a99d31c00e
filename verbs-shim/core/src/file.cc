#include "wick/internal/core/file.h"

#include <linux/sockios.h>
#include <poll.h>
#include <rdma/ib_user_verbs.h>
#include <sys/ioctl.h>
#include <sys/socket.h>

#include <filesystem>

#include "wick/internal/contract/contract.h"
#include "wick/internal/os/sockets.h"

namespace wick::shim {

Inode InodeOf(int fd) {
  struct stat file {};
  fstat(fd, &file);
  return InodeOf(file);
}

SocketFile::SocketFile(mode_t mode, UniqueFd& theirs) {
  auto ends = internal::MakeSocketPair(SOCK_SEQPACKET);
  if (!ends.ok()) Fail(errno);
  theirs = std::move(ends->first);
  ours_ = std::move(ends->second);
  if (fchmod(theirs.get(), mode) != 0) Fail(errno);
}

bool SocketFile::IsReleased() const {
  pollfd polled = {ours_.get(), 0, 0};
  return poll(&polled, 1, 0) == 1;
}

bool SocketFile::TrySend(Bytes message) const {
  return send(ours_.get(), message.data(), message.size(), MSG_DONTWAIT | MSG_NOSIGNAL) >= 0 ||
         errno != EAGAIN;
}

EventFile::EventFile(Kind kind, UniqueFd& theirs)
    : SocketFile(kEventsMode, theirs),
      kind_(kind),
      theirs_(theirs.get()),
      inode_(InodeOf(theirs_)) {}

void EventFile::Send(uint64_t element, Bytes rest) {
  Event& event = waiting_.emplace_back(sizeof(element));
  fw::Store(event.data(), element);
  event.insert(event.end(), rest.begin(), rest.end());
  Flush();
}

bool EventFile::Flush() {
  while (!waiting_.empty() && TrySend(waiting_.front())) waiting_.pop_front();
  return waiting_.empty();
}

// The program may have moved its descriptor.
int EventFile::FindTheirs() {
  if (InodeOf(theirs_) == inode_) return theirs_;
  std::error_code error;
  for (const auto& entry : std::filesystem::directory_iterator("/proc/thread-self/fd", error)) {
    theirs_ = std::stoi(entry.path().filename());
    if (InodeOf(theirs_) == inode_) return theirs_;
  }
  return -1;
}

uint32_t EventFile::Retract(uint64_t element) {
  if (int unread = 0; ioctl(ours_.get(), SIOCOUTQ, &unread) == 0 && unread != 0) {
    const int theirs = FindTheirs();
    auto next = waiting_.begin();
    uint8_t bytes[sizeof(ib_uverbs_async_event_desc)];
    for (ssize_t size = 0; (size = recv(theirs, bytes, sizeof(bytes), MSG_DONTWAIT)) > 0;) {
      next = waiting_.emplace(next, bytes, bytes + size) + 1;
    }
  }
  const size_t count = std::erase_if(
      waiting_, [&](const Event& event) { return fw::Load<uint64_t>(event.data()) == element; });
  Flush();
  return count;
}

}  // namespace wick::shim
