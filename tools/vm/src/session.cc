#include "session.h"

#include <poll.h>
#include <sys/socket.h>

#include <chrono>
#include <climits>
#include <sstream>

#include "absl/strings/str_format.h"
#include "wick/internal/os/process.h"
#include "wick/status_macros.h"

namespace wick::tool {
namespace {

constexpr auto kBootTimeout = std::chrono::seconds(300);
constexpr int kTickMs = 1000;
constexpr size_t kKeptLogBytes = 16 << 10;

// Appends what there is to read. False at the end of the stream.
bool ReadSome(int fd, std::string& text) {
  // No more than a pipe that is ready will take without blocking.
  char buffer[PIPE_BUF];
  const ssize_t size = read(fd, buffer, sizeof(buffer));
  if (size > 0) text.append(buffer, size);
  return size > 0 || (size < 0 && (errno == EAGAIN || errno == EINTR));
}

// Reading its terminal would stop a background job.
bool MayReadStdin() { return !isatty(STDIN_FILENO) || tcgetpgrp(STDIN_FILENO) == getpgrp(); }

// The rest of the whole line that starts with `word`.
std::optional<std::string> FindReport(const std::string& reports, const std::string& word) {
  std::istringstream lines(reports);
  for (std::string line; std::getline(lines, line) && !lines.eof();) {
    if (line.starts_with(word)) return line.substr(word.size());
  }
  return std::nullopt;
}

}  // namespace

Session::Session(PortEnds ports, bool show_log) : ports_(std::move(ports)), show_log_(show_log) {
  relays_[kStdin] = {MayReadStdin() ? STDIN_FILENO : -1, ports_[kStdin].get()};
  relays_[kStdout] = {ports_[kStdout].get(), STDOUT_FILENO};
  relays_[kStderr] = {ports_[kStderr].get(), STDERR_FILENO};
  if (relays_[kStdin].from < 0) shutdown(ports_[kStdin].get(), SHUT_WR);
}

absl::StatusOr<int> Session::Run(HeldSignals& signals) {
  const auto boot_deadline = std::chrono::steady_clock::now() + kBootTimeout;
  for (;;) {
    std::array<pollfd, kPortCount + 1> ready;
    for (const Port port : {kStdin, kStdout, kStderr}) {
      const Relay& relay = relays_[port];
      ready[port] =
          relay.pending.empty() ? pollfd{relay.from, POLLIN, 0} : pollfd{relay.to, POLLOUT, 0};
    }
    if (is_booting()) ready[kStdin].fd = -1;
    for (const Port port : {kLog, kReports}) ready[port] = {ports_[port].get(), POLLIN, 0};
    ready.back() = {signals.fd(), POLLIN, 0};
    if (poll(ready.data(), ready.size(), kTickMs) < 0 && errno != EINTR) {
      return absl::ErrnoToStatus(errno, "cannot wait for the guest");
    }

    absl::Status relayed;
    for (const Port port : {kStdin, kStdout, kStderr}) {
      if (ready[port].revents != 0) relayed.Update(Advance(port));
    }
    // Signals are checked before the error, since a reader that has gone gives both an error and
    // SIGPIPE.
    if (ready.back().revents != 0 || !relayed.ok()) {
      if (const auto signal = signals.Take()) return internal::kSignalStatusBase + *signal;
    }
    WICK_RETURN_IF_ERROR(relayed);
    if (ready[kLog].revents != 0) ReadLog();
    if (ready[kReports].revents != 0) {
      if (!ReadSome(ports_[kReports].get(), reports_)) ports_[kReports] = {};
      std::erase(reports_, '\r');
    }

    if (const auto exit = ReportedExit(); exit && IsDelivered(*exit)) return exit->status;
    if (IsQemuGone()) return Failure();
    if (is_booting() && std::chrono::steady_clock::now() > boot_deadline) {
      return absl::DeadlineExceededError(
          absl::StrFormat("the guest did not boot in %d s; add --kernel-log to see where it stops",
                          kBootTimeout.count()));
    }
  }
}

absl::Status Session::Advance(Port port) {
  Relay& relay = relays_[port];
  if (relay.pending.empty()) {
    if (ReadSome(relay.from, relay.pending)) return absl::OkStatus();
    relay.from = -1;
    // Closing it instead would make QEMU drop what the guest has not read yet.
    if (port == kStdin) shutdown(relay.to, SHUT_WR);
    return absl::OkStatus();
  }
  const std::string& bytes = relay.pending;
  const ssize_t size = port == kStdin
                           ? send(relay.to, bytes.data(), bytes.size(), MSG_DONTWAIT | MSG_NOSIGNAL)
                           : write(relay.to, bytes.data(), bytes.size());
  if (size >= 0) {
    relay.pending.erase(0, size);
    relay.written += size;
  } else if (errno != EAGAIN && errno != EINTR) {
    if (port != kStdin) return absl::ErrnoToStatus(errno, "cannot pass on the command's output");
    relay = {};
  }
  return absl::OkStatus();
}

void Session::ReadLog() {
  if (!ReadSome(ports_[kLog].get(), log_)) ports_[kLog] = {};
  std::erase(log_, '\r');
  if (show_log_) {
    const size_t whole_lines = log_.rfind('\n') + 1;
    fwrite(log_.data(), 1, whole_lines, stderr);
    log_.erase(0, whole_lines);
  }
  if (log_.size() > kKeptLogBytes) log_.erase(0, log_.size() - kKeptLogBytes);
}

std::optional<Session::Exit> Session::ReportedExit() const {
  const std::optional<std::string> report = FindReport(reports_, "exited ");
  if (!report) return std::nullopt;
  Exit exit{};
  std::istringstream(*report) >> exit.status >> exit.stdout_bytes >> exit.stderr_bytes;
  return exit;
}

bool Session::IsDelivered(const Exit& exit) const {
  return relays_[kStdout].written >= exit.stdout_bytes &&
         relays_[kStderr].written >= exit.stderr_bytes;
}

bool Session::IsQemuGone() const {
  return relays_[kStdout].from < 0 && relays_[kStderr].from < 0 && !ports_[kLog].valid() &&
         !ports_[kReports].valid();
}

absl::Status Session::Failure() {
  if (const auto what = FindReport(reports_, "failed ")) {
    if (!show_log_) log_ = reports_.substr(reports_.find('\n') + 1);
    return absl::UnavailableError("the guest " + *what);
  }
  const char* when = is_booting() ? "while booting" : "before the command ended";
  const bool has_panicked = log_.find("Kernel panic") != std::string::npos;
  return absl::UnavailableError(absl::StrFormat(
      "%s %s; add --kernel-log to see all of its log, or raise --memory if it ran out",
      has_panicked ? "the guest's kernel panicked" : "the guest stopped", when));
}

std::string Session::UnshownLog() const {
  return log_.empty() || log_.ends_with('\n') ? log_ : log_ + "\n";
}

}  // namespace wick::tool
