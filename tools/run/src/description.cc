#include "description.h"

#include "adapter_plan.h"
#include "wick/internal/adapter/capabilities.h"
#include "wick/internal/objects/hardware_of.h"
#include "wick/internal/shared_fabric/fabric_memory.h"
#include "wick/internal/view/adapter_view.h"
#include "wick/internal/view/device_flags.h"
#include "wick/internal/view/port_files.h"
#include "wick/link_modes.h"
#include "wick/status_macros.h"

namespace wick::tool {
namespace {

// Far above the host's own, and low enough for the programs that keep one in 15 bits.
constexpr uint32_t kFirstInterfaceIndex = 30000;

struct Findings {
  DeviceInfo info;
  fw::GeneralCaps caps;
  AdapterFacts facts;
  uint64_t system_image_guid = 0;
};

absl::StatusOr<Findings> ExamineEmulated(const emu::Profile& card,
                                         const emu::internal::FabricMemory& memory,
                                         uint32_t port_id) {
  WICK_RETURN_IF_ERROR(memory.CheckPort(port_id));
  const bool is_virtual = internal::IsVirtualPortId(port_id);
  const emu::Profile profile = is_virtual ? emu::AsVirtualFunction(card) : card;
  const uint32_t physical = internal::PhysicalPortId(port_id);
  const uint32_t oldest =
      physical - internal::PortId(0, internal::IndexOfPortId(physical) % card.ports);
  const bool ethernet = memory.is_ethernet();
  const emu::LinkType link = ethernet ? emu::LinkType::kRoce : emu::LinkType::kInfiniBand;
  Findings found{
      .info = {},
      .caps = emu::internal::Capabilities::Default({.options = {profile}, .link = link}).general,
      .facts = {profile.device_id,
                profile.name + " (Wick emulator)",
                {.ethernet = ethernet,
                 .state = fw::PortState::kActive,
                 .gid = internal::PortGid(port_id),
                 .mac = internal::NodeMac(port_id)},
                emu::PortRate(profile, link)}};
  found.info.firmware = absl::StrFormat("%d.%d.%04d", profile.firmware_major,
                                        profile.firmware_minor, profile.firmware_subminor);
  found.info.board_id = profile.board_id;
  found.info.virtual_function = profile.virtual_function;
  found.info.node_guid = internal::NodeGuid(port_id);
  found.system_image_guid = internal::NodeGuid(oldest);
  if (ethernet) return found;
  emu::internal::SharedSubnet* subnet = memory.subnet();
  const uint32_t place = subnet->PortOf(port_id);
  // Programs read the port's rate in sysfs without opening the device.
  subnet->FitAdapter(place, card);
  found.system_image_guid = subnet->FunctionGuid(subnet->PortOf(oldest));
  if (!is_virtual) found.info.node_guid = subnet->FunctionGuid(place);
  found.facts.port.gid =
      internal::LinkLocalGid(is_virtual ? found.info.node_guid : subnet->ports[place].guid);
  return found;
}

absl::StatusOr<Findings> ExamineReal(const CommonOptions& common) {
  WICK_ASSIGN_OR_RETURN(
      const Device device,
      OpenDevice(common.device,
                 {.roce_address = common.roce_address, .blueflame = false, .mtu = common.mtu}));
  WICK_ASSIGN_OR_RETURN(const PortInfo port, shim::WaitForLink(device));
  if (port.ethernet && !IsIpv4(port.gid)) {
    return absl::InvalidArgumentError("wick run takes only an IPv4 --address");
  }
  const internal::Hardware& hardware = internal::HardwareOf(device);
  const auto question =
      fw::Ptys()
          .set_local_port(fw::kOwnPort)
          .set_proto_mask(port.ethernet ? fw::kProtocolEthernet : fw::kProtocolInfiniBand);
  WICK_ASSIGN_OR_RETURN(
      const auto link,
      internal::CallForItem<fw::Ptys>(
          *hardware.channel,
          fw::AccessRegister().set_register_id(fw::RegisterId::kPtys).set_op_mod(fw::kReadRegister),
          fw::AsBytes(question)));
  // What Linux shows for a link whose mode it does not know: 4X QDR.
  constexpr internal::mad::LinkRate kUnknownRate = {.width = 4, .speed = 2};
  return Findings{device.info(),
                  hardware.caps,
                  {device.info().device_id, device.info().model, port,
                   internal::OperatingRate(link).value_or(kUnknownRate)},
                  device.info().node_guid};
}

template <size_t N>
void CopyText(char (&to)[N], const std::string& text) {
  text.copy(to, N - 1);
}

// `address` is for a port whose GID is no IP address, and `number` ends its network device's name.
void DescribeAdapter(const Findings& found, const Gid& address, uint32_t number,
                     shim::Settings::Adapter& adapter) {
  const PortInfo& port = found.facts.port;
  if (adapter.role != shim::Settings::Adapter::Role::kInBond) {
    adapter.address = Ipv4Of(port.ethernet ? port.gid : address);
  }
  // Programs tell the kinds apart by the prefixes that udev gives them.
  const char* prefix = adapter.is_bond() ? "bond" : port.ethernet ? "en" : "ib";
  CopyText(adapter.interface, absl::StrFormat("%s" WICK_INTERFACE_STEM "%d", prefix, number));
  adapter.is_ethernet = port.ethernet;
  adapter.is_virtual_function = found.info.virtual_function;
  std::ranges::copy(port.mac, adapter.mac);
  adapter.lanes = found.facts.rate.width;
  adapter.lane_speed = found.facts.rate.speed;
  adapter.system_image_guid = found.system_image_guid;
  adapter.node_guid = found.info.node_guid;
  adapter.device_flags = shim::DeviceFlags(found.caps);
  CopyText(adapter.firmware, found.info.firmware);
  CopyText(adapter.board_id, found.info.board_id);
  std::ranges::copy(port.gid, adapter.found.gid);
  adapter.found.lid = port.lid;
  adapter.found.manager_lid = port.manager_lid;
  adapter.found.state = static_cast<uint8_t>(port.state);
}

uint32_t FreeInterfaceIndex(uint32_t count) {
  uint32_t first = kFirstInterfaceIndex;
  char name[IFNAMSIZ];
  for (uint32_t next = first; next < first + count; ++next) {
    if (if_indextoname(next, name) != nullptr) first = next + 1;
  }
  return first;
}

}  // namespace

absl::StatusOr<RunDescription> DescribeRun(const SharedFabric& fabric, const CommonOptions& common,
                                           const RunOptions& options,
                                           const fs::path& kernel_library) {
  WICK_ASSIGN_OR_RETURN(const auto memory, emu::internal::FabricMemory::Map(fabric.service()));
  const bool is_real = common.kind != DeviceName::Kind::kEmulated;
  const CardOptions& cards = common.emulator.cards;
  RunDescription run{{}, common.emulator.profile, {}};
  std::vector<uint32_t> nodes;
  for (const uint32_t wanted : options.nodes) {
    WICK_ASSIGN_OR_RETURN(nodes.emplace_back(), fabric.ChooseNode(wanted));
  }
  if (!is_real && cards.is_plain() && nodes.size() == 1 && !run.profile.virtual_function &&
      memory->subnet() != nullptr && memory->CheckPort(internal::PortId(nodes[0], 1)).ok()) {
    run.profile.ports = 2;
  }
  shim::Settings& settings = run.settings;
  settings.version = shim::Settings::kVersion;
  WICK_RETURN_IF_ERROR(PlanAdapters(nodes, cards, run.profile.ports, settings));
  settings.node_addresses = std::max(memory->directory().nodes, internal::kSharedNodes);
  const bool has_first = std::ranges::count(nodes, 1) != 0;
  WICK_ASSIGN_OR_RETURN(settings.loopback_node,
                        has_first ? 1U : fabric.ChooseNode(emu::internal::kFirstHost));
  settings.interface_index = FreeInterfaceIndex(settings.adapter_count);
  settings.isolated_run = options.isolate ? fabric.run() : 0;
  settings.profile_hash = std::hash<std::string>()(emu::FormatProfile(run.profile));
  sched_getaffinity(0, sizeof(settings.cpus), &settings.cpus);
  settings.is_silent = common.check == Checking::kOff;
  settings.is_verbose = common.verbose;
  settings.is_strict = common.without_kindnesses;
  settings.checks = common.check >= Checking::kWarn;
  settings.traces_payloads = common.trace_payload;
  if (!common.trace.empty()) CopyText(settings.trace, fs::absolute(common.trace));
  CopyText(settings.kernel_library, kernel_library);
  WICK_ASSIGN_OR_RETURN(const DeviceName name, DeviceName::Parse(common.device));
  if (name.kind == DeviceName::Kind::kVfio) CopyText(settings.vfio_address, name.address);
  if (name.kind == DeviceName::Kind::kVfioUser) {
    CopyText(settings.vfio_user_socket, fs::absolute(name.address));
  }

  for (uint32_t i = 0; i < settings.adapter_count; ++i) {
    shim::Settings::Adapter& adapter = settings.adapters[i];
    WICK_ASSIGN_OR_RETURN(
        const Findings found,
        is_real ? ExamineReal(common) : ExamineEmulated(run.profile, *memory, adapter.port_id));
    // Inside a guest, the "real" adapter is an emulated one, whose GUID gives its port.
    const auto own = static_cast<uint32_t>(found.info.node_guid & 0xffffff);
    if (is_real && found.info.emulated && memory->directory().HasPort(own)) adapter.port_id = own;
    if (adapter.is_bond() && !found.caps.lag_master()) {
      return absl::UnimplementedError(
          "--bond needs the capability lag_master, which this profile turns off");
    }
    emu::internal::Station& station =
        memory->directory().StationOf(internal::PhysicalPortId(adapter.port_id));
    station.was_used = true;
    if (!cards.virtual_function) station.is_of_two = run.profile.ports > 1;
    if (found.facts.port.ethernet && !found.caps.roce()) {
      return absl::UnimplementedError("wick run needs RoCE, which is turned off on this adapter");
    }
    if (common.mtu && !found.facts.port.ethernet) {
      return absl::InvalidArgumentError("for wick run, --mtu needs an Ethernet port");
    }
    WICK_ASSIGN_OR_RETURN(const Gid address, memory->directory().AddressOf(adapter.port_id));
    DescribeAdapter(found, address, i < settings.device_count ? i : i - settings.device_count,
                    adapter);
    adapter.mtu = common.mtu.value_or(shim::kDefaultEthernetMtu);
    run.adapters.push_back(found.facts);
  }
  return run;
}

}  // namespace wick::tool
