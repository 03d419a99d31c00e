#include "wick/internal/hosts/doorbell_merger.h"

#include <gmock/gmock.h>

namespace wick::emu::internal {
namespace {

using namespace std::chrono_literals;
using ::testing::ElementsAre;

// A program, and the indexes of the doorbells that reach its adapter.
class MergedDoorbells : public ::testing::Test {
 protected:
  void Post(int count, uint32_t qpn = 7) {
    constexpr uint64_t kOffset = 16 * fw::kPageSize + fw::uar::kBlueFlame;
    for (; count > 0; --count, now_ += gap_) {
      const auto control = fw::ControlSegment().set_qpn(qpn).set_index(++posted_);
      const Bytes doorbell = fw::AsBytes(control).first(8);
      if (merger_.Hold(kOffset, doorbell, polls_)) continue;
      Release();
      rung_.push_back(posted_);
      merger_.Pass(kOffset, doorbell, polls_, now_);
    }
  }
  void Poll() { ++polls_, Release(); }
  void Release() {
    merger_.Release(polls_, now_, [&](uint64_t, Bytes doorbell) {
      fw::ControlSegment control;
      std::memcpy(control.w, doorbell.data(), doorbell.size());
      rung_.push_back(control.index());
    });
  }

  DoorbellMerger merger_;
  Time now_{}, gap_ = 100ns;
  uint32_t polls_ = 0;
  uint16_t posted_ = 0;
  std::vector<int> rung_;
};

TEST_F(MergedDoorbells, AStreamGoesInBatchesAndAPollEndsOne) {
  Post(45);
  Poll();
  EXPECT_THAT(rung_, ElementsAre(1, 2, 3, 4, 5, 36, 37, 45));
}

TEST_F(MergedDoorbells, AStreamGoesOnAfterAPollButItsFirstPostNeverWaits) {
  Post(20), Poll();
  Post(20), Poll();
  Post(1), Poll();
  Post(3);
  EXPECT_THAT(rung_, ElementsAre(1, 2, 3, 4, 5, 20, 21, 40, 41, 42, 43, 44));
}

TEST_F(MergedDoorbells, AnotherQpKeepsItsPlace) {
  Post(8);
  Post(2, /*qpn=*/9);
  EXPECT_THAT(rung_, ElementsAre(1, 2, 3, 4, 5, 8, 9, 10));
}

TEST_F(MergedDoorbells, NoneWaitsIfPostsAreSlowOrPolledFor) {
  for (int i = 0; i < 20; ++i) Post(1), Poll();
  gap_ = 1ms;
  Post(20);
  EXPECT_EQ(rung_.size(), posted_);
}

TEST_F(MergedDoorbells, AProgramThatDoesNotPollSoonStopsWaiting) {
  int waits = 0;
  for (int burst = 0; burst < 2000; ++burst) {
    Post(10);
    now_ += 4ms;
    waits += merger_.holds() ? 1 : 0;
    Release();
  }
  EXPECT_THAT(waits, ::testing::AllOf(::testing::Gt(0), ::testing::Le(5)));
}

}  // namespace
}  // namespace wick::emu::internal
