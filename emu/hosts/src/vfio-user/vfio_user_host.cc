#include "vfio-user/vfio_user_host.h"

#include <sys/eventfd.h>

#include "absl/strings/str_format.h"
#include "wick/internal/adapter/config_space.h"
#include "wick/internal/os/waiting.h"
#include "wick/status_macros.h"

namespace wick::emu::internal {
namespace {

using vfio_user::PayloadOf;

// INTx, MSI and MSI-X. The adapter has vectors only of the last.
constexpr uint32_t kIrqKinds = VFIO_PCI_MSIX_IRQ_INDEX + 1;

// For a question whose `argsz` says how long an answer the client can take.
template <class T>
absl::StatusOr<T> QuestionOf(const vfio_user::Message& request) {
  WICK_ASSIGN_OR_RETURN(const T question, request.FixedPart<T>());
  if (question.argsz >= sizeof(T)) return question;
  return absl::InvalidArgumentError(
      absl::StrFormat("its argsz is %d, but the reply needs %d", question.argsz, sizeof(T)));
}

uint64_t RegionBytes(uint32_t region) {
  if (region == VFIO_PCI_BAR0_REGION_INDEX) return Adapter::kBarBytes;
  return region == VFIO_PCI_CONFIG_REGION_INDEX ? ConfigSpace::kBytes : 0;
}

absl::StatusOr<std::string> DescribeDevice(const vfio_user::Message& request) {
  using vfio_user::DeviceInfo;
  WICK_RETURN_IF_ERROR(QuestionOf<DeviceInfo>(request).status());
  return PayloadOf(DeviceInfo{sizeof(DeviceInfo), VFIO_DEVICE_FLAGS_PCI | VFIO_DEVICE_FLAGS_RESET,
                              VFIO_PCI_NUM_REGIONS, kIrqKinds});
}

// No region can be mapped, since the adapter must see each access.
absl::StatusOr<std::string> DescribeRegion(const vfio_user::Message& request) {
  using vfio_user::RegionInfo;
  WICK_ASSIGN_OR_RETURN(const RegionInfo question, QuestionOf<RegionInfo>(request));
  if (question.index >= VFIO_PCI_NUM_REGIONS) {
    return absl::InvalidArgumentError(absl::StrFormat("there is no region %d", question.index));
  }
  const uint64_t size = RegionBytes(question.index);
  const uint32_t flags = size != 0 ? VFIO_REGION_INFO_FLAG_READ | VFIO_REGION_INFO_FLAG_WRITE : 0;
  return PayloadOf(RegionInfo{sizeof(RegionInfo), flags, question.index, 0, size, 0});
}

absl::StatusOr<vfio_user::RegionAccess> AccessOf(const vfio_user::Message& request) {
  WICK_ASSIGN_OR_RETURN(const auto access, request.FixedPart<vfio_user::RegionAccess>());
  const uint64_t size = RegionBytes(access.region);
  if (access.count == 0 || access.count > vfio_user::kMaxTransferBytes || access.offset > size ||
      access.count > size - access.offset) {
    return absl::InvalidArgumentError(
        absl::StrFormat("region %d has %#x bytes, and cannot take an access of %d at %#x",
                        access.region, size, access.count, access.offset));
  }
  return access;
}

// Config space takes accesses within one dword. This calls `access(offset, size, bytes_done)`.
template <class Access>
void ForEachDword(const vfio_user::RegionAccess& range, Access access) {
  for (uint32_t done = 0; done < range.count;) {
    const auto offset = static_cast<uint32_t>(range.offset + done);
    const uint32_t size = std::min(4 - offset % 4, range.count - done);
    access(offset, size, done);
    done += size;
  }
}

}  // namespace

absl::StatusOr<std::unique_ptr<VfioUserHost>> VfioUserHost::Create(RealTimeOptions options) {
  options.adapter.profile.ports = 1;
  WICK_ASSIGN_OR_RETURN(auto hosts, CreateAll(std::move(options)));
  return std::move(hosts.front());
}

absl::StatusOr<std::vector<std::unique_ptr<VfioUserHost>>> VfioUserHost::CreateAll(
    RealTimeOptions options) {
  std::vector<std::unique_ptr<VfioUserHost>> hosts;
  std::vector<RemoteBus*> buses;
  while (hosts.size() < options.functions()) {
    VfioUserHost& host = *hosts.emplace_back(new VfioUserHost(options.node));
    WICK_ASSIGN_OR_RETURN(host.patience_, vfio_user::Patience());
    WICK_ASSIGN_OR_RETURN(host.stop_, wick::internal::MakeEventFd());
    buses.push_back(&host);
  }
  // Once the client has gone, each DMA fails. That is no news, and no fault of its driver's.
  if (options.fabric.report) {
    options.fabric.report = [self = hosts[0].get(),
                             sink = options.fabric.report](const Report& each) {
      if (!self->client_ || self->client_->link.open()) sink(each);
    };
  }
  WICK_ASSIGN_OR_RETURN(const std::shared_ptr<RealTimeNode> node,
                        RealTimeNode::Create(options, buses));
  for (size_t i = 0; i < hosts.size(); ++i) {
    hosts[i]->node_ = node;
    hosts[i]->adapter_ = &node->adapter(i);
    hosts[i]->vectors_.emplace(node->adapter(i));
  }
  return hosts;
}

void VfioUserHost::Connect(wick::internal::UniqueFd socket) {
  client_ = std::make_unique<Client>(std::move(socket), patience_, stop_.get());
}

absl::Status VfioUserHost::Disconnect() {
  absl::Status failure = client_->link.failure();
  adapter_->ForgetTranslations();
  client_.reset();
  vectors_->Disable();
  return failure;
}

absl::Status VfioUserHost::Serve(wick::internal::UniqueFd socket) {
  Connect(std::move(socket));
  absl::Status served = node_->Serve();
  served.Update(Disconnect());
  return served;
}

absl::Status VfioUserHost::RunUntilReadable(int fd) {
  awaited_fd_ = fd;
  return node_->Serve();
}

void VfioUserHost::Stop() {
  is_stopped_ = true;
  eventfd_write(stop_.get(), 1);
}

bool VfioUserHost::connected() const {
  return !is_stopped_ && (client_ ? client_->link.open() : awaited_fd_ >= 0);
}

RemoteBus::Sockets VfioUserHost::Interests() {
  return {client_ ? client_->link.Interest() : pollfd{awaited_fd_, POLLIN, 0},
          pollfd{stop_.get(), POLLIN, 0}, kNoSocket};
}

absl::Status VfioUserHost::Exchange(const Sockets& ready) {
  if (!client_) {
    if (ready[0].revents != 0) awaited_fd_ = -1;
    return absl::OkStatus();
  }
  // What timers have copied is older than the request, which may announce changes to it.
  AfterWork();
  std::optional<vfio_user::Message> request = client_->link.NextRequest(ready[0].revents != 0);
  if (!request) return absl::OkStatus();
  const Payload outcome = Dispatch(*request);
  // A client finds optional features by asking for them, so those refusals are not news.
  if (!outcome.ok() && !absl::IsUnimplemented(outcome.status())) {
    Tell(Report::Kind::kRefusedCommand,
         "vfio-user command " + vfio_user::NameOf(request->header.command),
         std::string(outcome.status().message()));
  }
  AfterWork();
  client_->link.Reply(request->header, outcome);
  return absl::OkStatus();
}

void VfioUserHost::AfterWork() {
  if (!client_ || client_->copies.empty()) return;
  TellIfFailed(client_->copies.WriteBack());
  adapter_->ForgetTranslations();
  client_->copies.Drop();
}

Bus::Page VfioUserHost::Translate(uint64_t page_address) {
  const std::optional<Page> page = client_ ? client_->memory.Translate(page_address) : std::nullopt;
  if (!page) return {};
  vfio_user::PageCopies& copies = client_->copies;
  if (page->bytes != nullptr && copies.empty()) return *page;
  // The adapter then remembers only this page, and so it asks again when it turns to another.
  adapter_->ForgetTranslations();
  TellIfFailed(copies.TurnTo(page_address));
  if (page->bytes != nullptr) return *page;
  const absl::StatusOr<uint8_t*> copy = copies.Fetch(page_address);
  TellIfFailed(copy.status());
  return {copy.value_or(nullptr), page->writable};
}

// An interrupt must not overtake the writes that it announces.
void VfioUserHost::Interrupt(uint64_t /*address*/, uint32_t data) {
  if (client_) TellIfFailed(client_->copies.WriteBack());
  vectors_->Signal(data);
}

VfioUserHost::Payload VfioUserHost::Dispatch(vfio_user::Message& request) {
  using enum vfio_user::Command;
  if (client_->link.has_negotiated() == (request.header.command == kVersion)) {
    return absl::FailedPreconditionError("VFIO_USER_VERSION must come first, and only once");
  }
  switch (request.header.command) {
    case kVersion: return Negotiate(request);
    case kDmaMap: return MapDma(request);
    case kDmaUnmap: return UnmapDma(request);
    case kGetDeviceInfo: return DescribeDevice(request);
    case kGetRegionInfo: return DescribeRegion(request);
    case kGetIrqInfo: return DescribeIrqs(request);
    case kSetIrqs: return SetIrqs(request);
    case kRegionRead: return ReadRegion(request);
    case kRegionWrite: return WriteRegion(request);
    case kDeviceReset: adapter_->Reset(); return std::string();
    case kDmaRead:
    case kDmaWrite: break;
  }
  return absl::UnimplementedError("the server does not have this command");
}

// The server claims no capability, so the protocol's defaults hold for what the client sends.
VfioUserHost::Payload VfioUserHost::Negotiate(const vfio_user::Message& request) {
  using vfio_user::kMajorVersion, vfio_user::Version;
  WICK_ASSIGN_OR_RETURN(const Version offered, request.FixedPart<Version>());
  if (offered.major != kMajorVersion) {
    return absl::InvalidArgumentError(absl::StrFormat(
        "the client speaks version %d of the protocol, not %d", offered.major, kMajorVersion));
  }
  WICK_ASSIGN_OR_RETURN(const auto capabilities,
                        vfio_user::Capabilities::Parse(request.DataAfter<Version>()));
  client_->link.SetNegotiated(capabilities);
  return PayloadOf(Version{kMajorVersion, vfio_user::kMinorVersion}) + R"({"capabilities":{}})" +
         '\0';
}

VfioUserHost::Payload VfioUserHost::MapDma(const vfio_user::Message& request) {
  using vfio_user::DmaMap;
  WICK_ASSIGN_OR_RETURN(const DmaMap map, request.FixedPart<DmaMap>());
  constexpr uint32_t kRights = DmaMap::kReadable | DmaMap::kWritable;
  if ((map.flags & kRights) == 0 || (map.flags & ~(kRights | DmaMap::kByMmap)) != 0) {
    return absl::InvalidArgumentError(absl::StrFormat(
        "flags %#x must allow reads or writes, and ask for no access but by mmap", map.flags));
  }
  const size_t files = request.descriptors.size();
  if (files > 1 || (files == 0 && (map.flags & DmaMap::kByMmap) != 0)) {
    return absl::InvalidArgumentError(absl::StrFormat("it brings %d descriptors, not one", files));
  }
  WICK_RETURN_IF_ERROR(client_->memory.Map(map, files == 1 ? request.descriptors[0].get() : -1));
  return std::string();
}

// QEMU unmaps and maps again as it rearranges a guest's memory. That is no fault of the driver's,
// so the firmware's pages may go too, and Adapter::OnUnmap is not told.
VfioUserHost::Payload VfioUserHost::UnmapDma(const vfio_user::Message& request) {
  WICK_ASSIGN_OR_RETURN(const auto unmap, request.FixedPart<vfio_user::DmaUnmap>());
  adapter_->ForgetTranslations();
  if (unmap.flags == VFIO_DMA_UNMAP_FLAG_ALL) {
    client_->memory.Clear();
  } else if (unmap.flags == 0) {
    WICK_RETURN_IF_ERROR(client_->memory.Unmap(unmap.address, unmap.size));
  } else {
    return absl::InvalidArgumentError(absl::StrFormat("flags %#x are unknown", unmap.flags));
  }
  return PayloadOf(unmap);
}

VfioUserHost::Payload VfioUserHost::DescribeIrqs(const vfio_user::Message& request) const {
  using vfio_user::IrqInfo;
  WICK_ASSIGN_OR_RETURN(const IrqInfo question, QuestionOf<IrqInfo>(request));
  if (question.index >= kIrqKinds) return absl::UnimplementedError("there is no such interrupt");
  const uint32_t count = question.index == VFIO_PCI_MSIX_IRQ_INDEX ? vectors_->count() : 0;
  return PayloadOf(IrqInfo{sizeof(IrqInfo), VFIO_IRQ_INFO_EVENTFD, question.index, count});
}

VfioUserHost::Payload VfioUserHost::SetIrqs(vfio_user::Message& request) {
  WICK_ASSIGN_OR_RETURN(const auto set, request.FixedPart<vfio_user::SetIrqs>());
  if (set.index != VFIO_PCI_MSIX_IRQ_INDEX) {
    return absl::InvalidArgumentError("the adapter's only interrupts are MSI-X");
  }
  WICK_RETURN_IF_ERROR(vectors_->Set(set, Bytes(request.payload).subspan(sizeof(set)),
                                     std::move(request.descriptors)));
  return std::string();
}

VfioUserHost::Payload VfioUserHost::ReadRegion(const vfio_user::Message& request) {
  WICK_ASSIGN_OR_RETURN(const auto access, AccessOf(request));
  std::string reply = PayloadOf(access) + std::string(access.count, '\0');
  const MutableBytes data(reinterpret_cast<uint8_t*>(&reply[sizeof(access)]), access.count);
  if (access.region == VFIO_PCI_BAR0_REGION_INDEX) {
    adapter_->BarRead(access.offset, data);
    return reply;
  }
  ForEachDword(access, [&](uint32_t offset, uint32_t size, uint32_t done) {
    const uint32_t value = adapter_->ConfigRead(offset, size);
    std::memcpy(&data[done], &value, size);
  });
  return reply;
}

VfioUserHost::Payload VfioUserHost::WriteRegion(const vfio_user::Message& request) {
  WICK_ASSIGN_OR_RETURN(const auto access, AccessOf(request));
  const Bytes data = Bytes(request.payload).subspan(sizeof(access));
  if (data.size() != access.count) {
    return absl::InvalidArgumentError(
        absl::StrFormat("it announces %d bytes, but brings %d", access.count, data.size()));
  }
  if (access.region == VFIO_PCI_CONFIG_REGION_INDEX) {
    ForEachDword(access, [&](uint32_t offset, uint32_t size, uint32_t done) {
      uint32_t value = 0;
      std::memcpy(&value, &data[done], size);
      adapter_->ConfigWrite(offset, size, value);
    });
    vectors_->WriteTable();
  } else if (!vfio_user::Vectors::OverlapsTable(access.offset, access.count)) {
    node_->BarWrite(*adapter_, access.offset, data);
  }
  return PayloadOf(access);
}

void VfioUserHost::TellIfFailed(const absl::Status& dma) const {
  if (!dma.ok()) Tell(Report::Kind::kViolation, "DMA", std::string(dma.message()));
}

void VfioUserHost::Tell(Report::Kind kind, std::string object, std::string rule) const {
  if (const ReportSink& sink = node_->fabric().report()) {
    sink({kind, node_number_, std::move(object), std::move(rule)});
  }
}

}  // namespace wick::emu::internal
