#include "absl/strings/str_format.h"
#include "absl/strings/str_split.h"
#include "wick/fw/commands.h"
#include "wick/fw/cqe.h"
#include "wick/internal/firmware_cmds/declarations.h"
#include "wick/status_macros.h"
#include "wick/trace.h"

namespace wick::trace {
namespace {

// Whether a body has what every reader takes for granted.
bool FitsItsKind(const Header& header) {
  switch (header.kind) {
    case Kind::kCommand:
      return header.queue >= sizeof(fw::CommandHeader) &&
             header.size >= uint64_t{header.queue} + sizeof(fw::ReplyHeader);
    case Kind::kEvent:
    case Kind::kCompletion: return header.size == sizeof(fw::Cqe);
    case Kind::kDoorbell: return header.size == 4 || header.size == 8;
    case Kind::kSend:
    case Kind::kReceive:
      return header.size != 0 && header.size <= fw::kMaxWqeBytes &&
             header.size % fw::kSegmentBytes == 0;
    default: return header.kind != Kind{};
  }
}

}  // namespace

absl::StatusOr<Reader> Reader::Open(const std::string& path) {
  File file(fopen(path.c_str(), "re"), fclose);
  std::string magic(kMagic.size(), '\0');
  if (!file || (fread(magic.data(), magic.size(), 1, file.get()) != 1 && ferror(file.get()) != 0)) {
    return absl::ErrnoToStatus(errno, "cannot read " + path);
  }
  if (magic != kMagic)
    return absl::InvalidArgumentError(path + " is not a trace; --trace makes one");
  return AfterMagic(std::move(file), path);
}

absl::StatusOr<Reader> Reader::AfterMagic(File file, std::string name) {
  Reader reader(std::move(file), std::move(name));
  uint32_t version = 0;
  if (fread(&version, sizeof(version), 1, reader.file_.get()) == 1 && version > kVersion) {
    return absl::UnimplementedError(
        absl::StrFormat("%s is a trace of version %d, and this Wick reads up to version %d",
                        reader.name_, version, kVersion));
  }
  Record first;
  if (version == 0 || !reader.Read(first) || first.kind != Kind::kSettings) {
    return absl::DataLossError(reader.name_ + " is cut off or damaged before its first record");
  }
  const std::string text(first.body.begin(), first.body.end());
  for (const absl::string_view entry : absl::StrSplit(text, '\0', absl::SkipEmpty())) {
    reader.settings_.insert(absl::StrSplit(entry, absl::MaxSplits('=', 1)));
  }
  reader.count_ = 0;
  return reader;
}

bool Reader::Damaged(std::string_view how) {
  status_ = absl::DataLossError(
      absl::StrFormat("%s is %s at byte %d, after %d whole records", name_, how, offset_, count_));
  return false;
}

bool Reader::Read(Record& record) {
  // A damaged size must not take more memory than the file has bytes.
  constexpr size_t kStep = 1 << 20;
  Header& header = record;
  const size_t got = status_.ok() ? fread(&header, 1, sizeof(header), file_.get()) : 0;
  if (got == 0) return ferror(file_.get()) != 0 && Damaged("unreadable");
  if (got != sizeof(header)) return Damaged("cut off");
  if (!FitsItsKind(header)) return Damaged("damaged");
  record.body.clear();
  for (size_t done = 0; done < header.size; done = record.body.size()) {
    record.body.resize(std::min<size_t>(header.size, done + kStep));
    if (fread(&record.body[done], record.body.size() - done, 1, file_.get()) != 1) {
      return Damaged("cut off");
    }
  }
  offset_ += sizeof(header) + header.size;
  record.number = ++count_;
  return true;
}

bool Reader::Next(Record& record) {
  while (Read(record)) {
    if (record.kind > Kind::kSettings && record.kind <= Kind::kPayload) return true;
    if (record.kind != Kind::kDeclaration) continue;
    // A later Wick may have a layout of its own for that number, and the trace must still open.
    fw::internal::DeclareFromText(std::string(record.body.begin(), record.body.end()))
        .IgnoreError();
  }
  return false;
}

}  // namespace wick::trace
