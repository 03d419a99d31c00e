#include "selftest/traffic.h"

#include <poll.h>

namespace wick::tool {
namespace {

constexpr size_t kOut = Side::kOut, kIn = Side::kIn;
constexpr uint32_t kImmediate = 0xfeedc0de;
constexpr int kUnreliableTries = 200;

#define WICK_POST(expression) WICK_RETURN_IF_ERROR(ToStatus(expression))

std::array<uint32_t, 6> Sizes(const Side& side) {
  return {0, 1, 64, side.mtu, side.mtu + 1, 100'003};
}

// Runs steps in turn, with a barrier after each.
absl::Status Steps(Pair& pair, std::initializer_list<Pair::Step> steps) {
  for (const Pair::Step& step : steps) WICK_RETURN_IF_ERROR(pair.Run(step));
  return absl::OkStatus();
}

// Fills the place where the peer's bytes should arrive with this end's own, and zeroes the byte
// after it, so that too few bytes or too many will show.
void Prepare(Side& side, uint32_t size, uint32_t salt) {
  side.Fill(kOut, size, salt);
  side.Fill(kIn, size, salt);
  side.memory[kIn + size] = 0;
}

absl::Status Verify(Side& side, uint32_t size, uint32_t salt) {
  WICK_RETURN_IF_ERROR(side.Expect(kIn, size, salt));
  return Check(side.memory[kIn + size] == 0, "a byte past the message's end was overwritten");
}

// Takes this end's own completion and that of the peer's message, in either order.
absl::Status AwaitMessage(Lane& lane, uint32_t size, std::optional<uint32_t> immediate) {
  for (int i = 0; i < 2; ++i) {
    WICK_ASSIGN_OR_RETURN(const Completion completion, Await(lane));
    WICK_RETURN_IF_ERROR(Check(!completion.is_receive() ||
                                   (completion.length == size && completion.immediate == immediate),
                               "a receive completed with the wrong length or immediate value"));
  }
  return absl::OkStatus();
}

absl::Status Sends(Pair& pair) {
  for (const uint32_t size : Sizes(*pair.sides[0])) {
    pair.size_in_hand = size;
    const auto immediate = size % 2 != 0 ? std::optional(kImmediate) : std::nullopt;
    WICK_RETURN_IF_ERROR(Steps(
        pair,
        {[&](Side& side) {
           Prepare(side, size, size);
           const Sge halves[] = {side.mr.Slice(kIn, size / 2), side.mr.Slice(kIn + size / 2, size)};
           return ToStatus(side.rc.qp.Receive(halves));
         },
         [&](Side& side) {
           const PostOptions options = {.immediate = immediate};
           if (size <= 64)
             return ToStatus(side.rc.qp.Send(Inline(&side.memory[kOut], size), options));
           const Sge parts[] = {side.mr.Slice(kOut, 7), side.mr.Slice(kOut + 7, 50),
                                side.mr.Slice(kOut + 57, size - 57)};
           return ToStatus(side.rc.qp.Send(parts, options));
         },
         [&](Side& side) {
           WICK_RETURN_IF_ERROR(AwaitMessage(side.rc, size, immediate));
           return Verify(side, size, size);
         }}));
  }
  return absl::OkStatus();
}

// For each size: prepares, lets `act` move the data, and verifies.
absl::Status OneSided(Pair& pair, uint32_t salt, PostResult (*act)(Side&, uint32_t size)) {
  for (const uint32_t size : Sizes(*pair.sides[0])) {
    pair.size_in_hand = size;
    WICK_RETURN_IF_ERROR(
        Steps(pair, {[&](Side& side) {
                       Prepare(side, size, size + salt);
                       return absl::OkStatus();
                     },
                     [&](Side& side) {
                       WICK_POST(act(side, size));
                       return AwaitAll(side.rc, 1);
                     },
                     [&](Side& side) { return Verify(side, size, size + salt); }}));
  }
  return absl::OkStatus();
}

absl::Status Writes(Pair& pair) {
  return OneSided(pair, 1, [](Side& side, uint32_t size) {
    if (size <= 64)
      return side.rc.qp.Write(Inline(&side.memory[kOut], size), side.peer_memory + kIn);
    return side.rc.qp.Write(side.mr.Slice(kOut, size), side.peer_memory + kIn);
  });
}

absl::Status Reads(Pair& pair) {
  return OneSided(pair, 2, [](Side& side, uint32_t size) {
    return side.rc.qp.Read(side.mr.Slice(kIn, size), side.peer_memory + kOut);
  });
}

absl::Status WriteWithImmediate(Pair& pair) {
  constexpr uint32_t kSize = 10'000, kSalt = 3;
  return Steps(
      pair, {[](Side& side) {
               Prepare(side, kSize, kSalt);
               return ToStatus(side.rc.qp.Receive(Sge{}));
             },
             [](Side& side) {
               return ToStatus(side.rc.qp.Write(side.mr.Slice(kOut, kSize), side.peer_memory + kIn,
                                                {.immediate = kImmediate}));
             },
             [](Side& side) {
               WICK_RETURN_IF_ERROR(AwaitMessage(side.rc, kSize, kImmediate));
               return Verify(side, kSize, kSalt);
             }});
}

absl::Status Atomics(Pair& pair) {
  static constexpr uint64_t kStart = 0x0102030405060708, kAdded = 0xff,
                            kSwapped = 0xa1a2a3a4a5a6a7a8;
  return Steps(
      pair,
      {[](Side& side) {
         fw::Store(&side.memory[kIn], kStart);
         return absl::OkStatus();
       },
       [](Side& side) {
         const RemoteAddress word = side.peer_memory + kIn;
         Qp& qp = side.rc.qp;
         WICK_POST(qp.FetchAdd(side.mr.Slice(kOut, 8), word, kAdded));
         WICK_POST(qp.CompareSwap(side.mr.Slice(kOut + 8, 8), word, kStart, 1));  // Must not swap.
         WICK_POST(qp.CompareSwap(side.mr.Slice(kOut + 16, 8), word, kStart + kAdded, kSwapped));
         return AwaitAll(side.rc, 3);
       },
       [](Side& side) {
         auto found = fw::Load<std::array<uint64_t, 3>>(&side.memory[kOut]);
         if (side.device.info().atomic_results_big_endian) {
           std::ranges::transform(found, found.begin(), fw::Be64);
         }
         WICK_RETURN_IF_ERROR(Check(found == std::array{kStart, kStart + kAdded, kStart + kAdded},
                                    "an atomic returned the wrong value"));
         return Check(fw::Load<uint64_t>(&side.memory[kIn]) == kSwapped,
                      "the atomics left the wrong value");
       }});
}

// Under one doorbell: reads the peer's data in pieces, unsignalled, then writes it back fenced.
absl::Status Batch(Pair& pair) {
  constexpr uint32_t kPiece = 3000, kPieces = 20, kSize = kPiece * kPieces, kSalt = 4;
  return Steps(
      pair,
      {[](Side& side) {
         Prepare(side, kSize, kSalt);
         std::ranges::fill(side.At(kIn + kSize, kSize), 0);
         return absl::OkStatus();
       },
       [](Side& side) {
         for (uint32_t at = 0; at < kSize; at += kPiece) {
           WICK_POST(side.rc.qp.Read(side.mr.Slice(kIn + at, kPiece), side.peer_memory + kOut + at,
                                     {.signaled = false, .more = true}));
         }
         WICK_POST(side.rc.qp.Write(side.mr.Slice(kIn, kSize), side.peer_memory + kIn + kSize,
                                    {.id = kPieces, .fenced = true}));
         WICK_ASSIGN_OR_RETURN(const Completion completion, Await(side.rc));
         return Check(completion.id == kPieces, "an unsignalled request completed");
       },
       [](Side& side) { return side.Expect(kIn + kSize, kSize, kSalt, false); }});
}

// The message must also wake the armed CQ's descriptor, which shows that interrupts work.
absl::Status SharedReceiveAndEvent(Pair& pair) {
  constexpr uint32_t kSize = 5000, kSalt = 5;
  return Steps(
      pair,
      {[](Side& side) {
         Prepare(side, kSize, kSalt);
         WICK_RETURN_IF_ERROR(side.shared.cq.event_fd().status());
         side.shared.cq.Arm(/*solicited_only=*/true);
         return ToStatus(side.srq.Receive(side.mr.Slice(kIn, kSize)));
       },
       [](Side& side) {
         return ToStatus(side.shared.qp.Send(side.mr.Slice(kOut, kSize), {.solicited = true}));
       },
       [](Side& side) -> absl::Status {
         // Polled by hand, since Wait would take the event.
         const absl::Time deadline = side.device.Now() + absl::Seconds(30);
         for (int done = 0; done < 2;) {
           WICK_RETURN_IF_ERROR(Check(side.device.Now() < deadline, "the message did not arrive"));
           if (const auto completion = side.shared.cq.Poll()) {
             WICK_RETURN_IF_ERROR(completion->status());
             ++done;
           }
         }
         WICK_ASSIGN_OR_RETURN(const int fd, side.shared.cq.event_fd());
         for (bool fired = false; !fired;) {
           pollfd wanted = {fd, POLLIN, 0};
           WICK_RETURN_IF_ERROR(
               Check(poll(&wanted, 1, 10'000) == 1, "no interrupt came for an armed CQ"));
           WICK_ASSIGN_OR_RETURN(fired, side.shared.cq.TakeEvent());
         }
         return Verify(side, kSize, kSalt);
       }});
}

// Loss is no fault on UC and UD, so each end sends until the other has the message.
absl::Status Unreliable(Pair& pair, Lane& (*lane_of)(Side&), uint32_t size, uint32_t offset,
                        uint32_t salt, PostResult (*send)(Side&, const Sge&)) {
  WICK_RETURN_IF_ERROR(pair.Run([&](Side& side) {
    Prepare(side, size + offset, salt);
    side.memory[kIn + offset + size] = 0;
    side.note = {};
    return ToStatus(lane_of(side).qp.Receive(side.mr.Slice(kIn, offset + size)));
  }));
  const auto take = [&](Side& side, const Completion& completion) {
    WICK_RETURN_IF_ERROR(completion.status());
    if (!completion.is_receive()) return absl::OkStatus();
    side.note.first = 1;
    WICK_RETURN_IF_ERROR(
        Check(completion.length == offset + size, "a receive has the wrong length"));
    return side.Expect(kIn + offset, size, salt);
  };
  for (int tries = 0; tries < kUnreliableTries; ++tries) {
    WICK_RETURN_IF_ERROR(Steps(pair, {[&](Side& side) {
                                        if (side.peer_note.first != 0) return absl::OkStatus();
                                        return ToStatus(send(side, side.mr.Slice(kOut, size)));
                                      },
                                      [&](Side& side) {
                                        for (;;) {
                                          const auto completion = lane_of(side).cq.Wait(
                                              absl::Milliseconds(side.note.first != 0 ? 0 : 20));
                                          if (absl::IsDeadlineExceeded(completion.status()))
                                            return absl::OkStatus();
                                          WICK_RETURN_IF_ERROR(completion.status());
                                          WICK_RETURN_IF_ERROR(take(side, *completion));
                                        }
                                      }}));
    if (pair.sides[0]->note.first != 0 && pair.sides[0]->peer_note.first != 0)
      return absl::OkStatus();
  }
  return absl::UnavailableError("every one of the messages was lost");
}

Lane& UcOf(Side& side) { return side.uc.value(); }
Lane& UdOf(Side& side) { return side.ud.value(); }

absl::Status UnreliableConnected(Pair& pair) {
  const uint32_t size = pair.sides[0]->mtu + 100;
  WICK_RETURN_IF_ERROR(Unreliable(pair, UcOf, size, 0, 6, [](Side& side, const Sge& data) {
    return UcOf(side).qp.Send(data);
  }));
  return Unreliable(pair, UcOf, size, 0, 7, [](Side& side, const Sge& data) {
    return UcOf(side).qp.Write(data, side.peer_memory + kIn, {.immediate = kImmediate});
  });
}

absl::Status Datagrams(Pair& pair) {
  return Unreliable(
      pair, UdOf, pair.sides[0]->mtu, fw::kGrhBytes, 8,
      [](Side& side, const Sge& data) { return UdOf(side).qp.SendTo(*side.datagram_peer, data); });
}

constexpr TrafficStage kStages[] = {
    {"RC send", Sends},
    {"RC write", Writes},
    {"RC write with immediate", WriteWithImmediate},
    {"RC read", Reads},
    {"RC atomics", Atomics, [](const Side& side) { return side.has_atomics; }},
    {"batch and fence", Batch},
    {"SRQ and CQ event", SharedReceiveAndEvent},
    {"UC send and write", UnreliableConnected,
     [](const Side& side) { return side.uc.has_value(); }},
    {"UD send", Datagrams, [](const Side& side) { return side.ud.has_value(); }},
};

}  // namespace

std::span<const TrafficStage> TrafficStages() { return kStages; }

}  // namespace wick::tool
