#include "vfio-user/connection.h"

#include "absl/strings/str_format.h"

namespace wick::emu::internal::vfio_user {
namespace {

constexpr size_t kMaxMessageBytes = sizeof(Header) + sizeof(RegionAccess) + kMaxTransferBytes;

uint32_t ErrnoOf(const absl::Status& error) {
  switch (error.code()) {
    case absl::StatusCode::kAlreadyExists: return EEXIST;
    case absl::StatusCode::kPermissionDenied: return EACCES;
    case absl::StatusCode::kResourceExhausted: return ENOSPC;
    case absl::StatusCode::kUnimplemented: return ENOTSUP;
    default: return EINVAL;
  }
}

}  // namespace

// A client that does not read its replies gets no more, so that they cannot pile up here.
pollfd Connection::Interest() const {
  return {channel_.fd(), static_cast<int16_t>(channel_.backlog() > 0 ? POLLOUT : POLLIN), 0};
}

absl::StatusOr<std::optional<Request>> Connection::Next() {
  channel_.Flush();
  if (channel_.backlog() > 0) return std::nullopt;
  const Header& header = partial_.header;
  bool is_whole = Fill(fw::AsMutableBytes(partial_.header), header_filled_);
  if (is_whole) {
    if (header.size < sizeof(Header) || header.size > kMaxMessageBytes ||
        (header.flags & Header::kTypeMask) != Header::kRequest) {
      return absl::InvalidArgumentError(absl::StrFormat(
          "the client sent what is not a vfio-user request: its header has size %d and flags %#x",
          header.size, header.flags));
    }
    partial_.payload.resize(header.size - sizeof(Header));
    is_whole = Fill(partial_.payload, payload_filled_);
  }
  if (partial_.descriptors.size() > Channel::kMaxDescriptors) {
    return absl::InvalidArgumentError(
        absl::StrFormat("the vfio-user client sent more than %d descriptors with one request",
                        Channel::kMaxDescriptors));
  }
  if (!is_whole) return std::nullopt;
  header_filled_ = payload_filled_ = 0;
  return std::exchange(partial_, {});
}

bool Connection::Fill(MutableBytes part, size_t& filled) {
  if (filled < part.size()) filled += channel_.Receive(part.subspan(filled), partial_.descriptors);
  return filled == part.size();
}

void Connection::Reply(const Header& request, const absl::StatusOr<std::string>& outcome) {
  if ((request.flags & Header::kNoReply) != 0) return;
  Header header = {request.id, request.command, sizeof(Header), Header::kReply, 0};
  if (outcome.ok()) {
    header.size += outcome->size();
  } else {
    header.flags |= Header::kError;
    header.error = ErrnoOf(outcome.status());
  }
  std::string message(reinterpret_cast<const char*>(&header), sizeof(header));
  if (outcome.ok()) message += *outcome;
  channel_.Send(message);
}

}  // namespace wick::emu::internal::vfio_user
