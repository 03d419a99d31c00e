// One end of the self-test, and the pair of ends. This process holds both, or only one.
#pragma once

#include <functional>

#include "wick/driver.h"

namespace wick::tool {

// A QP with a CQ to itself.
struct Lane {
  Cq cq;
  Qp qp;
};

// What one end tells the other at a barrier.
struct Note {
  uint64_t first = 0;
  uint64_t second = 0;
};

class Side {
 public:
  static constexpr size_t kAreaBytes = 1 << 20;
  // Offsets in the registered memory: what it sends from, and what its peer sends to.
  static constexpr size_t kOut = 0, kIn = kAreaBytes, kNote = 2 * kAreaBytes;

  // What the peer needs to know, as it goes over the wire.
  struct Greeting {
    std::array<QpAddress::Wire, 5> qps;  // Zeros for a lane that the adapter lacks.
    uint64_t address;
    uint32_t rkey;
    uint32_t lacks_atomics;
  };

  // The two ends have the roles 0 and 1, which make their data differ.
  static absl::StatusOr<std::unique_ptr<Side>> Create(const Device& device, int role);
  absl::StatusOr<Greeting> MakeGreeting() const;
  absl::Status Connect(const Greeting& peer);

  MutableBytes At(size_t offset, size_t size) const { return memory.subspan(offset, size); }
  // Fills a range with bytes that depend on the role and the salt.
  void Fill(size_t offset, size_t size, uint32_t salt);
  // Checks that a range holds what the peer, or else this end, would have filled it with.
  absl::Status Expect(size_t offset, size_t size, uint32_t salt, bool from_peer = true);

  Device device;
  int role;
  std::shared_ptr<void> pages;
  MutableBytes memory;
  Pd pd;
  Mr mr;
  Srq srq;
  Lane control, rc, shared;
  // After Connect, these three are there only if both ends have them.
  std::optional<Lane> uc, ud;
  bool has_atomics = false;
  std::optional<AddressHandle> datagram_peer{};
  RemoteAddress peer_memory{};
  uint32_t mtu = 0;
  Note note{}, peer_note{};
};

// The next completion, which must be a success.
absl::StatusOr<Completion> Await(Lane& lane);
// Waits for that many completions, which must all be successes.
absl::Status AwaitAll(Lane& lane, int count);
absl::Status Check(bool holds, std::string_view otherwise);

class Pair {
 public:
  using Step = std::function<absl::Status(Side&)>;

  // Runs a step on each end here, then waits until both ends have run it. That swaps their notes.
  absl::Status Run(const Step& step);
  // The last barrier. Its completions may be errors, since the peer may leave before its
  // acknowledgement gets through.
  absl::Status Finish();

  std::vector<std::unique_ptr<Side>> sides;
  uint32_t size_in_hand = 0;  // Of the messages of a stage that tries ever larger ones.

 private:
  absl::Status PostNotes();
};

}  // namespace wick::tool
