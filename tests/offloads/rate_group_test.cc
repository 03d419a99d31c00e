// Groups of queues under one limit, in virtual time.
#include "wick/rate_group.h"

#include "driver/any_device.h"
#include "driver/ethernet_support.h"
#include "ethernet_state.h"
#include "support/raw.h"
#include "wick/fw/scheduling.h"

namespace wick::testing {
namespace {

class RateGroups : public ::testing::Test {
 protected:
  using Flow = std::pair<Endpoint, Endpoint>;
  static constexpr uint32_t kMessageBytes = 16 << 10;

  // The megabits a second that each flow's first endpoint gets, with all of them busy.
  std::vector<double> Rates(const std::vector<Flow*>& flows, bool reads = false) {
    for (Flow* flow : flows) {
      auto& [near, far] = *flow;
      for (int i = 0; i < 250; ++i) {
        Must(reads ? far.qp.Read(far.mr.Slice(0, kMessageBytes), near.mr.Remote())
                   : near.qp.Write(near.mr.Slice(0, kMessageBytes), far.mr.Remote()));
      }
    }
    fabric.RunFor(absl::Milliseconds(200));
    std::vector<double> rates;
    const auto count = [&](Flow* flow) {
      int done = 0;
      while (const auto completion = (reads ? flow->second : flow->first).cq.Poll())
        done += completion->ok();
      return done;
    };
    rates.reserve(flows.size());
    for (Flow* flow : flows) rates.push_back(count(flow) * kMessageBytes * 8 / 200e3);
    EXPECT_TRUE(fabric.RunUntilIdle(absl::Seconds(60)));
    std::ranges::for_each(flows, count);
    return rates;
  }
  static auto About(double rate) { return ::testing::DoubleNear(rate, 1 + rate * 0.03); }

  void TearDown() override { EXPECT_THAT(fabric.reports(), IsEmpty()); }

  Fabric fabric;
  Flow a = fabric.ConnectedPair(), b = fabric.ConnectedPair();
  RateGroup root = Must(RateGroup::Create(fabric.device(1), 100));
};

TEST_F(RateGroups, QpsShareTheirGroupsLimit) {
  Must(root.Add(a.first.qp));
  EXPECT_THAT(Rates({&a}), ElementsAre(About(100)));
  EXPECT_THAT(Rates({&a}, /*reads=*/true), ElementsAre(About(100)));
  Must(root.Add(b.first.qp));
  EXPECT_THAT(Rates({&a, &b}), ElementsAre(About(50), About(50)));
  Must(root.Change({.max_mbps = 40}));
  Must(RateGroup::Remove(b.first.qp));
  EXPECT_THAT(Rates({&a, &b}), ElementsAre(About(40), ::testing::Gt(160)));
}

TEST_F(RateGroups, ChildrenGetTheirSharesAndWhatOthersLeave) {
  RateGroup large = Must(RateGroup::Create(root, {.share = 3})),
            small = Must(RateGroup::Create(root, {}));
  Must(large.Add(a.first.qp));
  Must(small.Add(b.first.qp));
  EXPECT_THAT(Rates({&a, &b}), ElementsAre(About(75), About(25)));
  EXPECT_THAT(Rates({&b}), ElementsAre(About(100)));
  Must(large.Change({.max_mbps = 30, .share = 3}));
  EXPECT_THAT(Rates({&a, &b}), ElementsAre(About(30), About(70)));
}

TEST_F(RateGroups, AQpThatGoesWhileItWaitsHoldsNobodyUp) {
  Must(root.Add(a.first.qp));
  {
    Flow brief = fabric.ConnectedPair();
    Must(root.Add(brief.first.qp));
    Must(brief.first.qp.Write(brief.first.mr.All(), brief.second.mr.Remote()));
    Must(brief.first.qp.Reset());
  }
  EXPECT_THAT(Rates({&a}), ElementsAre(About(100)));
}

TEST_F(RateGroups, BadUsesAreRefused) {
  EXPECT_ERROR(RateGroup::Create(root, {.share = 0}), "share");
  EXPECT_ERROR(root.Add(a.second.qp), "of one device");
}

using Limiting = AnyDevice;

TEST_F(Limiting, AQpInAGroupStillMovesItsData) {
  auto [alice, bob] = Pair();
  RateGroup group = Must(RateGroup::Create(Must(RateGroup::Create(device())), {.max_mbps = 100}));
  Must(group.Add(alice.qp));
  Must(group.Change({.max_mbps = 200, .share = 2}));
  Must(alice.qp.Write(alice.mr.Slice(0, 100'000), bob.mr.Remote()));
  EXPECT_OK(alice.Wait().status());
  EXPECT_TRUE(SameBytes(alice, 0, bob, 0, 100'000));
}

// Linux puts the queues of an HTB class in a group by these commands.
TEST(QueueGroups, AnEthernetQueueKeepsToItsGroupsLimit) {
  Fabric fabric({.link = emu::LinkType::kRoce});
  Station alice(fabric.AddDevice()), bob(fabric.AddDevice());
  const Rule all = Must(Rule::Steer(bob.port, {}, bob.rx));
  const auto create = [&](const fw::SchedulingContext& context) {
    return Do(ChannelOf(alice.device), fw::CreateSchedulingElement()
                                           .set_scheduling_hierarchy(fw::kNicHierarchy)
                                           .set_scheduling_context(context))
        .scheduling_element_id();
  };
  const uint32_t leaf = create(fw::SchedulingContext()
                                   .set_element_type(fw::ElementType::kQueueGroup)
                                   .set_parent_element_id(create({}))
                                   .set_max_average_bw(10));
  Do(ChannelOf(alice.device),
     fw::ModifySq()
         .set_sqn(StateOf(alice.tx)->work.number)
         .set_sq_state(fw::QueueState::kReady)
         .set_modify_bitmask(fw::kChangeQueueGroup)
         .set_ctx(fw::SqContext().set_state(fw::QueueState::kReady).set_qos_queue_group_id(leaf)));
  const Octets frame = Must(UdpFrame(alice.At(1), bob.At(2), Octets(1250 - 4 - kUdpPayloadOffset)));
  EXPECT_EQ(alice.tx.SendBatch(std::vector<Bytes>(50, frame)).sent, 50);
  fabric.RunFor(absl::Microseconds(20'500));  // Each takes a millisecond.
  EXPECT_EQ(bob.Tags().size(), 21);
}

}  // namespace
}  // namespace wick::testing
