// Follows a guest from boot to the end of its command, and relays the command's streams.
//
// The guest reports in lines on its second serial port:
//   started                       The command is about to run.
//   exited STATUS STDOUT STDERR   It has ended, having written that many bytes to each stream.
//   failed WHAT                   The guest cannot go on. The end of its kernel log follows.
#pragma once

#include <array>
#include <optional>
#include <string>

#include "signals.h"
#include "wick/internal/os/files.h"

namespace wick::tool {

// The sockets between the launcher and QEMU. kLog takes the console and QEMU's own messages.
enum Port { kStdin, kStdout, kStderr, kLog, kReports, kPortCount };
using PortEnds = std::array<internal::UniqueFd, kPortCount>;

class Session {
 public:
  Session(PortEnds ports, bool show_log);

  // Gives the command's exit status, or 128 plus a signal that came first.
  absl::StatusOr<int> Run(HeldSignals& signals);

  // While the guest boots, nothing has run and standard input is unread.
  bool is_booting() const { return reports_.empty(); }

  // The end of what was logged and not yet shown.
  std::string UnshownLog() const;

 private:
  // Copies from one descriptor to another without ever waiting for either.
  struct Relay {
    int from = -1;  // Negative once it has ended.
    int to = -1;
    std::string pending{};
    uint64_t written = 0;
  };

  struct Exit {
    int status;
    uint64_t stdout_bytes;
    uint64_t stderr_bytes;
  };

  absl::Status Advance(Port port);
  void ReadLog();
  std::optional<Exit> ReportedExit() const;
  bool IsDelivered(const Exit& exit) const;
  bool IsQemuGone() const;
  absl::Status Failure();

  PortEnds ports_;
  std::array<Relay, kStderr + 1> relays_;
  const bool show_log_;
  std::string log_;
  std::string reports_;
};

}  // namespace wick::tool
