// A QP under the scheduler's rate limit, on the virtual clock.
#include "support/support.h"

namespace wick::testing {
namespace {

constexpr uint32_t kBytes = 1 << 20;
constexpr uint64_t kGbps = 1'000'000'000;

class RateLimit : public ::testing::Test {
 protected:
  RateLimit() { FillRandom(alice_.memory, 1); }

  void Limit(uint64_t rate) { ASSERT_TRUE(fabric_.adapter(1).LimitRate(alice_.qp.number(), rate)); }
  void Write() { Must(alice_.qp.Write(alice_.mr.Slice(0, kBytes), bob_.mr.Remote())); }

  // Runs until all has been sent, and gives the payload's rate in Gb/s.
  double Rate() {
    const absl::Duration start = fabric_.elapsed();
    EXPECT_TRUE(fabric_.RunUntilIdle(absl::Seconds(1)));
    EXPECT_TRUE(SameBytes(alice_, 0, bob_, 0, kBytes));
    return kBytes * 8 / absl::ToDoubleNanoseconds(fabric_.elapsed() - start);
  }

  Fabric fabric_;
  std::pair<Endpoint, Endpoint> pair_ = fabric_.ConnectedPair();
  Endpoint &alice_ = pair_.first, &bob_ = pair_.second;
};

TEST_F(RateLimit, PacesWritesHoweverLongTheQpWasIdle) {
  for (const uint64_t gbps : {1, 40}) {
    Limit(gbps * kGbps);
    fabric_.RunFor(absl::Seconds(1));
    Write();
    EXPECT_NEAR(Rate(), gbps, gbps * 0.02);
    EXPECT_OK(alice_.Wait().status());
  }
  EXPECT_EQ(alice_.retransmits(), 0);
}

TEST_F(RateLimit, PacesTheResponsesToARead) {
  Limit(10 * kGbps);
  Must(bob_.qp.Read(bob_.mr.Slice(0, kBytes), alice_.mr.Remote()));
  EXPECT_NEAR(Rate(), 10, 0.2);
  EXPECT_OK(bob_.Wait().status());
}

TEST_F(RateLimit, DelaysNeitherOtherQpsNorAcks) {
  auto [carol, dave] = fabric_.ConnectedPair();
  Limit(kGbps / 1000);
  Write();
  const absl::Duration start = fabric_.elapsed();
  Must(carol.qp.Write(carol.mr.Slice(0, kBytes), dave.mr.Remote()));
  Must(bob_.qp.Write(bob_.mr.Slice(0, 8), alice_.mr.Remote()));
  EXPECT_OK(carol.Wait().status());
  EXPECT_OK(bob_.Wait().status());
  EXPECT_EQ(fabric_.elapsed(), start);
}

TEST_F(RateLimit, LiftedInMidMessageLetsTheRestGoAtOnce) {
  Limit(kGbps);
  Write();
  fabric_.RunFor(absl::Milliseconds(1));
  EXPECT_FALSE(SameBytes(alice_, 0, bob_, 0, kBytes));
  Limit(0);
  fabric_.RunFor(absl::ZeroDuration());
  EXPECT_TRUE(SameBytes(alice_, 0, bob_, 0, kBytes));
  EXPECT_FALSE(fabric_.adapter(1).LimitRate(/*qpn=*/5, kGbps));
}

}  // namespace
}  // namespace wick::testing
