#include "kernel/kernel.h"

#include "cm/manager.h"
#include "kernel/hca.h"

namespace wick::shim {

Kernel::Kernel(const Run& this_run, std::mutex& lock) : run(this_run), mutex(lock), pid(getpid()) {}

Hca& Kernel::OpenHca(uint32_t index) {
  Require(index < run.settings->adapter_count, ENXIO, "the run has no mlx5_%d", index);
  if (hcas_[index] == nullptr) {
    hcas_[index] = new Hca(*this, index);
    hcas_[index]->StartHelper();
  }
  return *hcas_[index];
}

cm::Manager& Kernel::connections() {
  if (connections_ == nullptr) connections_ = new cm::Manager(*this);
  return *connections_;
}

int Kernel::Install(std::shared_ptr<File> file, UniqueFd theirs) {
  files_[InodeOf(theirs.get())] = std::move(file);
  return theirs.release();
}

std::shared_ptr<File> Kernel::Find(const Inode& inode) const {
  const auto found = files_.find(inode);
  return found != files_.end() ? found->second : nullptr;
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
