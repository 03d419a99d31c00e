// The order in which the vfio-user server writes back the pages that it has copied.
#include "support/support.h"
#include "vfio-user/page_copies.h"
#include "wick/fw/cqe.h"
#include "wick/internal/os/sockets.h"

namespace wick::emu::internal::vfio_user {
namespace {

using ::testing::ElementsAre;
using ::testing::HasSubstr;
using wick::testing::ErrorOf;
using wick::testing::Must;

// The client's replies are in the socket before the server asks, and its memory is all zeros.
class VfioUserCopies : public ::testing::Test {
 protected:
  static constexpr uint64_t kPayloadPage = 0x5000, kRingPage = 0x1000;

  VfioUserCopies() { link_.SetNegotiated({}); }

  void WillAnswer(uint16_t id, Command command) {
    client_.Reply({id, command, 0, 0, 0},
                  PayloadOf(DmaAccess{}) + std::string(fw::kPageSize, '\0'));
    client_.Flush();
  }

  uint8_t* Fetch(uint16_t id, uint64_t page) {
    WillAnswer(id, Command::kDmaRead);
    Must(copies_.TurnTo(page));
    return Must(copies_.Fetch(page));
  }

  std::vector<uint64_t> WrittenAddresses() {
    std::vector<uint64_t> addresses;
    while (const std::optional<Message> request = Must(client_.Next())) {
      if (request->header.command == Command::kDmaWrite) {
        addresses.push_back(Must(request->FixedPart<DmaAccess>()).address);
      }
    }
    return addresses;
  }

  std::pair<wick::internal::UniqueFd, wick::internal::UniqueFd> ends_ =
      Must(wick::internal::MakeSocketPair(SOCK_STREAM));
  Connection client_{std::move(ends_.first)};
  ClientLink link_{std::move(ends_.second), absl::Milliseconds(50), -1};
  PageCopies copies_{link_};
};

TEST_F(VfioUserCopies, AWriteThroughAnOlderPointerPrecedesTheEntryThatAnnouncesIt) {
  uint8_t* payload = Fetch(1, kPayloadPage);
  uint8_t* ring = Fetch(2, kRingPage);
  payload[7] = ring[63] = 1;
  WillAnswer(4, Command::kDmaWrite);
  Must(copies_.TurnTo(0x9000));
  EXPECT_THAT(WrittenAddresses(), ElementsAre(kPayloadPage + 7, kRingPage + 63));
}

TEST_F(VfioUserCopies, TheOwnerBitOfACompressionsTitleFollowsItsArray) {
  uint8_t* ring = Fetch(1, kRingPage);
  fw::Store(ring, fw::Cqe().set_format(fw::CqeFormat::kCompressed).set_byte_cnt(8));
  ring[70] = 1;
  WillAnswer(4, Command::kDmaWrite);
  Must(copies_.WriteBack());
  EXPECT_THAT(WrittenAddresses(), ElementsAre(kRingPage + 47, kRingPage + 70, kRingPage + 63));
}

TEST_F(VfioUserCopies, AClientThatStallsIsGivenUp) {
  EXPECT_ERROR(copies_.Fetch(kRingPage), "client did not answer DMA_READ within 50ms");
  EXPECT_FALSE(link_.open());
}

}  // namespace
}  // namespace wick::emu::internal::vfio_user
