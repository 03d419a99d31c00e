// Protection fields, against ISA-L and the vendor's own constants.
#include <random>

#include "offloads/blocks.h"

namespace wick::testing {
namespace {

using Part = SignatureError::Part;
constexpr Signature kDif = {.application_tag = 0x5678, .reference_tag = 0xfffffffa};
constexpr Signature kCrc = {.kind = Signature::Kind::kCrc32};
constexpr Signature kCastagnoli = {.kind = Signature::Kind::kCrc32c};

class Signing : public AnyDevice {
 protected:
  // A key learns of a bad block only when its QP's CQ is polled, so this polls once first.
  static std::optional<SignatureError> PollError(Endpoint& owner, BlockKey& key) {
    EXPECT_FALSE(owner.cq.Poll());
    return key.TakeError();
  }
};

TEST_F(Signing, FieldsAreMadeStrippedConvertedAndPassedOn) {
  auto [alice, bob] = Pair(kForBlockKeys);
  const Stream data = RandomStream(24 << 10, 1);
  const std::optional<Signature> sides[] = {std::nullopt, kDif, kCrc, kCastagnoli,
                                            Signature{.block_bytes = 4096, .seed_is_ones = true}};
  for (const auto& memory : sides) {
    for (const auto& wire : sides) {
      const Stream stored = WithFields(data, memory), carried = WithFields(data, wire);
      Scattered source(alice, stored, {memory, wire});
      EXPECT_EQ(Sent(alice, source.key, carried.size(), bob), carried);
      Scattered target(bob, Stream(stored.size()), {memory, wire});
      Deliver(alice, carried, target.key);
      EXPECT_EQ(target.contents(), stored);
      EXPECT_FALSE(PollError(alice, source.key) || PollError(bob, target.key));
    }
  }
}

// Mellanox's ibverbs-tests expect these of a real adapter, for a block of 0xa5.
TEST_F(Signing, GuardsAreThoseOfTheVendorsTests) {
  using enum Signature::Kind;
  auto [alice, bob] = Pair(kForBlockKeys);
  for (const auto& [kind, seed_is_ones, guard] : {std::tuple{kT10Dif, true, "ec7d"},
                                                  {kT10Dif, false, "9ec6"},
                                                  {kCrc32, false, "699aca21"},
                                                  {kCrc32c, false, "4207e6b4"},
                                                  {kCrc64, false, "8c8adb450cce85aa"}}) {
    const Signature wire = {.kind = kind, .seed_is_ones = seed_is_ones};
    const Scattered source(alice, Stream(512, 0xa5), {.wire = wire});
    const Stream sent = Sent(alice, source.key, 512 + wire.field_bytes(), bob),
                 wanted = FromHex(guard);
    EXPECT_TRUE(std::ranges::equal(Bytes(sent).subspan(512, wanted.size()), wanted)) << guard;
  }
}

TEST_F(Signing, AChecksumGuardCancelsItsBlocksSum) {
  auto [alice, bob] = Pair(kForBlockKeys);
  const Scattered source(alice, RandomStream(512, 2),
                         {.wire = Signature{Signature::Kind::kT10DifWithChecksum}});
  const Stream sent = Sent(alice, source.key, 520, bob);
  uint32_t sum = 0;
  for (size_t at = 0; at < 514; at += 2) sum += sent[at] << 8 | sent[at + 1];
  EXPECT_EQ(sum % UINT16_MAX, 0);
}

TEST_F(Signing, ABitFlippedInAnyBlockIsReportedAtItsOffset) {
  constexpr size_t kBlocks = 20;
  auto [alice, bob] = Pair(kForBlockKeys);
  const Stream data = RandomStream(kBlocks * 512, 3);
  for (const Signature& format : {kDif, kCrc, kCastagnoli}) {
    const size_t stride = 512 + format.field_bytes();
    Scattered source(alice, WithFields(data, format), {.memory = format});
    Scattered target(bob, data, {.wire = format});
    for (size_t block = 0; block < kBlocks; ++block) {
      for (const size_t at : {block * 25, size_t{513}, size_t{514}, stride - 1}) {
        Stream bad = WithFields(data, format);
        bad[block * stride + at] ^= 1 << block % 8;
        const Part part = stride != 520 || at < 514 ? Part::kGuard
                          : at < 516                ? Part::kApplicationTag
                                                    : Part::kReferenceTag;
        source.Store(bad);
        Sent(alice, source.key, data.size(), bob);
        Deliver(alice, bad, target.key);
        for (const auto& [found, is_in_memory] :
             {std::pair{PollError(alice, source.key), true}, {PollError(bob, target.key), false}}) {
          const SignatureError error = found.value_or(SignatureError{.block = kBlocks});
          EXPECT_EQ(std::tuple(error.block, error.offset, error.part, error.is_in_memory),
                    std::tuple(block, block * stride, part, is_in_memory));
          EXPECT_NE(error.expected, error.actual);
        }
        source.Map({.memory = format});
        target.Map({.wire = format});
      }
    }
  }
}

TEST_F(Signing, ARefusedMappingKeepsTheLastError) {
  auto [alice, bob] = Pair(kForBlockKeys);
  Scattered source(alice, Stream(520, 1), {.memory = kDif});
  Sent(alice, source.key, 512, bob);
  EXPECT_FALSE(alice.cq.Poll());
  const std::vector<Sge> too_many(10'000, alice.mr.Slice(0, 520));
  EXPECT_NE(source.key.Map(alice.qp, too_many, {.memory = kDif}, Access::kAll), PostResult::kOk);
  EXPECT_TRUE(source.key.TakeError());
}

TEST_F(Signing, OnlyTheFirstBadBlockIsReported) {
  auto [alice, bob] = Pair(kForBlockKeys);
  Stream stored = WithFields(Stream(4096), kDif);
  stored[2 * 520 + 515] = stored[5 * 520] = 1;
  Scattered source(alice, stored, {.memory = kDif});
  Sent(alice, source.key, 4096, bob);
  EXPECT_EQ(ErrorOf(PollError(alice, source.key).value_or(SignatureError()).status()),
            "block 2 in memory, at byte 1040, has the application tag 0x5601, not 0x5678");
  EXPECT_FALSE(source.key.TakeError());
}

TEST_F(Signing, EscapesAndTheMaskSpareABlock) {
  using enum Signature::Escape;
  auto [alice, bob] = Pair(kForBlockKeys);
  const auto is_reported = [&alice = alice, &bob = bob](const char* field, Signature::Escape escape,
                                                        uint8_t mask = 0xff) {
    Stream stored(512);
    std::ranges::copy(FromHex(field), std::back_inserter(stored));
    Scattered source(alice, stored, {.memory = Signature{.escape = escape}, .checked_bytes = mask});
    Sent(alice, source.key, 512, bob);
    return PollError(alice, source.key).has_value();
  };
  EXPECT_TRUE(is_reported("1234ffffffffffff", kNone));
  EXPECT_FALSE(is_reported("1234ffff00000007", kApplicationTag));
  EXPECT_TRUE(is_reported("1234ffff00000007", kBothTags));
  EXPECT_FALSE(is_reported("1234ffffffffffff", kBothTags));
  EXPECT_FALSE(is_reported("1234000000000000", kNone, 0x3f));
  EXPECT_TRUE(is_reported("1234000000000001", kNone, 0x3f));
}

using Pipelining = Signing;

TEST_F(Pipelining, AQpStopsBeforeItsGoodAnswer) {
  EndpointOptions options = kForBlockKeys;
  options.qp.stops_on_bad_signature = true;
  auto [alice, bob] = Pair(options);
  bob.PostReceives(2);
  Scattered source(alice, Stream(2 * 520, 1), {.memory = kDif});
  Must(alice.qp.Write(source.key.Slice(0, 1024), bob.mr.Remote(), {.id = 1, .more = true}));
  Must(alice.qp.Send(Inline("good"), {.id = 2, .fenced = true}));
  EXPECT_EQ(AwaitEvent(fw::EventType::kSendQueueDrained).value_or(Event()).number,
            alice.qp.number());
  EXPECT_EQ(Must(alice.qp.QueryState()), fw::QpState::kDrained);
  EXPECT_EQ(alice.Wait().id, 1);
  EXPECT_TRUE(source.key.TakeError());

  EXPECT_EQ(Must(alice.qp.Cancel(2)), 1);
  Must(alice.qp.ResumeSending());
  Must(alice.qp.Send(Inline("bad"), {.id = 3}));
  for (const uint64_t id : {2, 3}) {
    const Completion done = alice.Wait();
    EXPECT_TRUE(done.ok() && done.id == id) << id;
  }
  EXPECT_THAT(bob.Received(), ElementsAre("bad"));
  EXPECT_FALSE(alice.qp.Cancel(3).ok());
}

TEST_F(Pipelining, AQpStopsWithoutAFenceToo) {
  EndpointOptions options = kForBlockKeys;
  options.qp.stops_on_bad_signature = true;
  auto [alice, bob] = Pair(options);
  const Scattered source(alice, Stream(520, 1), {.memory = kDif});
  Must(alice.qp.Write(source.key.Slice(0, 512), bob.mr.Remote(), {.more = true}));
  Must(alice.qp.Write(Inline("x"), bob.mr.Remote(600)));
  EXPECT_TRUE(AwaitEvent(fw::EventType::kSendQueueDrained));
  EXPECT_EQ(bob.memory[600], 0);
}

TEST_F(Signing, OnlyDevxRefusesToPipeline) {
  const Cq cq = Must(Cq::Create(device()));
  const auto qp = Qp::Create(Must(Pd::Create(device())), cq, cq, {.stops_on_bad_signature = true});
  EXPECT_EQ(ErrorOf(qp).find("DevX") != std::string::npos,
            DeviceName::Default().starts_with("devx"))
      << ErrorOf(qp);
}

TEST_F(Signing, ABadFormatIsRefusedAndPostsNothing) {
  auto [alice, bob] = Pair(kForBlockKeys);
  BlockKey key = Must(BlockKey::Create(alice.pd, 1));
  const Sge piece = alice.mr.Slice(0, 1000);
  const uint32_t room = alice.qp.send_room();
  EXPECT_EQ(
      key.Map(alice.qp, {&piece, 1}, {.wire = Signature{.block_bytes = 1000}}, Access::kReadOnly),
      PostResult::kBadFormat);
  EXPECT_EQ(key.Map(alice.qp, {&piece, 1}, {.encryption = Encryption()}, Access::kReadOnly),
            PostResult::kBadFormat);
  EXPECT_EQ(alice.qp.send_room(), room);
  EXPECT_ERROR(BlockKey::Create(alice.pd, 0), "max_pieces");
}

TEST(Signatures, FieldsSurviveLossOnEitherLinkAndAtAnyMtu) {
  uint64_t faults_fired = 0;
  for (uint64_t seed = 0; seed < 150; ++seed) {
    SCOPED_TRACE(seed);
    std::mt19937_64 random(seed);
    const uint32_t block = std::array{512U, 520U, 4048U, 4096U, 4160U}[random() % 5];
    const auto any_side = [&]() -> std::optional<Signature> {
      Signature side = std::array{kDif, kCrc, kCastagnoli}[random() % 3];
      side.block_bytes = block;
      side.seed_is_ones = random() % 2 == 0;
      side.increments_reference_tag = random() % 2 == 0;
      return random() % 4 != 0 ? std::optional(side) : std::nullopt;
    };
    const auto near = any_side(), wire = any_side(), far = any_side();
    Fabric fabric(
        {.seed = seed, .link = seed % 2 ? emu::LinkType::kRoce : emu::LinkType::kInfiniBand});
    auto [alice, bob] = fabric.ConnectedPair({kForBlockKeys.qp, {.mtu = 256U << random() % 3}});
    const Stream data = RandomStream(block * (1 + random() % 24), seed),
                 wanted = WithFields(data, far);
    Scattered source(alice, WithFields(data, near), {near, wire});
    Scattered target(bob, Stream(wanted.size()), {far, wire});
    const auto fault = fabric.Inject("drop=0.03,duplicate=0.02,reorder=0.02");
    Transfer(seed, alice, source.key, bob, target.key, WithFields(data, wire).size());
    ASSERT_EQ(target.contents(), wanted);
    ASSERT_THAT(fabric.reports(), IsEmpty());
    faults_fired += fault.times_fired();
  }
  EXPECT_GT(faults_fired, 100);
}

TEST(Signatures, TheModelNamesABadBlock) {
  Fabric fabric;
  auto [alice, bob] = fabric.ConnectedPair(kForBlockKeys);
  Stream wire = WithFields(Stream(4096), kDif);
  wire[3 * 520 + 9] = 1;
  const Scattered target(bob, Stream(4096), {.wire = kDif});
  Deliver(alice, wire, target.key);
  ASSERT_EQ(fabric.reports().size(), 1);
  EXPECT_THAT(fabric.reports()[0].rule,
              HasSubstr("block 3 on the wire, which ends at byte 2079, has a bad guard"));
  EXPECT_EQ(fabric.adapter(2).counters().signature_errors, 1);
  EXPECT_EQ(Must(bob.qp.QueryState()), fw::QpState::kRts);
}

TEST(Signatures, ATransferPastTheKeysEndFails) {
  Fabric fabric;
  auto [alice, bob] = fabric.ConnectedPair(kForBlockKeys);
  const Scattered target(bob, Stream(1024), {.wire = kDif});
  Must(alice.qp.Write(alice.mr.Slice(0, 2 * 520 + 1), target.key.Remote()));
  EXPECT_EQ(alice.Wait().syndrome, fw::Syndrome::kRemoteAccess);
}

}  // namespace
}  // namespace wick::testing
