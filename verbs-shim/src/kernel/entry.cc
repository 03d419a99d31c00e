// The way into the stand-in kernel: its lock, its errors, and what becomes of it at fork and exit.
#include <fcntl.h>
#include <pthread.h>
#include <unistd.h>

#include "cm/cm_file.h"
#include "kernel/counters.h"
#include "kernel/hca.h"
#include "mad/files.h"
#include "uverbs/context.h"
#include "uverbs/hooks.h"

namespace wick::shim {
namespace {

const Run* run = nullptr;
std::mutex mutex;
Kernel* kernel = nullptr;

template <class Call>
auto Enter(Call call) -> decltype(call(*kernel)) {
  const std::lock_guard guard(mutex);
  return CatchErrno([&] {
    if (kernel == nullptr) kernel = new Kernel(*run, mutex);
    // A driver has a thread of its own, which tracks remapping.
    std::array<std::unique_lock<std::recursive_mutex>, kMaxAdapters> drivers;
    for (uint32_t i = 0; i < kMaxAdapters; ++i) {
      if (Hca* hca = kernel->FindHca(i)) drivers[i] = std::unique_lock(hca->state.mutex);
    }
    return call(*kernel);
  });
}

std::shared_ptr<File> FileOf(Kernel& current, int fd, const struct stat& file) {
  if (auto found = current.Find(InodeOf(file))) return found;
  if (!S_ISREG(file.st_mode)) FailAsAnothers();
  Hca& hca = current.OpenHca(Context::IndexOf(file));
  const internal::Lock guard(hca.state.mutex);
  auto context = std::make_shared<Context>(hca, fd);
  current.Adopt(context, InodeOf(file));
  return context;
}

class Calls final : public KernelCalls {
  int Open(uint32_t minor, int flags) override {
    return Enter([&](Kernel& current) {
      if (minor != kCmMinor) current.ForgetReleased(/*devices_only=*/false);
      UniqueFd theirs;
      std::shared_ptr<File> file;
      if (minor == kCmMinor) {
        file = std::make_shared<cm::CmFile>(current, theirs);
      } else if (minor < kFirstManagerMinor) {
        file = std::make_shared<MadFile>(current.OpenHca(minor - kFirstMadMinor), theirs);
      } else if (minor < kFirstVerbsMinor) {
        file = std::make_shared<ManagerFile>(current.OpenHca(minor - kFirstManagerMinor), theirs);
      } else {
        file = std::make_shared<Context>(current.OpenHca(minor - kFirstVerbsMinor), theirs);
      }
      fcntl(theirs.get(), F_SETFD, flags & O_CLOEXEC ? FD_CLOEXEC : 0);
      fcntl(theirs.get(), F_SETFL, flags & O_NONBLOCK);
      return current.Install(std::move(file), std::move(theirs));
    });
  }

  int Ioctl(int fd, const struct stat& file, unsigned long request, void* argument) override {
    return Enter([&](Kernel& current) {
      if (const auto mad = std::dynamic_pointer_cast<MadFile>(current.Find(InodeOf(file)))) {
        mad->Control(request, AddressOf(argument));
        return 0;
      }
      Require(static_cast<uint32_t>(request) == RDMA_VERBS_IOCTL, ENOTTY);
      FileOf(current, fd, file)->Ioctl(fd, AddressOf(argument));
      return 0;
    });
  }

  ssize_t Write(int fd, const struct stat& file, const void* bytes, size_t size) override {
    MadFile::Bell bell;
    const ssize_t result = Enter([&](Kernel& current) {
      const std::shared_ptr<File> found = FileOf(current, fd, file);
      if (auto mad = std::dynamic_pointer_cast<MadFile>(found)) {
        bell = mad->Send(AddressOf(bytes), size);
      } else {
        found->Write(fd, AddressOf(bytes), size);
      }
      return static_cast<ssize_t>(size);
    });
    if (bell) MadFile::Ring(bell);
    return result;
  }

  ssize_t Read(int fd, const struct stat& file, void* bytes, size_t size) override {
    return Enter([&](Kernel& current) -> ssize_t {
      const auto mad = std::dynamic_pointer_cast<MadFile>(current.Find(InodeOf(file)));
      return mad ? static_cast<ssize_t>(mad->Read(fd, AddressOf(bytes), size)) : -ENOTTY;
    });
  }

  void AfterClose(const struct stat& file) override {
    // A child of vfork shares this memory, but not the descriptors.
    if (kernel == nullptr || kernel->pid != getpid()) return;
    Enter([&](Kernel& current) {
      current.ForgetIfReleased(InodeOf(file));
      return 0;
    });
  }

  int ReadCounter(int fd) override {
    return Enter([&](Kernel& current) {
      ReplaceWithCounter(current, fd);
      return 0;
    });
  }

  void OnMemoryFault(const void* address) override { Backend::OnMemoryFault(address); }
};

void BeforeFork() {
  mutex.lock();
  PrivateFd::BeforeFork();
}

void AfterForkInParent() {
  PrivateFd::AfterForkInParent();
  mutex.unlock();
}

// The helper threads are gone and the adapters are the parent's, so all is left where it lies.
void AfterForkInChild() {
  PrivateFd::CloseParentsDescriptors();
  DisarmInheritedHooks();
  static auto& abandoned = *new std::vector<Kernel*>;  // So that no leak checker reports them.
  abandoned.push_back(std::exchange(kernel, nullptr));
  mutex.unlock();
}

void AtExit() {
  // A signal handler may call exit in the middle of a call.
  const std::unique_lock lock(mutex, std::try_to_lock);
  for (uint32_t i = 0; kernel != nullptr && i < kMaxAdapters; ++i) {
    if (Hca* hca = kernel->FindHca(i)) hca->backend().BeforeExit();
  }
}

// Later than the program's own handlers and static objects, which may yet clean up.
[[gnu::destructor]] void ReportLeaks() {
  if (kernel == nullptr || !run->settings->checks) return;
  // A helper thread soon lets go, but a call that a signal handler has interrupted never does.
  std::unique_lock lock(mutex, std::defer_lock);
  for (int waited_ms = 0; !lock.try_lock() && waited_ms < 1000; ++waited_ms) usleep(1000);
  for (uint32_t i = 0; lock && i < kMaxAdapters; ++i) {
    if (const Hca* hca = kernel->FindHca(i))
      std::ranges::for_each(hca->contexts, &Context::ReportLeaks);
  }
}

}  // namespace

extern "C" [[gnu::visibility("default")]] KernelCalls* WickStartKernel(const Run* this_run) {
  run = this_run;
  ReportAs(*run->settings);
  pthread_atfork(BeforeFork, AfterForkInParent, AfterForkInChild);
  atexit(AtExit);
  static Calls calls;
  return &calls;
}

}  // namespace wick::shim
