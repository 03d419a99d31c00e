// The way into the stand-in kernel: its lock, its errors, and what becomes of it at fork and exit.
#include <fcntl.h>
#include <pthread.h>
#include <unistd.h>

#include "absl/time/clock.h"
#include "helper.h"
#include "live_text.h"
#include "wick/internal/cm/cm_file.h"
#include "wick/internal/core/hca.h"
#include "wick/internal/mad/mad_files.h"
#include "wick/internal/netdev/ioctls.h"
#include "wick/internal/netlink/sockets.h"
#include "wick/internal/uverbs/atomic_windows.h"
#include "wick/internal/uverbs/context.h"
#include "wick/internal/uverbs/hooks.h"
#include "wick/mutex.h"

namespace wick::shim {
namespace {

const Run* run = nullptr;
internal::Mutex mutex;
Kernel* kernel ABSL_GUARDED_BY(mutex) = nullptr;
std::atomic<pid_t> owner_of_kernel = 0, owner_of_descriptors = 0;
[[gnu::tls_model("initial-exec")]] thread_local bool has_locked_for_fork = false;

template <class Call>
std::invoke_result_t<Call, Kernel&> Enter(Call call) ABSL_LOCKS_EXCLUDED(mutex) {
  const internal::Holding lock(mutex);
  return CatchErrno([&] {
    mutex.AssumeHeld();
    if (kernel == nullptr) {
      kernel = new Kernel(*run, mutex, [](Hca& hca) { Helper::Of(hca); });
      owner_of_kernel = getpid();
    }
    // A driver has a thread of its own, which tracks remapping.
    std::array<std::unique_lock<std::recursive_mutex>, kMaxAdapters> drivers;
    for (uint32_t i = 0; i < kMaxAdapters; ++i) {
      if (Hca* hca = kernel->FindHca(i)) drivers[i] = std::unique_lock(hca->hardware.mutex);
    }
    return call(*kernel);
  });
}

std::shared_ptr<File> FileOf(Kernel& current, int fd, const struct stat& file) {
  if (auto found = current.Find(InodeOf(file))) return found;
  if (!S_ISREG(file.st_mode)) RefuseInherited();
  Hca& hca = current.OpenHca(Context::IndexOf(file));
  const internal::Lock guard(hca.hardware.mutex);
  auto context = std::make_shared<Context>(hca, fd);
  current.Adopt(context, InodeOf(file));
  return context;
}

std::shared_ptr<File> MakeFile(Kernel& current, uint32_t minor, UniqueFd& theirs) {
  if (minor == kCmMinor) return std::make_shared<cm::CmFile>(current, theirs);
  if (minor < kFirstManagerMinor) {
    return std::make_shared<MadFile>(current.OpenHca(minor - kFirstMadMinor), theirs);
  }
  if (minor < kFirstVerbsMinor) {
    return std::make_shared<ManagerFile>(current.OpenHca(minor - kFirstManagerMinor), theirs);
  }
  return std::make_shared<Context>(current.OpenHca(minor - kFirstVerbsMinor), theirs);
}

// Applies the network devices' settings to the open adapters. The helper threads do this too, but a
// program counts on its own change as soon as the call returns.
void FollowInterfaces(const Kernel& current) {
  for (uint32_t i = 0; i < kMaxAdapters; ++i) {
    Hca* hca = current.FindHca(i);
    if (hca != nullptr && !hca->has_failed()) Helper::Of(*hca).FollowInterface();
  }
}

class Calls final : public KernelCalls {
  int Open(uint32_t minor, int flags) override {
    return Enter([&](Kernel& current) {
      if (minor != kCmMinor) current.ForgetReleased(/*devices_only=*/false);
      UniqueFd theirs;
      std::shared_ptr<File> file = AsCall([] { return "opening a device"; },
                                          [&] { return MakeFile(current, minor, theirs); });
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
      Require(static_cast<uint32_t>(request) == RDMA_VERBS_IOCTL, ENOTTY,
              "the device has no ioctl %#x", request);
      FileOf(current, fd, file)->Ioctl(fd, AddressOf(argument));
      return 0;
    });
  }

