// A port that no kernel driver looks after. A pair of queues of its own carries ARP and IGMP, and
// the frames of a TAP device.
#include <linux/if_ether.h>
#include <netinet/in.h>

#include <set>

#include "host_stack.h"
#include "igmp.h"
#include "wick/arp.h"
#include "wick/internal/channel/flow_table.h"
#include "wick/tap_device.h"

namespace wick::internal {
namespace {

constexpr uint32_t kSlowDepth = 256;
// Of each direction, in one call.
constexpr int kFramesPerServing = 64;

class OwnStack final : public HostStack {
 public:
  absl::Status Start(const std::shared_ptr<EthernetPortState>& port,
                     const EthernetOptions& options) {
    port_ = port;
    self_ = {IsIpv4(port->info.gid) ? Ipv4Of(port->info.gid) : 0, port->info.mac};
    vlan_addresses_ = options.vlan_addresses;
    WICK_ASSIGN_OR_RETURN(receiver_, CreateRxQueue(port, {kSlowDepth}, QueueOwner::kHostStack));
    WICK_ASSIGN_OR_RETURN(sender_, CreateTxQueue(port, {kSlowDepth}));
    WICK_ASSIGN_OR_RETURN(wake_fd_, receiver_->cq->EventFd());
    WICK_RETURN_IF_ERROR(ListGroups());
    // Every stack of a device has this same rule, so that each gets a copy.
    const auto [arp, igmp] = ArpAndIgmp();
    WICK_RETURN_IF_ERROR(TakeUnclaimed(arp));
    return options.tap.empty() ? TakeUnclaimed(igmp) : StartTap(options);
  }

  absl::StatusOr<Gid> AddressOn(uint16_t vlan) override { return OwnAddress(vlan); }
  bool shares_with_kernel() const override { return tap_.valid(); }
  int wake_fd() const override { return wake_fd_; }

  ControlChannel::Made<Resource> Claim(FlowRule rule) override {
    rule.tir = TargetOf(receiver_->tir);
    return device->channel->Steer(rule);
  }

  ControlChannel::Made<Resource> Join(const Membership& membership) override {
    struct Member final : Resource {
      Member(OwnStack& owner, const Membership& joined)
          : stack(owner),
            igmp(owner.IgmpOn(joined.group.vlan)),
            group(joined.group.address),
            source(joined.source) {
        igmp.Join(group, source, stack.Now());
      }
      ~Member() override {
        igmp.Leave(group, source, stack.Now());
        stack.ListGroups().IgnoreError();  // A group too many does no harm.
      }
      OwnStack& stack;
      IgmpHost& igmp;
      uint32_t group, source;
    };
    auto member = std::make_unique<Member>(*this, membership);
    WICK_RETURN_IF_ERROR(ListGroups());
    return member;
  }

  absl::Status ReadCounters(EthernetCounters& counters) override {
    // A virtual function may not read the physical port's counters.
    if (device->info.virtual_function) return absl::OkStatus();
    const auto read = [&](uint8_t group) {
      return CallForItem<fw::EthernetPpcnt>(
          *device->channel,
          fw::AccessRegister()
              .set_register_id(fw::RegisterId::kPpcnt)
              .set_op_mod(fw::kReadRegister),
          fw::AsBytes(fw::EthernetPpcnt().set_local_port(fw::kOwnPort).set_grp(group)));
    };
    WICK_ASSIGN_OR_RETURN(const auto ieee, read(fw::kIeee8023Group));
    WICK_ASSIGN_OR_RETURN(const auto interface, read(fw::kRfc2863Group));
    WICK_ASSIGN_OR_RETURN(const auto monitoring, read(fw::kRfc2819Group));
    counters.rx_packets_phy = ieee.ieee_802_3().a_frames_received_ok();
    counters.tx_packets_phy = ieee.ieee_802_3().a_frames_transmitted_ok();
    counters.rx_crc_errors_phy = ieee.ieee_802_3().a_frame_check_sequence_errors();
    counters.rx_oversize_pkts_phy = ieee.ieee_802_3().a_frame_too_long_errors();
    counters.rx_discards_phy = interface.rfc_2863().if_in_discards();
    counters.tx_discards_phy = interface.rfc_2863().if_out_discards();
    counters.tx_errors_phy = interface.rfc_2863().if_out_errors();
    counters.rx_undersize_pkts_phy = monitoring.rfc_2819().ether_stats_undersize_pkts();
    return absl::OkStatus();
  }

  absl::Status AskFor(const VlanAddress& neighbour) override {
    Question& question = neighbours_[neighbour];
    // An answer may have come after its asker gave up.
    if (Now() - std::exchange(question.asked_at, Now()) > absl::Seconds(1)) question.answer.reset();
    const Station asker = {Ipv4Of(OwnAddress(neighbour.vlan)), self_.mac};
    if (!question.answer) Send(ArpRequest(asker, neighbour.address, neighbour.vlan));
    return absl::OkStatus();
  }

  // An answer is used once, so that none is ever stale.
  std::optional<Mac> FindNeighbour(const VlanAddress& neighbour) override {
    const std::optional<Mac> found = neighbours_[neighbour].answer;
    if (found) neighbours_.erase(neighbour);
    return found;
  }

 private:
  struct Question {
    absl::Time asked_at;
    std::optional<Mac> answer;
  };

  absl::Time Now() const { return device->channel->Now(); }

  const Gid& OwnAddress(uint16_t vlan) const {
    const auto found = vlan_addresses_.find(vlan);
    return found != vlan_addresses_.end() ? found->second : port_->info.gid;
  }

