// Our driver on two adapters of the C interface, whose every DMA is a callback that copies. An
// access that the model did not tell of would meet a page of scratch, and break the traffic.
#include <linux/pci_regs.h>
#include <sys/eventfd.h>

#include "driver/ethernet_support.h"
#include "wick/c.h"
#include "wick/fw/bar.h"
#include "wick/unique_fd.h"

namespace wick::testing {
namespace {

void MustC(wick_status status) {
  if (status != WICK_OK) throw std::runtime_error(wick_last_error());
}

// Two adapters on one cable.
struct Bench {
  struct Mapping {
    uint8_t* bytes;
    size_t size;
  };
  struct Side {
    uint8_t* At(uint64_t address) {
      const auto after = mappings.upper_bound(address);
      if (after == mappings.begin()) return nullptr;
      const auto& [start, mapping] = *std::prev(after);
      return address - start < mapping.size ? mapping.bytes + (address - start) : nullptr;
    }

    wick_adapter* adapter = nullptr;
    std::map<uint64_t, Mapping> mappings;
    std::deque<Octets> sent;
    wick::internal::UniqueFd interrupt{eventfd(0, EFD_NONBLOCK)};
  };

  explicit Bench(const std::string& options) {
    for (Side& side : sides) {
      const wick_bus bus = {&side,
                            [](void* context, uint64_t address, uint8_t* bytes, size_t size) {
                              const uint8_t* from = static_cast<Side*>(context)->At(address);
                              if (from != nullptr) std::memcpy(bytes, from, size);
                              return from == nullptr ? 1 : 0;
                            },
                            [](void* context, uint64_t address, const uint8_t* bytes, size_t size) {
                              EXPECT_LE(address % fw::kPageSize + size, fw::kPageSize);
                              uint8_t* to = static_cast<Side*>(context)->At(address);
                              ASSERT_NE(to, nullptr);
                              std::memcpy(to, bytes, size);
                            },
                            [](void* context, uint64_t, uint32_t) {
                              eventfd_write(static_cast<Side*>(context)->interrupt.get(), 1);
                            },
                            [](void* context, const uint8_t* frame, size_t size) {
                              static_cast<Side*>(context)->sent.emplace_back(frame, frame + size);
                            }};
      const std::string node = ",node=" + std::to_string(&side - sides + 1);
      MustC(wick_adapter_create((options + node).c_str(), &bus, nullptr, nullptr, &side.adapter));
    }
  }
  ~Bench() {
    for (const Side& side : sides) {
      const char *kind = nullptr, *text = nullptr;
      while (wick_next_report(side.adapter, &kind, &text) == WICK_OK)
        EXPECT_STRNE(kind, "violation") << text;
      wick_close(side.adapter);
    }
  }

  void RunFor(absl::Duration time) {
    while (!sides[0].sent.empty() || !sides[1].sent.empty()) {
      for (const int from : {0, 1}) {
        for (const Octets& frame : std::exchange(sides[from].sent, {})) {
          MustC(wick_adapter_receive(sides[1 - from].adapter, frame.data(), frame.size()));
        }
      }
    }
    for (const Side& side : sides)
      MustC(wick_adapter_run_for(side.adapter, absl::ToInt64Nanoseconds(time)));
    now += time;
  }

  Side sides[2];
  absl::Time now;
};

class BenchFunction final : public PciFunction, DataPathObserver {
 public:
  BenchFunction(Bench& bench, int index) : bench_(bench), side_(bench.sides[index]) {
    Must(Reset());
  }

