#include "wick/emu/qemu_host.h"

#include "absl/strings/str_format.h"
#include "hosts/qemu/outside_nic.h"
#include "hosts/qemu/proxy.h"
#include "hosts/qemu/vtd.h"
#include "hosts/shared/member.h"
#include "wick/arp.h"
#include "wick/fw/bar.h"
#include "wick/status_macros.h"

namespace wick::emu {
namespace {

using namespace std::chrono_literals;
using internal::Channel;

constexpr uint32_t kSlot = 5;
static_assert(QemuHost::kPciAddress[9] == '0' + kSlot);

constexpr Time kLongestSleep = 4ms, kSharedFabricSleep = 200us;
// The guest's CPU stands still while one of its accesses waits, so work is done in short spells.
constexpr uint32_t kRoundsPerSpell = 4;
// A copy comes eight bytes to a round trip, and its first piece looks like a plain doorbell.
constexpr Time kBlueFlamePatience = 200us;

// Anything else would have QEMU store to an address of the guest's choosing.
bool IsPlainMsi(uint64_t address) { return (address & ~uint64_t{0xff00c}) == 0xfee00000; }

// A BAR is aligned to its size. The adapter's own copy of its address is lost in a reset.
uint64_t BarOffset(uint64_t address) { return address % Adapter::kBarBytes; }

bool IsBlueFlame(uint64_t bar_offset) {
  return bar_offset / fw::kPageSize >= Adapter::kFirstUar &&
         bar_offset < Adapter::kDeviceMemoryStart &&
         bar_offset % fw::kPageSize >= fw::uar::kBlueFlame;
}

}  // namespace

class QemuHost::Device final : public Bus, public internal::ProxiedDevice {
 public:
  Device(const QemuHostOptions& options, Channel proxy, Channel qtest, std::optional<Channel> nic)
      : proxy_(std::move(proxy)),
        qtest_(std::move(qtest)),
        fabric_(options.fabric),
        adapter_(fabric_.AddAdapter(options.node, options.adapter, *this)) {
    if (options.iommu) iommu_.emplace(memory_, qtest_, kSlot);
    if (nic) nic_.emplace(*std::move(nic), fabric_);
  }

