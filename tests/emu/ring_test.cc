// The ring between two members of a shared fabric, with no fabric around it.
#include "wick/internal/shared_fabric/ring.h"

#include <gtest/gtest.h>

#include <numeric>
#include <random>
#include <thread>

#include "wick/internal/os/mapping.h"

namespace wick::emu::internal {
namespace {

class Rings : public ::testing::Test {
 protected:
  // Its length and its bytes follow from its number.
  static std::vector<uint8_t> FrameNumbered(uint32_t number) {
    constexpr size_t kSizes[] = {14, 64, 40, 150, 300, 1500, 4096, 9000};
    // Every other hundred has only the short ones, which the writer gathers.
    const size_t choices = number / 100 % 2 == 0 ? std::size(kSizes) : 4;
    std::vector<uint8_t> frame(kSizes[std::minstd_rand(number + 1)() % choices]);
    std::iota(frame.begin(), frame.end(), number);
    fw::Store(frame.data(), number);
    return frame;
  }

  bool WriteNext() {
    const std::vector<uint8_t> frame = FrameNumbered(written_);
    const bool fits = writer_.Write(PlainFrame(frame), spare_);
    writer_.Publish();
    writer_.PrepareForMore();
    written_ += fits ? 1 : 0;
    return fits;
  }

  bool ReadNext() {
    return reader_.Read([this](const Packet& packet) {
      ASSERT_TRUE(std::ranges::equal(packet.payload[0], FrameNumbered(read_++))) << read_;
    });
  }

  wick::internal::Mapping memory_ = *wick::internal::Mapping::Anonymous(Ring::kBytes);
  Ring& ring_ = *reinterpret_cast<Ring*>(memory_.bytes());
  RingWriter writer_{ring_};
  RingReader reader_{ring_};
  uint32_t spare_ = Ring::kBytes, written_ = 0, read_ = 0;
};

TEST_F(Rings, PacketsThatArePublishedTogetherArriveWholeAndInOrder) {
  std::minstd_rand random;
  while (read_ < 20'000) {
    for (uint32_t left = random() % 100; left != 0; --left) {
      written_ += writer_.Write(PlainFrame(FrameNumbered(written_)), spare_) ? 1 : 0;
    }
    writer_.Publish();
    writer_.PrepareForMore();
    while (ReadNext()) continue;
    reader_.Release();
    ASSERT_EQ(read_, written_);
  }
}

TEST_F(Rings, AFullOneRefusesPacketsUntilItsReaderGivesRoomBack) {
  spare_ = 0;
  while (WriteNext()) continue;
  while (ReadNext()) continue;
  EXPECT_EQ(read_, written_);
  EXPECT_FALSE(WriteNext());
  reader_.Release();
  EXPECT_EQ(writer_.unread(), 0);
  EXPECT_TRUE(WriteNext());
  EXPECT_TRUE(ReadNext());
  EXPECT_EQ(writer_.size(), Ring::kFirstBytes);
}

TEST_F(Rings, OneWhoseReaderLagsGrowsByNoMoreThanTheSpareMemory) {
  spare_ = 4 * Ring::kFirstBytes;
  while (WriteNext()) continue;
  EXPECT_EQ(writer_.size(), 4 * Ring::kFirstBytes);
  EXPECT_EQ(spare_, Ring::kFirstBytes);
  while (ReadNext()) continue;
  EXPECT_EQ(read_, written_);
}

TEST_F(Rings, APacketWhoseTakerDoesNotReturnStaysTheNext) {
  ASSERT_TRUE(WriteNext());
  EXPECT_THROW(reader_.Read([](const Packet&) { throw std::bad_alloc(); }), std::bad_alloc);
  EXPECT_TRUE(ReadNext());
  EXPECT_FALSE(ReadNext());
}

TEST_F(Rings, PacketsCrossBetweenThreadsWholeAndInOrder) {
  constexpr uint32_t kPackets = 20'000;
  const std::jthread writing([this] {
    while (written_ < kPackets) {
      if (!WriteNext()) std::this_thread::yield();
    }
  });
  while (read_ < kPackets) {
    if (!ReadNext()) std::this_thread::yield();
    reader_.Release();
  }
}

}  // namespace

}  // namespace wick::emu::internal
