// A forked process that a test talks to.
#pragma once

#include <sys/socket.h>

#include "shim/verbs.h"

namespace verbs {

// One end of a socket pair, for values that can be sent as bytes.
class Line {
 public:
  explicit Line(int fd = -1) : fd_(fd) {}

  template <class T>
  void Tell(const T& value) const {
    Must(send(fd_, &value, sizeof(value), MSG_NOSIGNAL) == sizeof(value) ? 0 : -1, "telling");
  }
  template <class T>
  T Hear() const {
    T value;
    Must(recv(fd_, &value, sizeof(value), 0) == sizeof(value) ? 0 : EPIPE, "hearing");
    return value;
  }
  // Returns once the other end has called it too.
  void Meet() const;
  // Both ends call it, each with a QP of its own.
  void Join(ibv_qp* qp, const Adjust& adjust = {}) const;

 protected:
  int fd_;
};

class Child : public Line {
 public:
  // It exits with 1 if `work` throws, or has a failed expectation.
  explicit Child(const std::function<void(const Line&)>& work);
  Child(const Child&) = delete;
  ~Child();

  // As waitpid gives it.
  int Status();

 private:
  pid_t pid_;
};

}  // namespace verbs
