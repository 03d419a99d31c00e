// What the tests of cards share.
#pragma once

#include "support/support.h"

namespace wick::testing {

// Two endpoints on devices of the test's choice.
struct Connection {
  Connection(const Device& from, const Device& to, const EndpointOptions& options = {})
      : near(from, options), far(to, options) {
    Connect(near, far, options.connect);
  }

  // Writes random bytes across, and expects them there if the write succeeds.
  fw::Syndrome Write(uint32_t size = 100'000) {
    FillRandom(MutableBytes(near.memory).first(size), ++writes);
    Must(near.qp.Write(near.mr.Slice(0, size), far.mr.Remote()));
    const Completion completion = near.Wait();
    if (completion.ok()) {
      EXPECT_TRUE(SameBytes(near, 0, far, 0, size));
    }
    return completion.syndrome;
  }

  Endpoint near, far;
  uint64_t writes = 0;
};

inline constexpr fw::Syndrome kDelivered{};

inline bool IsActive(const Device& device) {
  return Must(device.QueryPort()).state == fw::PortState::kActive;
}

class OnEitherLink : public ::testing::TestWithParam<emu::LinkType> {};

#define WICK_ON_EITHER_LINK(suite)                                                  \
  INSTANTIATE_TEST_SUITE_P(                                                         \
      , suite, ::testing::Values(emu::LinkType::kInfiniBand, emu::LinkType::kRoce), \
      [](const auto& each) { return each.param == emu::LinkType::kRoce ? "Roce" : "InfiniBand"; })

}  // namespace wick::testing