  absl::Status Join(const QemuHostOptions& options) {
    using internal::message::Role;
    WICK_ASSIGN_OR_RETURN(
        member_, internal::Member::Join(
                     options.shared_fabric,
                     {options.run, options.node, nic_ ? Role::kGuestWithUplink : Role::kGuest},
                     PrintReport));
    member_->Attach(adapter_);
    member_->StartDeviceFaults();
    member_->on_lost = [this] { adapter_.LoseFabric(); };
    fabric_.ConnectTrunk(*member_);
    if (!nic_) return absl::OkStatus();
    member_->on_who_has = [this](const internal::message::WhoHas& asked) {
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

  Fabric& fabric() { return fabric_; }
  Adapter& adapter() { return adapter_; }

  std::vector<Channel*> channels() {
    std::vector<Channel*> all = {&proxy_, &qtest_.channel()};
    if (nic_) all.push_back(&nic_->channel());
    return all;
  }

  std::vector<std::string> QemuArguments() {
    std::vector<std::string> arguments = {
        "-chardev",   absl::StrFormat("socket,id=qtest,fd=%d", qtest_.channel().qemu_fd()),
        "-qtest",     "chardev:qtest",
        "-qtest-log", "none"};
    const auto add = [&](const char* option, const std::string& value) {
      arguments.insert(arguments.end(), {option, value});
    };
    if (iommu_) add("-device", "intel-iommu,intremap=on,aw-bits=48");
    add("-device",
        absl::StrFormat("x-pci-proxy-dev,id=adapter,addr=%x,fd=%d", kSlot, proxy_.qemu_fd()));
    if (nic_) {
      add("-netdev", absl::StrFormat("socket,id=outside,fd=%d", nic_->channel().qemu_fd()));
      add("-device", "virtio-net-pci,netdev=outside,rx_queue_size=1024,romfile=");
    }
    return arguments;
  }

  absl::Status Serve() {
    for (Channel* channel : channels()) channel->CloseQemuEnd();
    while (proxy_.open()) {
      pollfd ready[] = {proxy_.Interest(), qtest_.channel().Interest(),
                        nic_ ? nic_->channel().Interest() : pollfd{-1, 0, 0}};
      const timespec timeout = {0, SleepTime().count()};
      if (ppoll(ready, std::size(ready), &timeout, nullptr) < 0 && errno != EINTR) {
        return absl::ErrnoToStatus(errno, "cannot wait for QEMU");
      }
      CatchUp();
      if (ready[0].revents != 0) WICK_RETURN_IF_ERROR(ServeProxyMessage(proxy_, *this));
      if (ready[1].revents != 0) qtest_.Exchange();
      if (ready[2].revents != 0) nic_->Exchange();
      // After a reply the guest runs again, and may have changed its tables already.
      if (ready[0].revents == 0 || fabric_.has_work() || (member_ && member_->HasInput())) {
        CatchUp();
        if (member_) ServeSharedFabric();
        Work();
      }
      if (member_) {
        member_->Finish();
        member_->seat().Publish(adapter_.counters());
      }
    }
    return absl::OkStatus();
  }

 private:
  Time Now() const { return std::chrono::steady_clock::now() - started_; }

  Time SleepTime() {
    const Time wake = std::min(fabric_.NextDeadline(), fabric_.has_work() ? hold_until_ : kNever);
    if (member_ && member_->HasInput()) return {};
    const bool is_busy = member_ && Now() < shared_fabric_busy_until_;
    return std::clamp(wake - Now(), Time{}, is_busy ? kSharedFabricSleep : kLongestSleep);
  }

  // Its futex cannot be waited for beside descriptors, so it is polled.
  void ServeSharedFabric() {
    member_->Tick(member_->directory().Now());
    const auto take = [this](const Packet& packet) { fabric_.Carry(Fabric::kFromTrunk, packet); };
    if (member_->Receive(take) || member_->peers().has_backlog()) {
      shared_fabric_busy_until_ = Now() + 2 * kLongestSleep;
    }
  }

  // The guest's invalidations go to QEMU alone, so no translation outlives a step.
  void CatchUp() {
    if (iommu_) adapter_.ForgetTranslations();
    fabric_.AdvanceTo(Now());
  }

  void Work() {
    if (Now() >= hold_until_) fabric_.Run(kRoundsPerSpell);
  }

  Page Translate(uint64_t page_address) override {
    if (!iommu_) return {memory_.Find(page_address, fw::kPageSize), true};
    const auto mapping = iommu_->Translate(page_address);
    if (!mapping) return {};
    return {memory_.Find(mapping->page_address, fw::kPageSize), mapping->writable};
  }

  void Interrupt(uint64_t address, uint32_t data) override {
    std::optional<internal::Msi> message = {{address, data}};
    if (iommu_) message = iommu_->Remap(*message);
    if (message && IsPlainMsi(message->address)) qtest_.Write32(message->address, message->data);
  }

  absl::Status SetMemoryMap(std::span<const internal::RamRegion> regions) override {
    adapter_.ForgetTranslations();
    return memory_.SetMap(regions);
  }

  uint32_t ConfigRead(uint32_t offset, uint32_t size) override {
    return adapter_.ConfigRead(offset, size);
  }

  void ConfigWrite(uint32_t offset, uint32_t size, uint32_t value) override {
    // A guest sets its IOMMU up before it lets a device master the bus, which it does here.
    if (iommu_) iommu_->ForgetRegisters();
    adapter_.ConfigWrite(offset, size, value);
  }

  void MemoryRead(uint64_t address, MutableBytes bytes) override {
    adapter_.BarRead(BarOffset(address), bytes);
  }

  // Works before the guest resumes, since a guest that polls may leave this thread no core.
  void MemoryWrite(uint64_t address, Bytes bytes) override {
    const uint64_t offset = BarOffset(address);
    // Otherwise a stream of plain doorbells would put the work off for ever.
    if (hold_until_ != Time{} && offset != next_piece_) fabric_.Run(kRoundsPerSpell);
    adapter_.BarWrite(offset, bytes);
    next_piece_ = offset + bytes.size();
    const bool hold = IsBlueFlame(offset) && adapter_.awaits_blueflame_piece();
    hold_until_ = hold ? Now() + kBlueFlamePatience : Time{};
    Work();
  }

  void Reset() override { adapter_.Reset(); }

  const std::chrono::steady_clock::time_point started_ = std::chrono::steady_clock::now();
  Channel proxy_;
  internal::Qtest qtest_;
  internal::GuestMemory memory_;
  std::optional<internal::Vtd> iommu_;
  std::unique_ptr<internal::Member> member_;
  Time shared_fabric_busy_until_{};
  Fabric fabric_;
  Adapter& adapter_;
  std::optional<internal::OutsideNic> nic_;
  Time hold_until_{};
  uint64_t next_piece_ = 0;
};

absl::StatusOr<std::unique_ptr<QemuHost>> QemuHost::Create(const QemuHostOptions& options) {
  if (options.node == 0 || options.node > Fabric::kMaxNodes) {
    return absl::InvalidArgumentError(absl::StrFormat("there is no node %d; nodes go from 1 to %d",
                                                      options.node, Fabric::kMaxNodes));
  }
  if (options.outside_nic && options.fabric.link != LinkType::kRoce) {
    return absl::InvalidArgumentError("an outside NIC cannot join an InfiniBand fabric");
  }
  WICK_ASSIGN_OR_RETURN(Channel proxy, Channel::Create());
  WICK_ASSIGN_OR_RETURN(Channel qtest, Channel::Create());
  std::optional<Channel> nic;
  if (options.outside_nic) {
    WICK_ASSIGN_OR_RETURN(nic, Channel::Create());
  }
  auto device =
      std::make_unique<Device>(options, std::move(proxy), std::move(qtest), std::move(nic));
  if (!options.shared_fabric.empty()) WICK_RETURN_IF_ERROR(device->Join(options));
  return std::unique_ptr<QemuHost>(new QemuHost(std::move(device)));
}

QemuHost::QemuHost(std::unique_ptr<Device> device) : device_(std::move(device)) {}

QemuHost::~QemuHost() = default;

std::vector<std::string> QemuHost::QemuArguments() const { return device_->QemuArguments(); }

std::vector<int> QemuHost::QemuDescriptors() const {
  std::vector<int> descriptors;
  for (const Channel* channel : device_->channels()) descriptors.push_back(channel->qemu_fd());
  return descriptors;
}

absl::Status QemuHost::Serve() { return device_->Serve(); }

Fabric& QemuHost::fabric() { return device_->fabric(); }
Adapter& QemuHost::adapter() { return device_->adapter(); }

}  // namespace wick::emu
