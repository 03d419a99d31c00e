#include "shim/mischief.h"

#include <fcntl.h>
#include <sys/resource.h>
#include <sys/syscall.h>
#include <unistd.h>

#include <algorithm>
#include <csignal>
#include <filesystem>

#include "shim/verbs.h"

namespace verbs {
namespace {

std::vector<int> ListForeignDescriptors() {
  std::vector<int> found;
  for (const auto& entry : std::filesystem::directory_iterator("/proc/thread-self/fd")) {
    const int fd = std::stoi(entry.path().filename());
    if (fd >= kFirstForeignDescriptor) found.push_back(fd);
  }
  return found;
}

}  // namespace

void EndBy(std::string_view ending) {
  if (ending == "_exit") _exit(0);
  if (ending == "exec") execlp("true", "true", nullptr);
  if (ending == "kill") raise(SIGKILL);
  abort();
}

void CloseForeignDescriptors(Closing way) {
  if (way == Closing::kByRange) {
    close_range(kFirstForeignDescriptor, UINT32_MAX, 0);
  } else if (way == Closing::kByRawCall) {
    syscall(SYS_close_range, kFirstForeignDescriptor, UINT32_MAX, 0);
  } else {
    for (const int fd : ListForeignDescriptors()) {
      if (way == Closing::kByReplacing) dup2(STDIN_FILENO, fd);
      close(fd);
    }
  }
}

DescriptorFamine::DescriptorFamine() {
  for (int fd = 0; (fd = fcntl(STDIN_FILENO, F_DUPFD_CLOEXEC, 0)) >= 0;) hoard_.push_back(fd);
  Must(errno == EMFILE ? 0 : -1, "using up the descriptors");
}

DescriptorFamine::~DescriptorFamine() { std::ranges::for_each(hoard_, close); }

void LimitDescriptors(unsigned count) {
  const rlimit limit = {count, count};
  Must(setrlimit(RLIMIT_NOFILE, &limit), "setrlimit");
}

}  // namespace verbs
