// What ethtool's ioctl tells of an adapter's network device. It changes nothing.
#include <linux/ethtool.h>
#include <sys/utsname.h>

#include "wick/internal/adapter/module_eeprom.h"
#include "wick/internal/core/errors.h"
#include "wick/internal/netdev/ioctls.h"

namespace wick::shim {
namespace {

// The counters, under the names that Linux's driver gives them.
using Statistics = std::vector<std::pair<std::string, uint64_t>>;

using Traffic = std::span<const emu::internal::LinkCounters::Traffic>;

void AddDirection(const char* way, Traffic rdma, Traffic frames, Statistics& statistics) {
  constexpr uint64_t kFcsBytes = 4;
  constexpr const char* kKinds[] = {"unicast", "multicast", "broadcast"};
  uint64_t packets = 0, bytes = 0;
  const auto add = [&](const char* prefix, Traffic by_kind, uint64_t uncounted_bytes) {
    for (size_t kind = 0; kind < by_kind.size(); ++kind) {
      const std::string stem = absl::StrFormat("%s_vport_%s%s", way, prefix, kKinds[kind]);
      statistics.emplace_back(stem + "_packets", by_kind[kind].packets);
      statistics.emplace_back(stem + "_bytes", by_kind[kind].octets);
      packets += by_kind[kind].packets;
      bytes += by_kind[kind].octets + by_kind[kind].packets * uncounted_bytes;
    }
  };
  add("", frames, kFcsBytes);
  add("rdma_", rdma, 0);
  statistics.emplace_back(absl::StrFormat("%s_packets_phy", way), packets);
  statistics.emplace_back(absl::StrFormat("%s_bytes_phy", way), bytes);
}

Statistics StatisticsOf(const AdapterView& view) {
  const emu::internal::Totals totals = Check(view.ReadCounters());
  const emu::internal::LinkCounters& link = totals.link;
  const emu::CableCounters cable = Check(view.Cable())->counters();
  Statistics statistics = {{"rx_out_of_buffer", totals.queues.out_of_buffer},
                           {"rx_crc_errors_phy", link.bad_frames + cable.dropped_packets},
                           {"rx_symbol_err_phy", cable.symbol_errors},
                           {"rx_pcs_symbol_err_phy", link.bad_frames + cable.symbol_errors},
                           {"rx_corrected_bits_phy", cable.corrected_bits},
                           {"link_down_events_phy", cable.link_downs},
                           {"tx_discards_phy", link.discarded}};
  AddDirection("rx", link.received, link.frames_received, statistics);
  AddDirection("tx", link.sent, link.frames_sent, statistics);
  return statistics;
}

// One command, whose structure the program has put at an address.
class EthtoolCall {
 public:
  EthtoolCall(const AdapterView& view, const UserMemory& user, uint64_t address)
      : view_(view),
        user_(user),
        address_(address),
        command_(user.Read<uint32_t>(address)),
        interface_(Check(view.ReadInterface())) {}

  void Run() const {
    switch (command_) {
      case ETHTOOL_GDRVINFO: return DescribeDriver();
      case ETHTOOL_GLINK: return Give(ethtool_value{command_, has_carrier() ? 1U : 0U});
      case ETHTOOL_GSET: return DescribeLinkBriefly();
      case ETHTOOL_GLINKSETTINGS: return DescribeLink();
      // The fabric holds senders back by itself, and sends no pause frames.
      case ETHTOOL_GPAUSEPARAM: return Give(ethtool_pauseparam{command_, 0, 0, 0});
      case ETHTOOL_GPERMADDR: return GivePermanentAddress();
      case ETHTOOL_GSSET_INFO: return CountStrings();
      case ETHTOOL_GSTRINGS: return GiveNames();
      case ETHTOOL_GSTATS: return GiveValues();
      case ETHTOOL_GFECPARAM: return DescribeFec();
      case ETHTOOL_GMODULEINFO: return DescribeModule();
      case ETHTOOL_GMODULEEEPROM: return GiveEeprom();
      default: Refuse(EOPNOTSUPP, "the network device lacks ethtool's command %#x", command_);
    }
  }

 private:
  bool has_carrier() const { return (interface_.flags & IFF_RUNNING) != 0; }
  uint32_t Speed() const { return has_carrier() ? Check(view_.ReadSpeed()) : SPEED_UNKNOWN; }
  uint8_t Duplex() const { return has_carrier() ? DUPLEX_FULL : DUPLEX_UNKNOWN; }
  uint8_t Connector() const { return view_.settings.is_ethernet ? PORT_DA : PORT_OTHER; }

  // Structures that end in a list are written in two parts.
  template <class Head>
  void Give(const Head& head, Bytes list = {}) const {
    user_.Write(address_, fw::AsBytes(head));
    user_.Write(address_ + sizeof(head), list);
  }

  void DescribeDriver() const {
    utsname host{};
    uname(&host);
    ethtool_drvinfo info{};
    info.cmd = command_;
    absl::SNPrintF(info.driver, sizeof(info.driver), "%s",
                   view_.settings.is_ethernet ? kDriverName : "ib_ipoib");
    absl::SNPrintF(info.version, sizeof(info.version), "%s", host.release);
    absl::SNPrintF(info.fw_version, sizeof(info.fw_version), "%s (%s)", view_.settings.firmware,
                   view_.settings.board_id);
    absl::SNPrintF(info.bus_info, sizeof(info.bus_info), "%s", view_.settings.pci_address);
    info.n_stats = StatisticsOf(view_).size();
    Give(info);
  }

  void DescribeLinkBriefly() const {
    ethtool_cmd link{};
    link.cmd = command_;
    ethtool_cmd_speed_set(&link, Speed());
    link.duplex = Duplex();
    link.port = Connector();
    Give(link);
  }

