#include "wick/internal/netlink/sockets.h"

#include <linux/rtnetlink.h>

#include <filesystem>

#include "generic.h"
#include "rdma.h"
#include "route.h"

namespace wick::shim::netlink {
namespace {

constexpr sockaddr_nl kKernelAddress = {AF_NETLINK, 0, 0, 0};
// The tokens that wait in a socket must fit a small receive buffer. A long dump gets more as it is
// read.
constexpr size_t kMostTokens = 16;
constexpr size_t kLongestSend = 16 << 20;

const sockaddr* KernelAddress() { return reinterpret_cast<const sockaddr*>(&kKernelAddress); }

Reply::Socket DescribeSocket(int fd) {
  sockaddr_nl own{};
  const auto read_address = [&] {
    socklen_t size = sizeof(own);
    getsockname(fd, reinterpret_cast<sockaddr*>(&own), &size);
  };
  read_address();
  // Linux gives a socket its port at the first send, or when it is connected.
  if (own.nl_pid == 0 && connect(fd, KernelAddress(), sizeof(kKernelAddress)) == 0) read_address();
  int takes_reasons = 0;
  socklen_t size = sizeof(takes_reasons);
  getsockopt(fd, SOL_NETLINK, NETLINK_EXT_ACK, &takes_reasons, &size);
  return {own.nl_pid, takes_reasons != 0};
}

int ProtocolOf(int fd) {
  int protocol = -1;
  socklen_t size = sizeof(protocol);
  getsockopt(fd, SOL_SOCKET, SO_PROTOCOL, &protocol, &size);
  return protocol;
}

bool ListensForLinks(int fd) {
  sockaddr_nl own{};
  socklen_t address_size = sizeof(own);
  struct stat file {};
  return getsockname(fd, reinterpret_cast<sockaddr*>(&own), &address_size) == 0 &&
         own.nl_family == AF_NETLINK && (own.nl_groups & RTMGRP_LINK) != 0 &&
         ProtocolOf(fd) == NETLINK_ROUTE && fstat(fd, &file) == 0 &&
         (file.st_mode & ALLPERMS) != kRdmaNetlinkMode;
}

std::span<const iovec> PiecesOf(const msghdr& message) {
  return {message.msg_iov, message.msg_iovlen};
}

}  // namespace

Outcome AnswerRequests(const Run& run, int fd, bool is_rdma, const Datagram& sent) {
  const Reply::Socket socket = DescribeSocket(fd);
  const bool is_route = !is_rdma && ProtocolOf(fd) == NETLINK_ROUTE;
  Outcome outcome;
  for (const nlmsghdr* request : SplitMessages(sent)) {
    bool is_taken = (request->nlmsg_flags & NLM_F_REQUEST) && request->nlmsg_type >= NLMSG_MIN_TYPE;
    Reply reply(*request,
                is_route ? IsRouteDump(*request) : (request->nlmsg_flags & NLM_F_DUMP) != 0,
                socket);
    try {
      if (is_taken && is_rdma) AnswerRdma(run, *request, reply);
      if (is_taken && !is_rdma)
        is_taken = (is_route ? AnswerRoute : AnswerGeneric)(run, *request, reply);
      if (is_taken) reply.Finish();
    } catch (Errno& error) {
      error.call = absl::StrFormat("%s request %d",
                                   is_rdma    ? "NETLINK_RDMA"
                                   : is_route ? "rtnetlink"
                                              : "generic netlink",
                                   request->nlmsg_type);
      ReportRefusal(error);
      reply.FinishWith(error);
    }
    std::ranges::move(reply.datagrams, std::back_inserter(outcome.answers));
    outcome.has_taken_any |= is_taken;
    if (is_taken) continue;
    const auto* start = reinterpret_cast<const uint8_t*>(request);
    outcome.for_host.insert(outcome.for_host.end(), start, start + request->nlmsg_len);
    outcome.for_host.resize(MNL_ALIGN(outcome.for_host.size()));
  }
  return outcome;
}

Datagram Sockets::Gather(const msghdr& message) const {
  Datagram bytes;
  for (const iovec& piece : PiecesOf(message)) {
    Require(piece.iov_len <= kLongestSend - bytes.size(), EMSGSIZE);
    bytes.resize(bytes.size() + piece.iov_len);
    user_.Read(AddressOf(piece.iov_base), MutableBytes(bytes).last(piece.iov_len));
  }
  return bytes;
}

// The answers that wait for a socket. Any that an earlier socket of that number left unread are
// dropped.
Sockets::Waiting& Sockets::WaitingAt(int fd) {
  Waiting& waiting = waiting_[fd];
  if (const Inode inode = InodeOf(fd); waiting.inode != inode) waiting = {inode, {}, 0};
  return waiting;
}

void Sockets::AddTokens(int fd, Waiting& waiting) {
  constexpr nlmsghdr kEmpty = {sizeof(nlmsghdr), NLMSG_NOOP, NLM_F_REQUEST | NLM_F_ACK,
                               kNetlinkToken, 0};
  for (; waiting.tokens < std::min(waiting.answers.size(), kMostTokens); ++waiting.tokens) {
    if (sendto(fd, &kEmpty, sizeof(kEmpty), 0, KernelAddress(), sizeof(kKernelAddress)) < 0) {
      Fail(errno);
    }
  }
}

void Sockets::Queue(int fd, const std::vector<Datagram>& answers) {
  Waiting& waiting = WaitingAt(fd);
  waiting.answers.insert(waiting.answers.end(), answers.begin(), answers.end());
  AddTokens(fd, waiting);
}

void Sockets::AnnounceLink(const Run& run, uint32_t adapter_index) {
  std::error_code no_proc;
  for (const auto& entry : std::filesystem::directory_iterator("/proc/thread-self/fd", no_proc)) {
    const int fd = std::stoi(entry.path().filename());
    if (ListensForLinks(fd)) Queue(fd, {DescribeChange(run, adapter_index)});
  }
}

size_t Sockets::Receive(int fd, msghdr& message, int flags) {
  Waiting& waiting = WaitingAt(fd);
  const bool takes = (flags & MSG_PEEK) == 0 || waiting.answers.empty();
  // This also gives the sender's address and the control data that the program has asked for.
  msghdr token = message;
  token.msg_iovlen = 0;
  if (recvmsg(fd, &token, MSG_DONTWAIT | (takes ? 0 : MSG_PEEK)) < 0 && errno != EAGAIN) {
    Fail(errno);
  }
  if (waiting.answers.empty()) Answer(ENOTTY);
  const Datagram answer = waiting.answers.front();
  if (takes) {
    waiting.answers.pop_front();
    --waiting.tokens;
    AddTokens(fd, waiting);
  }
  Bytes left = answer;
  for (const iovec& piece : PiecesOf(message)) {
    const size_t size = std::min(piece.iov_len, left.size());
    user_.Write(AddressOf(piece.iov_base), left.first(size));
    left = left.subspan(size);
  }
  message.msg_namelen = token.msg_namelen;
  message.msg_controllen = token.msg_controllen;
  message.msg_flags = (token.msg_flags & ~MSG_TRUNC) | (left.empty() ? 0 : MSG_TRUNC);
  return flags & MSG_TRUNC ? answer.size() : answer.size() - left.size();
}

}  // namespace wick::shim::netlink
