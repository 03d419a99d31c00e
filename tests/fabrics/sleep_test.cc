// In a fabric of more than a few adapters the idle ones sleep, which no program may notice.
#include "support/support.h"

namespace wick::testing {
namespace {

class Sleeping : public ::testing::Test {
 protected:
  void SetUp() override {
    for (int i = 0; i < 8; ++i) fabric_.AddDevice();
  }
  void Rest() {
    fabric_.RunFor(absl::Seconds(1));
    fabric_.RunFor(absl::Seconds(1));
    ASSERT_TRUE(fabric_.adapter(1).is_asleep() && fabric_.adapter(2).is_asleep());
  }

  Fabric fabric_{{.strict = false}};
};

TEST_F(Sleeping, BothEndsStampAMessageWithThePresentTime) {
  auto [alice, bob] = fabric_.ConnectedPair();
  Must(bob.qp.Receive(bob.mr.All()));
  Rest();
  const double ticks =
      absl::ToDoubleMilliseconds(fabric_.elapsed()) * fabric_.device(1).info().clock_khz;
  Must(alice.qp.Send(Inline("hello")));
  EXPECT_NEAR(static_cast<double>(alice.Wait().timestamp), ticks, 1);
  EXPECT_NEAR(static_cast<double>(bob.Wait().timestamp), ticks, 1);
}

TEST_F(Sleeping, ATimerWakesItAndACancelledOneIsForgotten) {
  auto [alice, bob] = fabric_.ConnectedPair();
  bob.PostReceives(1);
  Rest();
  fabric_.DropNext();
  alice.Send("hello");
  const absl::Duration start = fabric_.elapsed();
  ASSERT_TRUE(fabric_.RunUntilIdle(absl::Seconds(10)));
  EXPECT_LT(fabric_.elapsed() - start, absl::Milliseconds(500));
  EXPECT_THAT(bob.Received(), ElementsAre("hello"));
}

TEST_F(Sleeping, AFaultCountsItsTimeFromWhenItIsInjected) {
  Rest();
  const Fabric::Fault flap = fabric_.Inject("flap:node=1:at=1s");
  fabric_.RunFor(absl::Milliseconds(990));
  EXPECT_EQ(flap.times_fired(), 0);
  fabric_.RunFor(absl::Milliseconds(20));
  EXPECT_EQ(flap.times_fired(), 1);
}

TEST_F(Sleeping, AFailedQpStillFlushesAReceiveThatComesLate) {
  auto [alice, bob] = fabric_.ConnectedPair();
  Must(bob.qp.Fail());
  fabric_.RunFor(absl::Seconds(1));
  Must(bob.qp.Receive(bob.mr.All()));
  EXPECT_EQ(bob.Wait().syndrome, fw::Syndrome::kFlushed);
}

}  // namespace
}  // namespace wick::testing
