// Streams a file through a fixed window, so that its size does not matter.
#include <isa-l/crc.h>
#include <unistd.h>

#include "absl/strings/str_format.h"
#include "selftest/traffic.h"

namespace wick::tool {
namespace {

absl::StatusOr<size_t> ReadFully(int fd, MutableBytes buffer) {
  size_t size = 0;
  while (size < buffer.size()) {
    const ssize_t got = read(fd, &buffer[size], buffer.size() - size);
    if (got == 0) break;
    if (got < 0 && errno != EINTR) return absl::ErrnoToStatus(errno, "cannot read the payload");
    size += std::max<ssize_t>(got, 0);
  }
  return size;
}

uint32_t Crc(uint32_t so_far, Bytes bytes) {
  return crc32_gzip_refl(so_far, bytes.data(), bytes.size());
}

}  // namespace

absl::StatusOr<PayloadResult> StreamPayload(Pair& pair, int fd,
                                            const std::function<void(uint64_t)>& on_progress) {
  Side& sender = *pair.sides.front();
  const bool both_here = pair.sides.size() == 2;
  PayloadResult sent, arrived;
  // A note gives the length of the piece just written, and the CRC of all so far.
  const auto send = [&](Side& side) {
    side.note = {};
    if (&side != &sender || fd < 0) return absl::OkStatus();
    WICK_ASSIGN_OR_RETURN(const size_t size, ReadFully(fd, side.At(Side::kOut, Side::kAreaBytes)));
    sent = {sent.bytes + size, Crc(sent.crc32, side.At(Side::kOut, size))};
    side.note = {size, sent.crc32};
    WICK_RETURN_IF_ERROR(
        ToStatus(side.rc.qp.Write(side.mr.Slice(Side::kOut, size), side.peer_memory + Side::kIn)));
    return AwaitAll(side.rc, 1);
  };
  const auto compare = [&](Side& side) {
    const MutableBytes piece = side.At(Side::kIn, std::min(side.peer_note.first, Side::kAreaBytes));
    if (piece.empty()) return absl::OkStatus();
    arrived.crc32 = Crc(arrived.crc32, piece);
    if (arrived.crc32 != side.peer_note.second ||
        (both_here && std::memcmp(piece.data(), &sender.memory[Side::kOut], piece.size()) != 0)) {
      return absl::DataLossError(absl::StrFormat("the %d bytes from offset %d arrived altered",
                                                 piece.size(), arrived.bytes));
    }
    arrived.bytes += piece.size();
    // Spoils the buffer, so that a piece equal to the last cannot pass without being written.
    std::ranges::fill(piece, static_cast<uint8_t>(~piece[0]));
    return absl::OkStatus();
  };
  for (;;) {
    WICK_RETURN_IF_ERROR(pair.Run(send));
    if (sender.note.first == 0 && sender.peer_note.first == 0) break;
    WICK_RETURN_IF_ERROR(pair.Run(compare));
    on_progress(std::max(sent.bytes, arrived.bytes));
  }
  return both_here || fd < 0 ? arrived : sent;
}

}  // namespace wick::tool
