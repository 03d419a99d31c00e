#include "wick/internal/view/adapter_view.h"

#include <net/if_arp.h>
#include <poll.h>
#include <rdma/ib_user_ioctl_verbs.h>

#include <filesystem>

#include "absl/strings/str_format.h"
#include "absl/time/clock.h"
#include "wick/internal/os/sockets.h"
#include "wick/internet.h"
#include "wick/status_macros.h"

namespace wick::shim {
namespace {

using emu::internal::FabricMemory;
using emu::internal::InterfaceSettings;
using emu::internal::Message;
using emu::internal::PhysicalLayer;
using emu::internal::ServiceClient;
using emu::internal::SharedSubnet;
namespace message = emu::internal::message;
namespace mad = internal::mad;

constexpr uint32_t kLargestEthernetMtu = 10000 - internal::kFrameOverhead;
// IPoIB in datagram mode: the broadcast group's MTU, or at most the port's, less its own header.
constexpr uint32_t kDefaultIpoibMtu = 2048 - 4, kLargestIpoibMtu = 4096 - 4;
// The interface carries no packets, so it names a QP number that no QP has.
constexpr uint8_t kIpoibQpn = 2;
constexpr uint8_t kIpoibBroadcast[] = {0x00, 0xff, 0xff, 0xff, 0xff, 0x12, 0x40, 0x1b, 0xff, 0xff,
                                       0,    0,    0,    0,    0,    0,    0xff, 0xff, 0xff, 0xff};
constexpr absl::Duration kCensusPatience = absl::Seconds(3);

void AppendFile(const internal::UniqueFd& file, std::vector<uint8_t>& to) {
  const size_t start = to.size();
  to.resize(start + std::max<off_t>(lseek(file.get(), 0, SEEK_END), 0));
  to.resize(start +
            std::max<ssize_t>(pread(file.get(), to.data() + start, to.size() - start, 0), 0));
}

}  // namespace

LinkState LinkStateOf(const Settings::Adapter& adapter, emu::internal::Directory& directory) {
  const emu::internal::Station& own = directory.StationOf(adapter.port_id);
  const auto has_link = [&](uint32_t port_id) {
    return directory.StationOf(internal::PhysicalPortId(port_id)).cable.can_train();
  };
  if (!adapter.is_bond()) return {own.interface, {has_link(adapter.port_id), false}, 0};
  return {own.bond_interface,
          {has_link(adapter.port_id), has_link(emu::internal::PartnerOf(adapter.port_id))},
          own.active_in_bond};
}

AdapterView::AdapterView(const Run& this_run, uint32_t adapter_index)
    : AdapterView(*this_run.settings, adapter_index,
                  std::filesystem::path(this_run.tree).parent_path()) {}

// Each question gets a connection of its own, which leaves nothing for a fork or a close to spoil.
template <class Request>
absl::StatusOr<typename Request::Reply> AdapterView::Ask(const Request& request) const {
  WICK_ASSIGN_OR_RETURN(const ServiceClient service, ServiceClient::Connect(fabric_));
  return service.Call(request);
}

uint32_t AdapterView::largest_mtu() const {
  return settings.is_ethernet ? kLargestEthernetMtu : kLargestIpoibMtu;
}

absl::StatusOr<FabricMemory*> AdapterView::Memory() const {
  // It stays mapped, since libibumad reads over a hundred of a port's files at a time. A process
  // has only one fabric.
  static std::atomic<FabricMemory*> mapped = nullptr;
  if (mapped != nullptr) return mapped.load();
  WICK_ASSIGN_OR_RETURN(const ServiceClient service, ServiceClient::Connect(fabric_));
  WICK_ASSIGN_OR_RETURN(auto memory, FabricMemory::Map(service));
  FabricMemory* first = nullptr;
  return mapped.compare_exchange_strong(first, memory.get()) ? memory.release() : first;
}

absl::StatusOr<SharedSubnet*> AdapterView::Subnet() const {
  if (settings.is_ethernet || run.has_real_adapter()) return nullptr;
  WICK_ASSIGN_OR_RETURN(const FabricMemory* memory, Memory());
  return memory->subnet();
}

bool AdapterView::IsPresent() const {
  const absl::StatusOr<FabricMemory*> memory = Memory();
  return !memory.ok() || !(*memory)->IsRemoved(settings.port_id);
}

uint32_t AdapterView::DeviceIndex() const {
  const absl::StatusOr<FabricMemory*> memory = Memory();
  if (!memory.ok()) return index;
  const uint32_t port_id = internal::PhysicalPortId(settings.port_id);
  const uint32_t returns = (*memory)->directory().StationOf(port_id).removals / 2;
  return index + returns * kMaxAdapters;
}

uint32_t AdapterView::PortIdAt(const Gid& address) const {
  const uint32_t planned = internal::PortIdOfGid(address, run.node_addresses);
  // Only a large fabric gives spare addresses out.
  if (planned != 0 || run.node_addresses <= internal::kSharedNodes) return planned;
  const absl::StatusOr<FabricMemory*> memory = Memory();
  return memory.ok() ? (*memory)->directory().PortIdAt(address) : 0;
}

absl::StatusOr<const PhysicalLayer*> AdapterView::Cable() const {
  static const PhysicalLayer sound{};
  if (run.has_real_adapter()) return &sound;
  WICK_ASSIGN_OR_RETURN(const FabricMemory* memory, Memory());
  return &memory->CableOf(settings.port_id);
}

absl::StatusOr<LinkState> AdapterView::ReadLink() const {
  // The question shows whether the fabric is still there, and marks the port as used.
  WICK_RETURN_IF_ERROR(Ask(InterfaceChange{settings.port_id}).status());
  WICK_ASSIGN_OR_RETURN(const FabricMemory* memory, Memory());
  return LinkStateOf(settings, memory->directory());
}

absl::StatusOr<mad::PortInfo> AdapterView::ReadPort() const {
  WICK_ASSIGN_OR_RETURN(SharedSubnet* const subnet, Subnet());
  if (subnet != nullptr) return subnet->ports[subnet->PortOf(settings.port_id)].info;
  auto state = static_cast<fw::PortState>(settings.found.state);
  if (!run.has_real_adapter()) {
    WICK_ASSIGN_OR_RETURN(const LinkState link, ReadLink());
    state = link.has_carrier() ? fw::PortState::kActive : fw::PortState::kDown;
  }
  const uint32_t capabilities = settings.is_ethernet
                                    ? IB_UVERBS_PCF_IP_BASED_GIDS
                                    : IB_UVERBS_PCF_SYS_IMAGE_GUID_SUP | IB_UVERBS_PCF_SL_MAP_SUP;
  return mad::PortInfo()
      .set_state(state)
      .set_physical_state(state == fw::PortState::kDown ? mad::kDisabled : mad::kLinkUp)
      .set_capability_mask(capabilities)
      .set_lid(settings.found.lid)
      .set_manager_lid(settings.found.manager_lid)
      .set_gid_prefix(fw::Be64(fw::Load<uint64_t>(settings.found.gid)));
}

absl::StatusOr<Interface> AdapterView::ReadInterface() const {
  WICK_ASSIGN_OR_RETURN(const LinkState link, ReadLink());
  WICK_ASSIGN_OR_RETURN(const mad::PortInfo port, ReadPort());
  const InterfaceSettings& set = link.set;
  const bool is_in_bond = settings.role == Settings::Adapter::Role::kInBond;
  const bool has_carrier = !set.is_down && port.state() == fw::PortState::kActive;
  Interface interface {};
  interface.flags = IFF_BROADCAST | IFF_MULTICAST | (set.is_down ? 0 : IFF_UP) |
                    (has_carrier ? IFF_RUNNING | kLowerUp : 0) |
                    (set.is_promiscuous ? IFF_PROMISC : 0) |
                    (set.takes_all_multicast ? IFF_ALLMULTI : 0) |
                    (settings.is_bond() ? IFF_MASTER : 0) | (is_in_bond ? IFF_SLAVE : 0);
  interface.mtu = set.mtu != 0 ? set.mtu : settings.is_ethernet ? settings.mtu : kDefaultIpoibMtu;
  if (settings.is_ethernet) {
    interface.hardware_type = ARPHRD_ETHER;
    interface.address_size = sizeof(settings.mac);
    std::ranges::copy(is_in_bond ? run.adapters[settings.parent].mac : settings.mac,
                      interface.address);
    std::fill_n(interface.broadcast, sizeof(settings.mac), 0xff);
    return interface;
  }
  // RFC 4391, section 9.1.1: a byte of flags, a QP number and the port's GID.
  interface.hardware_type = ARPHRD_INFINIBAND;
  interface.address_size = Interface::kLongestAddress;
  interface.address[3] = kIpoibQpn;
  std::ranges::copy(settings.found.gid, &interface.address[4]);
  fw::Store(&interface.address[4], fw::Be64(port.gid_prefix()));
  std::ranges::copy(kIpoibBroadcast, interface.broadcast);
  return interface;
}

absl::StatusOr<mad::LinkRate> AdapterView::ReadRate() const {
  if (!settings.is_ethernet && !run.has_real_adapter()) {
    WICK_ASSIGN_OR_RETURN(const mad::PortInfo port, ReadPort());
    return mad::LinkRate::Of(port);
  }
  if (settings.is_bond()) {
    WICK_ASSIGN_OR_RETURN(const LinkState link, ReadLink());
    return Other(settings.first_child + link.active_port).ReadRate();
  }
  WICK_ASSIGN_OR_RETURN(const PhysicalLayer* cable, Cable());
  return cable->Narrowed({settings.lanes, settings.lane_speed}, emu::LinkType::kRoce);
}

absl::StatusOr<uint32_t> AdapterView::ReadSpeed() const {
  if (settings.role != Settings::Adapter::Role::kHashedBond) {
    WICK_ASSIGN_OR_RETURN(const mad::LinkRate rate, ReadRate());
    return static_cast<uint32_t>(rate.signal_gbps() * 1000);
  }
  WICK_ASSIGN_OR_RETURN(const LinkState link, ReadLink());
  uint32_t sum = 0;
  for (uint32_t i = 0; i < settings.children; ++i) {
    WICK_ASSIGN_OR_RETURN(const uint32_t speed, Other(settings.first_child + i).ReadSpeed());
    if (link.has_link[i]) sum += speed;
  }
  return sum;
}

absl::StatusOr<emu::internal::Totals> AdapterView::ReadCounters() const {
  WICK_ASSIGN_OR_RETURN(const auto count, Ask(message::Count{settings.port_id, 0, !has_device()}));
  return count.totals;
}

absl::Status AdapterView::ChangeInterface(InterfaceChange change) const {
  if (change.mtu && (*change.mtu < kSmallestMtu || *change.mtu > largest_mtu())) {
    return absl::InvalidArgumentError(absl::StrFormat(
        "the MTU of %s goes from %d to %d", settings.interface, kSmallestMtu, largest_mtu()));
  }
  if (run.has_real_adapter() &&
      (change.is_down == true ||
       (change.mtu && change.mtu != (settings.is_ethernet ? settings.mtu : kDefaultIpoibMtu)))) {
    return absl::UnimplementedError("a real adapter's port stays as Wick's driver has set it");
  }
  change.port_id = settings.port_id;
  change.is_bond = settings.is_bond();
  return Ask(change).status();
}

absl::StatusOr<AdapterView::Census> AdapterView::TakeCensus() const {
  if (run.has_real_adapter()) {
    return absl::UnimplementedError("only the owner of a real adapter knows its objects");
  }
  WICK_ASSIGN_OR_RETURN(auto ends, wick::internal::MakeSocketPair(SOCK_SEQPACKET));
  WICK_ASSIGN_OR_RETURN(const ServiceClient service, ServiceClient::Connect(fabric_));
  Message request = Message::Of(message::Census{settings.port_id});
  request.fds.push_back(std::move(ends.second));
  WICK_ASSIGN_OR_RETURN(const Message asked, service.Exchange(request));
  request.fds.clear();

  Census census;
  const Bytes pids = asked.Tail<message::Done>();
  for (size_t at = 0; at < pids.size(); at += sizeof(uint32_t)) {
    census.silent.push_back(fw::Load<uint32_t>(&pids[at]));
  }
  const absl::Time deadline = absl::Now() + kCensusPatience;
  while (!census.silent.empty()) {
    pollfd polled = {ends.first.get(), POLLIN, 0};
    const timespec left = absl::ToTimespec(std::max(deadline - absl::Now(), absl::ZeroDuration()));
    const int ready = ppoll(&polled, 1, &left, nullptr);
    if (ready < 0 && errno == EINTR) continue;
    if (ready <= 0) break;
    const absl::StatusOr<Message> answer = emu::internal::ReceiveMessage(ends.first.get());
    // All who are left have exited, and so have no objects.
    if (absl::IsUnavailable(answer.status())) return Census{std::move(census.lists), {}};
    WICK_RETURN_IF_ERROR(answer.status());
    WICK_RETURN_IF_ERROR(answer->ExpectFds(1));
    std::erase(census.silent, answer->Body<message::Census>().pid);
    AppendFile(answer->fds[0], census.lists);
  }
  return census;
}

}  // namespace wick::shim
