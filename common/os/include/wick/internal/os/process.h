// Child processes that never outlive the launcher.
#pragma once

#include <string>
#include <vector>

#include "wick/internal/os/files.h"

namespace wick::internal {

// Exit statuses, as a shell has them.
inline constexpr int kCannotExecute = 126, kCommandNotFound = 127, kSignalStatusBase = 128;

// For exec. It points into `words`.
std::vector<char*> ArgumentVector(const std::vector<std::string>& words);

struct ProcessOptions {
  std::vector<std::string> arguments;  // The first is the program's path.
  // Its standard streams. A negative one is /dev/null.
  int input = -1;
  int output = -1;
  int errors = -1;
  std::vector<int> inherited{};
  fs::path folder{};
};

class Process {
 public:
  // The child gets no signals from the terminal, and is killed when the calling thread ends.
  static absl::StatusOr<Process> Start(const ProcessOptions& options);
  Process(Process&& other) noexcept : pid_(std::exchange(other.pid_, 0)) {}
  ~Process();

  void Kill() const;
  // Gives the status as waitpid does. Call it at most once.
  int Wait();

 private:
  explicit Process(pid_t pid) : pid_(pid) {}

  pid_t pid_;
};

// Runs a program to its end and gives its output. An error quotes its complaints.
absl::StatusOr<std::string> OutputOf(std::vector<std::string> arguments,
                                     std::string_view input = {}, const fs::path& folder = {});

}  // namespace wick::internal
