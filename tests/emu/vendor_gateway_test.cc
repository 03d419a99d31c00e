// The vendor's PCI capability, its mailbox and the link's registers, reached as a tool would.
#include <linux/pci_regs.h>

#include "support/raw.h"
#include "wick/fw/diagnostics.h"
#include "wick/fw/ethernet.h"
#include "wick/fw/vendor_tools.h"

namespace wick::testing {
namespace {

class VendorGateway : public ::testing::TestWithParam<emu::LinkType> {
 protected:
  using Space = fw::GatewaySpace;
  using Id = fw::RegisterId;
  enum : uint32_t { kControl = 4, kTicket = 8, kLock = 12, kAddress = 16, kData = 20 };
  static constexpr uint32_t kFlag = 1U << 31, kMailboxData = 0x100000;

  VendorGateway() {
    fabric_.AddDevice();
    fabric_.AddDevice();
    start_ = adapter().ConfigRead(PCI_CAPABILITY_LIST, 1);
    while (start_ != 0 && adapter().ConfigRead(start_, 1) != PCI_CAP_ID_VNDR) {
      start_ = adapter().ConfigRead(start_ + PCI_CAP_LIST_NEXT, 1);
    }
  }

  emu::Adapter& adapter() { return fabric_.adapter(1); }
  uint32_t Get(uint32_t offset) { return adapter().ConfigRead(start_ + offset, 4); }
  void Put(uint32_t offset, uint32_t value) { adapter().ConfigWrite(start_ + offset, 4, value); }

  bool Select(Space space) {
    Put(kControl, static_cast<uint32_t>(space));
    return Get(kControl) >> 29 != 0;
  }
  uint32_t Peek(Space space, uint32_t address) {
    Select(space);
    Put(kAddress, address);
    EXPECT_EQ(Get(kAddress), address | kFlag);
    return Get(kData);
  }
  void Poke(Space space, uint32_t address, uint32_t value) {
    Select(space);
    Put(kData, value);
    Put(kAddress, address | kFlag);
    EXPECT_EQ(Get(kAddress), address);
  }

  // The answer replaces the message.
  template <class Message>
  fw::ToolStatus Exchange(fw::ToolOpcode opcode, Message& message) {
    auto words = std::bit_cast<std::array<uint32_t, sizeof(Message) / 4>>(message);
    for (uint32_t i = 0; i < words.size(); ++i) {
      Poke(Space::kMailbox, kMailboxData + 4 * i, fw::Be32(words[i]));
    }
    Poke(Space::kMailbox, 0, static_cast<uint32_t>(opcode) << 16 | 1);
    const fw::ToolMailboxControl control{{fw::Be32(Peek(Space::kMailbox, 0))}};
    EXPECT_FALSE(control.busy());
    for (uint32_t i = 0; i < words.size(); ++i) {
      words[i] = fw::Be32(Peek(Space::kMailbox, kMailboxData + 4 * i));
    }
    message = std::bit_cast<Message>(words);
    return control.status();
  }

  template <class Register>
  fw::RegisterStatus Access(Id id, fw::RegisterMethod method, Register& value,
                            uint16_t dwords = 1 + sizeof(Register) / 4) {
    struct {
      fw::ToolRegisterAccess header;
      Register value;
    } message{fw::ToolRegisterAccess()
                  .set_operation_type(fw::kOperationTlv)
                  .set_register_id(static_cast<uint16_t>(id))
                  .set_method(method)
                  .set_register_type(fw::kRegisterTlv)
                  .set_register_dwords(dwords),
              value};
    EXPECT_EQ(Exchange(fw::ToolOpcode::kAccessRegister, message), fw::ToolStatus::kOk);
    value = message.value;
    return message.header.status();
  }

