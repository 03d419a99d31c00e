#include "selftest/rendezvous.h"

#include <fcntl.h>
#include <netdb.h>
#include <sys/socket.h>

#include <memory>

#include "absl/cleanup/cleanup.h"
#include "absl/status/statusor.h"
#include "absl/strings/numbers.h"
#include "absl/strings/str_format.h"
#include "absl/time/clock.h"
#include "wick/status_macros.h"
#include "wick/unique_fd.h"

namespace wick::tool {
namespace {

using internal::UniqueFd;

constexpr absl::Duration kPatience = absl::Minutes(2);

// Tries until `attempt` stops saying that the peer is unavailable.
template <class Attempt>
absl::Status KeepTrying(Attempt attempt) {
  for (const absl::Time deadline = absl::Now() + kPatience;;
       absl::SleepFor(absl::Milliseconds(50))) {
    absl::Status status = attempt();
    if (!absl::IsUnavailable(status) || absl::Now() >= deadline) return status;
  }
}

absl::Status NoPeer(const std::string& place) {
  return absl::UnavailableError(
      absl::StrFormat("no peer came to %s within %s", place, absl::FormatDuration(kPatience)));
}

absl::Status NotAPeer(const std::string& place) {
  return absl::InvalidArgumentError(place + " did not give a self-test's addresses");
}

// The file appears whole, and never replaces another.
absl::Status Publish(const std::string& path, Bytes bytes) {
  const std::string draft = absl::StrFormat("%s.%d", path, getpid());
  const UniqueFd file(open(draft.c_str(), O_WRONLY | O_CREAT | O_EXCL | O_CLOEXEC, 0644));
  if (!file.valid()) return absl::ErrnoToStatus(errno, "cannot create " + path);
  const absl::Cleanup remove_draft = [&] { unlink(draft.c_str()); };
  // Without the sync, a network file system may show the peer the name before the bytes.
  if (write(file.get(), bytes.data(), bytes.size()) != std::ssize(bytes) ||
      fsync(file.get()) != 0 || link(draft.c_str(), path.c_str()) != 0) {
    return absl::ErrnoToStatus(errno, "cannot create " + path);
  }
  return absl::OkStatus();
}

absl::Status Collect(const std::string& path, MutableBytes bytes) {
  return KeepTrying([&] {
    const UniqueFd file(open(path.c_str(), O_RDONLY | O_CLOEXEC));
    if (!file.valid()) {
      return errno == ENOENT ? NoPeer(path) : absl::ErrnoToStatus(errno, "cannot read " + path);
    }
    char more = 0;
    const bool whole = read(file.get(), bytes.data(), bytes.size()) == std::ssize(bytes) &&
                       read(file.get(), &more, 1) == 0;
    return whole ? absl::OkStatus() : NotAPeer(path);
  });
}

// The listener writes PATH, the other side answers in PATH.reply, and the listener removes both.
absl::Status SwapByFile(const std::string& path, bool listens, Bytes mine, MutableBytes theirs) {
  const std::string reply = path + ".reply";
  if (!listens) {
    WICK_RETURN_IF_ERROR(Collect(path, theirs));
    return Publish(reply, mine);
  }
  if (access(reply.c_str(), F_OK) == 0)
    return absl::AlreadyExistsError(reply + " exists; remove it");
  WICK_RETURN_IF_ERROR(Publish(path, mine));
  absl::Status status = Collect(reply, theirs);
  unlink(path.c_str());
  if (status.ok()) unlink(reply.c_str());
  return status;
}

UniqueFd OpenSocket(const addrinfo& address) {
  UniqueFd fd(socket(address.ai_family, SOCK_STREAM | SOCK_CLOEXEC, 0));
  const timeval limit = absl::ToTimeval(kPatience);
  const int on = 1;
  setsockopt(fd.get(), SOL_SOCKET, SO_RCVTIMEO, &limit, sizeof(limit));
  setsockopt(fd.get(), SOL_SOCKET, SO_SNDTIMEO, &limit, sizeof(limit));
  setsockopt(fd.get(), SOL_SOCKET, SO_REUSEADDR, &on, sizeof(on));
  return fd;
}

absl::StatusOr<UniqueFd> Accept(const addrinfo& address, const std::string& place) {
  const UniqueFd listener = OpenSocket(address);
  if (bind(listener.get(), address.ai_addr, address.ai_addrlen) != 0 ||
      listen(listener.get(), 1) != 0) {
    return absl::ErrnoToStatus(errno, "cannot listen at " + place);
  }
  UniqueFd peer(accept4(listener.get(), nullptr, nullptr, SOCK_CLOEXEC));
  if (!peer.valid()) return NoPeer(place);
  return peer;
}

absl::StatusOr<UniqueFd> Dial(const addrinfo& addresses, const std::string& place) {
  UniqueFd peer;
  WICK_RETURN_IF_ERROR(KeepTrying([&] {
    for (const addrinfo* each = &addresses; each != nullptr; each = each->ai_next) {
      peer = OpenSocket(*each);
      if (connect(peer.get(), each->ai_addr, each->ai_addrlen) == 0) return absl::OkStatus();
    }
    return absl::ErrnoToStatus(errno, "cannot connect to " + place);
  }));
  return peer;
}

}  // namespace

absl::Status Swap(const std::string& place, bool listens, Bytes mine, MutableBytes theirs) {
  const size_t colon = place.rfind(':');
  const std::string port = place.substr(colon + 1);
  uint32_t number = 0;
  if (place.find('/') != std::string::npos || !absl::SimpleAtoi(port, &number)) {
    return SwapByFile(place, listens, mine, theirs);
  }
  if (number == 0 || number > 0xffff)
    return absl::InvalidArgumentError(port + " is not a TCP port");
  std::string host = colon == std::string::npos ? "" : place.substr(0, colon);
  if (host.starts_with('[') && host.ends_with(']')) host = host.substr(1, host.size() - 2);

  addrinfo hints{};
  hints.ai_socktype = SOCK_STREAM;
  hints.ai_flags = listens ? AI_PASSIVE : 0;
  addrinfo* found = nullptr;
  if (const int error =
          getaddrinfo(host.empty() ? nullptr : host.c_str(), port.c_str(), &hints, &found)) {
    return absl::NotFoundError(absl::StrFormat("cannot find %s: %s", place, gai_strerror(error)));
  }
  const absl::Cleanup free_addresses = [&] { freeaddrinfo(found); };
  WICK_ASSIGN_OR_RETURN(const UniqueFd peer, listens ? Accept(*found, place) : Dial(*found, place));
  const bool swapped =
      send(peer.get(), mine.data(), mine.size(), MSG_NOSIGNAL) == std::ssize(mine) &&
      recv(peer.get(), theirs.data(), theirs.size(), MSG_WAITALL) == std::ssize(theirs);
  return swapped ? absl::OkStatus() : NotAPeer(place);
}

}  // namespace wick::tool