  uint32_t ReadConfig(uint32_t offset) override {
    uint32_t value = 0;
    MustC(wick_adapter_config_read(side_.adapter, offset, 4, &value));
    return value;
  }
  void WriteConfig(uint32_t offset, uint32_t value) override {
    MustC(wick_adapter_config_write(side_.adapter, offset, 4, value));
  }
  uint32_t ReadRegister(uint32_t offset) override {
    uint32_t value = 0;
    MustC(wick_adapter_bar_read(side_.adapter, offset, &value, 4));
    return fw::Be32(value);
  }
  void WriteRegister(uint32_t offset, uint32_t value) override {
    Write(offset, fw::AsBytes(fw::Be32(value)));
  }
  absl::StatusOr<UarMapping> MapUar(uint32_t index, bool write_combining) override {
    return UarMapping{uars_[index].bytes, write_combining};
  }
  std::vector<IovaRange> IovaRanges() override { return {{1 << 20, (uint64_t{1} << 40) - 1}}; }
  absl::Status MapDma(void* address, size_t size, uint64_t iova, bool) override {
    side_.mappings[iova] = {static_cast<uint8_t*>(address), size};
    return absl::OkStatus();
  }
  absl::Status UnmapDma(uint64_t iova, size_t) override {
    side_.mappings.erase(iova);
    return absl::OkStatus();
  }
  int interrupt_fd() override { return side_.interrupt.get(); }
  absl::Status Reset() final {
    constexpr uint32_t kMsixCapability = 0x9c, kVector[] = {0xfee00000, 0, 0, 0};
    MustC(wick_adapter_reset(side_.adapter));
    MustC(wick_adapter_config_write(side_.adapter, PCI_COMMAND, 2, PCI_COMMAND_MEMORY));
    uint64_t table = 0;
    MustC(wick_query(side_.adapter, "msix_table", &table));
    Write(table, fw::AsBytes(kVector));
    MustC(wick_adapter_config_write(side_.adapter, kMsixCapability + PCI_MSIX_FLAGS, 2,
                                    PCI_MSIX_FLAGS_ENABLE));
    return absl::OkStatus();
  }
  absl::Time Now() override { return bench_.now; }
  void WaitUntil(absl::Time deadline, int) override {
    bench_.RunFor(
        std::clamp(deadline - bench_.now, absl::Microseconds(1), absl::Microseconds(200)));
  }
  DataPathObserver* observer() override { return this; }

 private:
  struct alignas(fw::kPageSize) Page {
    uint8_t bytes[fw::kPageSize];
  };

  void Write(uint64_t offset, Bytes bytes) const {
    MustC(wick_adapter_bar_write(side_.adapter, offset, bytes.data(), bytes.size()));
  }
  void OnDoorbell(uint32_t uar, uint32_t offset, Bytes bytes) override {
    Write(uint64_t{uar} * fw::kPageSize + offset, bytes);
  }
  bool OnEmptyPoll() override {
    bench_.RunFor(absl::Microseconds(20));
    return true;
  }

  Bench& bench_;
  Bench::Side& side_;
  std::map<uint32_t, Page> uars_;
};

class CopyingBus : public ::testing::TestWithParam<const char*> {
 protected:
  Device Boot(int index) {
    Device device = Must(Device::Open(std::make_unique<BenchFunction>(bench, index)));
    Must(device.WaitForPort());
    return device;
  }

