// Finds the run that this process belongs to, and loads the stand-in kernel.
#include <fcntl.h>
#include <pthread.h>
#include <sys/syscall.h>
#include <unistd.h>

#include <cstdio>
#include <cstdlib>
#include <cstring>
#include <initializer_list>

#include "preload.h"

namespace wick::shim {
namespace {

[[gnu::tls_model("initial-exec")]] thread_local bool is_in_kernel = false;

char tree[PATH_MAX];
Settings settings;
Run run = {&settings, tree, 0, [] { is_in_kernel = true; }};
std::atomic<KernelCalls*> kernel;

// Reads WICK_RUN before main can clear the environment. Tree calls it too, since other libraries'
// constructors may come sooner.
[[gnu::constructor]] void FindRun() {
  const char* value = tree[0] == '\0' ? getenv(kRunVariable) : nullptr;
  if (value == nullptr) return;
  char* end = nullptr;
  run.number = strtoul(value, &end, 10);
  if (*end == ':' && strlen(end) < sizeof(tree)) memcpy(tree, end + 1, strlen(end));
}

void ReadSettings() {
  const int saved = errno;
  const long folder = syscall(SYS_openat, AT_FDCWD, tree, O_PATH | O_CLOEXEC);
  const long file = syscall(SYS_openat, folder, kSettingsFile, O_RDONLY | O_CLOEXEC);
  if (syscall(SYS_read, file, &settings, sizeof(settings)) != sizeof(settings))
    settings.version = 0;
  syscall(SYS_close, file);
  syscall(SYS_close, folder);
  errno = saved;
}

void LoadKernel() {
  if (settings.version != Settings::kVersion) {
    dprintf(STDERR_FILENO, "wick: %s is gone, or is of another version of Wick\n", tree);
    return;
  }
  void* library = dlopen(settings.kernel_library, RTLD_NOW | RTLD_LOCAL | RTLD_NODELETE);
  void* entry = library != nullptr ? dlsym(library, kKernelEntry) : nullptr;
  if (entry == nullptr) {
    dprintf(STDERR_FILENO, "wick: %s\n", dlerror());
    return;
  }
  kernel = reinterpret_cast<KernelEntry*>(entry)(&run);
}

}  // namespace

const char* Tree() {
  if (tree[0] == '\0') FindRun();
  return tree[0] != '\0' && !is_in_kernel ? tree : nullptr;
}

const Settings* CurrentSettings() {
  if (Tree() == nullptr) return nullptr;
  static pthread_once_t once = PTHREAD_ONCE_INIT;
  pthread_once(&once, ReadSettings);
  return settings.version == Settings::kVersion ? &settings : nullptr;
}

uint32_t RunNumber() { return run.number; }

KernelCalls* LoadedKernel() { return kernel.load(std::memory_order_acquire); }

// For programs that ring doorbells and poll CQEs by themselves. docs/run.md describes it.
extern "C" [[gnu::visibility("default")]] int wick_progress() { return LetAdaptersWork() ? 1 : 0; }

SystemCall::SystemCall() {
  sigset_t held;
  sigfillset(&held);
  for (const int fault : {SIGSEGV, SIGBUS, SIGSYS, SIGTRAP}) sigdelset(&held, fault);
  pthread_sigmask(SIG_BLOCK, &held, &signals_before_);
  pthread_setcancelstate(PTHREAD_CANCEL_DISABLE, &cancel_state_);
  CurrentSettings();
  is_in_kernel = true;
  static pthread_once_t once = PTHREAD_ONCE_INIT;
  pthread_once(&once, LoadKernel);
  kernel_ = LoadedKernel();
}

SystemCall::~SystemCall() {
  is_in_kernel = false;
  pthread_setcancelstate(cancel_state_, nullptr);
  pthread_sigmask(SIG_SETMASK, &signals_before_, nullptr);
}

}  // namespace wick::shim
