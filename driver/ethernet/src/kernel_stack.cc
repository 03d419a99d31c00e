// A port that has a network device. Its kernel speaks ARP and IGMP, when a socket asks it to.
#include <linux/ethtool.h>
#include <linux/sockios.h>
#include <net/if.h>
#include <net/if_arp.h>
#include <netinet/in.h>
#include <sys/ioctl.h>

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

class KernelStack final : public HostStack {
 public:
  absl::Status Start(const EthernetPortState& port) {
    index_ = static_cast<int>(port.info.interface_index);
    if (if_indextoname(index_, name_) == nullptr) {
      return absl::ErrnoToStatus(errno, "the port's network device is not in this namespace");
    }
    WICK_ASSIGN_OR_RETURN(socket_, OpenIpv4Socket());
    // Unlike binding to the device, this needs no privilege.
    const uint32_t index = fw::Be32(index_);
    setsockopt(socket_.get(), IPPROTO_IP, IP_UNICAST_IF, &index, sizeof(index));
    return absl::OkStatus();
  }

  ControlChannel::Made<Resource> Join(uint32_t group) override {
    struct Member : Resource {
      UniqueFd socket;
    };
    auto member = std::make_unique<Member>();
    WICK_ASSIGN_OR_RETURN(member->socket, OpenIpv4Socket());
    const ip_mreqn request = {{fw::Be32(group)}, {}, index_};
    if (setsockopt(member->socket.get(), IPPROTO_IP, IP_ADD_MEMBERSHIP, &request,
                   sizeof(request)) != 0) {
      return absl::ErrnoToStatus(errno, "the kernel cannot join " + FormatGid(Ipv4Gid(group)));
    }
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
  absl::Status AskFor(uint32_t neighbour) override {
    constexpr uint16_t kDiscardPort = 9;
    if (FindNeighbour(neighbour)) return absl::OkStatus();
    const sockaddr to = SocketAddress(neighbour, kDiscardPort);
    if (sendto(socket_.get(), "", 0, MSG_DONTROUTE | MSG_DONTWAIT, &to, sizeof(to)) == 0) {
      return absl::OkStatus();
    }
    return absl::ErrnoToStatus(errno, "the kernel cannot reach " + FormatGid(Ipv4Gid(neighbour)));
  }

  std::optional<Mac> FindNeighbour(uint32_t neighbour) override {
    arpreq request{};
    request.arp_pa = SocketAddress(neighbour);
    std::ranges::copy(name_, request.arp_dev);
    if (ioctl(socket_.get(), SIOCGARP, &request) != 0 || (request.arp_flags & ATF_COM) == 0) {
      return std::nullopt;
    }
    return fw::Load<Mac>(request.arp_ha.sa_data);
  }

  absl::Status Serve(absl::Duration wait) override {
    if (wait > absl::ZeroDuration()) WaitReadable({-1, -1}, wait);
    return absl::OkStatus();
  }

 private:
  absl::Status AskEthtool(void* question) const {
    ifreq request{};
    std::ranges::copy(name_, request.ifr_name);
    request.ifr_data = static_cast<char*>(question);
    if (ioctl(socket_.get(), SIOCETHTOOL, &request) == 0) return absl::OkStatus();
    return absl::ErrnoToStatus(errno, std::string("cannot read the counters of ") + name_);
  }

  int index_ = 0;
  char name_[IF_NAMESIZE] = {};
  UniqueFd socket_;
};

}  // namespace

absl::StatusOr<std::shared_ptr<HostStack>> CreateKernelStack(const EthernetPortState& port) {
  auto stack = MakeState<KernelStack>(port.device);
  WICK_RETURN_IF_ERROR(stack->Start(port));
  return stack;
}

}  // namespace wick::internal