  ssize_t Write(int fd, const struct stat& file, const void* bytes, size_t size) override {
    MadFile::WakeUp wake_up;
    const ssize_t result = Enter([&](Kernel& current) {
      const std::shared_ptr<File> found = FileOf(current, fd, file);
      if (auto mad = std::dynamic_pointer_cast<MadFile>(found)) {
        wake_up = mad->Send(AddressOf(bytes), size);
      } else {
        found->Write(fd, AddressOf(bytes), size);
      }
      return static_cast<ssize_t>(size);
    });
    if (wake_up) MadFile::Wake(wake_up);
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
    if (owner_of_kernel != getpid()) return;
    Enter([&](Kernel& current) {
      current.ForgetIfReleased(InodeOf(file));
      return 0;
    });
  }

  unsigned FirstOwnDescriptor(unsigned first, unsigned last) override {
    const std::optional<unsigned> found = PrivateFd::FirstHidden(first, last);
    // A child of vfork has only copies, which it may close.
    return found && owner_of_descriptors == getpid() ? *found : UINT_MAX;
  }

  int Displace(int from, int to, int flags) override {
    return Enter([&](Kernel& current) {
      std::array<std::unique_lock<std::mutex>, kMaxAdapters> pauses;
      for (uint32_t i = 0; i < kMaxAdapters; ++i) {
        if (Hca* hca = current.FindHca(i)) pauses[i] = hca->backend().Pause();
      }
      const bool is_ours = PrivateFd::FirstHidden(to, to).has_value();
      Require(!is_ours || PrivateFd::MoveAside(to), EMFILE, "no descriptor is free");
      UniqueFd left_behind(is_ours ? to : -1);
      if (dup3(from, to, flags) < 0) Answer(errno);
      left_behind.release();
      return to;
    });
  }

  int ReadLiveFile(int fd) override {
    return Enter([&](Kernel& current) {
      ReplaceWithLiveText(current, fd);
      return 0;
    });
  }

  int DescribeInterface(uint32_t index, Interface& interface) override {
    return CatchErrno([&] {
      const AdapterView view(*run, index);
      const absl::StatusOr<Interface> found = view.ReadInterface();
      if (found.ok()) interface = *found;
      return found.ok() && view.IsPresent() ? 0 : -ENODEV;
    });
  }

  int ControlInterface(uint32_t index, unsigned long request, void* argument) override {
    return Enter([&](Kernel& current) {
      AsCall([&] { return absl::StrFormat("socket ioctl %#x", request); },
             [&] {
               const AdapterView view(*run, index);
               Require(view.IsPresent(), ENODEV, "its card has been removed");
               shim::ControlInterface(view, current.user, request, AddressOf(argument));
             });
      FollowInterfaces(current);
      return 0;
    });
  }

  ssize_t SendNetlink(int fd, bool is_rdma, const msghdr& message) override {
    netlink::Datagram sent;
    netlink::Outcome outcome;
    int result = Enter([&](Kernel& current) {
      sent = netlink::SocketsOf(current).Gather(message);
      return 0;
    });
    if (result != 0) return result;
    result = CatchErrno([&] {
      outcome = netlink::AnswerRequests(*run, fd, is_rdma, sent);
      return 0;
    });
    if (result != 0) return result;
    return Enter([&](Kernel& current) -> ssize_t {
      netlink::SocketsOf(current).Queue(fd, outcome.answers);
      if (!outcome.has_taken_any) return -ENOTTY;
      FollowInterfaces(current);
      const netlink::Datagram& rest = outcome.for_host;
      if (!rest.empty() && send(fd, rest.data(), rest.size(), 0) < 0) return -errno;
      return static_cast<ssize_t>(sent.size());
    });
  }

