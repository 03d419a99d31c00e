// Mixes all RC operations and sizes, both ways, under loss, duplication and reordering, and
// compares the outcome with a reference that simply does each in turn.

#include <random>

#include "support/seeds.h"
#include "support/support.h"

namespace wick::testing {
namespace {

using Kind = Completion::Kind;
using Action = emu::PacketFault::Action;

// Each requester has one half of both memories, so the two directions cannot race. In a half,
// the responder's shared area is what requests work on, and the rest is cut into one slot each.
constexpr size_t kMaxRequests = 40, kSlot = 8192, kShared = 2 * kSlot;
constexpr size_t kHalf = kShared + kMaxRequests * kSlot;
constexpr size_t kWords = 4;  // Atomics keep to a few, so that they meet.

struct Request {
  Kind kind;
  uint32_t size, offset;
  bool immediate, signaled, is_inline, more;
  uint64_t operand;
};

struct Expected {
  uint64_t id;
  Kind kind;
  uint32_t length;
  std::optional<uint32_t> immediate;
};

struct Direction {
  Endpoint& requester;
  Endpoint& responder;
  std::vector<uint8_t>& requester_reference;
  std::vector<uint8_t>& responder_reference;
  size_t base;
  std::deque<Expected> sends{}, receives{};
  std::vector<std::pair<Sge, uint64_t>> late_receives{};
  bool read_is_open = false;
};

struct Totals {
  uint64_t dropped, duplicated, reordered, retransmits, rnr_naks, duplicate_requests, atomics;
};

Request MakeRequest(std::mt19937_64& random, uint32_t mtu) {
  constexpr Kind kKinds[] = {Kind::kSend, Kind::kWrite, Kind::kRead, Kind::kCompareSwap,
                             Kind::kFetchAdd};
  const auto below = [&](size_t limit) { return static_cast<uint32_t>(random() % limit); };
  const uint32_t sizes[] = {0, 1, below(93), mtu - 1, mtu, mtu + 1, 2 * mtu, below(kSlot + 1)};
  Request request{kKinds[below(5)], sizes[below(8)], 0, below(3) == 0, below(3) != 0, false,
                  below(3) == 0,    random()};
  request.offset = below(2) == 0 ? below(40) : below(kShared - request.size + 1);
  request.is_inline = request.size <= 92 && below(2) == 0;
  return request;
}

// Posts a request, and applies it to the reference.
void Post(Direction& d, const Request& request, uint64_t id) {
  Endpoint& from = d.requester;
  const size_t slot = d.base + kShared + id * kSlot, shared = d.base + request.offset;
  uint8_t* local = &d.requester_reference[slot];
  const bool carries_data = request.kind == Kind::kSend || request.kind == Kind::kWrite;
  PostOptions options = {.id = id, .signaled = request.signaled, .more = request.more};
  if (request.immediate && carries_data) options.immediate = static_cast<uint32_t>(request.operand);
  // A read may be run again after later requests, so what changes its bytes must wait for it.
  options.fenced = d.read_is_open && request.kind != Kind::kRead && request.kind != Kind::kSend;
  d.read_is_open = request.kind == Kind::kRead || (d.read_is_open && !options.fenced);

  const uint32_t size = request.size;
  const Sge list[] = {from.mr.Slice(slot, size / 3),
                      from.mr.Slice(slot + size / 3, size - size / 3)};
  const Inline bytes(&from.memory[slot], size);
  if (request.kind == Kind::kSend) {
    std::copy_n(local, size, &d.responder_reference[slot]);
    Must(request.is_inline ? from.qp.Send(bytes, options) : from.qp.Send(list, options));
  } else if (request.kind == Kind::kWrite) {
    std::copy_n(local, size, &d.responder_reference[shared]);
    const RemoteAddress to = d.responder.mr.Remote(shared);
    Must(request.is_inline ? from.qp.Write(bytes, to, options) : from.qp.Write(list, to, options));
  } else if (request.kind == Kind::kRead) {
    std::copy_n(&d.responder_reference[shared], size, local);
    Must(from.qp.Read(list, d.responder.mr.Remote(shared), options));
  } else {
    const size_t word = d.base + request.offset % kWords * 8;
    const auto old = fw::Load<uint64_t>(&d.responder_reference[word]);
    fw::Store(local, old);
    const bool adds = request.kind == Kind::kFetchAdd, matches = !request.immediate;
    fw::Store(&d.responder_reference[word], adds      ? old + request.operand
                                            : matches ? request.operand
                                                      : old);
    const RemoteAddress target = d.responder.mr.Remote(word);
    Must(adds ? from.qp.FetchAdd(from.mr.Slice(slot, 8), target, request.operand, options)
              : from.qp.CompareSwap(from.mr.Slice(slot, 8), target, matches ? old : ~old,
                                    request.operand, options));
  }
  if (request.signaled) d.sends.push_back({id, request.kind, 0, {}});
  if (request.kind == Kind::kSend || options.immediate) {
    d.late_receives.emplace_back(d.responder.mr.Slice(slot, kSlot), id);
    d.receives.push_back({id, request.kind == Kind::kSend ? Kind::kReceive : Kind::kWriteReceived,
                          size, options.immediate});
  }
}

void PostReceives(Direction& d) {
  for (const auto& [buffer, id] : std::exchange(d.late_receives, {}))
    Must(d.responder.qp.Receive(buffer, id));
}

// Each completion must be the next one expected of its queue.
void CheckCompletions(Direction& outgoing, Direction& incoming) {
  while (const auto completion = outgoing.requester.cq.Poll()) {
    RC_ASSERT(ErrorOf(completion->status()) == "");
    std::deque<Expected>& queue = completion->is_receive() ? incoming.receives : outgoing.sends;
    RC_ASSERT(!queue.empty());
    const Expected expected = queue.front();
    queue.pop_front();
    RC_ASSERT(completion->id == expected.id);
    RC_ASSERT(completion->kind == expected.kind);
    RC_ASSERT(!completion->is_receive() || (completion->length == expected.length &&
                                            completion->immediate == expected.immediate));
  }
}

void RunSeed(uint64_t seed, Totals& totals) {
  std::mt19937_64 random(seed);
  Fabric fabric({.seed = seed,
                 .link = random() % 2 == 0 ? emu::LinkType::kInfiniBand : emu::LinkType::kRoce,
                 .fetch = static_cast<emu::WqeFetch>(random() % 3),
                 .ipv6 = random() % 2 == 0});
  const uint32_t mtu = 256 << random() % 5;
  auto [alice, bob] = fabric.ConnectedPair({.qp = {.psn = 0xffffff - random() % 200},
                                            .connect = {.mtu = mtu},
                                            .memory_bytes = 2 * kHalf});
  FillRandom(alice.memory, random());
  FillRandom(bob.memory, random());
  std::vector<uint8_t> of_alice = alice.memory, of_bob = bob.memory;
  Direction directions[] = {{alice, bob, of_alice, of_bob, 0},
                            {bob, alice, of_bob, of_alice, kHalf}};

  const auto dropped = fabric.Inject({.action = Action::kDrop, .probability = 0.03});
  const auto duplicated = fabric.Inject({.action = Action::kDuplicate, .probability = 0.03});
  const auto reordered = fabric.Inject({.action = Action::kReorder, .probability = 0.03});
  fabric.Inject({.action = Action::kDelay,
                 .probability = 0.01,
                 .delay = std::chrono::milliseconds(random() % 600)});
  for (uint64_t id = 0; id < kMaxRequests; ++id) {
    for (Direction& direction : directions) {
      const Request request = MakeRequest(random, mtu);
      if (request.kind == Kind::kFetchAdd || request.kind == Kind::kCompareSwap) ++totals.atomics;
      Post(direction, request, id);
      if (random() % 2 == 0) PostReceives(direction);
    }
    if (random() % 4 == 0) fabric.RunFor(absl::Microseconds(random() % 2000));
  }
  for (Direction& direction : directions) {
    PostReceives(direction);
    direction.requester.qp.Ring();
  }
  RC_ASSERT(fabric.RunUntilIdle(absl::Minutes(5)));

  CheckCompletions(directions[0], directions[1]);
  CheckCompletions(directions[1], directions[0]);
  for (const Direction& direction : directions)
    RC_ASSERT(direction.sends.empty() && direction.receives.empty());
  const bool memories_match = std::memcmp(alice.memory.data(), of_alice.data(), 2 * kHalf) == 0 &&
                              std::memcmp(bob.memory.data(), of_bob.data(), 2 * kHalf) == 0;
  RC_ASSERT(memories_match);
  RC_ASSERT(fabric.reports().empty());

  totals.dropped += dropped.times_fired();
  totals.duplicated += duplicated.times_fired();
  totals.reordered += reordered.times_fired();
  totals.retransmits += alice.retransmits() + bob.retransmits();
  totals.rnr_naks += Must(fabric.device(1).QueryCounters()).rnr_nak_retry_err;
  totals.duplicate_requests += Must(fabric.device(1).QueryCounters()).duplicate_request;
}

TEST(RcProperty, AThousandSeedsMatchTheReference) {
  Totals totals{};
  const uint64_t runs = CheckSeeds([&](uint64_t seed) { RunSeed(seed, totals); });
  std::cout << runs << " seeds: " << totals.dropped << " dropped, " << totals.duplicated
            << " duplicated, " << totals.reordered << " reordered, " << totals.retransmits
            << " retransmitted, " << totals.atomics << " atomics\n";
  for (const uint64_t count :
       {totals.dropped, totals.duplicated, totals.reordered, totals.retransmits, totals.rnr_naks,
        totals.duplicate_requests, totals.atomics}) {
    EXPECT_GT(count, runs);
  }
}

}  // namespace
}  // namespace wick::testing
