// Capture files. InfiniBand frames are wrapped in ERF records, as ibdump writes them.
#pragma once

#include <memory>
#include <string>
#include <vector>

#include "absl/status/statusor.h"
#include "wick/emu/packet.h"
#include "wick/emu/time.h"

namespace wick::emu {

class CaptureWriter {
 public:
  static absl::StatusOr<std::unique_ptr<CaptureWriter>> Create(const std::string& path,
                                                               LinkType link);
  ~CaptureWriter();

  void Write(Time time, Bytes frame);
  // Fails if any frame so far could not be written.
  absl::Status Flush();

 private:
  struct File;
  explicit CaptureWriter(std::unique_ptr<File> file);

  std::unique_ptr<File> file_;
};

struct Capture {
  LinkType link;
  std::vector<std::vector<uint8_t>> frames;
};

// Reads a whole file into memory.
absl::StatusOr<Capture> ReadCapture(const std::string& path);

}  // namespace wick::emu
