// Capture files. InfiniBand frames are wrapped in ERF records, as ibdump writes them.
#pragma once

#include <cstdio>
#include <memory>
#include <string>
#include <vector>

#include "absl/status/statusor.h"
#include "wick/emu/packet.h"
#include "wick/emu/time.h"

namespace wick::emu {

// Owns its file, and closes it without a word, so call Flush first. One thread at a time.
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

struct CapturedFrame {
  Time time{};  // Since 1970.
  Bytes bytes;  // Good until the next is read.
  uint32_t size_on_wire = 0;
  bool lacks_destination = false;  // A cooked capture keeps no unicast address, so it is zero.
};

// Reads pcap and pcapng, in either byte order and of any precision, gzipped or not. Linux's cooked
// frames are given as Ethernet ones. One thread at a time.
class CaptureReader {
 public:
  static absl::StatusOr<std::unique_ptr<CaptureReader>> Open(const std::string& path);
  // It closes the stream, also on failure. Errors call it by `name`.
  static absl::StatusOr<std::unique_ptr<CaptureReader>> OfStream(FILE* stream,
                                                                 const std::string& name);
  ~CaptureReader();

  LinkType link() const;
  // False at the end. An error says where the file is damaged.
  absl::StatusOr<bool> Read(CapturedFrame& frame);

 private:
  struct File;
  explicit CaptureReader(std::unique_ptr<File> file);

  std::unique_ptr<File> file_;
};

struct Capture {
  LinkType link;
  std::vector<std::vector<uint8_t>> frames;
};

// Reads a whole file into memory.
absl::StatusOr<Capture> ReadCapture(const std::string& path);

}  // namespace wick::emu
