// The firmware's commands for DCQCN, and their effect on marked traffic.
#include "emu/recorded.h"
#include "wick/fw/congestion.h"

namespace wick::testing {
namespace {

using enum fw::CongestionProtocol;
using enum fw::CommandStatus;
namespace rp = fw::reaction_field;

fw::ModifyCongParams Change(uint32_t select, const fw::ReactionParameters& wanted) {
  return fw::ModifyCongParams()
      .set_cong_protocol(kReactionPoint)
      .set_field_select(select)
      .set_reaction(wanted);
}

TEST_F(OnRecord, GeneralCongestionParameters) {
  ExpectRefusal(
      Try(ChannelOf(fabric.AddDevice()), fw::QueryCongParams().set_cong_protocol(kGeneral)),
      "congestion-parameters");
}

class CongestionCommands : public ::testing::Test {
 protected:
  fw::ReactionParameters Parameters() {
    return Do(sender, fw::QueryCongParams().set_cong_protocol(kReactionPoint)).reaction();
  }
  // Sends messages, of which the first packet gets an ECN mark. Gives the time until all arrive.
  absl::Duration SendMarked(int count) {
    fabric.Inject("mark@1:node=1");
    const absl::Duration start = fabric.elapsed();
    const std::string message(1000, 'x');
    for (int i = 0; i < count; ++i) {
      pair.second.PostReceives(1);
      pair.first.Send(message);
      std::vector<std::string> received;
      while (received.empty() && fabric.elapsed() - start < absl::Seconds(1)) {
        fabric.RunFor(absl::Microseconds(50));
        received = pair.second.Received();
      }
      EXPECT_EQ(received, std::vector{message});
    }
    const absl::Duration taken = fabric.elapsed() - start;
    fabric.RunFor(absl::Milliseconds(1));
    return taken;
  }

  Fabric fabric{{.link = emu::LinkType::kRoce}};
  std::pair<Endpoint, Endpoint> pair = fabric.ConnectedPair();
  ControlChannel &sender = ChannelOf(fabric.device(1)), &receiver = ChannelOf(fabric.device(2));
};

TEST_F(CongestionCommands, OnlySelectedFieldsChangeAndOnlyIfAllAreInRange) {
  auto wanted = fw::ReactionParameters().set_rpg_time_reset(55).set_rpg_gd(12);
  EXPECT_EQ(Try(sender, Change(rp::kTimeReset | rp::kGd, wanted)).status(), kBadParameter);
  EXPECT_THAT(fabric.reports().back().rule, HasSubstr("rpg_gd is 12, but goes from 10 to 11"));
  EXPECT_EQ(Try(sender, Change(rp::kTimeReset | 1, wanted)).status(), kBadParameter);
  EXPECT_EQ(Parameters().rpg_time_reset(), 300);
  Do(sender, Change(rp::kTimeReset, wanted));
  EXPECT_EQ(Parameters().rpg_time_reset(), 55);
  EXPECT_EQ(Parameters().rpg_gd(), 11);
  EXPECT_EQ(Try(sender, Change(rp::kMinRate, wanted.set_rpg_min_rate(200'000))).status(), kOk);
  EXPECT_EQ(Try(sender, Change(rp::kMinRate, wanted.set_rpg_min_rate(200'001))).status(),
            kBadParameter);
}

TEST_F(CongestionCommands, AParameterSetsTheSendersRate) {
  Do(sender,
     Change(rp::kFirstRate | rp::kTimeReset,
            fw::ReactionParameters().set_rate_to_set_on_first_cnp(8).set_rpg_time_reset(131'071)));
  // A byte takes a microsecond.
  const absl::Duration taken = SendMarked(50);
  EXPECT_GT(taken, absl::Milliseconds(40));
  EXPECT_LT(taken, absl::Milliseconds(60));
}

TEST_F(CongestionCommands, BothEndsCountUntilCleared) {
  SendMarked(1);
  const auto counted = Do(receiver, fw::QueryCongStatistics().set_clear(true));
  EXPECT_EQ(counted.np_ecn_marked_roce_packets(), 1);
  EXPECT_EQ(counted.np_cnp_sent(), 1);
  EXPECT_EQ(Do(receiver, fw::QueryCongStatistics()).np_cnp_sent(), 0);
  EXPECT_EQ(Do(sender, fw::QueryCongStatistics()).rp_cnp_handled(), 1);
}

TEST_F(CongestionCommands, EachEndIsSwitchedOffByPriority) {
  Do(sender, fw::ModifyCongStatus().set_cong_protocol(kReactionPoint));
  auto status = fw::QueryCongStatus().set_cong_protocol(kReactionPoint);
  EXPECT_FALSE(Do(sender, status).enable());
  EXPECT_TRUE(Do(sender, status.set_priority(1)).enable());
  EXPECT_EQ(Try(sender, status.set_priority(8)).status(), kBadParameter);
  SendMarked(1);
  EXPECT_EQ(Do(sender, fw::QueryCongStatistics()).rp_cnp_ignored(), 1);
  Do(receiver, fw::ModifyCongStatus().set_cong_protocol(kNotificationPoint));
  SendMarked(1);
  const auto counted = Do(receiver, fw::QueryCongStatistics());
  EXPECT_EQ(counted.np_ecn_marked_roce_packets(), 2);
  EXPECT_EQ(counted.np_cnp_sent(), 1);
}

TEST(CongestionOfAVirtualFunction, IsReadButNotTuned) {
  Fabric fabric({.link = emu::LinkType::kRoce, .model = "cx6dx-vf-jumbo"});
  ControlChannel& channel = ChannelOf(fabric.AddDevice());
  EXPECT_EQ(Try(channel, fw::QueryCongStatistics()).status(), kOk);
  EXPECT_EQ(Try(channel, Change(0, {})).status(), kBadParameter);
}

}  // namespace
}  // namespace wick::testing
