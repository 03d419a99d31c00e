// An adapter's congestion control agent, through MAD_IFC.
#include "support/raw.h"
#include "wick/internal/net/congestion_mads.h"

namespace wick::testing {
namespace {

namespace mad = internal::mad;
namespace cc = mad::cc;

class CongestionAgent : public ::testing::Test {
 protected:
  template <class T>
  static mad::Mad Request(mad::Method method, uint16_t attribute, const T& data) {
    auto request = mad::Mad()
                       .set_base_version(1)
                       .set_management_class(cc::kClass)
                       .set_class_version(cc::kClassVersion)
                       .set_method(method)
                       .set_attribute(attribute);
    fw::Store(&fw::AsMutableBytes(request)[cc::kDataStart], data);
    return request;
  }
  template <class T>
  static T DataOf(const std::optional<mad::Mad>& answer) {
    const mad::Mad whole = answer.value_or(mad::Mad());
    return fw::Load<T>(&fw::AsBytes(whole)[cc::kDataStart]);
  }

  std::optional<mad::Mad> Ask(const mad::Mad& request) {
    const auto reply =
        Try(channel, fw::MadIfc().set_port(1).set_mad(std::bit_cast<fw::ByteArray<256>>(request)));
    if (reply.status() != fw::CommandStatus::kOk) return std::nullopt;
    return std::bit_cast<mad::Mad>(reply.response_mad_packet());
  }
  // Minus one if there is no answer.
  int StatusOf(const mad::Mad& request) {
    const auto answer = Ask(request);
    return answer ? answer->status() : -1;
  }

  Fabric fabric{{.topology = "fat-tree:4"}};
  ControlChannel& channel = ChannelOf(fabric.AddDevice());
};

TEST_F(CongestionAgent, AProtectedKeyIsReadableAgainAfterItsLease) {
  const auto key = cc::KeyInfo().set_key(7).set_is_protected(true).set_lease_seconds(2);
  const mad::Mad set = Request(mad::kSet, cc::kKeyInfo, key);
  const mad::Mad get = Request(mad::kGet, cc::kKeyInfo, cc::KeyInfo());
  ASSERT_EQ(StatusOf(set), mad::kFine);
  EXPECT_EQ(StatusOf(get), -1);
  fabric.RunFor(absl::Seconds(1));
  EXPECT_EQ(StatusOf(mad::Mad(get).set_key(7)), mad::kFine);
  fabric.RunFor(absl::Seconds(3));
  EXPECT_EQ(StatusOf(get), -1);
  fabric.RunFor(absl::Seconds(3));
  const auto read = DataOf<cc::KeyInfo>(Ask(get));
  EXPECT_EQ(read.key(), 7);
  EXPECT_EQ(read.violations(), 2);
  EXPECT_EQ(StatusOf(set), -1);
}

TEST_F(CongestionAgent, TheTimeStampFollowsTheClock) {
  const mad::Mad get = Request(mad::kGet, cc::kTimeStamp, cc::TimeStamp());
  const uint32_t before = DataOf<cc::TimeStamp>(Ask(get)).now();
  fabric.RunFor(absl::Milliseconds(1024));
  EXPECT_NEAR(DataOf<cc::TimeStamp>(Ask(get)).now() - before, 1e6, 1e4);
}

TEST_F(CongestionAgent, WhatItLacksIsRefused) {
  mad::Mad table = Request(mad::kSet, cc::kControlTable, cc::ControlTable().set_last_index(127));
  EXPECT_EQ(StatusOf(table.set_modifier(1)), mad::kFine);
  EXPECT_EQ(StatusOf(table.set_modifier(2)), mad::kBadValue);
  EXPECT_EQ(StatusOf(table.set_class_version(1)), cc::kBadVersion);
  EXPECT_EQ(StatusOf(Request(mad::kSet, cc::kControlTable, cc::ControlTable().set_last_index(128))),
            mad::kBadValue);
  EXPECT_EQ(StatusOf(Request(mad::kGet, cc::kSwitchSetting, cc::SwitchSetting())),
            mad::kBadAttribute);
  EXPECT_EQ(StatusOf(Request(mad::kSet, cc::kTimeStamp, cc::TimeStamp())), mad::kBadAttribute);
}

}  // namespace
}  // namespace wick::testing
