#include "wick/internal/run/run.h"

#include <sys/prctl.h>
#include <sys/wait.h>

#include <csignal>

#include "absl/strings/match.h"
#include "absl/strings/str_cat.h"
#include "absl/strings/str_format.h"
#include "isolation.h"
#include "presence.h"
#include "sysfs_tree.h"
#include "wick/internal/options/trace_settings.h"
#include "wick/internal/os/executables.h"
#include "wick/internal/os/process.h"
#include "wick/internal/shared_fabric/launcher.h"
#include "wick/status_macros.h"

namespace wick::tool {
namespace {

absl::StatusOr<fs::path> FindLibrary(const char* name) {
  const fs::path library =
      fs::read_symlink("/proc/self/exe").parent_path().parent_path() / "lib" / "wick" / name;
  if (access(library.c_str(), R_OK) == 0) return library;
  return absl::ErrnoToStatus(errno,
                             "cannot read " + library.string() + ", which belongs with wick");
}

// Refuses a program that LD_PRELOAD cannot reach. The loader would leave the shim out in silence.
absl::Status CheckTakesShim(const fs::path& program) {
  const char* why = nullptr;
  switch (internal::LinkingOf(program)) {
    case internal::Linking::kStatic: why = "is statically linked"; break;
    case internal::Linking::kForeign: why = "is built for another kind of processor"; break;
    default: break;
  }
  struct stat status {};
  if (stat(program.c_str(), &status) == 0 && (status.st_mode & S_ISUID) &&
      status.st_uid != geteuid()) {
    why = "changes its user";
  }
  if (why == nullptr) return absl::OkStatus();
  return absl::FailedPreconditionError(
      absl::StrFormat("%s %s, so the shim cannot be loaded into it; use 'wick vm', or if it only "
                      "reads the device's files or starts other programs, 'wick run --isolate'",
                      program.string(), why));
}

// Adds to the front of a variable's list, so that the user's own settings come later and win.
void Prepend(const char* variable, const std::string& first) {
  const char* rest = getenv(variable);
  if (rest != nullptr && absl::StrContains(rest, first)) return;
  setenv(variable, (rest != nullptr && *rest != '\0' ? first + ":" + rest : first).c_str(), 1);
}

absl::Status SetEnvironment(const fs::path& tree, uint32_t run) {
  WICK_ASSIGN_OR_RETURN(fs::path preload, FindLibrary("libwick-preload.so"));
  // LD_PRELOAD is split at spaces and colons, and has no way to quote them.
  if (preload.string().find_first_of(" :") != std::string::npos) {
    std::error_code ignored;
    fs::create_symlink(preload, tree / preload.filename(), ignored);
    preload = tree / preload.filename();
  }
  Prepend("LD_PRELOAD", preload);
  Prepend("ASAN_OPTIONS", "verify_asan_link_order=0");
  // An adapter's DMA is ordered by means that ThreadSanitizer cannot see, and a child needs a
  // helper thread of its own.
  Prepend("TSAN_OPTIONS", "ignore_noninstrumented_modules=1:die_after_fork=0");
  // A sanitizer misreads, and dies of, a loaded library's thread-local block that starts 16 bytes
  // into a page. The shim loads Abseil, which has such blocks.
  for (const char* options : {"ASAN_OPTIONS", "TSAN_OPTIONS"}) {
    Prepend(options, "intercept_tls_get_addr=0");
  }
  setenv(shim::kRunVariable, absl::StrFormat("%d:%s", run, tree.string()).c_str(), 1);
  return absl::OkStatus();
}

// Passes on the signals that are sent to this process. Those from the terminal reach the command
// by themselves.
absl::StatusOr<int> RunToEnd(const RunOptions& options, const shim::Settings& settings,
                             const fs::path& tree) {
  const std::vector<std::string>& command = options.command;
  const std::vector<char*> words = internal::ArgumentVector(command);
  sigset_t held, before;
  sigemptyset(&held);
  for (const int each : {SIGCHLD, SIGHUP, SIGINT, SIGQUIT, SIGTERM, SIGUSR1, SIGUSR2, SIGALRM}) {
    sigaddset(&held, each);
  }
  sigprocmask(SIG_BLOCK, &held, &before);
  const sighandler_t on_child = signal(SIGCHLD, SIG_DFL);
  const pid_t parent = getpid(), child = fork();
  if (child < 0) return absl::ErrnoToStatus(errno, "cannot start " + command[0]);
  if (child == 0) {
    if (const absl::Status status = options.isolate ? EnterIsolation(tree) : absl::OkStatus();
        !status.ok()) {
      absl::FPrintF(stderr, "wick: %s\n", status.message());
      _exit(1);
    }
    prctl(PR_SET_PDEATHSIG, SIGKILL);
    if (getppid() != parent) _exit(internal::kCannotExecute);
    signal(SIGCHLD, on_child);
    sigprocmask(SIG_SETMASK, &before, nullptr);
    execvp(words[0], words.data());
    const int error = errno;
    absl::FPrintF(stderr, "wick: %s: %s\n", command[0], strerror(error));
    _exit(error == ENOENT ? internal::kCommandNotFound : internal::kCannotExecute);
  }
  LiveFileWriter live_files(settings, tree);
  const timespec interval = absl::ToTimespec(LiveFileWriter::kInterval);
  for (int status = 0;;) {
    siginfo_t info{};
    const int signal = sigtimedwait(&held, &info, options.isolate ? &interval : nullptr);
    if (options.isolate) live_files.Refresh();
    if (signal > 0 && signal != SIGCHLD && info.si_code <= 0 && info.si_pid != child)
      kill(child, signal);
    if (waitpid(child, &status, WNOHANG) == child) {
      return WIFEXITED(status) ? WEXITSTATUS(status)
                               : internal::kSignalStatusBase + WTERMSIG(status);
    }
  }
}

std::string Counted(uint64_t count, const char* one, const char* many) {
  return absl::StrFormat("%d %s", count, count == 1 ? one : many);
}

// Prints the closing line. False if nothing moved.
bool Summarize(const message::Count::Reply& count, bool is_real_adapter, bool quiet) {
  const emu::QueueCounters& queues = count.totals.queues;
  const emu::internal::LinkCounters& link = count.totals.link;
  // A real adapter counts only packets. The emulator counts messages too.
  const uint64_t sent = is_real_adapter ? link.sent[0].packets + link.sent[1].packets : queues.sent;
  const uint64_t received =
      is_real_adapter ? link.received[0].packets + link.received[1].packets : queues.received;
  const uint64_t flushes = queues.request_flushes + queues.receive_flushes;
  if (!quiet) {
    absl::FPrintF(
        stderr, "wick: %s opened the device; %s sent, %d received; %s%s%s\n",
        Counted(count.processes, "process", "processes"),
        is_real_adapter ? Counted(sent, "packet", "packets") : Counted(sent, "message", "messages"),
        received,
        Counted(queues.request_errors + queues.receive_errors - flushes, "error completion",
                "error completions"),
        flushes != 0 ? absl::StrFormat(", and %d flushed", flushes) : "",
        count.totals.page_faults != 0
            ? "; " + Counted(count.totals.page_faults, "page fault", "page faults")
            : "");
  }
  return sent + received != 0;
}

}  // namespace

absl::StatusOr<int> RunCommand(const CommonOptions& common, const RunOptions& options) {
  const std::optional<fs::path> program = internal::FindCommand(options.command[0]);
  if (!program) {
    absl::FPrintF(stderr, "wick: %s: command not found\n", options.command[0]);
    return internal::kCommandNotFound;
  }
  if (!options.isolate) WICK_RETURN_IF_ERROR(CheckTakesShim(*program));
  WICK_ASSIGN_OR_RETURN(const fs::path kernel, FindLibrary("libwick-kernel.so"));
  internal::OpenClosedStreams(O_CLOEXEC);
  WICK_ASSIGN_OR_RETURN(SharedFabric fabric, SharedFabric::Join(options.fabric, common.emulator));
  WICK_ASSIGN_OR_RETURN(const RunDescription run, DescribeRun(fabric, common, options, kernel));
  WICK_ASSIGN_OR_RETURN(const fs::path tree, MakeTree(fabric.folder(), run));
  WICK_RETURN_IF_ERROR(ShowPresentCards(tree, run.settings));
  WICK_RETURN_IF_ERROR(StartTrace(common, fabric.link()).status());
  WICK_RETURN_IF_ERROR(SetEnvironment(tree, fabric.run()));
  WICK_ASSIGN_OR_RETURN(const int status, RunToEnd(options, run.settings, tree));
  // The fabric may stay, so what no later run can use is removed: an isolated run's whole tree, or
  // else the mark that this run was advised to isolate.
  std::error_code ignored;
  fs::remove_all(options.isolate ? tree : tree / absl::StrCat(shim::kAdviceMark, fabric.run()),
                 ignored);

  const auto count = fabric.service().Call(message::Count{0, fabric.run()});
  auto tallies = fabric.ReadTallies(fabric.run()).value_or(SharedFabric::Tallies{});
  absl::Status ended = fabric.Leave();
  ended.Update(JudgeViolations(common.check, tallies.violations));
  for (const emu::Fault& fault : common.emulator.faults) tallies.faults.try_emplace(fault.text);
  if (!tallies.faults.empty() && !options.quiet)
    absl::FPrintF(stderr, "wick: %s\n", DescribeFaults(common.emulator.seed, tallies.faults));
  const bool is_real_adapter = common.kind != DeviceName::Kind::kEmulated;
  const bool moved = count.ok() && Summarize(*count, is_real_adapter, options.quiet);
  if (ended.ok() && options.expect_traffic && !moved) {
    ended = absl::FailedPreconditionError(
        count.ok() && count->processes == 0
            ? "--expect-traffic: no traffic moved, and no process opened the device; the command "
              "may have skipped its tests, or cleared its environment"
            : "--expect-traffic: no traffic moved");
  }
  if (ended.ok()) return status;
  absl::FPrintF(stderr, "wick: %s\n", ended.message());
  return status != 0 ? status : 1;
}

}  // namespace wick::tool
