#include "vfio-user/lent_memory.h"

#include "absl/strings/str_format.h"
#include "wick/status_macros.h"

namespace wick::internal::vfio_user {

absl::Status LentMemory::Lend(uint8_t* bytes, size_t size, uint64_t address, bool writable) {
  const auto after = loans_.lower_bound(address + size);
  if (after != loans_.begin() &&
      std::prev(after)->first + std::prev(after)->second.size > address) {
    return absl::AlreadyExistsError(absl::StrFormat("the range at %#x is in use", address));
  }
  loans_.emplace_hint(after, address, Loan{bytes, size, writable});
  return absl::OkStatus();
}

absl::StatusOr<std::string> LentMemory::Serve(const Message& request) const {
  const bool writes = request.header.command == Command::kDmaWrite;
  if (!writes && request.header.command != Command::kDmaRead) {
    return absl::UnimplementedError("a server may ask only for DMA");
  }
  WICK_ASSIGN_OR_RETURN(const auto access, request.FixedPart<DmaAccess>());
  const std::span<const uint8_t> data = request.DataAfter<DmaAccess>();
  if (access.count > kMaxTransferBytes || (writes && data.size() != access.count)) {
    return absl::InvalidArgumentError(
        absl::StrFormat("it announces %d bytes and brings %d; the most is %d", access.count,
                        data.size(), kMaxTransferBytes));
  }
  WICK_ASSIGN_OR_RETURN(const Pieces pieces, Find(access, writes));
  std::string reply = PayloadOf(access);
  if (!writes) reply.resize(sizeof(access) + access.count);
  if (writes ? Write(pieces, data.data()) : Read(pieces, &reply[sizeof(access)])) return reply;
  return absl::OutOfRangeError(
      absl::StrFormat("the program has unmapped the memory behind %#x", access.address));
}

absl::StatusOr<LentMemory::Pieces> LentMemory::Find(DmaAccess access, bool writes) const {
  Pieces pieces;
  while (access.count != 0) {
    const auto after = loans_.upper_bound(access.address);
    if (after == loans_.begin() ||
        access.address - std::prev(after)->first >= std::prev(after)->second.size) {
      return absl::OutOfRangeError(absl::StrFormat("%#x is not mapped for DMA", access.address));
    }
    const auto& [start, loan] = *std::prev(after);
    if (writes && !loan.writable) {
      return absl::PermissionDeniedError(
          absl::StrFormat("%#x is mapped for reading only", access.address));
    }
    const uint64_t offset = access.address - start;
    const uint64_t size = std::min(access.count, loan.size - offset);
    pieces.emplace_back(loan.bytes + offset, size);
    access = {access.address + size, access.count - size};
  }
  return pieces;
}

bool LentMemory::Read(const Pieces& pieces, char* to) const {
  for (const std::span<uint8_t> piece : pieces) {
    if (!copier_.Copy(to, piece.data(), piece.size())) return false;
    to += piece.size();
  }
  return true;
}

// The last byte lands last, since it may be the owner bit or the flag that a thread is polling.
bool LentMemory::Write(const Pieces& pieces, const uint8_t* from) const {
  for (const std::span<uint8_t> piece : pieces) {
    const size_t body = piece.size() - 1;
    if (!copier_.Copy(piece.data(), from, body) || !copier_.Copy(&piece[body], from + body, 1)) {
      return false;
    }
    from += piece.size();
  }
  return true;
}

}  // namespace wick::internal::vfio_user
