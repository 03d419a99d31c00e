#include "real-time/real_time_node.h"

#include "absl/strings/str_format.h"
#include "wick/arp.h"
#include "wick/fw/bar.h"
#include "wick/internal/shared_fabric/member.h"
#include "wick/status_macros.h"

namespace wick::emu::internal {
namespace {

constexpr Time kLongestSleep = std::chrono::milliseconds(4);
constexpr Time kSharedFabricSleep = std::chrono::microseconds(200);
// The guest's CPU stands still while one of its accesses waits, so work is done in short spells.
constexpr uint32_t kRoundsPerSpell = 4;
// A BlueFlame copy comes eight bytes to a message, and its first piece looks like a plain doorbell.
constexpr Time kBlueFlamePatience = std::chrono::microseconds(200);

bool IsBlueFlame(uint64_t bar_offset) {
  return bar_offset / fw::kPageSize >= Adapter::kFirstUar &&
         bar_offset < Adapter::kDeviceMemoryStart &&
         bar_offset % fw::kPageSize >= fw::uar::kBlueFlame;
}

}  // namespace

absl::StatusOr<std::unique_ptr<RealTimeNode>> RealTimeNode::Create(const RealTimeOptions& options,
                                                                   RemoteBus& bus) {
  if (options.node == 0 || options.node > Fabric::kMaxNodes) {
    return absl::InvalidArgumentError(absl::StrFormat("there is no node %d; nodes go from 1 to %d",
                                                      options.node, Fabric::kMaxNodes));
  }
  if (options.outside_nic && options.fabric.link != LinkType::kRoce) {
    return absl::InvalidArgumentError("an outside NIC cannot join an InfiniBand fabric");
  }
  std::unique_ptr<RealTimeNode> node(new RealTimeNode(options, bus));
  if (options.outside_nic) {
    WICK_ASSIGN_OR_RETURN(Channel cable, Channel::Create());
    node->nic_.emplace(std::move(cable), node->fabric_);
  }
  if (!options.shared_fabric.empty()) WICK_RETURN_IF_ERROR(node->JoinSharedFabric(options));
  return node;
}

RealTimeNode::RealTimeNode(const RealTimeOptions& options, RemoteBus& bus)
    : bus_(bus),
      fabric_(options.fabric),
      adapter_(fabric_.AddAdapter(options.node, options.adapter, bus)) {}

RealTimeNode::~RealTimeNode() = default;

absl::Status RealTimeNode::JoinSharedFabric(const RealTimeOptions& options) {
  using message::Role;
  WICK_ASSIGN_OR_RETURN(member_, Member::Join(options.shared_fabric,
                                              {options.run, options.node,
                                               nic_ ? Role::kGuestWithUplink : Role::kGuest},
                                              PrintReport));
  member_->Attach(adapter_);
  member_->StartDeviceFaults();
  member_->on_lost = [this] { adapter_.LoseFabric(); };
  fabric_.ConnectTrunk(*member_);
  if (!nic_) return absl::OkStatus();
  member_->on_who_has = [this](const message::WhoHas& asked) {
    nic_->Send(wick::internal::ArpRequest(
        {Ipv4Of(NodeGid(asked.node)), wick::internal::NodeMac(asked.node)}, asked.address));
  };
  nic_->on_frame = [this](Bytes frame) {
    if (const auto sender = wick::internal::SenderOf(frame)) {
      member_->AddNeighbour(sender->address, sender->mac);
    }
  };
  return absl::OkStatus();
}

absl::Status RealTimeNode::Serve() {
  while (bus_.connected()) {
    const RemoteBus::Sockets sockets = bus_.Interests();
    pollfd ready[] = {sockets[0], sockets[1], sockets[2],
                      nic_ ? nic_->channel().Interest() : RemoteBus::kNoSocket};
    const timespec timeout = {0, SleepTime().count()};
    if (ppoll(ready, std::size(ready), &timeout, nullptr) < 0 && errno != EINTR) {
      return absl::ErrnoToStatus(errno, "cannot wait for the guest");
    }
    CatchUp();
    WICK_RETURN_IF_ERROR(bus_.Exchange({ready[0], ready[1], ready[2]}));
    if (ready[3].revents != 0) nic_->Exchange();
    // After a reply the guest runs again, and may have changed its tables already.
    if (ready[0].revents == 0 || fabric_.has_work() || (member_ && member_->HasInput())) {
      CatchUp();
      if (member_) ServeSharedFabric();
      Work();
    }
    bus_.AfterWork();
    if (member_) {
      member_->Finish();
      member_->seat().Publish(adapter_.counters());
    }
  }
  return absl::OkStatus();
}

// Works before the guest resumes, since a guest that polls may leave this thread no core.
void RealTimeNode::BarWrite(uint64_t offset, Bytes bytes) {
  // Otherwise a stream of plain doorbells would put the work off for ever.
  if (hold_until_ != Time{} && offset != next_piece_) fabric_.Run(kRoundsPerSpell);
  adapter_.BarWrite(offset, bytes);
  next_piece_ = offset + bytes.size();
  const bool hold = IsBlueFlame(offset) && adapter_.awaits_blueflame_piece();
  hold_until_ = hold ? Now() + kBlueFlamePatience : Time{};
  Work();
}

Time RealTimeNode::SleepTime() {
  const Time wake = std::min(fabric_.NextDeadline(), fabric_.has_work() ? hold_until_ : kNever);
  if (member_ && member_->HasInput()) return {};
  const bool is_busy = member_ && Now() < shared_fabric_busy_until_;
  return std::clamp(wake - Now(), Time{}, is_busy ? kSharedFabricSleep : kLongestSleep);
}

// The shared fabric's futex cannot be waited for beside descriptors, so it is polled.
void RealTimeNode::ServeSharedFabric() {
  member_->Tick(member_->directory().Now());
  const auto take = [this](const Packet& packet) {
    fabric_.Carry(Fabric::kFromTrunk, packet);
    bus_.AfterWork();
  };
  if (member_->Receive(take) || member_->peers().has_backlog()) {
    shared_fabric_busy_until_ = Now() + 2 * kLongestSleep;
  }
}

void RealTimeNode::CatchUp() {
  if (bus_.translations_change_unseen()) adapter_.ForgetTranslations();
  fabric_.AdvanceTo(Now());
}

void RealTimeNode::Work() {
  if (Now() >= hold_until_) fabric_.Run(kRoundsPerSpell);
}

}  // namespace wick::emu::internal
