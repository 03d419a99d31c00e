// Barriers and all-reduce in the switches.
#include <cmath>
#include <numeric>

#include "support/support.h"

namespace wick::testing {
namespace {

class Reduced : public ::testing::Test {
 protected:
  void Build(const std::string& topology, uint32_t hosts, const std::vector<uint32_t>& nodes) {
    members_.clear();
    fabric_.emplace(FabricOptions{.topology = topology});
    for (uint32_t i = 0; i < hosts; ++i) fabric_->AddDevice();
    members_ = fabric_->ConnectedReducers(nodes);
  }
  void SetUp() override { Build("fat-tree:16", 9, {1, 2, 4, 9}); }

  absl::Status Finish() {
    const absl::Duration end = fabric_->elapsed() + absl::Seconds(60);
    for (size_t done = 0; done < members_.size();) {
      if (fabric_->elapsed() > end) return absl::DeadlineExceededError("it never ended");
      done = 0;
      for (Reducer& member : members_) {
        const absl::StatusOr<bool> is_done = member.Progress();
        if (!is_done.ok()) return is_done.status();
        done += *is_done ? 1 : 0;
      }
    }
    return absl::OkStatus();
  }

  // Each member gives one value. They must all get the same.
  template <class T>
  T Reduce(std::vector<T> values, Reduction operation) {
    for (size_t i = 0; i < members_.size(); ++i)
      Must(members_[i].StartAllReduce(std::span(&values[i], 1), operation));
    for (Reducer& member : members_) Must(member.Wait(absl::Seconds(10)));
    EXPECT_THAT(values, ::testing::Each(values[0]));
    return values[0];
  }

  template <class T>
  void ExpectEachOperation(T least) {
    const std::vector<T> values = {7, least, 40, 3};
    EXPECT_EQ(Reduce(values, Reduction::kSum), static_cast<T>(least + 50));
    EXPECT_EQ(Reduce(values, Reduction::kMinimum), least);
    EXPECT_EQ(Reduce(values, Reduction::kMaximum), 40);
  }

  std::optional<Fabric> fabric_;
  std::vector<Reducer> members_;
};

TEST_F(Reduced, EachOperationOnEachType) {
  ExpectEachOperation<int32_t>(-5);
  ExpectEachOperation<uint32_t>(1);
  ExpectEachOperation<int64_t>(-(int64_t{1} << 40));
  ExpectEachOperation<uint64_t>(2);
  ExpectEachOperation<float>(-0.5);
  ExpectEachOperation<double>(0.125);
  EXPECT_EQ(Reduce<uint32_t>({UINT32_MAX, 1, 2, 3}, Reduction::kMaximum), UINT32_MAX);
  EXPECT_EQ(Reduce<int32_t>({INT32_MAX, 1, 0, 0}, Reduction::kSum), INT32_MIN);
  EXPECT_EQ(Reduce<double>({NAN, 4, 2, NAN}, Reduction::kMinimum), 2);
  EXPECT_THAT(fabric_->reports(), IsEmpty());
}

TEST_F(Reduced, ABarrierWaitsForItsLastMember) {
  for (size_t i = 1; i < members_.size(); ++i) Must(members_[i].StartBarrier());
  EXPECT_EQ(members_[1].Wait(absl::Seconds(1)).code(), absl::StatusCode::kDeadlineExceeded);
  EXPECT_ERROR(members_[1].StartBarrier(), "not yet done");
  Must(members_[0].StartBarrier());
  EXPECT_OK(Finish());
}

TEST_F(Reduced, ASumOfFloatsDoesNotDependOnWhoComesFirst) {
  Build("star:3", 3, {1, 2, 3});
  for (size_t last = 0; last < 3; ++last) {
    std::vector<float> values = {1e8, -1e8, 1};
    for (const size_t i : {(last + 1) % 3, (last + 2) % 3, last}) {
      Must(members_[i].StartAllReduce(std::span(&values[i], 1), Reduction::kSum));
      fabric_->RunFor(absl::Microseconds(5));
    }
    Must(Finish());
    EXPECT_THAT(values, ::testing::Each(1));
  }
}

TEST_F(Reduced, ALongVectorIsExactUnderFaultsOnAnyTopology) {
  constexpr size_t kElements = 50'000;
  for (const char* topology : {"fat-tree:16", "torus:3x3", "dragonfly:2,2,1"}) {
    Build(topology, 9, {9, 1, 5, 2, 7});
    const Fabric::Fault faults = fabric_->Inject("drop=0.02,duplicate=0.02,reorder=0.02");
    std::vector<std::vector<int64_t>> vectors(members_.size(), std::vector<int64_t>(kElements));
    for (size_t i = 0; i < members_.size(); ++i) {
      std::iota(vectors[i].begin(), vectors[i].end(), i);
      Must(members_[i].StartAllReduce(std::span(vectors[i]), Reduction::kSum));
    }
    EXPECT_OK(Finish());
    std::vector<int64_t> sums(kElements);
    for (size_t i = 0; i < kElements; ++i) sums[i] = static_cast<int64_t>(5 * i + 10);
    for (const std::vector<int64_t>& vector : vectors) EXPECT_TRUE(vector == sums) << topology;
    EXPECT_GT(faults.times_fired(), 0);
  }
}

TEST_F(Reduced, AResultThatIsLostIsSentAgain) {
  Must(fabric_->switches().SetRoute({"leaf5", 2}, 9));
  for (Reducer& member : members_) Must(member.StartBarrier());
  Must(members_[0].Wait(absl::Milliseconds(1)));
  EXPECT_FALSE(Must(members_[3].Progress()));
  Must(fabric_->switches().SetRoute({"leaf5", 1}, 9));
  EXPECT_OK(Finish());
}

TEST_F(Reduced, MembersThatDisagreeAreAllTold) {
  std::vector<int32_t> values(members_.size());
  for (size_t i = 0; i < members_.size(); ++i) {
    Must(members_[i].StartAllReduce(std::span(&values[i], 1),
                                    i == 1 ? Reduction::kMaximum : Reduction::kSum));
  }
  for (Reducer& member : members_) EXPECT_ERROR(member.Wait(absl::Seconds(1)), "differ");
}

TEST_F(Reduced, TwoTreesShareSwitches) {
  std::vector<Reducer> others = fabric_->ConnectedReducers({1, 9});
  Must(others[0].StartBarrier());
  EXPECT_EQ(Reduce<int32_t>({1, 2, 3, 4}, Reduction::kSum), 10);
  Must(others[1].StartBarrier());
  EXPECT_OK(others[0].Wait(absl::Seconds(1)));
}

TEST(ReductionTrees, NeedTimedInfiniBandSwitchesAndBootedNodes) {
  for (const FabricOptions& options : {FabricOptions{},
                                       {.topology = "star:2", .timed = false},
                                       {.link = emu::LinkType::kRoce, .topology = "star:2"}}) {
    Fabric fabric(options);
    fabric.AddDevice();
    EXPECT_THROW(fabric.ConnectedReducers({1}), Error);
  }
  Fabric fabric({.topology = "star:2"});
  EXPECT_THROW(fabric.ConnectedReducers({1}), Error);
  EXPECT_THROW(fabric.ConnectedReducers({}), Error);
}

}  // namespace
}  // namespace wick::testing
