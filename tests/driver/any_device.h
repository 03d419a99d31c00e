// A fixture for tests that run on whichever device $WICK_DEVICE names: the emulator, VFIO or DevX.
#pragma once

#include "support/support.h"

namespace wick::testing {

// For what some adapters lack. tests/support/profile-skips.tsv has those of the shipped profiles.
#define SKIP_UNLESS(is_offered) \
  if (!(is_offered)) GTEST_SKIP() << "it needs " #is_offered

class AnyDevice : public ::testing::Test {
 protected:
  // One device serves all, since a real one is slow to boot.
  static void SetUpTestSuite() {
    constexpr std::string_view kOfModel = "emu:model=";
    if (const std::string name = DeviceName::Default();
        name == "emu" || name.starts_with(kOfModel)) {
      const std::string model = name == "emu" ? "cx6" : name.substr(kOfModel.size());
      fabric_.emplace(
          FabricOptions{.link = emu::OwnLink(Must(emu::LoadProfile(model))), .model = model});
      device_ = fabric_->AddDevice().Share();
    } else {
      device_ = Must(OpenDevice());
      Must(device_->WaitForPort());
    }
  }

  static void TearDownTestSuite() {
    device_.reset();
    if (!fabric_) return;
    fabric_->CloseDevices();
    EXPECT_THAT(fabric_->Violations(), IsEmpty());
    EXPECT_EQ(fabric_->adapter(1).counters().firmware_pages, 0);
    fabric_.reset();
  }

  void SetUp() override {
    SKIP_UNLESS(!Must(device().QueryPort()).roce_is_off);
    while (device().NextEvent()) continue;
  }
  void TearDown() override { EXPECT_OK(device().Progress()); }

  static const Device& device() { return device_.value(); }

  // Two endpoints on the one adapter, with different bytes in their memory.
  static std::pair<Endpoint, Endpoint> Pair(const EndpointOptions& options = {}) {
    std::pair pair{Endpoint(device(), options), Endpoint(device(), options)};
    Connect(pair.first, pair.second, options.connect);
    FillRandom(MutableBytes(pair.first.memory).first(128 << 10), 1);
    return pair;
  }

  // Skips events of other types.
  static std::optional<Event> AwaitEvent(fw::EventType type) {
    Cq idle = Must(Cq::Create(device(), {.depth = 1}));
    for (int tries = 0; tries < 500; ++tries) {
      while (const auto event = device().NextEvent()) {
        if (event->type == type) return event;
      }
      idle.Wait(absl::Milliseconds(10)).IgnoreError();
    }
    return std::nullopt;
  }

 private:
  static inline std::optional<Fabric> fabric_;
  static inline std::optional<Device> device_;
};

}  // namespace wick::testing
