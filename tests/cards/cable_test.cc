// What follows from a cable's condition.
#include "cards/card_support.h"

namespace wick::testing {
namespace {

using Cables = OnEitherLink;
WICK_ON_EITHER_LINK(Cables);

struct NoisyPair {
  NoisyPair(emu::LinkType link, double bit_error_rate, emu::Fec fec) : fabric({.link = link}) {
    fabric.AddDevice();
    Connection connection(fabric.device(1), fabric.AddDevice());
    fabric.ChangeCable(2, 1, {.bit_error_rate = bit_error_rate, .fec = fec});
    for (int i = 0; i < 32; ++i) EXPECT_EQ(connection.Write(1 << 20), kDelivered);
    counted = fabric.adapter(2).cable_counters();
    expected = static_cast<double>(fabric.adapter(1).traffic().octets_sent) * 8 * bit_error_rate;
  }

  Fabric fabric;
  emu::CableCounters counted;
  double expected;  // Wrong bits.
};

TEST_P(Cables, WithoutFecEachWrongBitCountsAndRcSendsAgain) {
  NoisyPair pair(GetParam(), 1e-6, emu::Fec::kOff);
  EXPECT_NEAR(static_cast<double>(pair.counted.symbol_errors) / pair.expected, 1, 0.2);
  EXPECT_GT(pair.counted.dropped_packets, pair.counted.symbol_errors * 9 / 10);
  EXPECT_EQ(pair.counted.corrected_blocks + pair.counted.uncorrected_blocks, 0);
  EXPECT_GE(pair.fabric.adapter(1).counters().retransmits, pair.counted.dropped_packets / 2);
  EXPECT_EQ(pair.fabric.adapter(1).cable_counters().symbol_errors, 0);
}

TEST_P(Cables, ReedSolomonHidesThem) {
  NoisyPair pair(GetParam(), 1e-5, emu::Fec::kReedSolomon);
  EXPECT_NEAR(static_cast<double>(pair.counted.corrected_bits) / pair.expected, 1, 0.1);
  EXPECT_EQ(pair.counted.symbol_errors + pair.counted.dropped_packets, 0);
  EXPECT_EQ(pair.fabric.adapter(1).counters().retransmits, 0);
}

TEST_P(Cables, HeatNoiseAndUnpluggingEachTakeTheLinkDown) {
  Fabric fabric({.link = GetParam()});
  const Device& device = fabric.AddDevice();
  const std::pair<emu::CableChange, emu::CableChange> kFaultsAndMends[] = {
      {{.degrees = 85}, {.degrees = 50}},
      {{.bit_error_rate = 0.01}, {.bit_error_rate = 0}},
      {{.is_unplugged = true}, {.is_unplugged = false}}};
  for (const auto& [fault, mend] : kFaultsAndMends) {
    fabric.ChangeCable(1, 1, fault);
    EXPECT_FALSE(IsActive(device));
    fabric.ChangeCable(1, 1, mend);
    EXPECT_OK(device.WaitForPort());
  }
  EXPECT_EQ(fabric.adapter(1).cable_counters().link_downs, 3);
}

TEST(Cable, AnImpossibleConditionIsRefused) {
  Fabric fabric;
  fabric.AddDevice();
  EXPECT_ERROR(fabric.host().ChangeCable(1, 1, {.bit_error_rate = 2}), "from 0 to 1");
  EXPECT_ERROR(fabric.host().ChangeCable(1, 1, {.width = 3}), "lanes");
  EXPECT_ERROR(fabric.host().ChangeCable(1, 1, {.degrees = 400}), "temperature");
}

}  // namespace
}  // namespace wick::testing
