// A port that has a network device. Its kernel speaks ARP and IGMP, when a socket asks it to.
#include <linux/ethtool.h>
#include <linux/if_vlan.h>
#include <linux/sockios.h>
#include <net/if.h>
#include <net/if_arp.h>
#include <netinet/in.h>
#include <sys/ioctl.h>

#include <list>

#include "absl/strings/str_format.h"
#include "host_stack.h"
#include "wick/tap_device.h"

namespace wick::internal {
namespace {

constexpr std::pair<std::string_view, uint64_t EthernetCounters::*> kPhysicalCounters[] = {
    {"rx_packets_phy", &EthernetCounters::rx_packets_phy},
    {"rx_undersize_pkts_phy", &EthernetCounters::rx_undersize_pkts_phy},
    {"rx_oversize_pkts_phy", &EthernetCounters::rx_oversize_pkts_phy},
    {"rx_crc_errors_phy", &EthernetCounters::rx_crc_errors_phy},
    {"rx_discards_phy", &EthernetCounters::rx_discards_phy},
    {"tx_packets_phy", &EthernetCounters::tx_packets_phy},
    {"tx_discards_phy", &EthernetCounters::tx_discards_phy},
    {"tx_errors_phy", &EthernetCounters::tx_errors_phy}};

// The port's network device, or a VLAN device on top of that.
struct Interface {
  ifreq Request() const {
    ifreq request{};
    name.copy(request.ifr_name, sizeof(request.ifr_name) - 1);
    return request;
  }

  std::string name;
  uint32_t index = 0;
};

class KernelStack final : public HostStack {
 public:
  absl::Status Start(const EthernetPortState& port) {
    char name[IF_NAMESIZE];
    if (if_indextoname(port.info.interface_index, name) == nullptr) {
      return absl::ErrnoToStatus(errno, "the port's network device is not in this namespace");
    }
    own_ = {name, port.info.interface_index};
    address_ = port.info.gid;
    WICK_ASSIGN_OR_RETURN(socket_, OpenIpv4Socket());
    WICK_ASSIGN_OR_RETURN(never_readable_, MakeEventFd());
    return absl::OkStatus();
  }

  // Linux answers ARP for any of its addresses on any device, so a VLAN needs none of its own.
  absl::StatusOr<Gid> AddressOn(uint16_t vlan) override {
    WICK_ASSIGN_OR_RETURN(const Interface interface, InterfaceOn(vlan));
    ifreq request = interface.Request();
    if (ioctl(socket_.get(), SIOCGIFADDR, &request) != 0) return address_;
    return Ipv4Gid(fw::Be32(fw::Load<sockaddr_in>(&request.ifr_addr).sin_addr.s_addr));
  }
  bool shares_with_kernel() const override { return true; }
  int wake_fd() const override { return never_readable_.get(); }

  ControlChannel::Made<Resource> Claim(FlowRule rule) override {
    rule.is_for_kernel = true;
    return device->channel->Steer(rule);
  }

  ControlChannel::Made<Resource> Join(const Membership& membership) override {
    auto member = std::make_unique<Member>(members_, membership);
    WICK_RETURN_IF_ERROR(Subscribe(*member));
    return member;
  }

  // DevX may not read the port's registers, but ethtool's interface gives them to anyone.
  absl::Status ReadCounters(EthernetCounters& counters) override {
    ethtool_drvinfo info{};
    info.cmd = ETHTOOL_GDRVINFO;
    WICK_RETURN_IF_ERROR(AskEthtool(&info));
    // With room to spare, as the kernel fills in however many there are by then.
    const size_t room = size_t{info.n_stats} * 2 + 4096;
    std::vector<char> names(sizeof(ethtool_gstrings) + room * ETH_GSTRING_LEN);
    fw::Store(names.data(), std::array<uint32_t, 3>{ETHTOOL_GSTRINGS, ETH_SS_STATS, 0});
    std::vector<uint64_t> values(1 + room);
    values[0] = ETHTOOL_GSTATS;
    WICK_RETURN_IF_ERROR(AskEthtool(names.data()));
    WICK_RETURN_IF_ERROR(AskEthtool(values.data()));
    for (size_t i = 0; i < info.n_stats; ++i) {
      const char* text = &names[sizeof(ethtool_gstrings) + i * ETH_GSTRING_LEN];
      for (const auto& [name, member] : kPhysicalCounters) {
        if (name == std::string_view(text, strnlen(text, ETH_GSTRING_LEN))) {
          counters.*member = values[1 + i];
        }
      }
    }
    return absl::OkStatus();
  }

  // An empty datagram for the discard service makes the kernel ask.
  absl::Status AskFor(const VlanAddress& neighbour) override {
    constexpr uint16_t kDiscardPort = 9;
    if (FindNeighbour(neighbour)) return absl::OkStatus();
    WICK_ASSIGN_OR_RETURN(const Interface interface, InterfaceOn(neighbour.vlan));
    // Unlike binding to the device, this needs no privilege.
    const uint32_t index = fw::Be32(interface.index);
    setsockopt(socket_.get(), IPPROTO_IP, IP_UNICAST_IF, &index, sizeof(index));
    const sockaddr to = SocketAddress(neighbour.address, kDiscardPort);
    if (sendto(socket_.get(), "", 0, MSG_DONTROUTE | MSG_DONTWAIT, &to, sizeof(to)) == 0) {
      return absl::OkStatus();
    }
    return absl::ErrnoToStatus(errno,
                               "the kernel cannot reach " + FormatGid(Ipv4Gid(neighbour.address)));
  }

