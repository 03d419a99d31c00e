#include "wick/internal/os/waiting.h"

#include <sys/epoll.h>
#include <sys/eventfd.h>

#include "wick/status_macros.h"

namespace wick::internal {

absl::StatusOr<UniqueFd> MakeEventFd() {
  UniqueFd fd(eventfd(0, EFD_CLOEXEC | EFD_NONBLOCK));
  if (!fd.valid()) return absl::ErrnoToStatus(errno, "cannot create an eventfd");
  return fd;
}

absl::StatusOr<UniqueFd> AnyOf(std::initializer_list<int> fds) {
  UniqueFd any(epoll_create1(EPOLL_CLOEXEC));
  if (!any.valid()) return absl::ErrnoToStatus(errno, "cannot create an epoll descriptor");
  for (const int fd : fds) {
    epoll_event event = {.events = EPOLLIN, .data = {}};
    if (epoll_ctl(any.get(), EPOLL_CTL_ADD, fd, &event) != 0) {
      return absl::ErrnoToStatus(errno, "cannot watch a descriptor");
    }
  }
  return any;
}

absl::StatusOr<Waker> Waker::Create(int source) {
  Waker waker;
  WICK_ASSIGN_OR_RETURN(waker.own_, MakeEventFd());
  WICK_ASSIGN_OR_RETURN(waker.any_, AnyOf({waker.own_.get(), source}));
  return waker;
}

void Waker::Signal() const { eventfd_write(own_.get(), 1); }

void Waker::Clear() const {
  eventfd_t count = 0;
  eventfd_read(own_.get(), &count);
}

absl::Time MonotonicNow() {
  timespec now{};
  clock_gettime(CLOCK_MONOTONIC, &now);
  return absl::TimeFromTimespec(now);
}

void WaitFor(std::span<pollfd> wanted, absl::Duration timeout) {
  const timespec limit = absl::ToTimespec(std::max(timeout, absl::ZeroDuration()));
  ppoll(wanted.data(), wanted.size(), &limit, nullptr);
}

void WaitReadable(std::pair<int, int> fds, absl::Duration timeout) {
  pollfd wanted[] = {{fds.first, POLLIN, 0}, {fds.second, POLLIN, 0}};
  WaitFor(wanted, timeout);
}

}  // namespace wick::internal
