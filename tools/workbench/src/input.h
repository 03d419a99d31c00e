// A file that a user names, or standard input, whose first bytes tell what it holds.
#pragma once

#include "wick/trace.h"

namespace wick::tool {

class Input {
 public:
  // "-" is standard input. Gzipped data is read as its content.
  static absl::StatusOr<Input> Open(const std::string& path);

  bool is_trace() const { return start == trace::Reader::kMagic; }
  // By the magic numbers of pcap, in both byte orders and precisions, and of pcapng.
  bool is_capture() const;

  absl::StatusOr<trace::Reader> AsTrace() &&;
  // The time of a trace's earliest record, which need not be its first, since processes write in
  // blocks. It reads the whole trace, and then leaves `file` where it was.
  absl::StatusOr<uint64_t> EarliestNanos();

  std::string name;   // For messages.
  std::string start;  // What has been read of `file`.
  trace::Reader::File file{nullptr, fclose};

 private:
  absl::Status MoveToTemporaryFile();

  std::string path_;  // Where it can be opened again. Empty for a pipe.
};

}  // namespace wick::tool
