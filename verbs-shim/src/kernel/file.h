// What stands behind a descriptor that the stand-in kernel has given a program.
#pragma once

#include <sys/stat.h>

#include <deque>
#include <memory>
#include <vector>

#include "kernel/errors.h"
#include "wick/fw/layout.h"
#include "wick/private_fd.h"

namespace wick::shim {

using wick::internal::PrivateFd;
using wick::internal::UniqueFd;

// Every copy of a descriptor has the same.
using Inode = std::pair<dev_t, ino_t>;
inline Inode InodeOf(const struct stat& file) { return {file.st_dev, file.st_ino}; }
Inode InodeOf(int fd);

class File {
 public:
  virtual ~File() = default;

  // Whether the program's last descriptor is gone.
  virtual bool IsReleased() const = 0;
  virtual void Ioctl(int /*fd*/, uint64_t /*argument*/) { Fail(ENOTTY); }
  virtual void Write(int /*fd*/, uint64_t /*bytes*/, size_t /*size*/) { Fail(EINVAL); }
};

// One of which the program holds the other end.
class SocketFile : public File {
 public:
  bool IsReleased() const override;

 protected:
  // Puts the program's end in `theirs`.
  SocketFile(mode_t mode, UniqueFd& theirs);

  // False if the socket is full.
  bool TrySend(Bytes message) const;

  PrivateFd ours_;
};

// A completion channel, or a context's asynchronous events. The program reads it directly.
class EventFile final : public SocketFile {
 public:
  EventFile(bool is_async, UniqueFd& theirs);

  bool is_async() const { return is_async_; }
  bool has_backlog() const { return !waiting_.empty(); }
  // `element` is the program's handle of the object. A completion has no type.
  void Send(uint64_t element, uint32_t type = 0);
  // Takes back an object's events that have not been read, and gives their number.
  uint32_t Retract(uint64_t element);
  // Sends what did not fit before. False if some is still waiting.
  bool Flush();

 private:
  struct Event {
    uint64_t element;
    uint32_t type, reserved;
  };

  int FindTheirs();

  const bool is_async_;
  int theirs_;
  const Inode inode_;
  std::deque<Event> waiting_;
};

}  // namespace wick::shim
