#include "wick/internal/os/vfio_user_connection.h"

#include <climits>

#include "absl/strings/str_format.h"
#include "wick/internal/os/sockets.h"

namespace wick::internal::vfio_user {
namespace {

constexpr size_t kMaxMessageBytes = sizeof(Header) + sizeof(RegionAccess) + kMaxTransferBytes;

uint32_t ErrnoOf(const absl::Status& error) {
  switch (error.code()) {
    case absl::StatusCode::kAlreadyExists: return EEXIST;
    case absl::StatusCode::kOutOfRange: return EFAULT;
    case absl::StatusCode::kPermissionDenied: return EACCES;
    case absl::StatusCode::kResourceExhausted: return ENOSPC;
    case absl::StatusCode::kUnimplemented: return ENOTSUP;
    default: return EINVAL;
  }
}

}  // namespace

absl::Status Message::Refusal() const {
  if ((header.flags & Header::kError) == 0) return absl::OkStatus();
  const std::string what = "refused " + NameOf(header.command);
  if (header.error == 0 || header.error > INT_MAX) return absl::UnknownError(what);
  return absl::ErrnoToStatus(static_cast<int>(header.error), what);
}

absl::Status Message::TooShortFor(size_t bytes) const {
  return absl::InvalidArgumentError(
      absl::StrFormat("it has %d bytes after its header, but needs %d", payload.size(), bytes));
}

absl::StatusOr<std::optional<Message>> Connection::Next() {
  const Header& header = partial_.header;
  bool is_whole =
      Fill({reinterpret_cast<uint8_t*>(&partial_.header), sizeof(Header)}, header_filled_);
  if (is_whole) {
    if (header.size < sizeof(Header) || header.size > kMaxMessageBytes ||
        (header.flags & Header::kTypeMask) > Header::kReply) {
      return absl::DataLossError(absl::StrFormat(
          "sent what is not a vfio-user message: its header has size %d and flags %#x", header.size,
          header.flags));
    }
    partial_.payload.resize(header.size - sizeof(Header));
    is_whole = Fill(partial_.payload, payload_filled_);
  }
  if (partial_.descriptors.size() > kMaxDescriptors) {
    return absl::DataLossError(
        absl::StrFormat("sent more than %d descriptors with one message", kMaxDescriptors));
  }
  if (!is_whole) return std::nullopt;
  header_filled_ = payload_filled_ = 0;
  return std::exchange(partial_, {});
}

bool Connection::Fill(std::span<uint8_t> part, size_t& filled) {
  if (filled == part.size()) return true;
  const std::optional<size_t> size = ReceiveSome(fd(), part.subspan(filled), partial_.descriptors);
  if (!size) socket_ = {};
  filled += size.value_or(0);
  return filled == part.size();
}

Header Connection::Request(Command command, std::string_view payload, uint32_t flags,
                           int descriptor) {
  const Header header = {++last_id_, command, 0, Header::kRequest | flags, 0};
  Queue(header, payload, descriptor);
  return header;
}

void Connection::Reply(const Header& request, const absl::StatusOr<std::string>& outcome) {
  if ((request.flags & Header::kNoReply) != 0) return;
  if (outcome.ok()) return Queue({request.id, request.command, 0, Header::kReply, 0}, *outcome, -1);
  Queue(
      {request.id, request.command, 0, Header::kReply | Header::kError, ErrnoOf(outcome.status())},
      {}, -1);
}

void Connection::Queue(Header header, std::string_view payload, int descriptor) {
  header.size = sizeof(Header) + payload.size();
  if (unsent_.empty() || descriptor >= 0 || unsent_.back().descriptor >= 0 ||
      unsent_.back().sent != 0) {
    unsent_.push_back({{}, descriptor});
  }
  unsent_.back().bytes.append(PayloadOf(header)).append(payload);
  backlog_ += header.size;
}

void Connection::Flush() {
  while (!unsent_.empty()) {
    Batch& batch = unsent_.front();
    const std::string_view rest = std::string_view(batch.bytes).substr(batch.sent);
    // What nobody is left to read counts as sent.
    const size_t size =
        SendSome(fd(), rest, batch.sent == 0 ? batch.descriptor : -1).value_or(rest.size());
    batch.sent += size;
    backlog_ -= size;
    if (size < rest.size()) return;
    unsent_.pop_front();
  }
}

}  // namespace wick::internal::vfio_user
