// Reserved QP numbers, which are general objects.
#include "support/raw.h"

namespace wick::testing {
namespace {

using fw::CommandStatus;

TEST(ReservedQpn, IsNoQpAndNoQpIsOne) {
  Fabric fabric;
  auto [alice, bob] = fabric.ConnectedPair();
  ControlChannel& channel = ChannelOf(fabric.device(1));
  const uint32_t number = Do(channel, fw::CreateReservedQpn()).reserved_qpn();
  EXPECT_NE(number, alice.qp.number());
  EXPECT_EQ(Try(channel, fw::QueryQp().set_qpn(number)).status(), CommandStatus::kBadResource);
  EXPECT_EQ(Try(channel, fw::QueryDct().set_dctn(number)).status(), CommandStatus::kBadResource);
  const auto release = [&](uint32_t qpn) {
    return Try(channel, fw::DestroyReservedQpn().set_reserved_qpn(qpn)).status();
  };
  EXPECT_EQ(release(alice.qp.number()), CommandStatus::kBadResource);
  fabric.adapter(1).LoseFabric();  // Fails every QP, which must not harm a reserved number.
  EXPECT_EQ(release(number), CommandStatus::kOk);
  EXPECT_EQ(release(number), CommandStatus::kBadResource);
}

TEST(ReservedQpn, RangesAndOtherTypesAreRefused) {
  Fabric fabric;
  ControlChannel& channel = ChannelOf(fabric.AddDevice());
  EXPECT_EQ(Try(channel, fw::CreateReservedQpn().set_log_obj_range(1)).status(),
            CommandStatus::kBadParameter);
  EXPECT_EQ(Try(channel, fw::CreateReservedQpn().set_op_mod(0xb)).status(),
            CommandStatus::kBadOpcode);
}

TEST(ReservedQpn, TheDriverDestroysOneWithNoCodeOfItsOwn) {
  Fabric fabric;
  ControlChannel& channel = ChannelOf(fabric.AddDevice());
  const uint64_t before = fabric.adapter(1).counters().qps;
  fw::CreateReservedQpn::Reply reply;
  auto held = Must(channel.Create(fw::AsBytes(fw::CreateReservedQpn()), fw::AsMutableBytes(reply)));
  EXPECT_EQ(fabric.adapter(1).counters().qps, before + 1);
  held.reset();
  EXPECT_EQ(fabric.adapter(1).counters().qps, before);
}

}  // namespace
}  // namespace wick::testing
