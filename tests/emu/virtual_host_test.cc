// The in-process host and its fabric, at the edges of what their interfaces allow.
#include "support/raw.h"

namespace wick::testing {
namespace {

TEST(VirtualHost, AnEndlessWaitLeavesTheClockUsable) {
  Fabric fabric;
  BareFunction bare(fabric);
  bare.function->WaitUntil(absl::InfiniteFuture(), -1);
  EXPECT_LT(fabric.host().now(), emu::kNever / 2);
  bare.Enable();
  EXPECT_THAT(fabric.Violations(), IsEmpty());
}

TEST(VirtualHost, APortMovesToALowerLidAfterATrunkIsConnected) {
  struct DeadEnd final : emu::Trunk {
    void Send(const emu::Packet&) override {}
    bool IsReceiverStopped(const emu::Packet&) override { return false; }
    void CountBadFrame(const emu::Packet&) override {}
    void SendFrame(const emu::Packet&) override {}
  } trunk;
  Fabric fabric;
  const Device& device = fabric.AddDevice();
  Must(fabric.host().fabric().SetLid(1, 5000));
  fabric.host().fabric().ConnectTrunk(trunk);
  EXPECT_OK(fabric.host().fabric().SetLid(1, 2));
  EXPECT_EQ(Must(device.WaitForPort()).lid, 2);
}

}  // namespace
}  // namespace wick::testing
