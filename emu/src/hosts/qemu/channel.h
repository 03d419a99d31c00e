// A stream socket shared with QEMU, with a buffer each way so that writing never blocks.
#pragma once

#include <poll.h>

#include <string>
#include <string_view>

#include "absl/status/statusor.h"
#include "wick/unique_fd.h"

namespace wick::emu::internal {

class Channel {
 public:
  static absl::StatusOr<Channel> Create();

  int fd() const { return ours_.get(); }
  int qemu_fd() const { return qemus_.get(); }
  // Until then, QEMU's exit cannot be seen.
  void CloseQemuEnd() { qemus_ = {}; }

  void Send(std::string_view bytes);
  size_t backlog() const { return unsent_.size() - sent_; }

  pollfd Interest() const;
  // Moves what can move without waiting. The channel closes when QEMU hangs up.
  void Exchange();
  void Close() { ours_ = {}; }
  bool open() const { return ours_.valid(); }

  // The reader erases what it has used.
  std::string& received() { return received_; }

 private:
  Channel(int ours, int qemus) : ours_(ours), qemus_(qemus) {}
  void Flush();

  wick::internal::UniqueFd ours_;
  wick::internal::UniqueFd qemus_;
  std::string received_;
  std::string unsent_;
  size_t sent_ = 0;  // Of `unsent_`, which is trimmed only now and then.
};

}  // namespace wick::emu::internal
