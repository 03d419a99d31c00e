// What stands behind a descriptor that the stand-in kernel has given a program.
#pragma once

#include <sys/stat.h>

#include <deque>
#include <memory>
#include <vector>

#include "absl/container/inlined_vector.h"
#include "wick/fw/layout.h"
#include "wick/internal/core/errors.h"
#include "wick/private_fd.h"

namespace wick::shim {

using wick::internal::PrivateFd;
using wick::internal::UniqueFd;

// Every copy of a descriptor has the same inode.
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

// A file that is a pair of sockets, of which the program holds one end.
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

// A file of events, which the program reads directly. Each starts with eight bytes of its choice.
class EventFile final : public SocketFile {
 public:
  enum class Kind : uint8_t { kCompletions, kAsync, kDevxEvents, kDevxCookies, kDevxReplies };

  EventFile(Kind kind, UniqueFd& theirs);

  Kind kind() const { return kind_; }
  bool has_backlog() const { return !waiting_.empty(); }
  void Send(uint64_t element, Bytes rest);
  // Takes back an object's events that have not been read, and gives their number. It would cut
  // short the longer events of kDevxEvents and kDevxReplies, so it is not for those.
  uint32_t Retract(uint64_t element);
  // Sends what did not fit before. False if some is still waiting.
  bool Flush();

 private:
  using Event = absl::InlinedVector<uint8_t, 16>;

  int FindTheirs();

  const Kind kind_;
  int theirs_;
  const Inode inode_;
  std::deque<Event> waiting_;
};

}  // namespace wick::shim