  template <class Register>
  Register Query(Id id, Register value) {
    EXPECT_EQ(Access(id, fw::RegisterMethod::kRead, value), fw::RegisterStatus::kOk);
    return value;
  }
  template <class Page>
  Page Diagnosis(fw::PddrPage page) {
    const auto reply = Query(Id::kPddr, fw::Pddr().set_local_port(1).set_page_select(page));
    return fw::Load<Page>(&fw::AsBytes(reply)[fw::kPddrPageOffset]);
  }
  fw::LinkOperation Operation() { return Diagnosis<fw::LinkOperation>(fw::PddrPage::kOperation); }
  fw::LinkVerdict Verdict() {
    return Diagnosis<fw::LinkTrouble>(fw::PddrPage::kTrouble).monitor_opcode();
  }
  fw::PhysicalStatistics Statistics() {
    const auto reply =
        Query(Id::kPpcnt, fw::Ppcnt().set_local_port(1).set_grp(fw::kPhysicalStatisticsGroup));
    return fw::Load<fw::PhysicalStatistics>(&fw::AsBytes(reply)[fw::kPpcntSetOffset]);
  }
  void Change(const emu::CableChange& change) { fabric_.ChangeCable(1, 1, change); }

  Fabric fabric_{{.link = GetParam()}};
  uint32_t start_ = 0;
};

TEST_P(VendorGateway, LocksKeepTheirFirstOwnerUntilReleased) {
  const uint32_t ticket = Get(kTicket);
  Put(kLock, ticket);
  Put(kLock, Get(kTicket));
  EXPECT_NE(Get(kTicket), ticket);
  EXPECT_EQ(Get(kLock), ticket);
  Put(kLock, 0);
  EXPECT_EQ(Get(kLock), 0);

  constexpr uint32_t kResetSemaphore = 0x20;
  for (const auto& [written, owner] : {std::pair{7, 7}, {8, 7}, {0, 0}, {8, 8}}) {
    Poke(Space::kSemaphores, kResetSemaphore, written);
    EXPECT_EQ(Peek(Space::kSemaphores, kResetSemaphore), owner);
  }
  EXPECT_EQ(Peek(Space::kSemaphores, 0), 0);
}

TEST_P(VendorGateway, NamesTheChipAndItsFirmwareAndHasNoFlashOrDump) {
  EXPECT_EQ(Peek(Space::kChip, 0xf0014), 0x20f);
  fw::ToolFirmwareInfo firmware;
  EXPECT_EQ(Exchange(fw::ToolOpcode::kQueryFirmware, firmware), fw::ToolStatus::kOk);
  EXPECT_EQ(firmware.subminor(), emu::Profile().firmware_subminor);
  EXPECT_EQ(Query(Id::kMgir, fw::Mgir()).device_id(), adapter().ConfigRead(PCI_DEVICE_ID, 2));
  EXPECT_EQ(Query(Id::kMfpa, fw::Mfpa()).jedec_id(), 0xffffff);
  EXPECT_FALSE(Select(Space{7}));
}

TEST_P(VendorGateway, SaysWhatIsWrongWithARequest) {
  using enum fw::RegisterStatus;
  constexpr auto kRead = fw::RegisterMethod::kRead;
  const auto status = [&](Id id, fw::RegisterMethod method, uint8_t port, uint16_t dwords) {
    auto paos = fw::Paos().set_local_port(port);
    return Access(id, method, paos, dwords);
  };
  EXPECT_EQ(status(Id::kPaos, kRead, 1, 5), kOk);
  EXPECT_EQ(status(Id{0x1234}, kRead, 1, 5), kUnknownRegister);
  EXPECT_EQ(status(Id::kPaos, fw::RegisterMethod{9}, 1, 5), kUnknownMethod);
  EXPECT_EQ(status(Id::kPaos, kRead, 2, 5), kBadParameter);
  EXPECT_EQ(status(Id::kPaos, kRead, 1, 2), kTooShort);
  EXPECT_EQ(status(Id::kPaos, kRead, 1, 0), kBadParameter);
  EXPECT_EQ(status(Id::kPaos, kRead, 1, 0x7ff), kBadParameter);
  fw::ToolRegisterAccess blank;
  EXPECT_EQ(Exchange(fw::ToolOpcode{0x7777}, blank), fw::ToolStatus::kBadOpcode);
  Exchange(fw::ToolOpcode::kAccessRegister, blank);
  EXPECT_EQ(blank.status(), kUnknownTlv);
  for (const Space space : {Space::kMailbox, Space::kSemaphores, Space::kChip}) {
    Poke(space, kMailboxData + Peek(Space::kMailbox, 0x1000), 1);
    EXPECT_EQ(Peek(space, kMailboxData + Peek(Space::kMailbox, 0x1000)), 0);
  }
}

TEST_P(VendorGateway, FollowsTheCablesWidthFecAndTemperature) {
  const bool is_ethernet = GetParam() == emu::LinkType::kRoce;
  constexpr uint32_t kHdr = 1 << 6, k200G = 1 << 12, k100GOnTwoLanes = 1 << 10;
  EXPECT_EQ(Operation().phy_mngr_fsm_state(), fw::PhyState::kActive);
  EXPECT_EQ(Operation().link_active(), is_ethernet ? k200G : 4 << 16 | kHdr);
  EXPECT_EQ(1U << Operation().fec_mode_active(), fw::kRs544Fec);
  Change({.fec = emu::Fec::kFireCode, .width = 2, .degrees = 72});
  Must(fabric_.device(1).WaitForPort());
  EXPECT_EQ(Operation().link_active(), is_ethernet ? k100GOnTwoLanes : 2 << 16 | kHdr);
  EXPECT_EQ(1U << Operation().fec_mode_active(), fw::kFireCodeFec);
  EXPECT_EQ(Diagnosis<fw::ModuleInfo>(fw::PddrPage::kModule).temperature(), 72 * 256);
  const auto flags = Diagnosis<fw::ModuleFlags>(fw::PddrPage::kModuleFlags);
  EXPECT_TRUE(flags.high_temp_warning());
  EXPECT_FALSE(flags.high_temp_alarm());
}

TEST_P(VendorGateway, SaysWhyTheLinkIsDown) {
  using enum fw::LinkVerdict;
  EXPECT_EQ(Verdict(), kSound);
  // Each cause hides those before it.
  const std::pair<emu::CableChange, fw::LinkVerdict> causes[] = {
      {{.is_cut = true}, kNoPartner},
      {{.bit_error_rate = 0.01}, kBadSignal},
      {{.degrees = 90}, kModuleOverheated},
      {{.is_unplugged = true}, kUnplugged}};
  for (const auto& [change, verdict] : causes) {
    Change(change);
    EXPECT_EQ(Verdict(), verdict);
    EXPECT_EQ(Operation().phy_mngr_fsm_state(), fw::PhyState::kPolling);
  }
  auto off = fw::Paos().set_local_port(1).set_ase(true).set_admin_status(fw::AdminStatus::kDown);
  EXPECT_EQ(Access(Id::kPaos, fw::RegisterMethod::kWrite, off), fw::RegisterStatus::kOk);
  EXPECT_EQ(Verdict(), kClosedByCommand);
}

TEST_P(VendorGateway, MeasuresTheBitErrorRateUntilCleared) {
  constexpr uint32_t kSent = 1 << 20;
  Endpoint receiver(fabric_.device(1)), sender(fabric_.device(2));
  Connect(sender, receiver);
  Change({.bit_error_rate = 5e-5});
  Must(sender.qp.Write(sender.mr.Slice(0, kSent), receiver.mr.Remote()));
  EXPECT_OK(sender.Wait().status());

  const fw::PhysicalStatistics noisy = Statistics();
  EXPECT_EQ(noisy.raw_ber_magnitude(), 5);
  EXPECT_NEAR(noisy.raw_ber_coef(), 5, 1);
  EXPECT_EQ(noisy.phy_effective_errors_low(), 0);
  EXPECT_GT(noisy.time_since_last_clear(), 0);
  uint64_t of_lanes = 0;
  for (const uint64_t each : std::bit_cast<std::array<uint64_t, 8>>(noisy.phy_raw_errors())) {
    of_lanes += fw::Be64(each);
  }
  EXPECT_EQ(of_lanes, adapter().cable_counters().corrected_bits);

  auto clear = fw::Ppcnt().set_local_port(1).set_grp(fw::kAllCounterGroups).set_clr(true);
  EXPECT_EQ(Access(Id::kPpcnt, fw::RegisterMethod::kWrite, clear), fw::RegisterStatus::kOk);
  EXPECT_EQ(Statistics().phy_corrected_bits(), 0);
  EXPECT_EQ(Statistics().time_since_last_clear(), 0);
}

INSTANTIATE_TEST_SUITE_P(Links, VendorGateway,
                         ::testing::Values(emu::LinkType::kInfiniBand, emu::LinkType::kRoce));

}  // namespace
}  // namespace wick::testing
