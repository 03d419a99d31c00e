// Compressed completions of frames, read from the ring's bytes as DPDK reads them.
#include "driver/ethernet_support.h"
#include "ethernet_state.h"
#include "support/raw.h"

namespace wick::testing {
namespace {

using fw::MiniCqeFormat;

class Compression : public ::testing::Test {
 protected:
  static constexpr uint32_t kEntries = 32, kLogStrideBytes = 7, kLogStrides = 9;
  static constexpr size_t kBufferBytes = 1 << (kLogStrideBytes + kLogStrides);

  // A striding queue has one WQE for all frames. In the other kind, every WQE has the same buffer.
  void Listen(MiniCqeFormat format, bool strides = false) {
    const std::shared_ptr<internal::DeviceState> device = StateOf(b.device);
    const internal::EthernetPortState& port = *StateOf(b.port);
    buffer = Must(channel.AllocateDma(kBufferBytes));
    region =
        Must(channel.Register(*port.pd->domain, buffer->bytes, kBufferBytes, Access::kLocalWrite));
    cq = internal::MakeState<internal::CqState>(device);
    Must(cq->Allocate(kEntries * sizeof(fw::Cqe)));
    Must(
        cq->Start(kEntries, fw::CqContext().set_cqe_comp_en(true).set_mini_cqe_res_format(format)));

    rq.device = device;
    Must(rq.Allocate(kEntries * sizeof(fw::DataSegment)));
    std::fill_n(reinterpret_cast<fw::DataSegment*>(rq.ring->bytes()), kEntries,
                fw::DataSegment()
                    .set_byte_count(kBufferBytes)
                    .set_lkey(region->lkey)
                    .set_addr(reinterpret_cast<uintptr_t>(buffer->bytes)));
    const uint32_t pd = port.pd->domain->number;
    const fw::WorkQueueContext ring =
        strides ? rq.RingContext(fw::WorkQueueType::kCyclicStriding, pd, 1, 32)
                      .set_log_wqe_stride_size(kLogStrideBytes - fw::kLogStrideBytesBase)
                : rq.RingContext(fw::WorkQueueType::kCyclic, pd, kEntries, 16);
    const auto context = fw::RqContext().set_cqn(cq->number).set_wq(ring);
    rq.number = Must(rq.Create(fw::CreateRq().set_ctx(context), {})).rqn();
    Must(rq.Modify(fw::ModifyRq().set_rqn(rq.number).set_ctx(
        fw::RqContext().set_state(fw::QueueState::kReady))));
    rq.record->words()[fw::kReceiveRecord] = fw::Be32(strides ? 1 : kEntries);

    const auto to_queue = fw::CreateTir().set_ctx(fw::TirContext().set_inline_rqn(rq.number));
    tir = Must(internal::CreateNumbered(channel, fw::AsBytes(to_queue)));
    rule = Must(channel.Steer({.value = {}, .mask = {}, .tir = TargetOf(tir)}));
  }

  // Sends datagrams of these frame sizes, and lets them all arrive at once.
  void Send(const std::vector<uint32_t>& sizes) {
    for (const uint32_t size : sizes) {
      Octets payload(size - kUdpPayloadOffset);
      FillRandom(payload, size);
      Must(a.tx.Send(Must(UdpFrame(a.At(1), b.At(2), payload))));
    }
    ASSERT_TRUE(fabric.RunUntilIdle(absl::Seconds(1)));
  }

  template <class T = fw::Cqe>
  T Entry(uint32_t index) const {
    return fw::Load<T>(cq->ring->bytes() + index * sizeof(fw::Cqe));
  }

  // The mini CQEs of the run that starts at `index`, or none if that entry is a plain one.
  std::vector<fw::MiniCqe> RunAt(uint32_t index) const {
    std::vector<fw::MiniCqe> minis;
    if (Entry(index).format() != fw::CqeFormat::kCompressed) return minis;
    for (uint32_t i = 0; i < Entry(index).byte_cnt(); ++i) {
      const uint32_t holder = (index + std::max(i / 8 * 8, 1U)) % kEntries;
      minis.push_back(Entry<std::array<fw::MiniCqe, 8>>(holder)[i % 8]);
    }
    return minis;
  }

  // Gives the first `count` entries and their buffers back to the adapter.
  void Consume(uint32_t count) {
    cq->record->words()[0] = fw::Be32(count);
    rq.record->words()[fw::kReceiveRecord] = fw::Be32(count + kEntries);
  }

