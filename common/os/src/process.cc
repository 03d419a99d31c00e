#include "wick/internal/os/process.h"

#include <fcntl.h>
#include <sys/prctl.h>
#include <sys/wait.h>

#include <csignal>

#include "absl/strings/ascii.h"
#include "absl/strings/str_cat.h"
#include "wick/status_macros.h"

namespace wick::internal {
namespace {

// Runs between fork and exec, so it must not allocate.
[[noreturn]] void BecomeChild(const ProcessOptions& options, char* const* argv, pid_t parent) {
  prctl(PR_SET_PDEATHSIG, SIGKILL);
  if (getppid() != parent) _exit(kCommandNotFound);
  setsid();
  sigset_t none;
  sigemptyset(&none);
  sigprocmask(SIG_SETMASK, &none, nullptr);

  const int null = open("/dev/null", O_RDWR | O_CLOEXEC);
  int stream = 0;
  for (const int source : {options.input, options.output, options.errors}) {
    dup2(source >= 0 ? source : null, stream++);
  }
  for (const int fd : options.inherited) fcntl(fd, F_SETFD, 0);
  if (options.folder.empty() || chdir(options.folder.c_str()) == 0) execv(argv[0], argv);
  perror(argv[0]);
  _exit(kCommandNotFound);
}

}  // namespace

std::vector<char*> ArgumentVector(const std::vector<std::string>& words) {
  std::vector<char*> argv;
  argv.reserve(words.size() + 1);
  for (const std::string& word : words) argv.push_back(const_cast<char*>(word.c_str()));
  argv.push_back(nullptr);
  return argv;
}

absl::StatusOr<Process> Process::Start(const ProcessOptions& options) {
  const std::vector<char*> argv = ArgumentVector(options.arguments);
  const pid_t parent = getpid();
  const pid_t pid = fork();
  if (pid < 0) return absl::ErrnoToStatus(errno, "cannot start " + options.arguments[0]);
  if (pid == 0) BecomeChild(options, argv.data(), parent);
  return Process(pid);
}

Process::~Process() {
  if (pid_ == 0) return;
  Kill();
  Wait();
}

void Process::Kill() const {
  if (pid_ != 0) kill(pid_, SIGKILL);
}

int Process::Wait() {
  int status = 0;
  TEMP_FAILURE_RETRY(waitpid(pid_, &status, 0));
  pid_ = 0;
  return status;
}

absl::StatusOr<std::string> OutputOf(std::vector<std::string> arguments, std::string_view input,
                                     const fs::path& folder) {
  WICK_ASSIGN_OR_RETURN(const UniqueFd in, MemoryFile(input));
  WICK_ASSIGN_OR_RETURN(const UniqueFd out, MemoryFile());
  WICK_ASSIGN_OR_RETURN(const UniqueFd errors, MemoryFile());
  const ProcessOptions options = {std::move(arguments), in.get(), out.get(),
                                  errors.get(),         {},       folder};
  WICK_ASSIGN_OR_RETURN(Process process, Process::Start(options));
  if (process.Wait() == 0) return ReadFile(PathOf(out));
  WICK_ASSIGN_OR_RETURN(const std::string complaints, ReadFile(PathOf(errors)));
  return absl::UnknownError(
      absl::StrCat(options.arguments[0], " failed: ", absl::StripAsciiWhitespace(complaints)));
}

}  // namespace wick::internal
