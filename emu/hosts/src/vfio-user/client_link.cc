#include "vfio-user/client_link.h"

#include "absl/strings/str_format.h"
#include "wick/internal/os/waiting.h"
#include "wick/status_macros.h"

namespace wick::emu::internal::vfio_user {
namespace {

using wick::internal::MonotonicNow;

constexpr size_t kMaxBytesPutAside = 16 << 20;

absl::Status Blame(const absl::Status& fault) {
  return {fault.code(), absl::StrFormat("the vfio-user client %s", fault.message())};
}

}  // namespace

ClientLink::ClientLink(wick::internal::UniqueFd socket, absl::Duration patience, int stop_fd)
    : connection_(std::move(socket)),
      patience_(patience),
      stop_fd_(stop_fd),
      last_progress_(MonotonicNow()) {}

// A client that does not read its replies gets no more, so that they cannot pile up here. A request
// that was put aside needs no input, only room for its reply.
pollfd ClientLink::Interest() const {
  const bool sends = connection_->backlog() > 0 || !put_aside_.empty();
  return {connection_->fd(), static_cast<int16_t>(sends ? POLLOUT : POLLIN), 0};
}

std::optional<Message> ClientLink::NextRequest(bool is_ready) {
  if (!open()) return std::nullopt;
  if (!is_ready) {
    CloseIfStalled();
    return std::nullopt;
  }
  last_progress_ = MonotonicNow();
  connection_->Flush();
  if (connection_->backlog() > 0) return std::nullopt;
  if (!put_aside_.empty()) {
    Message request = std::move(put_aside_.front());
    put_aside_.pop_front();
    bytes_put_aside_ -= request.header.size;
    return request;
  }
  std::optional<Message> message = Receive();
  if (!message || !message->is_reply()) return message;
  Close(absl::DataLossError("sent a reply to nothing")).IgnoreError();
  return std::nullopt;
}

// A client may be idle for ever, but not in the middle of something.
void ClientLink::CloseIfStalled() {
  const char* lapse = connection_->backlog() > 0       ? "did not read its replies"
                      : connection_->is_amid_message() ? "did not finish its message"
                      : !has_negotiated()              ? "did not agree on a version"
                                                       : nullptr;
  if (lapse != nullptr && MonotonicNow() - last_progress_ > patience_) {
    Close(Stalled(lapse, patience_)).IgnoreError();
  }
}

void ClientLink::Reply(const Header& request, const absl::StatusOr<std::string>& outcome) {
  if (!open()) return;
  connection_->Reply(request, outcome);
  connection_->Flush();
}

absl::Status ClientLink::Read(uint64_t address, MutableBytes bytes) {
  while (!bytes.empty()) {
    if (!open()) return absl::UnavailableError("the vfio-user client has gone");
    const DmaAccess access = {address,
                              std::min<uint64_t>(bytes.size(), capabilities_->max_transfer_bytes)};
    WICK_ASSIGN_OR_RETURN(const Message reply,
                          AwaitReply(connection_->Request(Command::kDmaRead, PayloadOf(access))));
    if (reply.payload.size() != sizeof(access) + access.count) {
      return Close(absl::DataLossError(
          absl::StrFormat("answered a DMA_READ of %d bytes with a payload of %d", access.count,
                          reply.payload.size())));
    }
    std::ranges::copy(reply.DataAfter<DmaAccess>(), bytes.begin());
    address += access.count;
    bytes = bytes.subspan(access.count);
  }
  return absl::OkStatus();
}

// Only the last message wants a reply, which then vouches for the arrival of all.
absl::Status ClientLink::WriteAll(std::span<const Write> writes) {
  if (writes.empty()) return absl::OkStatus();
  if (!open()) return absl::UnavailableError("the vfio-user client has gone");
  Header last{};
  for (const Write& write : writes) {
    for (size_t done = 0; done < write.bytes.size();) {
      const DmaAccess access = {
          write.address + done,
          std::min<uint64_t>(write.bytes.size() - done, capabilities_->max_transfer_bytes)};
      const std::string payload = PayloadOf(access, write.bytes.subspan(done, access.count));
      done += access.count;
      const bool is_last = &write == &writes.back() && done == write.bytes.size();
      last = connection_->Request(Command::kDmaWrite, payload, is_last ? 0 : Header::kNoReply);
    }
  }
  return AwaitReply(last).status();
}

std::optional<Message> ClientLink::Receive() {
  auto message = connection_->Next();
  if (message.ok()) return *std::move(message);
  Close(message.status()).IgnoreError();
  return std::nullopt;
}

absl::StatusOr<Message> ClientLink::AwaitReply(const Header& request) {
  const std::string name = NameOf(request.command);
  for (const absl::Time deadline = MonotonicNow() + patience_; open();) {
    connection_->Flush();
    pollfd ready[] = {connection_->Interest(), {stop_fd_, POLLIN, 0}};
    wick::internal::WaitFor(ready, deadline - MonotonicNow());
    if (ready[1].revents != 0) {
      connection_.reset();
      return absl::CancelledError("the server is stopping");
    }
    std::optional<Message> message = Receive();
    if (message && message->is_reply()) {
      if (!message->header.Answers(request)) {
        return Close(absl::DataLossError("sent another reply than the one to " + name));
      }
      if (const absl::Status refusal = message->Refusal(); !refusal.ok()) return Blame(refusal);
      return *std::move(message);
    }
    if (message) PutAside(*std::move(message));
    if (open() && MonotonicNow() > deadline) {
      return Close(Stalled("did not answer " + name, patience_));
    }
  }
  return Close(absl::UnavailableError("hung up before it answered " + name));
}

void ClientLink::PutAside(Message request) {
  bytes_put_aside_ += request.header.size;
  put_aside_.push_back(std::move(request));
  if (bytes_put_aside_ > kMaxBytesPutAside) {
    Close(absl::ResourceExhaustedError("kept sending requests in place of a reply")).IgnoreError();
  }
}

// Gives the failure to report. If the link has been closed before, that is the earlier cause.
absl::Status ClientLink::Close(const absl::Status& cause) {
  failure_.Update(Blame(cause));
  connection_.reset();
  return failure_;
}

}  // namespace wick::emu::internal::vfio_user