  std::optional<Mac> FindNeighbour(const VlanAddress& neighbour) override {
    arpreq request{};
    request.arp_pa = SocketAddress(neighbour.address);
    InterfaceOn(neighbour.vlan)
        .value_or(Interface{})
        .name.copy(request.arp_dev, sizeof(request.arp_dev) - 1);
    if (ioctl(socket_.get(), SIOCGARP, &request) != 0 || (request.arp_flags & ATF_COM) == 0) {
      return std::nullopt;
    }
    return fw::Load<Mac>(request.arp_ha.sa_data);
  }

 private:
  struct Member final : Resource {
    Member(std::list<Member*>& list, const Membership& joined)
        : membership(joined), all(list), place(list.insert(list.end(), this)) {}
    ~Member() override { all.erase(place); }

    const Membership membership;
    UniqueFd socket;
    std::list<Member*>& all;
    const std::list<Member*>::iterator place;
  };

  // A wait for the adapter also ends for the device's events, so they must not be left lying.
  absl::StatusOr<bool> Work(bool arms) override {
    if (arms) WICK_RETURN_IF_ERROR(device->Progress());
    return false;
  }

  // Linux reports nothing when only the carrier has been away, so each group is joined anew.
  absl::Status ReportGroupsAgain() override {
    for (Member* member : members_) member->socket = {};
    absl::Status status;
    for (Member* member : members_) status.Update(Subscribe(*member));
    return status;
  }

  absl::Status Subscribe(Member& member) const {
    const auto& [group, source] = member.membership;
    WICK_ASSIGN_OR_RETURN(const Interface interface, InterfaceOn(group.vlan));
    WICK_ASSIGN_OR_RETURN(member.socket, OpenIpv4Socket());
    // A request for all sources is the same, without its last member.
    group_source_req request{};
    request.gsr_interface = interface.index;
    fw::Store(&request.gsr_group, SocketAddress(group.address));
    fw::Store(&request.gsr_source, SocketAddress(source));
    if (setsockopt(member.socket.get(), IPPROTO_IP,
                   source != 0 ? MCAST_JOIN_SOURCE_GROUP : MCAST_JOIN_GROUP, &request,
                   source != 0 ? sizeof(request) : sizeof(group_req)) == 0) {
      return absl::OkStatus();
    }
    return absl::ErrnoToStatus(errno,
                               "the kernel cannot join " + FormatGid(Ipv4Gid(group.address)));
  }

  bool IsVlanDevice(const Interface& interface, uint16_t vlan) const {
    vlan_ioctl_args id{};
    interface.name.copy(id.device1, sizeof(id.device1) - 1);
    vlan_ioctl_args parent = id;
    id.cmd = GET_VLAN_VID_CMD;
    parent.cmd = GET_VLAN_REALDEV_NAME_CMD;
    return ioctl(socket_.get(), SIOCGIFVLAN, &id) == 0 && id.u.VID == vlan &&
           ioctl(socket_.get(), SIOCGIFVLAN, &parent) == 0 && own_.name == parent.u.device2;
  }

  absl::StatusOr<Interface> InterfaceOn(uint16_t vlan) const {
    if (vlan == 0) return own_;
    const std::unique_ptr<struct if_nameindex[], void (*)(struct if_nameindex*)> all(
        if_nameindex(), if_freenameindex);
    for (size_t i = 0; all && all[i].if_index != 0; ++i) {
      if (Interface each = {all[i].if_name, all[i].if_index}; IsVlanDevice(each, vlan)) return each;
    }
    return absl::FailedPreconditionError(
        absl::StrFormat("the kernel speaks ARP and IGMP for this port, and has no device for VLAN "
                        "%1$d; make one with "
                        "'sudo ip link add link %2$s name vlan%1$d up type vlan id %1$d'",
                        vlan, own_.name));
  }

  absl::Status AskEthtool(void* question) const {
    ifreq request = own_.Request();
    request.ifr_data = static_cast<char*>(question);
    if (ioctl(socket_.get(), SIOCETHTOOL, &request) == 0) return absl::OkStatus();
    return absl::ErrnoToStatus(errno, "cannot read the counters of " + own_.name);
  }

  Interface own_;
  Gid address_{};
  UniqueFd socket_, never_readable_;
  std::list<Member*> members_;
};

}  // namespace

absl::StatusOr<std::shared_ptr<HostStack>> CreateKernelStack(const EthernetPortState& port) {
  auto stack = MakeState<KernelStack>(port.device);
  WICK_RETURN_IF_ERROR(stack->Start(port));
  return stack;
}

}  // namespace wick::internal
