// A stream socket to QEMU, with a buffer each way so that writing never blocks.
#pragma once

#include <poll.h>

#include <string>
#include <string_view>
#include <vector>

#include "absl/status/statusor.h"
#include "wick/fw/layout.h"
#include "wick/unique_fd.h"

namespace wick::emu::internal {

class Channel {
 public:
  // A pair of sockets, of which QEMU is to inherit one.
  static absl::StatusOr<Channel> Create();

  int fd() const { return ours_.get(); }
  int qemu_fd() const { return qemus_.get(); }
  // Until our copy of QEMU's end is closed, QEMU's exit cannot be seen.
  void CloseQemuEnd() { qemus_ = {}; }

  void Send(std::string_view bytes);
  size_t backlog() const { return unsent_.size() - sent_; }

  // For protocols that pass descriptors, in place of `received`. Fills the front of `bytes` with
  // what has come, without waiting, and gives its size. The channel closes if the peer has hung up.
  size_t Receive(MutableBytes bytes, std::vector<wick::internal::UniqueFd>& descriptors);
  // Sends what can be sent of the backlog without waiting.
  void Flush();

  pollfd Interest() const;
  // Moves what can move without waiting. The channel closes when QEMU hangs up.
  void Exchange();
  void Close() { ours_ = {}; }
  bool open() const { return ours_.valid(); }

  // The reader erases what it has used.
  std::string& received() { return received_; }

 private:
  Channel(wick::internal::UniqueFd ours, wick::internal::UniqueFd qemus)
      : ours_(std::move(ours)), qemus_(std::move(qemus)) {}

  wick::internal::UniqueFd ours_;
  wick::internal::UniqueFd qemus_;
  std::string received_;
  std::string unsent_;
  size_t sent_ = 0;  // How much of `unsent_` has gone. The string is trimmed only now and then.
};

}  // namespace wick::emu::internal
