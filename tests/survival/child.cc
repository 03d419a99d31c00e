#include "survival/child.h"

#include <gtest/gtest.h>
#include <sys/wait.h>

#include <csignal>
#include <utility>

namespace verbs {

void Line::Meet() const {
  Tell('.');
  Hear<char>();
}

void Line::Join(ibv_qp* qp, const Adjust& adjust) const {
  Tell(Address(qp));
  Connect(qp, Hear<Address>(), adjust);
  Meet();
}

Child::Child(const std::function<void(const Line&)>& work) {
  int ends[2];
  Must(socketpair(AF_UNIX, SOCK_SEQPACKET | SOCK_CLOEXEC, 0, ends), "socketpair");
  pid_ = fork();
  Must(pid_ >= 0 ? 0 : -1, "fork");
  const int side = pid_ == 0 ? 1 : 0;
  fd_ = ends[side];
  close(ends[1 - side]);
  if (pid_ != 0) return;
  try {
    work(*this);
  } catch (const std::exception& error) {
    ADD_FAILURE() << "in a child: " << error.what();
  }
  fflush(stdout);
  _exit(testing::Test::HasFailure() ? 1 : 0);
}

Child::~Child() {
  close(fd_);
  if (pid_ == 0) return;
  kill(pid_, SIGKILL);
  Status();
}

int Child::Status() {
  int status = -1;
  waitpid(std::exchange(pid_, 0), &status, 0);
  return status;
}

}  // namespace verbs
