#include <gmock/gmock.h>

#include "wick/testing.h"

TEST(ReliableSend, LostAckDoesNotDeliverTwice) {
  wick::testing::Fabric fabric({.seed = 7});
  auto [alice, bob] = fabric.ConnectedPair();
  bob.PostReceives(2);  // Leaves room for a duplicate to show.
  const auto fault = fabric.DropNext(wick::testing::kAck);
  alice.Send("hello");
  ASSERT_TRUE(fabric.RunUntilIdle(absl::Seconds(1)));
  EXPECT_EQ(fault.times_fired(), 1);
  EXPECT_EQ(alice.retransmits(), 1);
  EXPECT_THAT(bob.Received(), testing::ElementsAre("hello"));
}
