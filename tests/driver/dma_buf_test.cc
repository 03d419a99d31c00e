// Regions on a dma-buf, on any device.
#include "support/dma_buf.h"

#include "driver/pinning_rig.h"
#include "wick/unique_fd.h"

namespace wick::testing {
namespace {

class OnDmaBuf : public ::testing::Test {
 protected:
  static constexpr size_t kPage = 4096, kSize = 64 * kPage;

  absl::StatusOr<Mr> Register(const DmaBuf& range, Access access = Access::kAll) const {
    return Mr::RegisterDmaBuf(rig.near.pd, range, access);
  }

  PinningRig rig;
  TestDmaBuf buffer{kSize};
};

TEST_F(OnDmaBuf, DataCrossesEachWayAfterTheDescriptorIsClosed) {
  constexpr size_t kOffset = 3 * kPage + 100, kLength = 40 * kPage + 7;
  const Mr region = Must(Register({buffer.fd(), kOffset, kLength}));
  buffer.Close();
  for (int way = 0; way < PinningRig::kWays; ++way) {
    EXPECT_TRUE(rig.Carries(static_cast<PinningRig::Way>(way), buffer.at(kOffset), region.All(),
                            region.Remote()));
  }
  EXPECT_EQ(*buffer.at(kOffset - 1) | *buffer.at(kOffset + kLength), 0);
  Must(rig.far.qp.Write(rig.far.mr.Slice(0, 2), region.Remote(kLength - 1)));
  EXPECT_ERROR(rig.far.Wait().status(), "remote access");
}

TEST_F(OnDmaBuf, ItsKeysMayUseTheOtherDevicesPointers) {
  const Mr region =
      Must(Register({buffer.fd(), kPage, kPage, reinterpret_cast<uintptr_t>(buffer.at(kPage))},
                    Access::kRemoteRead));
  uint8_t* part = buffer.at(kPage + 50);
  EXPECT_TRUE(
      rig.Carries(PinningRig::kPeerReads, part, region.At(part, 99), region.RemoteAt(part)));
  Must(rig.far.qp.Write(rig.far.mr.Slice(0, 2), region.Remote()));
  EXPECT_ERROR(rig.far.Wait().status(), "remote access");
}

TEST_F(OnDmaBuf, BadInputNamesItsCause) {
  const internal::UniqueFd other(open("/dev/null", O_RDWR));
  EXPECT_ERROR(Register({-1, 0, kPage}), "is not open");
  EXPECT_ERROR(Register({other.get(), 0, kPage}), "(/dev/null) is neither a dma-buf");
  EXPECT_ERROR(Register({buffer.fd(), 0, 0}), "empty");
  EXPECT_ERROR(Register({buffer.fd(), 1, kSize}), "ends past the buffer's 262144 bytes");
  EXPECT_ERROR(Register({buffer.fd(), 8, 8, 16}), "as far into its page");
  EXPECT_ERROR(Register({buffer.fd(), 0, 2 * kPage, -kPage}), "leave room");
}

}  // namespace
}  // namespace wick::testing
