// Tag matching, by the driver's own API.
#include "wick/tags.h"

#include <random>

#include "driver/any_device.h"

namespace wick::testing {
namespace {

using Outcome = TagCompletion::Kind;
constexpr uint64_t kExactly = UINT64_MAX;

// A sender, and a receiver whose endpoint only lends its memory and its CQ.
struct Conversation {
  Conversation(const Device& from, const Device& to, const QpOptions& options = {.send_depth = 0},
               const ConnectOptions& how = {})
      : sender(from),
        host(to),
        queue(Must(TagQueue::Create(host.pd, {.depth = 32}))),
        qp(Must(queue.CreateQp(host.cq, options))) {
    Must(qp.Connect(Must(sender.qp.Address()), how));
    Must(sender.qp.Connect(Must(qp.Address()), how));
    FillRandom(sender.memory, 1);
  }

  // Returns once the adapter has taken the buffer.
  void Expect(uint64_t tag, uint64_t mask, size_t offset, size_t size, uint64_t id) {
    Must(queue.Expect(tag, mask, host.mr.Slice(offset, size), id));
    EXPECT_FALSE(queue.Wait(absl::Milliseconds(20)).ok());
  }
  void Send(Tag tag, size_t size) {
    Must(SendTagged(sender.qp, tag, sender.mr.Slice(0, size)));
    Must(sender.Wait().status());
  }
  TagCompletion Next() { return Must(queue.Wait(absl::Seconds(60))); }

