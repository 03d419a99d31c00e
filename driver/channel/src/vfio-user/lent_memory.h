// The memory of this process that a vfio-user server may reach. A program's memory has no
// descriptor to share, so the server asks for each read and write.
#pragma once

#include <map>

#include "wick/internal/os/checked_copier.h"
#include "wick/internal/os/vfio_user_connection.h"

namespace wick::internal::vfio_user {

class LentMemory {
 public:
  explicit LentMemory(CheckedCopier copier) : copier_(std::move(copier)) {}

  absl::Status Lend(uint8_t* bytes, size_t size, uint64_t address, bool writable);
  void TakeBack(uint64_t address) { loans_.erase(address); }

  // Carries out a DMA_READ or DMA_WRITE, and gives the reply's payload.
  absl::StatusOr<std::string> Serve(const Message& request) const;

 private:
  struct Loan {
    uint8_t* bytes;
    size_t size;
    bool writable;
  };
  using Pieces = std::vector<std::span<uint8_t>>;

  // An access may run from one loan into the next.
  absl::StatusOr<Pieces> Find(DmaAccess access, bool writes) const;
  bool Read(const Pieces& pieces, char* to) const;
  bool Write(const Pieces& pieces, const uint8_t* from) const;

  CheckedCopier copier_;  // The program may unmap what it has lent.
  std::map<uint64_t, Loan> loans_;
};

}  // namespace wick::internal::vfio_user
