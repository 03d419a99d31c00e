// Traces of what passes between software and adapters. docs/workbench.md has the format.
#pragma once

#include <cstdio>
#include <map>
#include <memory>
#include <string>
#include <vector>

#include "absl/status/statusor.h"
#include "wick/fw/layout.h"
#include "wick/private_fd.h"

namespace wick::trace {

inline constexpr uint32_t kVersion = 1;

enum class Kind : uint8_t {
  kSettings = 1,
  kStart,  // A function's first command since its reset follows.
  kCommand,
  kEvent,
  kDoorbell,
  kSend,
  kReceive,
  kCompletion,
  kTable,    // What the UMR before it points to.
  kPayload,  // One buffer of the WQE before it.
  // A user's layout, ahead of the first command that has it. A Reader declares it, and goes on.
  kDeclaration,
};

// Values of Header::flags. Those of a QP's send are its fw::ServiceType.
inline constexpr uint8_t kOfSharedQueue = 0x40, kOfEthernetQueue = 0x80;

struct Header {
  uint32_t size = 0;  // Of the body.
  Kind kind{};
  uint8_t flags = 0;
  uint16_t node = 0;
  uint32_t queue = 0;  // A doorbell has its UAR here, and a command the size of its input.
  uint16_t index = 0;  // In the ring. A doorbell has its offset here.
  uint16_t process = 0;
  uint64_t nanos = 0;
};

struct Record : Header {
  // Of a command.
  Bytes input() const { return Bytes(body).first(queue); }
  Bytes output() const { return Bytes(body).subspan(queue); }

  uint64_t number = 0;  // Its place in the file, from 1.
  std::vector<uint8_t> body;
};

// What a run must be given to be repeated. No key holds '=', and no value a NUL.
using Settings = std::map<std::string, std::string>;

// One thread at a time may use it.
class Writer {
 public:
  static absl::StatusOr<std::shared_ptr<Writer>> Create(const std::string& path,
                                                        const Settings& settings, bool payloads);
  // Adds to a trace that another process made, and others may be adding to.
  static absl::StatusOr<std::shared_ptr<Writer>> Join(const std::string& path, bool payloads);
  ~Writer();

  // Gives the body, to be filled in before the next call.
  WICK_INLINE MutableBytes Add(const Header& header) {
    const size_t size = sizeof(header) + header.size;
    if (size > buffer_.size() - used_) [[unlikely]]
      MakeRoom(size);
    uint8_t* record = buffer_.data() + used_;
    used_ += size;
    fw::Store(record, header);
    return {record + sizeof(header), header.size};
  }
  // After a failure, nothing more is written.
  absl::Status Flush();
  bool keeps_payloads() const { return keeps_payloads_; }

 private:
  Writer(std::string path, internal::PrivateFd file, bool payloads);
  static absl::StatusOr<std::shared_ptr<Writer>> Open(const std::string& path, int flags,
                                                      bool payloads);
  void MakeRoom(size_t size);

  const std::string path_;
  const internal::PrivateFd file_;
  const bool keeps_payloads_;
  std::vector<uint8_t> buffer_;
  size_t used_ = 0;
  absl::Status status_;
};

// Holds one record at a time.
class Reader {
 public:
  using File = std::unique_ptr<FILE, int (*)(FILE*)>;
  static constexpr std::string_view kMagic{"\x89Wick trace\n", 12};

  static absl::StatusOr<Reader> Open(const std::string& path);
  // For a file whose magic has been read.
  static absl::StatusOr<Reader> AfterMagic(File file, std::string name);

  // False at the end, and at damage. Records of kinds that it does not know are skipped.
  bool Next(Record& record);
  // DataLoss, with the place, once it has met damage.
  const absl::Status& status() const { return status_; }
  const Settings& settings() const { return settings_; }

 private:
  Reader(File file, std::string name) : file_(std::move(file)), name_(std::move(name)) {}
  bool Read(Record& record);
  bool Damaged(std::string_view how);

  File file_;
  std::string name_;
  Settings settings_;
  absl::Status status_;
  uint64_t offset_ = kMagic.size() + sizeof(kVersion), count_ = 0;
};

}  // namespace wick::trace
