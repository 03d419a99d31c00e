// The emulated adapter's DMA is a plain copy, which faults if the program has unmapped registered
// memory. So it sees SIGSEGV and SIGBUS first, and the program's own handlers get all the rest.
#include <pthread.h>
#include <ucontext.h>
#include <unistd.h>

#include <csignal>

#include "preload.h"

namespace wick::shim {

WICK_WRAPPER(int, sigaction, int signal, const struct sigaction* action, struct sigaction* old);

namespace {

// The process that catches them. A child of vfork shares this memory, but has handlers of its own.
std::atomic<pid_t> catcher = 0;
struct sigaction programs[2];

bool IsCaught(int signal) {
  return (signal == SIGSEGV || signal == SIGBUS) && catcher != 0 && Tree() != nullptr;
}
struct sigaction& ProgramsAction(int signal) {
  return programs[signal == SIGBUS ? 1 : 0];
}

void OnFault(int signal, siginfo_t* info, void* context) {
  const bool is_sent = info->si_code <= 0;
  // ThreadSanitizer blocks all signals here, and the adapter's jump would leave them so.
  pthread_sigmask(SIG_SETMASK, &static_cast<ucontext_t*>(context)->uc_sigmask, nullptr);
  if (!is_sent) LoadedKernel()->OnMemoryFault(info->si_addr);
  if (!is_sent && signal == SIGBUS) {
    const int error = errno;
    const bool is_done = LoadedKernel()->OnWindowFault(info->si_addr, context);
    errno = error;
    if (is_done) return;
  }

  const struct sigaction action = ProgramsAction(signal);
  if (action.sa_handler == SIG_IGN && is_sent) return;
  if (action.sa_handler == SIG_DFL || action.sa_handler == SIG_IGN) {
    // With the default action restored, the fault comes again when this returns, and ends the
    // process.
    const struct sigaction fatal = {};
    WICK_NEXT(sigaction)(signal, &fatal, nullptr);
    if (is_sent) raise(signal);
    return;
  }
  if (action.sa_flags & SA_RESETHAND) ProgramsAction(signal) = {};
  sigset_t held = action.sa_mask;
  if ((action.sa_flags & SA_NODEFER) == 0) sigaddset(&held, signal);
  pthread_sigmask(SIG_BLOCK, &held, nullptr);
  (action.sa_flags & SA_SIGINFO) ? action.sa_sigaction(signal, info, context)
                                 : action.sa_handler(signal);
}

// The signal stays unblocked, since the adapter leaves the handler by a jump.
int Install(int signal, struct sigaction* previous) {
  struct sigaction ours = {};
  ours.sa_sigaction = OnFault;
  ours.sa_flags = SA_SIGINFO | SA_NODEFER | SA_ONSTACK | SA_RESTART;
  return WICK_NEXT(sigaction)(signal, &ours, previous);
}

}  // namespace

void CatchMemoryFaults() {
  if (CurrentSettings()->has_real_adapter()) return;
  Install(SIGSEGV, &ProgramsAction(SIGSEGV));
  Install(SIGBUS, &ProgramsAction(SIGBUS));
  catcher = getpid();
  pthread_atfork(nullptr, nullptr, [] { catcher = getpid(); });
}

extern "C" int Wrapped_sigaction(int signal, const struct sigaction* action,
                                 struct sigaction* old) {
  if (!IsCaught(signal)) return WICK_NEXT(sigaction)(signal, action, old);
  if (catcher != getpid()) {
    const int result = WICK_NEXT(sigaction)(signal, action, old);
    if (result == 0 && old != nullptr && old->sa_sigaction == OnFault)
      *old = ProgramsAction(signal);
    return result;
  }
  const struct sigaction previous = ProgramsAction(signal);
  if (action != nullptr) ProgramsAction(signal) = *action;
  if (old != nullptr) *old = previous;
  return 0;
}

namespace {

sighandler_t SetHandler(int signal, sighandler_t handler, unsigned flags) {
  struct sigaction action = {}, old = {};
  action.sa_handler = handler;
  action.sa_flags = static_cast<int>(flags);
  Wrapped_sigaction(signal, &action, &old);
  return old.sa_handler;
}

}  // namespace

WICK_WRAPPER(sighandler_t, signal, int signal, sighandler_t handler) {
  return IsCaught(signal) ? SetHandler(signal, handler, SA_RESTART)
                          : WICK_NEXT(signal)(signal, handler);
}

// What `signal` is in a program that was compiled as strict ISO C.
WICK_WRAPPER(sighandler_t, __sysv_signal, int signal, sighandler_t handler) {
  return IsCaught(signal) ? SetHandler(signal, handler, SA_RESETHAND | SA_NODEFER)
                          : WICK_NEXT(__sysv_signal)(signal, handler);
}

}  // namespace wick::shim