  Fabric fabric{{.link = emu::LinkType::kRoce}};
  const Fabric::Fault hold_each_frame = fabric.Inject("delay=1");
  Station a{fabric.AddDevice()}, b{fabric.AddDevice()};
  ControlChannel& channel = ChannelOf(b.device);
  std::unique_ptr<internal::DmaMemory> buffer;
  std::unique_ptr<internal::Region> region;
  std::shared_ptr<internal::CqState> cq;
  internal::Queue rq;
  internal::NewObject tir;
  std::unique_ptr<internal::Resource> rule;
};

TEST_F(Compression, ARunStopsAtTheEndOfTheRing) {
  Listen(MiniCqeFormat::kHash);
  Send(std::vector(20, 60U));
  ASSERT_EQ(RunAt(0).size(), 20);
  Consume(20);
  Send(std::vector(20, 60U));
  EXPECT_EQ(RunAt(20).size(), kEntries - 20);
  EXPECT_FALSE(Entry(20).owner());
  EXPECT_EQ(RunAt(0).size(), 8);
  EXPECT_TRUE(Entry(0).owner());
  EXPECT_EQ(Entry(0).wqe_counter(), kEntries);
}

TEST_F(Compression, TheLastEntryOfTheRingStartsNoRun) {
  Listen(MiniCqeFormat::kHash);
  Send(std::vector(kEntries - 1, 60U));
  Consume(kEntries - 1);
  Send({61, 62, 63, 64});
  EXPECT_THAT(RunAt(kEntries - 1), IsEmpty());
  EXPECT_EQ(Entry(kEntries - 1).byte_cnt(), 61);
  EXPECT_EQ(RunAt(0).size(), 3);
}

TEST_F(Compression, AConsumerIndexOf16BitsIsNoOverrun) {
  Listen(MiniCqeFormat::kHash);
  for (uint32_t total = kEntries; total <= 0x10000 + 2 * kEntries; total += kEntries) {
    Send(std::vector(kEntries, 60U));
    ASSERT_EQ(Entry(0).wqe_counter(), (total - kEntries) % 0x10000);
    Consume(total % 0x10000);
  }
  EXPECT_THAT(fabric.Violations(), IsEmpty());

  Send(std::vector(kEntries, 60U));
  rq.record->words()[fw::kReceiveRecord] = fw::Be32(4 * kEntries);
  Send({60});
  EXPECT_THAT(fabric.reports().back().rule, HasSubstr("overrun"));
}

TEST_F(Compression, EachFrameKeepsItsLengthAndChecksum) {
  Listen(MiniCqeFormat::kChecksum);
  Send({100, 200, 300});
  const std::vector<fw::MiniCqe> run = RunAt(0);
  ASSERT_EQ(run.size(), 3);
  EXPECT_EQ(run[1].byte_cnt(), 200);
  EXPECT_EQ(run[2].checksum(), internal::InternetSum(Bytes(buffer->bytes, 300).subspan(14)));
  EXPECT_NE(run[1].checksum(), run[2].checksum());
}

TEST_F(Compression, AStridingQueueTellsWhereEachFrameStarts) {
  Listen(MiniCqeFormat::kChecksumAndStride, /*strides=*/true);
  Send({128, 129, 500, 60});
  std::vector<std::pair<int, int>> starts_and_counts;
  for (const fw::MiniCqe& mini : RunAt(0)) {
    starts_and_counts.emplace_back(mini.stride(),
                                   fw::Cqe().set_byte_cnt(mini.byte_cnt()).strides());
  }
  EXPECT_EQ(starts_and_counts, (decltype(starts_and_counts){{0, 1}, {1, 2}, {3, 4}, {7, 1}}));
}

TEST_F(Compression, AFormatThatIsNotOfferedIsRefused) {
  constexpr auto kFlowTag = static_cast<MiniCqeFormat>(2);
  const auto context = fw::CqContext().set_cqe_comp_en(true).set_mini_cqe_res_format(kFlowTag);
  EXPECT_EQ(Try(channel, fw::CreateCq().set_cqc(context)).status(),
            fw::CommandStatus::kBadParameter);
  EXPECT_THAT(fabric.reports().back().rule, HasSubstr("mini_cqe_res_format is not offered"));
}

}  // namespace
}  // namespace wick::testing