  void DescribeLink() const {
    constexpr int8_t kMaskWords = (__ETHTOOL_LINK_MODE_MASK_NBITS + 31) / 32;
    ethtool_link_settings link{};
    link.cmd = command_;
    // The first call of a program only learns the size of the masks.
    link.link_mode_masks_nwords = -kMaskWords;
    const uint64_t words_at = address_ + offsetof(ethtool_link_settings, link_mode_masks_nwords);
    if (user_.Read<int8_t>(words_at) != kMaskWords) return Give(link);
    link.link_mode_masks_nwords = kMaskWords;
    link.speed = Speed();
    link.duplex = Duplex();
    link.port = Connector();
    std::array<std::array<uint32_t, kMaskWords>, 3> masks{};  // Supported, offered, the peer's.
    if (const std::optional<uint32_t> mode = CopperMode()) {
      masks[0][*mode / 32] = masks[1][*mode / 32] = 1U << *mode % 32;
    }
    Give(link, fw::AsBytes(masks));
  }

  std::optional<uint32_t> CopperMode() const {
    switch (view_.settings.is_ethernet ? Check(view_.ReadSpeed()) : 0) {
      case SPEED_10000: return ETHTOOL_LINK_MODE_10000baseCR_Full_BIT;
      case SPEED_25000: return ETHTOOL_LINK_MODE_25000baseCR_Full_BIT;
      case SPEED_40000: return ETHTOOL_LINK_MODE_40000baseCR4_Full_BIT;
      case SPEED_50000: return ETHTOOL_LINK_MODE_50000baseCR2_Full_BIT;
      case SPEED_100000: return ETHTOOL_LINK_MODE_100000baseCR4_Full_BIT;
      case SPEED_200000: return ETHTOOL_LINK_MODE_200000baseCR4_Full_BIT;
      case SPEED_400000: return ETHTOOL_LINK_MODE_400000baseCR4_Full_BIT;
      default: return std::nullopt;
    }
  }

  const emu::internal::PhysicalLayer& OwnCable() const {
    Require(!view_.run.has_real_adapter() && !view_.settings.is_virtual_function &&
                !view_.settings.is_bond(),
            EOPNOTSUPP, "%s has no emulated cable of its own", view_.settings.interface);
    return *Check(view_.Cable());
  }

  void DescribeFec() const {
    const emu::Fec fec = OwnCable().fec();
    const uint32_t active = fec == emu::Fec::kOff        ? ETHTOOL_FEC_OFF
                            : fec == emu::Fec::kFireCode ? ETHTOOL_FEC_BASER
                                                         : ETHTOOL_FEC_RS;
    Give(
        ethtool_fecparam{command_, has_carrier() ? active : ETHTOOL_FEC_NONE, ETHTOOL_FEC_AUTO, 0});
  }

  emu::internal::ModuleEeprom Eeprom() const {
    Require(!OwnCable().is_unplugged(), EIO, "the port has no module in it");
    return emu::internal::ReadModuleEeprom(OwnCable(), view_.settings.node_guid);
  }

  void DescribeModule() const {
    Give(
        ethtool_modinfo{command_, ETH_MODULE_SFF_8636, static_cast<uint32_t>(Eeprom().size()), {}});
  }

  void GiveEeprom() const {
    struct Head {
      uint32_t command, magic, offset, size;
    };
    const auto asked = user_.Read<Head>(address_);
    const emu::internal::ModuleEeprom eeprom = Eeprom();
    Require(uint64_t{asked.offset} + asked.size <= eeprom.size(), "the EEPROM has %d bytes",
            eeprom.size());
    Give(asked, Bytes(eeprom).subspan(asked.offset, asked.size));
  }

  void GivePermanentAddress() const {
    const uint32_t size = interface_.address_size;
    Require(user_.Read<ethtool_value>(address_).data >= size, EINVAL, "the address has %d bytes",
            size);
    Give(ethtool_value{command_, size},
         {view_.settings.is_ethernet ? view_.settings.mac : interface_.address, size});
  }

  void CountStrings() const {
    struct Head {
      uint32_t command, reserved;
      uint64_t sets;
    };
    const uint64_t sets = user_.Read<Head>(address_).sets & 1 << ETH_SS_STATS;
    const uint32_t count = StatisticsOf(view_).size();
    Give(Head{command_, 0, sets}, sets != 0 ? fw::AsBytes(count) : Bytes());
  }

  void GiveNames() const {
    const uint32_t set = user_.Read<ethtool_value>(address_).data;
    Require(set == ETH_SS_STATS, EOPNOTSUPP, "only the statistics have names, not set %d", set);
    std::vector<uint8_t> names;
    for (const auto& [name, value] : StatisticsOf(view_)) {
      names.resize(names.size() + ETH_GSTRING_LEN);
      std::ranges::copy(name.substr(0, ETH_GSTRING_LEN - 1), names.end() - ETH_GSTRING_LEN);
    }
    Give(std::array{command_, set, static_cast<uint32_t>(names.size() / ETH_GSTRING_LEN)}, names);
  }

  void GiveValues() const {
    std::vector<uint64_t> values;
    for (const auto& [name, value] : StatisticsOf(view_)) values.push_back(value);
    Give(ethtool_value{command_, static_cast<uint32_t>(values.size())},
         {reinterpret_cast<const uint8_t*>(values.data()), values.size() * sizeof(uint64_t)});
  }

  const AdapterView& view_;
  const UserMemory& user_;
  const uint64_t address_;
  const uint32_t command_;
  const Interface interface_;
};

}  // namespace

void ControlByEthtool(const AdapterView& view, const UserMemory& user, uint64_t argument) {
  EthtoolCall(view, user, argument).Run();
}

}  // namespace wick::shim
