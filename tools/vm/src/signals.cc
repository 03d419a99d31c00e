#include "signals.h"

#include <sys/signalfd.h>

namespace wick::tool {

HeldSignals::HeldSignals() {
  sigset_t held;
  sigemptyset(&held);
  for (const int signal : {SIGINT, SIGQUIT, SIGTERM, SIGPIPE}) sigaddset(&held, signal);
  // A held signal arrives even if it is ignored, which would defeat nohup.
  struct sigaction hangup;
  sigaction(SIGHUP, nullptr, &hangup);
  if (hangup.sa_handler != SIG_IGN) sigaddset(&held, SIGHUP);
  fd_ = internal::UniqueFd(signalfd(-1, &held, SFD_CLOEXEC | SFD_NONBLOCK));
  pthread_sigmask(SIG_BLOCK, fd_.valid() ? &held : nullptr, &previous_);
}

HeldSignals::~HeldSignals() { pthread_sigmask(SIG_SETMASK, &previous_, nullptr); }

std::optional<int> HeldSignals::Take() {
  signalfd_siginfo signal;
  if (read(fd_.get(), &signal, sizeof(signal)) != sizeof(signal)) return std::nullopt;
  return signal.ssi_signo;
}

}  // namespace wick::tool
