#include "wick/internal/core/kernel.h"

#include <fcntl.h>

#include "wick/internal/core/hca.h"

namespace wick::shim {

Kernel::Kernel(const Run& this_run, std::mutex& lock, void (*on_open)(Hca&))
    : run(this_run), mutex(lock), on_open_(on_open) {}

Hca& Kernel::OpenHca(uint32_t index) {
  Require(index < run.settings->device_count, ENXIO, "the run has no mlx5_%d", index);
  // The adapter of a card that was removed stays, for the objects that the program has on it.
  if (hcas_[index] == nullptr || hcas_[index]->backend().WasRemoved()) {
    Require(opened_ < kMaxAdapters, ENOMEM,
            "a process can open adapters %d times, counting each return of a card", kMaxAdapters);
    hcas_[index] = new Hca(*this, index);
    ++opened_;
    on_open_(*hcas_[index]);
  }
  return *hcas_[index];
}

int Kernel::Install(std::shared_ptr<File> file, UniqueFd theirs) {
  Adopt(std::move(file), InodeOf(theirs.get()));
  return theirs.release();
}

std::shared_ptr<File> Kernel::Find(const Inode& inode) const {
  const auto found = files_.find(inode);
  return found != files_.end() ? found->second : nullptr;
}

std::shared_ptr<EventFile> Kernel::ReplaceInheritedEvents(int fd, EventFile::Kind kind) {
  struct stat inherited {};
  if (fstat(fd, &inherited) != 0 || inherited.st_mode != (S_IFSOCK | kEventsMode)) return nullptr;
  UniqueFd theirs;
  auto file = std::make_shared<EventFile>(kind, theirs);
  fcntl(theirs.get(), F_SETFL, fcntl(fd, F_GETFL));
  if (dup3(theirs.get(), fd, fcntl(fd, F_GETFD) & FD_CLOEXEC ? O_CLOEXEC : 0) < 0) Fail(errno);
  Adopt(file, InodeOf(fd));
  return file;
}

void Kernel::ForgetIfReleased(const Inode& inode) {
  const std::shared_ptr<File> file = Find(inode);
  if (file && file->IsReleased()) files_.erase(inode);
}

void Kernel::ForgetReleased(bool devices_only) {
  std::erase_if(files_, [&](const auto& entry) {
    const bool is_device = dynamic_cast<EventFile*>(entry.second.get()) == nullptr;
    return (is_device || !devices_only) && entry.second->IsReleased();
  });
}

void Kernel::SendEvent(const std::shared_ptr<EventFile>& file, uint64_t element, Bytes rest) {
  file->Send(element, rest);
  NoteBacklog(file);
}

void Kernel::SendAsyncEvent(const std::shared_ptr<EventFile>& file, uint64_t element,
                            uint32_t type) {
  SendEvent(file, element, fw::AsBytes(std::array<uint32_t, 2>{type}));
}

void Kernel::NoteBacklog(const std::shared_ptr<EventFile>& file) {
  if (file->has_backlog() && std::ranges::count(backlogged_, file) == 0)
    backlogged_.push_back(file);
}

bool Kernel::FlushEvents() {
  std::erase_if(backlogged_, [](const auto& file) { return file->Flush(); });
  return backlogged_.empty();
}

}  // namespace wick::shim