  Bench bench{GetParam()};
  Device first = Boot(0), second = Boot(1);
};
INSTANTIATE_TEST_SUITE_P(, CopyingBus,
                         ::testing::Values("link=ib", "link=roce,strict=yes,check=yes"));

TEST_P(CopyingBus, CarriesEachKindOfRequest) {
  const EndpointOptions options = {.qp = {.request_bytes = KeyRequestBytes(4)},
                                   .memory_bytes = 1 << 16};
  Endpoint alice(first, options), bob(second, options);
  Connect(alice, bob);
  FillRandom(alice.memory, 1);
  const auto finish = [&](PostResult posted) {
    Must(posted);
    EXPECT_OK(alice.Wait().status());
  };

  finish(alice.qp.Write(alice.mr.Slice(3, 20'000), bob.mr.Remote(7)));
  EXPECT_TRUE(SameBytes(alice, 3, bob, 7, 20'000));
  finish(alice.qp.Read(alice.mr.Slice(30'001, 9000), bob.mr.Remote(100)));
  EXPECT_TRUE(SameBytes(alice, 30'001, bob, 100, 9000));
  finish(alice.qp.Copy(alice.mr.Slice(5, 5000), alice.mr.Slice(50'000, 5000),
                       alice.mr.Slice(60'000, 128)));
  EXPECT_TRUE(SameBytes(alice, 5, alice, 50'000, 5000));

  fw::Store(&bob.memory[40'000], uint64_t{40});
  finish(alice.qp.FetchAdd(alice.mr.Slice(0, 8), bob.mr.Remote(40'000), 2));
  EXPECT_EQ(fw::Load<uint64_t>(alice.memory.data()), 40);
  EXPECT_EQ(fw::Load<uint64_t>(&bob.memory[40'000]), 42);

  const IndirectKey key = Must(IndirectKey::Create(alice.pd, 2));
  const Sge pieces[] = {alice.mr.Slice(9000, 5), alice.mr.Slice(100, 5000)};
  finish(alice.qp.Map(key, pieces, Access::kAll));
  finish(alice.qp.Write(key.Slice(0, 5005), bob.mr.Remote(50'000)));
  EXPECT_TRUE(SameBytes(alice, 100, bob, 50'005, 5000));

  bob.PostReceives(2);
  alice.Send("short");
  alice.Send(std::string(3000, 'x'));
  bench.RunFor(absl::Milliseconds(1));
  EXPECT_THAT(bob.Received(), ElementsAre("short", std::string(3000, 'x')));
}

TEST_P(CopyingBus, CarriesCompressedCompletionsAndPageFaults) {
  Endpoint bob(second);
  Octets memory(1 << 16);
  FillRandom(memory, 2);
  const Pd pd = Must(Pd::Create(first));
  const Mr paged = Must(Mr::RegisterOnDemand(pd, memory.data(), memory.size(), Access::kAll));
  Cq cq = Must(Cq::Create(first, {.compressed = true}));
  Qp qp = Must(Qp::Create(pd, cq, cq));
  Must(qp.Connect(Must(bob.qp.Address())));
  Must(bob.qp.Connect(Must(qp.Address())));
  for (uint64_t i = 0; i < 20; ++i)
    Must(qp.Write(paged.Slice(i * 1000, 1000), bob.mr.Remote(i * 1000), {.id = i, .more = i < 19}));
  for (uint64_t i = 0; i < 20; ++i) EXPECT_EQ(Must(cq.Wait(absl::Seconds(10))).id, i);
  EXPECT_TRUE(std::equal(memory.begin(), memory.begin() + 20'000, bob.memory.begin()));
  EXPECT_GT(first.QueryPaging().faults, 0);
}

TEST(CopyingBusOnEthernet, CarriesRawFrames) {
  Bench bench("link=roce");
  Device first = Must(Device::Open(std::make_unique<BenchFunction>(bench, 0)));
  Device second = Must(Device::Open(std::make_unique<BenchFunction>(bench, 1)));
  Station alice(first), bob(second);
  const Rule rule = Must(Rule::Steer(bob.port, {}, bob.rx));
  for (const size_t size : {20, 1400}) {
    Octets payload(size);
    FillRandom(payload, size);
    Must(alice.tx.Send(Must(UdpFrame(alice.At(1), bob.At(2), payload))));
    EXPECT_EQ(Copy(Must(bob.rx.Wait(absl::Seconds(1))).udp_payload()), payload);
  }
}

TEST(CHandles, NullStaleAndMistakenOnesAreNamed) {
  const auto error_of = [](wick_status status) {
    EXPECT_EQ(status, WICK_BAD_HANDLE);
    return std::string(wick_last_error());
  };
  wick_pd* pd = nullptr;
  wick_log* log = nullptr;
  MustC(wick_log_create(&log));
  EXPECT_EQ(error_of(wick_pd_create(nullptr, &pd)), "the device's handle is null");
  EXPECT_EQ(error_of(wick_pd_create(reinterpret_cast<wick_device*>(&pd), &pd)),
            "the device's handle is none of Wick's");
  EXPECT_EQ(error_of(wick_pd_create(reinterpret_cast<wick_device*>(log), &pd)),
            "the handle is of a log, not of a device");
  EXPECT_EQ(wick_log_next(log, nullptr), WICK_BAD_ARGUMENT);
  EXPECT_STREQ(wick_last_error(), "the argument 'transaction' is null");
  MustC(wick_close(log));
  EXPECT_EQ(error_of(wick_close(log)), "the object's handle has been closed");
}

}  // namespace
}  // namespace wick::testing
