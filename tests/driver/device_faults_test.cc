// When the adapter fails, the driver names the fault, wakes whoever waits, and leaves mapped
// whatever the device may still write.
#include <poll.h>

#include "support/function_proxy.h"
#include "support/support.h"
#include "wick/fw/commands.h"

namespace wick::testing {
namespace {

using enum emu::DeviceFault::Kind;

// Keeps a log of what bears on the safety of memory.
class WatchedFunction final : public FunctionProxy {
 public:
  WatchedFunction(std::unique_ptr<PciFunction> inner, std::vector<std::string>& log)
      : FunctionProxy(std::move(inner)), log_(log) {}
  ~WatchedFunction() override { log_.emplace_back("close"); }

  absl::Status UnmapDma(uint64_t iova, size_t size) override {
    log_.emplace_back("unmap");
    return FunctionProxy::UnmapDma(iova, size);
  }
  absl::Status Reset() override {
    log_.emplace_back("reset");
    return FunctionProxy::Reset();
  }
  void WriteRegister(uint32_t offset, uint32_t value) override {
    if (offset == 0x14 && (value & 0x700) != 0) log_.emplace_back("disable");
    FunctionProxy::WriteRegister(offset, value);
  }

 private:
  std::vector<std::string>& log_;
};

class DeviceFaults : public ::testing::Test {
 protected:
  DeviceFaults() {
    fabric.host().AddNode();
    device = Must(Open());
    Must(device->WaitForPort());
    endpoint.emplace(*device);
    Connect(*endpoint, *endpoint);
    log.clear();
  }

  absl::StatusOr<Device> Open() {
    return Device::Open(
        std::make_unique<WatchedFunction>(Must(fabric.host().Open(1)), log),
        {.on_warning = [this](std::string_view text) { warnings.emplace_back(text); }});
  }

  void Inject(const emu::DeviceFault& fault) { fabric.adapter(1).Inject(fault); }

  // A waiter and both descriptors hear of it, and every later call gives the same cause.
  void ExpectFatal(emu::DeviceFault::Kind kind, const std::string& words) {
    Cq other = Must(Cq::Create(*device));
    pollfd fds[] = {{Must(other.event_fd()), POLLIN, 0}, {device->event_fd(), POLLIN, 0}};
    while (device->NextEvent()) continue;
    ASSERT_EQ(poll(fds, 2, 0), 0);
    Inject({kind});
    Must(endpoint->qp.Write(Inline("x"), endpoint->mr.Remote()));
    const absl::Duration start = fabric.elapsed();
    EXPECT_ERROR(endpoint->cq.Wait(absl::Hours(1)), words);
    EXPECT_LT(fabric.elapsed() - start, absl::Seconds(10));
    EXPECT_EQ(poll(fds, 2, 0), 2);
    EXPECT_ERROR(other.TakeEvent(), words);
    EXPECT_ERROR(device->Progress(), words);
    EXPECT_ERROR(Pd::Create(*device), words);
  }

  // Gives the first thing done on closing: nothing may be unmapped before that.
  std::string Close() {
    endpoint.reset();
    device.reset();
    EXPECT_THAT(fabric.Violations(), IsEmpty());
    return log.at(0);
  }

  Fabric fabric;
  std::vector<std::string> log, warnings;
  std::optional<Device> device;
  std::optional<Endpoint> endpoint;
};

TEST_F(DeviceFaults, AHungCommandTimesOutByNameAndOthersGoOn) {
  Inject({kHangCommand});
  const absl::Duration start = fabric.elapsed();
  EXPECT_ERROR(Cq::Create(*device), "CREATE_CQ: the command timed out after 1m");
  EXPECT_EQ(fabric.elapsed() - start, absl::Seconds(60));
  EXPECT_OK(Cq::Create(*device));
  EXPECT_EQ(Close(), "disable");
  EXPECT_OK(Open());
}

TEST_F(DeviceFaults, ACommandThatFinishesLateFindsItsMemoryUntouched) {
  Inject({kLateCommand, fw::QueryQp::kOpcode});
  EXPECT_ERROR(endpoint->qp.QueryState(), "QUERY_QP: the command timed out");
  EXPECT_EQ(Must(endpoint->qp.QueryState()), fw::QpState::kRts);
  const uint64_t before = fabric.adapter(1).counters().commands;
  fabric.RunFor(absl::Minutes(1));
  EXPECT_EQ(fabric.adapter(1).counters().commands, before + 1);
  EXPECT_THAT(fabric.reports(), IsEmpty());
  EXPECT_EQ(Must(endpoint->qp.QueryState()), fw::QpState::kRts);
}

TEST_F(DeviceFaults, AQpThatCouldNotBeDestroyedKeepsItsMemoryAndMayStillComplete) {
  Must(endpoint->qp.Receive(endpoint->mr.All()));
  Must(endpoint->qp.Reset());
  Must(endpoint->qp.Connect({.qpn = 5, .mtu = 256, .lid = 9}, {.timeout = 21}));
  Must(endpoint->qp.Write(Inline("x"), {}));
  Inject({kHangCommand, fw::DestroyQp::kOpcode});
  { const Qp doomed = std::move(endpoint->qp); }
  EXPECT_THAT(warnings, ElementsAre(HasSubstr("DESTROY_QP: the command timed out")));
  EXPECT_EQ(endpoint->Wait().syndrome, fw::Syndrome::kRetriesExceeded);
  EXPECT_EQ(Close(), "disable");
}

TEST_F(DeviceFaults, ARefusedFastTeardownFallsBackToAReset) {
  Inject({kHangCommand});
  EXPECT_ERROR(Pd::Create(*device), "timed out");
  Inject({kRefuseFastTeardown});
  EXPECT_EQ(Close(), "reset");
}

TEST_F(DeviceFaults, AStalledHealthCounter) {
  ExpectFatal(kStallHealth, "its health counter has stood still");
  EXPECT_EQ(Close(), "reset");
  EXPECT_OK(Open());
}

TEST_F(DeviceFaults, ATrippedHealthBuffer) {
  ExpectFatal(kTripHealth, "fatal error: firmware internal error (syndrome 0x1");
  EXPECT_EQ(Close(), "reset");
  EXPECT_OK(Open());
}

TEST_F(DeviceFaults, ADmaFault) {
  ExpectFatal(kDmaFault, "DMA fault");
  EXPECT_EQ(Close(), "reset");
  EXPECT_OK(Open());
}

TEST_F(DeviceFaults, AVanishedDeviceIsNeverKnownToHaveStopped) {
  ExpectFatal(kVanish, "vanished from the bus");
  Close();
  EXPECT_THAT(log, ElementsAre("reset", "close"));
  EXPECT_ERROR(Open(), "stage 'PCI function' failed: the device has vanished");
}

TEST_F(DeviceFaults, AFaultDuringACommandEndsItsWaitEarly) {
  Inject({kVanish});
  const absl::Duration start = fabric.elapsed();
  EXPECT_ERROR(Pd::Create(*device), "ALLOC_PD: the device has vanished");
  EXPECT_LT(fabric.elapsed() - start, absl::Seconds(1));
}

TEST_F(DeviceFaults, FirmwareThatNeverBoots) {
  Close();
  Inject({kStuckInitializing});
  EXPECT_ERROR(Open(),
               "stage 'firmware ready' failed: the firmware is still initialising after 2m");
}

}  // namespace
}  // namespace wick::testing