  Endpoint sender, host;
  TagQueue queue;
  Qp qp;
};

using Matching = AnyDevice;

TEST_F(Matching, AMessageGoesToTheOldestBufferThatFits) {
  Conversation talk(device(), device());
  talk.Expect(5, kExactly, 0, 20'000, 1);
  talk.Expect(0x100, 0xf00, 20'000, 20'000, 2);
  talk.Expect(0, 0, 40'000, 20'000, 3);
  for (const auto& [tag, size, id] : {std::tuple{0x1ab, 8, 2}, {0x1ab, 20'000, 3}, {5, 0, 1}}) {
    talk.Send({static_cast<uint64_t>(tag), 77}, size);
    const TagCompletion got = talk.Next();
    EXPECT_EQ(std::tuple(got.kind, got.id, got.tag.value, got.tag.context, got.length, got.qpn),
              std::tuple(Outcome::kMatched, id, tag, 77, size, talk.qp.number()));
    EXPECT_TRUE(SameBytes(talk.sender, 0, talk.host, (id - 1) * size_t{20'000}, size));
  }
}

TEST_F(Matching, AnUnexpectedMessageComesWithItsBytesAndLaterOnesStillMatch) {
  Conversation talk(device(), device());
  talk.Send({9}, 3000);
  const TagCompletion got = talk.Next();
  EXPECT_EQ(std::tuple(got.kind, got.id, got.tag.value),
            std::tuple(Outcome::kUnexpected, std::nullopt, 9));
  EXPECT_TRUE(std::ranges::equal(got.payload, Bytes(talk.sender.memory).first(3000)));
  talk.Expect(9, kExactly, 0, 100, 1);
  talk.Send({9}, 100);
  EXPECT_EQ(talk.Next().kind, Outcome::kMatched);
}

TEST_F(Matching, ABufferThatComesTooLateIsNotOvertaken) {
  Conversation talk(device(), device());
  talk.Send({9, 1}, 10);
  Must(talk.queue.Expect(9, kExactly, talk.host.mr.Slice(0, 100), 4));
  talk.Send({9, 2}, 10);
  const TagCompletion first = talk.Next(), second = talk.Next();
  EXPECT_EQ(std::tuple(first.kind, first.id, first.tag.context),
            std::tuple(Outcome::kUnexpected, 4, 1));
  EXPECT_EQ(std::tuple(second.kind, second.id, second.tag.context),
            std::tuple(Outcome::kUnexpected, std::nullopt, 2));
}

TEST_F(Matching, TheAdapterCarriesOutARendezvous) {
  Conversation talk(device(), device());
  talk.Expect(3, kExactly, 0, 1 << 20, 1);
  talk.sender.PostReceives(1);
  Must(SendRendezvous(talk.sender.qp, {3, 0x61626364}, talk.sender.mr.Remote(), 1 << 20));
  const TagCompletion got = talk.Next();
  EXPECT_EQ(std::tuple(got.kind, got.id, got.length), std::tuple(Outcome::kMatched, 1, 1 << 20));
  EXPECT_TRUE(talk.sender.memory == talk.host.memory);
  EXPECT_OK(talk.sender.Wait().status());
  talk.queue.Wait(absl::Milliseconds(200)).IgnoreError();
  const std::vector<uint8_t> finish = FromHex("02000000616263640000000000000003");
  EXPECT_THAT(talk.sender.Received(), ElementsAre(std::string(finish.begin(), finish.end())));
}

TEST_F(Matching, OtherRendezvousAreLeftToTheProgram) {
  Conversation talk(device(), device());
  talk.Expect(3, kExactly, 0, 100, 1);
  for (const uint64_t tag : {3, 4})
    Must(SendRendezvous(talk.sender.qp, {tag}, talk.sender.mr.Remote(8), 5000));
  EXPECT_EQ(talk.Next().kind, Outcome::kLeftToRead);
  const TagCompletion got = talk.Next();
  EXPECT_EQ(std::tuple(got.kind, got.length, got.source.value_or(RemoteAddress()).address),
            std::tuple(Outcome::kUnexpected, 5000, talk.sender.mr.Remote(8).address));
}

TEST_F(Matching, ACanceledBufferTakesNothingAndFreesItsPlace) {
  Conversation talk(device(), device());
  for (uint64_t round = 0; round < 3; ++round) {
    uint64_t count = 0;
    while (talk.queue.Expect(1, kExactly, talk.host.mr.Slice(0, 8), count) == PostResult::kOk)
      ++count;
    EXPECT_EQ(count, TagQueueOptions().tags);
    for (uint64_t id = count; id-- > 0;) {
      EXPECT_TRUE(talk.queue.Cancel(id));
      const TagCompletion got = talk.Next();
      EXPECT_EQ(std::tuple(got.kind, got.id), std::tuple(Outcome::kCanceled, id));
    }
  }
  EXPECT_FALSE(talk.queue.Cancel(0));
  talk.Send({1}, 8);
  EXPECT_EQ(talk.Next().kind, Outcome::kUnexpected);
}

TEST_F(Matching, ASendWithoutATagIsPassedOn) {
  Conversation talk(device(), device(), {});
  const std::string untagged = std::string(16, '\0') + "text";
  talk.sender.Send(untagged);
  const TagCompletion got = talk.Next();
  EXPECT_EQ(got.kind, Outcome::kUntagged);
  EXPECT_EQ(std::string(got.payload.begin(), got.payload.end()), untagged);
}

TEST_F(Matching, AMessageTooLongForItsBufferFailsBothEnds) {
  Conversation talk(device(), device());
  talk.Expect(1, kExactly, 0, 100, 1);
  Must(SendTagged(talk.sender.qp, {1}, talk.sender.mr.Slice(0, 101)));
  EXPECT_EQ(talk.sender.Wait().syndrome, fw::Syndrome::kRemoteInvalidRequest);
  EXPECT_EQ(talk.Next().kind, Outcome::kCanceled);
  EXPECT_EQ(talk.host.memory[100], 0);
}

TEST(TagLists, EachMessageIsMatchedOnceUnderLoss) {
  constexpr size_t kMessages = 12, kRoom = 30'000;
  uint64_t faults_fired = 0;
  for (uint64_t seed = 0; seed < 60; ++seed) {
    SCOPED_TRACE(seed);
    std::mt19937_64 random(seed);
    Fabric fabric({.seed = seed});
    const Device& from = fabric.AddDevice();
    Conversation talk(from, fabric.AddDevice(), {.send_depth = 0}, {.mtu = 1024});
    talk.sender.PostReceives(kMessages);
    for (size_t i = 0; i < kMessages; ++i) talk.Expect(i, kExactly, i * kRoom, kRoom, i);
    const auto fault = fabric.Inject("drop=0.03,duplicate=0.02,reorder=0.02");
    std::map<uint64_t, uint32_t> sent, received;
    for (size_t i = kMessages; i-- > 0;) {
      const uint32_t size = sent[i] = random() % kRoom;
      Must(random() % 2 ? SendTagged(talk.sender.qp, {i}, talk.sender.mr.Slice(i, size))
                        : SendRendezvous(talk.sender.qp, {i}, talk.sender.mr.Remote(i), size));
    }
    for (size_t i = 0; i < kMessages; ++i) {
      const TagCompletion got = talk.Next();
      ASSERT_EQ(std::tuple(got.kind, got.id), std::tuple(Outcome::kMatched, got.tag.value));
      received[got.tag.value] = got.length;
      EXPECT_TRUE(
          SameBytes(talk.sender, got.tag.value, talk.host, got.tag.value * kRoom, got.length));
    }
    EXPECT_EQ(received, sent);
    EXPECT_EQ(fabric.adapter(2).counters().tag_matches, kMessages);
    ASSERT_THAT(fabric.reports(), IsEmpty());
    faults_fired += fault.times_fired();
  }
  EXPECT_GT(faults_fired, 100);
}

TEST(TagLists, AnAdapterWithoutThemSaysSo) {
  Fabric fabric({.link = emu::LinkType::kRoce});
  EXPECT_ERROR(TagQueue::Create(Must(Pd::Create(fabric.AddDevice()))), "tag matching");
}

}  // namespace
}  // namespace wick::testing