  ssize_t ReceiveNetlink(int fd, msghdr& message, int flags) override {
    return Enter([&](Kernel& current) {
      return static_cast<ssize_t>(netlink::SocketsOf(current).Receive(fd, message, flags));
    });
  }

  bool Progress() override { return DoorbellWatcher::PollAll(); }
  void Settle() override { DoorbellWatcher::SettleAll(); }

  void OnMemoryFault(const void* address) override { Backend::OnMemoryFault(address); }

  bool OnWindowFault(const void* address, void* thread) override {
    return AtomicWindow::AnyExists() &&
           Enter([&](Kernel& current) {
             return AtomicWindow::OnFault(current, address, *static_cast<ucontext_t*>(thread)) ? 1
                                                                                               : 0;
           }) == 1;
  }
};

// Takes the kernel's lock, but gives up if that takes too long. That happens if a signal handler
// has interrupted this thread in a post or a poll, and the lock's holder waits for that to end. Its
// callers go on either way, which Clang's analysis cannot follow.
bool LockWithin(absl::Duration patience) {
  const timespec deadline = absl::ToTimespec(absl::Now() + patience);
  return pthread_mutex_timedlock(mutex.native_handle(), &deadline) == 0;
}

// The child uses nothing that the lock guards. Holding it only keeps descriptors that are half made
// out of the child.
void BeforeFork() {
  has_locked_for_fork = LockWithin(absl::Milliseconds(100));
  PrivateFd::BeforeFork();
}

void AfterForkInParent() ABSL_NO_THREAD_SAFETY_ANALYSIS {
  PrivateFd::AfterForkInParent();
  if (has_locked_for_fork) mutex.unlock();
}

// The helper threads are gone and the adapters are the parent's, so the child abandons all state
// without destroying it.
void AfterForkInChild() ABSL_NO_THREAD_SAFETY_ANALYSIS {
  PrivateFd::CloseParentsDescriptors();
  owner_of_descriptors = getpid();
  DisarmInheritedHooks();
  DoorbellWatcher::ForgetInherited();
  static auto& abandoned = *new std::vector<Kernel*>;  // So that no leak checker reports them.
  abandoned.push_back(std::exchange(kernel, nullptr));
  if (has_locked_for_fork) {
    mutex.unlock();
  } else {
    std::construct_at(&mutex);
  }
}

std::unique_lock<std::mutex> LockForExit() {
  if (!LockWithin(absl::Seconds(1))) return {};
  return {mutex, std::adopt_lock};
}

void AtExit() ABSL_NO_THREAD_SAFETY_ANALYSIS {
  const std::unique_lock lock = LockForExit();
  for (uint32_t i = 0; kernel != nullptr && i < kMaxAdapters; ++i) {
    if (Hca* hca = kernel->FindHca(i)) hca->backend().BeforeExit();
  }
}

// A destructor function runs after the program's exit handlers and static objects, which may yet
// clean up.
[[gnu::destructor]] void ReportLeaks() ABSL_NO_THREAD_SAFETY_ANALYSIS {
  if (kernel == nullptr || !run->settings->checks) return;
  const std::unique_lock lock = LockForExit();
  for (uint32_t i = 0; lock && i < kMaxAdapters; ++i) {
    if (const Hca* hca = kernel->FindHca(i))
      std::ranges::for_each(VerbsOf(*hca).contexts, &Context::ReportLeaks);
  }
}

}  // namespace

extern "C" [[gnu::visibility("default")]] KernelCalls* WickStartKernel(const Run* this_run) {
  run = this_run;
  ReportAs(*run->settings);
  owner_of_descriptors = getpid();
  PrivateFd::StartHiding();
  pthread_atfork(BeforeFork, AfterForkInParent, AfterForkInChild);
  atexit(AtExit);
  static Calls calls;
  return &calls;
}

}  // namespace wick::shim