  IgmpHost& IgmpOn(uint16_t vlan) {
    const Gid& own = OwnAddress(vlan);
    return igmp_
        .try_emplace(vlan, UdpAddress{IsIpv4(own) ? own : Ipv4Gid(0), 0, self_.mac}, vlan,
                     [this](Bytes frame) { Send(frame); })
        .first->second;
  }

  absl::Status ReportGroupsAgain() override {
    for (auto& [vlan, igmp] : igmp_) igmp.ReportAgain(Now());
    return absl::OkStatus();
  }

  // Takes those of a rule's frames that no rule of the program's does.
  absl::Status TakeUnclaimed(FlowRule rule) {
    rule.priority = OwnFlowTable::kPriorities - 1;
    WICK_ASSIGN_OR_RETURN(auto installed, Claim(rule));
    rules_.push_back(std::move(installed));
    return absl::OkStatus();
  }

  absl::Status StartTap(const EthernetOptions& options) {
    WICK_RETURN_IF_ERROR(CheckRange("tap_prefix_length", options.tap_prefix_length, 1, 32));
    WICK_ASSIGN_OR_RETURN(tap_, OpenTap(options.tap));
    WICK_RETURN_IF_ERROR(ConfigureTap(options.tap, self_, options.tap_prefix_length));
    WICK_ASSIGN_OR_RETURN(any_input_, AnyOf({wake_fd_, tap_.get()}));
    wake_fd_ = any_input_.get();
    from_tap_.resize(port_->max_frame + 1);
    return TakeUnclaimed({});
  }

  // An embedded switch passes a function only the groups that it has listed.
  absl::Status ListGroups() {
    std::set<Mac> macs = {kBroadcastMac, GroupMac(INADDR_ALLHOSTS_GROUP)};
    for (const auto& [vlan, igmp] : igmp_) {
      for (const uint32_t group : igmp.groups()) macs.insert(GroupMac(group));
    }
    WICK_CHECK_CAPABILITY(device->caps, log_max_current_mc_list, Log2(macs.size()),
                          "so many groups");
    std::vector<uint64_t> list;
    list.reserve(macs.size());
    for (const Mac& mac : macs) {
      list.push_back(std::bit_cast<uint64_t>(fw::MacEntry().set_mac_addr(mac)));
    }
    return Run(*device->channel,
               fw::ModifyNicVportContext()
                   .set_field_select(fw::NicVportSelect().set_addresses_list(true))
                   .set_nic_vport_context(fw::NicVportContext()
                                              .set_allowed_list_type(fw::kMulticastList)
                                              .set_allowed_list_size(list.size())),
               ListBytes(list));
  }

  // As on any network, what does not fit is lost, and its protocol tries again.
  void Send(Bytes frame) { static_cast<void>(sender_->ring.Send(frame, Checksums::kAsGiven)); }

  void OnFrame(Bytes frame, absl::Time now) {
    if (tap_.valid()) WriteToTap(tap_, frame);
    const LinkHeader link = ReadLinkHeader(frame).value_or(LinkHeader{});
    if (link.ethertype == ETH_P_IP) IgmpOn(link.vlan).OnPacket(frame.subspan(link.size), now);
    if (link.ethertype != ETH_P_ARP) return;
    if (ArpQuestion(frame) == OwnAddress(link.vlan)) Send(ArpAnswer(frame, self_.mac));
    const std::optional<Station> sender = SenderOf(frame);
    if (sender && neighbours_.contains({link.vlan, sender->address})) {
      neighbours_[{link.vlan, sender->address}].answer = sender->mac;
    }
  }

  void Arm() {
    if (std::exchange(is_armed_, true)) return;
    receiver_->cq->Arm(receiver_->ring.consumed, /*solicited_only=*/false);
  }

  absl::StatusOr<bool> Work(bool arms) override {
    CqState& cq = *receiver_->cq;
    FrameReceiveRing& ring = receiver_->ring;
    // Taking an event costs system calls, which a loop that only polls is spared.
    if (is_armed_ && arms) {
      WICK_ASSIGN_OR_RETURN(const bool fired, cq.TakeEvent());
      is_armed_ = !fired;
    }
    const absl::Time now = Now();
    int received = 0, sent = 0;
    for (Frame frame; received < kFramesPerServing && ring.Poll(frame); ++received) {
      OnFrame(frame.bytes(), now);
    }
    for (; sent < kFramesPerServing && tap_.valid(); ++sent) {
      const Bytes frame = ReadFromTap(tap_, from_tap_);
      if (frame.empty()) break;
      Send(frame);
    }
    for (auto& [vlan, igmp] : igmp_) igmp.Tick(now);
    WICK_RETURN_IF_ERROR(ring.completions.status(ring.consumed));
    if (arms) Arm();
    return received + sent != 0;
  }

  std::shared_ptr<EthernetPortState> port_;
  Station self_{};
  std::shared_ptr<RxQueueState> receiver_;
  std::shared_ptr<TxQueueState> sender_;
  std::vector<std::unique_ptr<Resource>> rules_;
  std::map<uint16_t, Gid> vlan_addresses_;
  std::map<uint16_t, IgmpHost> igmp_;           // By VLAN.
  std::map<VlanAddress, Question> neighbours_;  // Only those that are being asked for.
  UniqueFd tap_, any_input_;
  std::vector<uint8_t> from_tap_;
  int wake_fd_ = -1;
  bool is_armed_ = false;
};

}  // namespace

absl::StatusOr<std::shared_ptr<HostStack>> CreateOwnStack(
    const std::shared_ptr<EthernetPortState>& port, const EthernetOptions& options) {
  auto stack = MakeState<OwnStack>(port->device);
  WICK_RETURN_IF_ERROR(stack->Start(port, options));
  return stack;
}

}  // namespace wick::internal
