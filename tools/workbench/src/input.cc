#include "input.h"

#include "wick/internal/os/files.h"
#include "wick/internal/wire/unzipped.h"
#include "wick/status_macros.h"

namespace wick::tool {

absl::StatusOr<Input> Input::Open(const std::string& path) {
  const bool is_piped = path == "-";
  Input input;
  input.name = is_piped ? "standard input" : path;
  if (std::error_code ignored; !is_piped && fs::is_regular_file(path, ignored)) input.path_ = path;
  input.file.reset(emu::internal::OpenUnzipped(
      internal::UniqueFd(is_piped ? dup(STDIN_FILENO) : open(path.c_str(), O_RDONLY | O_CLOEXEC))));
  if (!input.file) return absl::ErrnoToStatus(errno, "cannot read " + input.name);
  input.start.resize(trace::Reader::kMagic.size());
  input.start.resize(fread(input.start.data(), 1, input.start.size(), input.file.get()));
  if (ferror(input.file.get()) != 0) return absl::ErrnoToStatus(errno, "cannot read " + input.name);
  return input;
}

bool Input::is_capture() const {
  return std::ranges::any_of(std::array{"\xd4\xc3\xb2\xa1", "\xa1\xb2\xc3\xd4", "\x4d\x3c\xb2\xa1",
                                        "\xa1\xb2\x3c\x4d", "\x0a\x0d\x0d\x0a"},
                             [&](const char* magic) { return start.starts_with(magic); });
}

absl::StatusOr<trace::Reader> Input::AsTrace() && {
  if (!is_trace()) return absl::InvalidArgumentError(name + " is not a trace; --trace makes one");
  return trace::Reader::AfterMagic(std::move(file), name);
}

absl::Status Input::MoveToTemporaryFile() {
  trace::Reader::File copy(tmpfile(), fclose);
  std::string block = start;
  while (copy && !block.empty() && fwrite(block.data(), block.size(), 1, copy.get()) == 1) {
    block.resize(BUFSIZ);
    block.resize(fread(block.data(), 1, block.size(), file.get()));
  }
  if (ferror(file.get()) != 0) return absl::ErrnoToStatus(errno, "cannot read " + name);
  if (!block.empty() || fseek(copy.get(), std::ssize(start), SEEK_SET) != 0)
    return absl::ErrnoToStatus(errno, "cannot copy " + name + " to a temporary file");
  file = std::move(copy);
  path_ = "/proc/self/fd/" + std::to_string(fileno(file.get()));
  return absl::OkStatus();
}

absl::StatusOr<uint64_t> Input::EarliestNanos() {
  if (path_.empty()) WICK_RETURN_IF_ERROR(MoveToTemporaryFile());
  WICK_ASSIGN_OR_RETURN(Input again, Open(path_));
  again.name = name;
  WICK_ASSIGN_OR_RETURN(trace::Reader reader, std::move(again).AsTrace());
  uint64_t earliest = UINT64_MAX;
  for (trace::Record record; reader.Next(record);) earliest = std::min(earliest, record.nanos);
  return earliest;
}

}  // namespace wick::tool
