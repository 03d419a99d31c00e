// A program's netlink sockets. They stay the real kernel's, and the shim's answers wait here, each
// behind a token in the socket's queue (see kNetlinkToken).
#pragma once

#include <deque>

#include "wick/internal/contract/contract.h"
#include "wick/internal/core/file.h"
#include "wick/internal/core/kernel.h"
#include "wick/internal/netlink/message.h"

namespace wick::shim::netlink {

// What becomes of the messages of one send.
struct Outcome {
  std::vector<Datagram> answers;
  // False if the shim has only added to dumps, so that the real kernel gets all as it was sent.
  bool has_taken_any = false;
  Datagram for_host;  // Otherwise, these are the messages that it must still get.
};

// It may wait for other processes, so the caller must not hold the kernel's lock.
Outcome AnswerRequests(const Run& run, int fd, bool is_rdma, const Datagram& sent);

class Sockets {
 public:
  explicit Sockets(const UserMemory& user) : user_(user) {}

  Datagram Gather(const msghdr& message) const;
  void Queue(int fd, const std::vector<Datagram>& answers);
  // Sends the state of an adapter's network device to each of the process's sockets that listens
  // for changes of links.
  void AnnounceLink(const Run& run, uint32_t adapter_index);
  // As recvmsg, for a socket whose next message is a token.
  size_t Receive(int fd, msghdr& message, int flags);

 private:
  struct Waiting {
    Inode inode;
    std::deque<Datagram> answers;
    size_t tokens = 0;  // In the socket.
  };

  Waiting& WaitingAt(int fd);
  static void AddTokens(int fd, Waiting& waiting);

  const UserMemory& user_;
  std::map<int, Waiting> waiting_;
};

inline Sockets& SocketsOf(Kernel& kernel) { return kernel.layers.Get<Sockets>(kernel.user); }

}  // namespace wick::shim::netlink
