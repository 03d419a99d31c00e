#include "wick/internal/core/helper_thread.h"

#include <sys/prctl.h>
#include <sys/syscall.h>
#include <unistd.h>

#include <atomic>
#include <csignal>
#include <filesystem>
#include <fstream>
#include <thread>

#include "wick/internal/os/signals.h"

namespace wick::shim {
namespace {

// From Linux 6.12 on, a thread with a short time slice gets a busy core at once when it wakes.
void AskForShortSlices() {
  struct {
    uint32_t size = sizeof(*this), policy = SCHED_OTHER;
    uint64_t flags = 0;
    int32_t nice = 0;
    uint32_t priority = 0;
    uint64_t slice_ns = 0, deadline = 0, period = 0;
  } attributes;
  if (syscall(SYS_sched_getattr, 0, &attributes, sizeof(attributes), 0) != 0) return;
  attributes.slice_ns = 100'000;
  if (attributes.policy == SCHED_OTHER) syscall(SYS_sched_setattr, 0, &attributes, 0);
}

// Gives the helper all the run's cores, and a real-time priority above its creator's if that has
// one. Either step may be forbidden, and then the helper keeps what it has inherited.
void KeepRunnable(pthread_t helper, const cpu_set_t& cpus) {
  pthread_setaffinity_np(helper, sizeof(cpus), &cpus);
  const int policy = sched_getscheduler(0) & ~SCHED_RESET_ON_FORK;
  sched_param own{};
  if ((policy != SCHED_FIFO && policy != SCHED_RR) || sched_getparam(0, &own) != 0) return;
  ++own.sched_priority;
  pthread_setschedparam(helper, policy, &own);
}

// Counts the threads that are not the program's: Wick's own, and the kernel's workers for io_uring.
size_t CountThreadsOfOthers() {
  size_t count = 0;
  std::error_code error;
  for (const auto& task : std::filesystem::directory_iterator("/proc/self/task", error)) {
    std::string name;
    std::ifstream(task.path() / "comm") >> name;
    count += name == "wick-helper" || name == "wick-remap" || name == "wick-dma" ||
                     name.starts_with("iou-")
                 ? 1
                 : 0;
  }
  return count;
}

}  // namespace

void StartHelperThread(const Run& run, std::function<void()> work) {
  // The adapter's DMA may fault on this thread too.
  const internal::SignalsBlocked blocked(SIGSEGV, SIGBUS);
  std::thread helper([&run, work = std::move(work)] {
    run.bypass_wrappers();
    pthread_setname_np(pthread_self(), "wick-helper");
    AskForShortSlices();
    // The default would add 50 us to each look at the doorbells.
    prctl(PR_SET_TIMERSLACK, 1UL, 0UL, 0UL, 0UL);
    work();
  });
  KeepRunnable(helper.native_handle(), run.settings->cpus);
  helper.detach();
}

void ExitIfOnlyHelpersAreLeft() {
  // /proc/self/exe is missing only once the main thread has exited.
  if (char first = 0; readlink("/proc/self/exe", &first, 1) >= 0 || errno != ENOENT) return;
  const size_t others = CountThreadsOfOthers();
  // The folder has two links of its own, and one for each thread, the dead main one included.
  struct stat tasks {};
  if (stat("/proc/self/task", &tasks) != 0 || tasks.st_nlink != 2 + 1 + others) return;
  static std::atomic<pid_t> exiting = 0;
  if (exiting.exchange(getpid()) == getpid()) return;
  // On a thread like the program's, since its exit handlers may use the device.
  std::thread([] {
    sigset_t none;
    sigemptyset(&none);
    pthread_sigmask(SIG_SETMASK, &none, nullptr);
    exit(0);
  }).detach();
}

}  // namespace wick::shim
