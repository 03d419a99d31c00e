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
    igmp_ = std::make_unique<IgmpHost>(UdpAddress{Ipv4Gid(self_.address), 0, self_.mac},
                                       [this](Bytes frame) { Send(frame); });
    WICK_ASSIGN_OR_RETURN(receiver_, CreateRxQueue(port, {kSlowDepth}, QueueOwner::kHostStack));
    WICK_ASSIGN_OR_RETURN(sender_, CreateTxQueue(port, {kSlowDepth}));
    WICK_ASSIGN_OR_RETURN(wake_fd_, receiver_->cq->EventFd());
    WICK_RETURN_IF_ERROR(ListGroups());
    // Every stack of a device has this same rule, so that each gets a copy.
    WICK_RETURN_IF_ERROR(
        Take(fw::HeaderMatch().set_ethertype(ETH_P_ARP), fw::HeaderMatch().set_ethertype(0xffff)));
    if (!options.tap.empty()) return StartTap(options);
    return Take(fw::HeaderMatch().set_ethertype(ETH_P_IP).set_ip_protocol(IPPROTO_IGMP),
                fw::HeaderMatch().set_ethertype(0xffff).set_ip_protocol(0xff));
  }

  ControlChannel::Made<Resource> Join(uint32_t group) override {
    struct Member final : Resource {
      Member(OwnStack& owner, uint32_t joined) : stack(owner), group(joined) {
        stack.igmp_->Join(group, stack.Now());
      }
      ~Member() override {
        stack.igmp_->Leave(group, stack.Now());
        stack.ListGroups().IgnoreError();  // A group too many does no harm.
      }
      OwnStack& stack;
      uint32_t group;
    };
    auto member = std::make_unique<Member>(*this, group);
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

  absl::Status AskFor(uint32_t neighbour) override {
    Question& question = neighbours_[neighbour];
    // An answer may have come after its asker gave up.
    if (Now() - std::exchange(question.asked_at, Now()) > absl::Seconds(1)) question.answer.reset();
    if (!question.answer) Send(ArpRequest(self_, neighbour));
    return absl::OkStatus();
  }

  // An answer is used once, so that none is ever stale.
  std::optional<Mac> FindNeighbour(uint32_t neighbour) override {
    const std::optional<Mac> found = neighbours_[neighbour].answer;
    if (found) neighbours_.erase(neighbour);
    return found;
  }

  absl::Status Serve(absl::Duration wait) override {
    constexpr absl::Duration kLongestSleep = absl::Milliseconds(250);
    ControlChannel& channel = *device->channel;
    WICK_ASSIGN_OR_RETURN(const bool was_busy, Work(/*will_sleep=*/wait > absl::ZeroDuration()));
    // An emulated adapter works only while it is waited for or polled.
    if (was_busy || (wait <= absl::ZeroDuration() && channel.observer() == nullptr)) {
      return absl::OkStatus();
    }
    channel.WaitUntil(Now() + std::min(wait, kLongestSleep), wake_fd_);
    return Work(/*will_sleep=*/false).status();
  }

  absl::Status ServeAndArm() override {
    WICK_RETURN_IF_ERROR(Work(/*will_sleep=*/false).status());
    Arm();
    return absl::OkStatus();
  }

 private:
  struct Question {
    absl::Time asked_at;
    std::optional<Mac> answer;
  };

  absl::Time Now() const { return device->channel->Now(); }

  absl::Status Take(const fw::HeaderMatch& value, const fw::HeaderMatch& mask) {
    const FlowRule rule = {value, mask, OwnFlowTable::kPriorities - 1, 0, TargetOf(receiver_->tir)};
    WICK_ASSIGN_OR_RETURN(auto installed, device->channel->Steer(rule));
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
    return Take({}, {});
  }

  // An embedded switch passes a function only the groups that it has listed.
  absl::Status ListGroups() {
    std::set<Mac> macs = {kBroadcastMac, GroupMac(INADDR_ALLHOSTS_GROUP)};
    for (const uint32_t group : igmp_->groups()) macs.insert(GroupMac(group));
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
    igmp_->OnFrame(frame, now);
    if (Get16(&frame[ETH_HLEN - 2]) != ETH_P_ARP) return;
    if (ArpQuestion(frame) == port_->info.gid) Send(ArpAnswer(frame, self_.mac));
    if (const std::optional<Station> sender = SenderOf(frame);
        sender && neighbours_.contains(sender->address)) {
      neighbours_[sender->address].answer = sender->mac;
    }
  }

  void Arm() {
    if (std::exchange(is_armed_, true)) return;
    receiver_->cq->Arm(receiver_->ring.consumed, /*solicited_only=*/false);
  }

  // True if there was anything to do.
  absl::StatusOr<bool> Work(bool will_sleep) {
    const Lock lock(device->mutex);
    CqState& cq = *receiver_->cq;
    FrameReceiveRing& ring = receiver_->ring;
    if (is_armed_) {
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
    igmp_->Tick(now);
    WICK_RETURN_IF_ERROR(ring.completions.status(ring.consumed));
    if (will_sleep && received + sent == 0) Arm();
    return received + sent != 0;
  }

  std::shared_ptr<EthernetPortState> port_;
  Station self_{};
  std::shared_ptr<RxQueueState> receiver_;
  std::shared_ptr<TxQueueState> sender_;
  std::vector<std::unique_ptr<Resource>> rules_;
  std::unique_ptr<IgmpHost> igmp_;
  std::map<uint32_t, Question> neighbours_;  // Only those that are being asked for.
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
