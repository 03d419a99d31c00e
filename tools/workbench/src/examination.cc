#include "examination.h"

#include <filesystem>
#include <fstream>
#include <nlohmann/json.hpp>
#include <sstream>

#include "absl/strings/str_format.h"
#include "wick/fw/bar.h"
#include "wick/fw/decode.h"
#include "wick/fw/diagnostics.h"
#include "wick/fw/ethernet.h"
#include "wick/internal/channel/control_channel.h"
#include "wick/internal/channel/health.h"
#include "wick/internal/os/files.h"
#include "wick/link_modes.h"

namespace wick::tool {
namespace {

constexpr char kUnknownValue[] = "unknown";

template <class Register>
std::optional<Register> ReadRegister(const Device& device, fw::RegisterId id, Register asked = {}) {
  return device.AccessRegister(id, fw::AsMutableBytes(asked)).ok() ? std::optional(asked)
                                                                   : std::nullopt;
}

std::optional<fw::Ptys> ReadLink(const Device& device, bool is_ethernet) {
  const uint8_t protocol = is_ethernet ? fw::kProtocolEthernet : fw::kProtocolInfiniBand;
  return ReadRegister(device, fw::RegisterId::kPtys,
                      fw::Ptys().set_local_port(fw::kOwnPort).set_proto_mask(protocol));
}

// DevX may read no register, but the kernel's driver then shows the rate, as "200 Gb/sec (4X HDR)".
std::optional<emu::LinkRate> RateInSysfs(const Device& device) {
  const auto line_of = [](const std::filesystem::path& path) {
    std::string line;
    std::getline(std::ifstream(path), line);
    return line;
  };
  std::error_code error;
  for (const auto& each : std::filesystem::directory_iterator("/sys/class/infiniband", error)) {
    std::string guid = line_of(each.path() / "node_guid");
    std::erase(guid, ':');
    if (guid != absl::StrFormat("%016x", device.info().node_guid)) continue;
    const std::string rate = line_of(each.path() / "ports/1/rate");
    for (const uint8_t width : emu::LinkRate::kWidths) {
      for (size_t speed = 0; speed < std::size(emu::LinkRate::kSpeedNames); ++speed) {
        if (rate.ends_with(absl::StrFormat("(%dX %s)", width, emu::LinkRate::kSpeedNames[speed])))
          return emu::LinkRate{width, static_cast<uint8_t>(speed)};
      }
    }
  }
  return std::nullopt;
}

// The best that the port offers, whether or not its link is up.
std::optional<emu::LinkRate> FastestRate(fw::Ptys link) {
  if (link.proto_mask() == fw::kProtocolInfiniBand) {
    return internal::OperatingRate(
        link.set_ib_link_width_oper(std::bit_floor(link.ib_link_width_capability()))
            .set_ib_proto_oper(std::bit_floor(link.ib_proto_capability())));
  }
  std::optional<emu::LinkRate> fastest;
  for (const internal::EthernetMode& mode : internal::kEthernetModes) {
    if ((link.ext_eth_proto_capability() & mode.extended_bits) != 0 ||
        (link.eth_proto_capability() & mode.legacy_bits) != 0) {
      fastest = mode.rate;
    }
  }
  return fastest;
}

// The name of the mask's highest set bit. `names` starts at bit 0.
std::string NameOfBit(uint32_t mask, std::initializer_list<const char*> names) {
  if (mask == 0) return "none";
  const size_t bit = std::bit_width(mask) - 1;
  return bit < names.size() && *names.begin()[bit] != '\0' ? names.begin()[bit]
                                                           : absl::StrFormat("mode %#x", mask);
}

std::string SpeedOf(const fw::Ptys& link, bool is_ethernet) {
  if (!is_ethernet) {
    return NameOfBit(link.ib_link_width_oper(), {"1x", "2x", "4x", "8x", "12x"}) + " " +
           NameOfBit(link.ib_proto_oper(),
                     {"SDR", "DDR", "QDR", "FDR10", "FDR", "EDR", "HDR", "NDR", "XDR"});
  }
  if (link.ext_eth_proto_oper() != 0) {
    return NameOfBit(
        link.ext_eth_proto_oper(),
        {"100M", "1G",   "",     "5G",   "10G",  "40G",  "25G",  "50G", "50G",  "100G", "100G",
         "100G", "200G", "200G", "200G", "400G", "400G", "400G", "",    "800G", "800G"});
  }
  return NameOfBit(
      link.eth_proto_oper(),
      {"1G",   "1G",   "10G",  "10G", "10G", "20G", "40G", "40G", "56G", "",     "",
       "",     "10G",  "10G",  "10G", "40G", "40G", "",    "50G", "",    "100G", "100G",
       "100G", "100G", "100M", "1G",  "10G", "25G", "25G", "25G", "50G", "50G"});
}

Json FieldsInHex(const fw::Layout& layout, Bytes bytes) {
  Json fields = Json::object();
  for (const fw::Field& field : layout.fields) {
    if (field.width <= 64)
      fields[std::string(field.name)] = absl::StrFormat("%#x", fw::ValueOf(field, bytes));
  }
  return fields;
}

bool OffersPage(const fw::GeneralCaps& general, fw::CapabilityType type) {
  using enum fw::CapabilityType;
  switch (type) {
    case kGeneral: return true;
    case kEthernet: return general.eth_net_offloads();
    case kOnDemandPaging: return general.pg();
    case kAtomic: return general.atomic();
    case kRoce: return general.roce();
    case kFlowTables: return general.nic_flow_table();
    case kDeviceMemory: return general.device_memory();
    case kQos: return general.qos();
    case kEvents: return general.event_cap();
    case kVirtio: return (general.general_obj_types() & fw::kVirtioQueueObjects) != 0;
    case kCrypto: return general.crypto();
  }
  return false;
}

}  // namespace

Json DescribePhysicalLayer(const Device& device, bool is_ethernet) {
  using enum fw::RegisterId;
  Json result;
  for (const char* key : {"pcie_width", "pcie_speed", "link_speed", "fec", "module",
                          "temperature_celsius", "symbol_errors", "link_downs"}) {
    result[key] = kUnknownValue;
  }
  if (const auto pcie = ReadRegister<fw::Mpein>(device, kMpein)) {
    result["pcie_width"] = pcie->link_width_active();
    result["pcie_speed"] = NameOfBit(pcie->link_speed_active(), {"2.5 GT/s", "5 GT/s", "8 GT/s", "",
                                                                 "16 GT/s", "32 GT/s", "64 GT/s"});
  }
  if (const auto link = ReadLink(device, is_ethernet)) {
    result["link_speed"] = SpeedOf(*link, is_ethernet);
  } else if (const auto rate = RateInSysfs(device)) {
    result["link_speed"] = is_ethernet ? absl::StrFormat("%gG", rate->signal_gbps())
                                       : absl::StrFormat("%dx %s", rate->width,
                                                         emu::LinkRate::kSpeedNames[rate->speed]);
  }
  if (const auto mode = ReadRegister(device, kPplm, fw::Pplm().set_local_port(fw::kOwnPort))) {
    result["fec"] =
        NameOfBit(mode->fec_mode_active(), {"off", "Firecode", "RS(528,514)", "RS(271,257)", "", "",
                                            "", "RS(544,514)", "", "RS(272,257)"});
  }
  if (const auto module = ReadRegister<fw::Pmaos>(device, kPmaos)) {
    const uint8_t state = module->oper_status();
    result["module"] = state == fw::kModulePlugged     ? "plugged"
                       : state == fw::kModuleUnplugged ? "unplugged"
                       : state == fw::kModuleInError   ? "in error"
                                                       : "initialising";
  }
  if (const auto sensor = ReadRegister<fw::Mtmp>(device, kMtmp)) {
    result["temperature_celsius"] =
        static_cast<int16_t>(sensor->temperature()) / double{fw::kTemperatureStepsPerDegree};
  }
  if (const auto set =
          ReadRegister(device, kPpcnt,
                       fw::Ppcnt().set_local_port(fw::kOwnPort).set_grp(fw::kPhysicalLayerGroup))) {
    const auto counters =
        fw::Peek<fw::PhysicalCounters>(fw::AsBytes(*set).subspan(fw::kPpcntSetOffset));
    result["symbol_errors"] =
        uint64_t{counters.symbol_errors_high()} << 32 | counters.symbol_errors_low();
    result["link_downs"] = counters.link_down_events();
  }
  return result;
}

void DescribeInitSegment(PciFunction& function, Json& result) {
  using internal::ReadAs;
  const auto version = ReadAs<fw::FirmwareRevision>(function, fw::reg::kFirmwareRevision);
  const auto interface = ReadAs<fw::InterfaceRevision>(function, fw::reg::kInterfaceRevision);
  const auto queue = ReadAs<fw::CommandQueueLow>(function, fw::reg::kCommandQueueLow);
  result["init_segment"] = {
      {"firmware",
       absl::StrFormat("%d.%d.%04d", version.major(), version.minor(), interface.subminor())},
      {"command_interface", interface.command_interface()},
      {"initializing", ReadAs<fw::Initializing>(function, fw::reg::kInitializing).busy()},
      {"interface_state", static_cast<int>(queue.state())},
      {"command_slots", 1 << queue.log_slots()},
      {"health_counter", function.ReadRegister(fw::reg::kHealthCounter) & fw::kHealthCounterMask}};
  fw::HealthBuffer health;
  for (uint32_t i = 0; i < std::size(health.w); ++i)
    health.w[i] = fw::Be32(function.ReadRegister(fw::reg::kHealthBuffer + i * 4));
  const auto [name, hint] = fw::Explain(health.synd());
  result["health_buffer"] = FieldsInHex(fw::HealthBuffer::kLayout, fw::AsBytes(health));
  result["health_buffer"]["meaning"] = absl::StrFormat("%s: %s", name, hint);
}

absl::Status SaveProfile(const Device& device, const std::string& path,
                         const std::optional<std::string>& name) {
  const DeviceInfo& info = device.info();
  emu::Profile profile;
  for (const char* model : {"cx5", "cx7"}) {
    // No command tells how many QPs an adapter keeps back.
    if (const emu::Profile known = *emu::FindProfile(model); known.name == info.model)
      profile = known;
  }
  profile.name = name.value_or(info.model);
  profile.vendor_id = info.vendor_id;
  profile.device_id = info.device_id;
  profile.virtual_function = info.virtual_function;
  profile.board_id = info.board_id;
  std::istringstream firmware(info.firmware);
  char dot = 0;
  firmware >> profile.firmware_major >> dot >> profile.firmware_minor >> dot >>
      profile.firmware_subminor;
  WICK_ASSIGN_OR_RETURN(const PortInfo port, device.QueryPort());
  const auto link = ReadLink(device, port.ethernet);
  profile.link_rate = (link ? FastestRate(*link) : RateInSysfs(device)).value_or(profile.link_rate);

  if (port.ethernet) {
    WICK_ASSIGN_OR_RETURN(const auto vport, internal::Call(device, fw::QueryNicVportContext()));
    if (const uint8_t mode = vport.nic_vport_context().min_wqe_inline_mode();
        mode != fw::kInlineNothing) {
      profile.vport_inline_mode = std::min(mode, fw::kInlineTransport);
    }
    // A physical function's MTU is only what its driver has set.
    if (info.virtual_function)
      profile.port_mtu = std::max<uint32_t>(port.ethernet_mtu, profile.port_mtu);
  }

  fw::GeneralCaps general;
  for (const fw::CapabilityPage& page : fw::AllCapabilityPages()) {
    if (!OffersPage(general, page.type)) continue;
    using Page = fw::ByteArray<fw::kCapabilityPageBytes>;
    WICK_ASSIGN_OR_RETURN(const Page bytes,
                          internal::QueryCaps<Page>(device, page.type, /*current=*/false));
    if (page.type == fw::CapabilityType::kGeneral) general = fw::Peek<fw::GeneralCaps>(bytes);
    for (const fw::Field& field : page.layout->fields) {
      const std::string key = absl::StrFormat("%s.%s", page.name, field.name);
      if (fw::FindCapability(key).field != nullptr)
        profile.capabilities[key] = fw::ValueOf(field, bytes);
    }
  }
  profile.log_max_qp = general.log_max_qp();
  profile.log_max_pd = general.log_max_pd();
  // Older firmware gives only MHz.
  profile.clock_khz =
      info.clock_khz != 0 ? info.clock_khz : std::max(general.device_frequency_mhz(), 1U) * 1000;
  for (const char* key :
       {"general.log_max_qp", "general.log_max_pd", "general.device_frequency_khz"})
    profile.capabilities.erase(key);
  // It is of version 2 only if that helps, so that an older Wick can read all others.
  emu::Profile raised = profile;
  raised.raises_limits = true;
  const emu::LinkType own_link = emu::OwnLink(profile);
  profile.raises_limits =
      emu::ListUnhonoured(raised, own_link) != emu::ListUnhonoured(profile, own_link);
  return internal::WriteFile(path, emu::FormatProfile(profile));
}

}  // namespace wick::tool
