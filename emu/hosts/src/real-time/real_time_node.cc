#include "real-time/real_time_node.h"

#include "absl/strings/str_format.h"
#include "wick/arp.h"
#include "wick/fw/bar.h"
#include "wick/internal/shared_fabric/member.h"
#include "wick/status_macros.h"

namespace wick::emu::internal {
namespace {

constexpr Time kLongestSleep = std::chrono::milliseconds(4);
// The longest sleep while packets have lately come from the shared fabric, which is polled.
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

absl::StatusOr<std::unique_ptr<RealTimeNode>> RealTimeNode::Create(
    const RealTimeOptions& options, std::span<RemoteBus* const> buses) {
  if (options.node == 0 || options.node > Fabric::kMaxNodes) {
    return absl::InvalidArgumentError(absl::StrFormat("there is no node %d; nodes go from 1 to %d",
                                                      options.node, Fabric::kMaxNodes));
  }
  if (options.outside_nic && options.fabric.link != LinkType::kRoce) {
    return absl::InvalidArgumentError("an outside NIC cannot join an InfiniBand fabric");
  }
  std::unique_ptr<RealTimeNode> node(new RealTimeNode(options));
  WICK_RETURN_IF_ERROR(node->PlugIn(options, buses));
  if (options.outside_nic) {
    WICK_ASSIGN_OR_RETURN(Channel cable, Channel::Create());
    node->nic_.emplace(std::move(cable), node->fabric_);
  }
  if (!options.shared_fabric.empty()) WICK_RETURN_IF_ERROR(node->JoinSharedFabric(options));
  return node;
}

RealTimeNode::RealTimeNode(const RealTimeOptions& options) : fabric_(options.fabric) {}

RealTimeNode::~RealTimeNode() = default;

absl::Status RealTimeNode::PlugIn(const RealTimeOptions& options,
                                  std::span<RemoteBus* const> buses) {
  if (const std::optional<uint32_t> function = options.virtual_function) {
    if (*function >= wick::internal::kMaxVirtualFunctions) {
      return absl::InvalidArgumentError(
          absl::StrFormat("there is no virtual function %d", *function));
    }
    functions_.push_back(
        {buses[0],
         &fabric_.AddVirtualFunction(options.node, *function, options.adapter, *buses[0]),
         {}});
    return absl::OkStatus();
  }
  if (options.adapter.virtual_functions != 0) {
    return absl::UnimplementedError("a guest cannot enable virtual functions, only be handed one");
  }
  while (functions_.size() < buses.size()) {
    const auto own = buses.subspan(functions_.size(), options.adapter.profile.ports);
    WICK_ASSIGN_OR_RETURN(
        const std::vector<Adapter*> card,
        fabric_.AddCard(options.node, options.adapter, std::vector<Bus*>(own.begin(), own.end())));
    for (size_t i = 0; i < card.size(); ++i) functions_.push_back({own[i], card[i], {}});
  }
  return absl::OkStatus();
}

absl::Status RealTimeNode::JoinSharedFabric(const RealTimeOptions& options) {
  using message::Role;
  for (uint32_t i = 0; i < functions_.size(); ++i) {
    Function& function = functions_[i];
    const uint32_t port_id = options.virtual_function ? wick::internal::VirtualPortId(
                                                            options.node, *options.virtual_function)
                                                      : wick::internal::PortId(options.node, i);
    const Role role = nic_ && i == 0 ? Role::kGuestWithUplink : Role::kGuest;
    WICK_ASSIGN_OR_RETURN(function.member, Member::Join(options.shared_fabric,
                                                        {options.run, port_id, role}, PrintReport));
    Member& member = *function.member;
    if (!options.virtual_function)
      member.physical_station().is_of_two = options.adapter.profile.ports > 1;
    member.Attach(*function.adapter);
    member.StartDeviceFaults();
    member.on_lost = std::bind_front(&Adapter::LoseFabric, function.adapter);
    member.on_presence = std::bind_front(&Adapter::SetPresent, function.adapter);
    function.trunk = fabric_.ConnectOwnTrunk(member, *function.adapter);
  }
  if (!nic_) return absl::OkStatus();
  Member& uplink = *functions_[0].member;
  uplink.on_who_has = [this](const message::WhoHas& asked) {
    nic_->Send(wick::internal::ArpRequest(
        {Ipv4Of(wick::internal::PortGid(asked.port_id)), wick::internal::NodeMac(asked.port_id)},
        asked.address));
  };
  nic_->on_frame = [&uplink](Bytes frame) {
    if (const auto sender = wick::internal::SenderOf(frame)) {
      uplink.AddNeighbour(sender->address, sender->mac);
    }
  };
  return absl::OkStatus();
}

absl::Status RealTimeNode::Serve() {
  constexpr size_t kEach = std::tuple_size_v<RemoteBus::Sockets>;
  std::vector<pollfd> ready(functions_.size() * kEach + 1);
  while (
      std::ranges::all_of(functions_, [](const Function& each) { return each.bus->connected(); })) {
    for (size_t i = 0; i < functions_.size(); ++i) {
      std::ranges::copy(functions_[i].bus->Interests(), &ready[i * kEach]);
    }
    ready.back() = nic_ ? nic_->channel().Interest() : RemoteBus::kNoSocket;
    const timespec timeout = {0, SleepTime().count()};
    if (ppoll(ready.data(), ready.size(), &timeout, nullptr) < 0 && errno != EINTR) {
      return absl::ErrnoToStatus(errno, "cannot wait for the guest");
    }
    bool had_access = false;
    for (size_t i = 0; i < functions_.size(); ++i) {
      const pollfd* own = &ready[i * kEach];
      if (i == 0 || own[0].revents != 0) CatchUp();
      WICK_RETURN_IF_ERROR(functions_[i].bus->Exchange({own[0], own[1], own[2]}));
      had_access |= own[0].revents != 0;
    }
    if (ready.back().revents != 0) nic_->Exchange();
    // After a reply the guest runs again, and may have changed its tables already.
    if (!had_access || fabric_.has_work() || HasInput()) {
      CatchUp();
      ServeSharedFabric();
      Work();
    }
    AfterWork();
    for (const Function& each : functions_) {
      if (!each.member) continue;
      each.member->Finish();
      each.member->seat().Publish(each.adapter->counters());
    }
  }
  return absl::OkStatus();
}

// Works before the guest resumes, since a guest that polls may leave this thread no core.
void RealTimeNode::BarWrite(Adapter& adapter, uint64_t offset, Bytes bytes) {
  // Otherwise a stream of plain doorbells would put the work off for ever.
  if (hold_until_ != Time{} && offset != next_piece_) fabric_.Run(kRoundsPerSpell);
  adapter.BarWrite(offset, bytes);
  next_piece_ = offset + bytes.size();
  const bool hold = IsBlueFlame(offset) && adapter.awaits_blueflame_piece();
  hold_until_ = hold ? Now() + kBlueFlamePatience : Time{};
  Work();
}

bool RealTimeNode::HasInput() const {
  return std::ranges::any_of(
      functions_, [](const Function& each) { return each.member && each.member->HasInput(); });
}

Time RealTimeNode::SleepTime() {
  const Time wake = std::min(fabric_.NextDeadline(), fabric_.has_work() ? hold_until_ : kNever);
  if (HasInput()) return {};
  const bool is_busy = Now() < shared_fabric_busy_until_;
  return std::clamp(wake - Now(), Time{}, is_busy ? kSharedFabricSleep : kLongestSleep);
}

// The shared fabric's futex cannot be waited for beside descriptors, so it is polled.
void RealTimeNode::ServeSharedFabric() {
  for (const Function& each : functions_) {
    if (!each.member) return;
    each.member->Tick(each.member->directory().Now());
    const auto take = [&](const Packet& packet) {
      fabric_.Carry(each.trunk, packet);
      AfterWork();
    };
    if (each.member->Receive(take) || each.member->peers().has_backlog()) {
      shared_fabric_busy_until_ = Now() + 2 * kLongestSleep;
    }
  }
}

void RealTimeNode::AfterWork() {
  for (const Function& each : functions_) each.bus->AfterWork();
}

// Brings the adapters' clocks up to date, and drops the translations that a guest may have changed.
void RealTimeNode::CatchUp() {
  for (const Function& each : functions_) {
    if (each.bus->translations_change_unseen()) each.adapter->ForgetTranslations();
  }
  fabric_.AdvanceTo(Now());
}

void RealTimeNode::Work() {
  if (Now() >= hold_until_) fabric_.Run(kRoundsPerSpell);
}

}  // namespace wick::emu::internal
