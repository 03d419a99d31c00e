#include <fcntl.h>

#include "wick/status_macros.h"
#include "wick/trace.h"

namespace wick::trace {
namespace {

constexpr size_t kBufferBytes = 128 << 10;
static_assert(sizeof(Header) == 24);

}  // namespace

Writer::Writer(std::string path, internal::PrivateFd file, bool payloads)
    : path_(std::move(path)),
      file_(std::move(file)),
      keeps_payloads_(payloads),
      buffer_(kBufferBytes) {}

Writer::~Writer() { Flush().IgnoreError(); }

absl::StatusOr<std::shared_ptr<Writer>> Writer::Open(const std::string& path, int flags,
                                                     bool payloads) {
  internal::UniqueFd file(open(path.c_str(), flags | O_WRONLY | O_APPEND | O_CLOEXEC, 0666));
  if (!file.valid()) return absl::ErrnoToStatus(errno, "cannot write the trace " + path);
  return std::shared_ptr<Writer>(new Writer(path, internal::PrivateFd(std::move(file)), payloads));
}

absl::StatusOr<std::shared_ptr<Writer>> Writer::Create(const std::string& path,
                                                       const Settings& settings, bool payloads) {
  WICK_ASSIGN_OR_RETURN(auto writer, Open(path, O_CREAT | O_TRUNC, payloads));
  std::ranges::copy(Reader::kMagic, writer->buffer_.begin());
  fw::Store(&writer->buffer_[Reader::kMagic.size()], kVersion);
  writer->used_ = Reader::kMagic.size() + sizeof(kVersion);
  std::string text;
  for (const auto& [key, value] : settings) text.append(key).append("=").append(value) += '\0';
  std::ranges::copy(text,
                    writer->Add({static_cast<uint32_t>(text.size()), Kind::kSettings}).begin());
  WICK_RETURN_IF_ERROR(writer->Flush());
  return writer;
}

absl::StatusOr<std::shared_ptr<Writer>> Writer::Join(const std::string& path, bool payloads) {
  return Open(path, 0, payloads);
}

// One write takes whole records, so that those of several processes do not mix.
absl::Status Writer::Flush() {
  for (Bytes left(buffer_.data(), std::exchange(used_, 0)); !left.empty() && status_.ok();) {
    const ssize_t written = write(file_.get(), left.data(), left.size());
    if (written >= 0) {
      left = left.subspan(written);
    } else if (errno != EINTR) {
      status_ = absl::ErrnoToStatus(errno, "cannot write the trace " + path_);
    }
  }
  return status_;
}

void Writer::MakeRoom(size_t size) {
  Flush().IgnoreError();
  buffer_.resize(std::max(size, kBufferBytes));
}

}  // namespace wick::trace
