// The state of the stand-in kernel in one process. A forked child starts with a new one.
#pragma once

#include <map>
#include <mutex>

#include "wick/internal/contract/contract.h"
#include "wick/internal/core/file.h"
#include "wick/internal/core/layer_states.h"
#include "wick/internal/core/user_memory.h"

namespace wick::shim {

class Hca;

// It is never destroyed: the program's threads may use it until the process is gone. `mutex`
// guards it and all that it leads to, but for the data path's hooks.
class Kernel {
 public:
  // `on_open` is given each adapter once it has been opened.
  Kernel(const Run& this_run, std::mutex& lock, void (*on_open)(Hca&));

  // Opens the adapter the first time, and again when its card has come back.
  Hca& OpenHca(uint32_t index);
  // Null if it has not been opened.
  Hca* FindHca(uint32_t index) const { return hcas_[index]; }

  // Gives the program's descriptor.
  int Install(std::shared_ptr<File> file, UniqueFd theirs);
  void Adopt(std::shared_ptr<File> file, const Inode& inode) { files_[inode] = std::move(file); }
  // Null for any other file.
  std::shared_ptr<File> Find(const Inode& inode) const;
  template <class T>
  std::shared_ptr<T> FindAs(int fd) const {
    return std::dynamic_pointer_cast<T>(Find(InodeOf(fd)));
  }
  // Only the process that made a file of events can send to it. So this process's copy of the
  // descriptor becomes a file of its own. Null if it is no such descriptor.
  std::shared_ptr<EventFile> ReplaceInheritedEvents(int fd, EventFile::Kind kind);
  void ForgetIfReleased(const Inode& inode);
  // Forgets the files whose last descriptor went some other way than by close.
  void ForgetReleased(bool devices_only);

  void SendEvent(const std::shared_ptr<EventFile>& file, uint64_t element, Bytes rest = {});
  void SendAsyncEvent(const std::shared_ptr<EventFile>& file, uint64_t element, uint32_t type);
  // Sends events that found their file full. False if some still wait.
  bool FlushEvents();
  void NoteBacklog(const std::shared_ptr<EventFile>& file);

  const Run& run;
  std::mutex& mutex;
  const UserMemory user;
  LayerStates layers;

 private:
  void (*const on_open_)(Hca&);
  std::array<Hca*, kMaxAdapters> hcas_{};
  uint32_t opened_ = 0;
  std::map<Inode, std::shared_ptr<File>> files_;
  std::vector<std::shared_ptr<EventFile>> backlogged_;
};

}  // namespace wick::shim
