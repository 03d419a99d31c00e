#include "vfio-user/vfio_user_host.h"

#include "absl/strings/str_format.h"
#include "wick/internal/adapter/config_space.h"
#include "wick/status_macros.h"

namespace wick::emu::internal {
namespace {

using vfio_user::Request;

// INTx, MSI and MSI-X. The adapter has vectors only of the last.
constexpr uint32_t kIrqKinds = VFIO_PCI_MSIX_IRQ_INDEX + 1;

template <class T>
absl::StatusOr<T> FixedPartOf(const Request& request) {
  if (request.payload.size() >= sizeof(T)) return fw::Load<T>(request.payload.data());
  return absl::InvalidArgumentError(absl::StrFormat(
      "it has %d bytes after its header, but needs %d", request.payload.size(), sizeof(T)));
}

// For a question whose `argsz` says how long an answer the client can take.
template <class T>
absl::StatusOr<T> QuestionOf(const Request& request) {
  WICK_ASSIGN_OR_RETURN(const T question, FixedPartOf<T>(request));
  if (question.argsz >= sizeof(T)) return question;
  return absl::InvalidArgumentError(
      absl::StrFormat("its argsz is %d, but the reply needs %d", question.argsz, sizeof(T)));
}

template <class T>
std::string PayloadOf(const T& value) {
  return {reinterpret_cast<const char*>(&value), sizeof(value)};
}

uint64_t RegionBytes(uint32_t region) {
  if (region == VFIO_PCI_BAR0_REGION_INDEX) return Adapter::kBarBytes;
  return region == VFIO_PCI_CONFIG_REGION_INDEX ? ConfigSpace::kBytes : 0;
}

absl::StatusOr<std::string> DescribeDevice(const Request& request) {
  using vfio_user::DeviceInfo;
  WICK_RETURN_IF_ERROR(QuestionOf<DeviceInfo>(request).status());
  return PayloadOf(DeviceInfo{sizeof(DeviceInfo), VFIO_DEVICE_FLAGS_PCI | VFIO_DEVICE_FLAGS_RESET,
                              VFIO_PCI_NUM_REGIONS, kIrqKinds});
}

// No region can be mapped, since the adapter must see each access.
absl::StatusOr<std::string> DescribeRegion(const Request& request) {
  using vfio_user::RegionInfo;
  WICK_ASSIGN_OR_RETURN(const RegionInfo question, QuestionOf<RegionInfo>(request));
  if (question.index >= VFIO_PCI_NUM_REGIONS) {
    return absl::InvalidArgumentError(absl::StrFormat("there is no region %d", question.index));
  }
  const uint64_t size = RegionBytes(question.index);
  const uint32_t flags = size != 0 ? VFIO_REGION_INFO_FLAG_READ | VFIO_REGION_INFO_FLAG_WRITE : 0;
  return PayloadOf(RegionInfo{sizeof(RegionInfo), flags, question.index, 0, size, 0});
}

absl::StatusOr<vfio_user::RegionAccess> AccessOf(const Request& request) {
  WICK_ASSIGN_OR_RETURN(const auto access, FixedPartOf<vfio_user::RegionAccess>(request));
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

absl::StatusOr<std::unique_ptr<VfioUserHost>> VfioUserHost::Create(const RealTimeOptions& options) {
  std::unique_ptr<VfioUserHost> host(new VfioUserHost(options.node));
  WICK_ASSIGN_OR_RETURN(host->node_, RealTimeNode::Create(options, *host));
  host->vectors_.emplace(host->node_->adapter());
  return host;
}

absl::Status VfioUserHost::Serve(wick::internal::UniqueFd socket) {
  connection_.emplace(std::move(socket));
  has_negotiated_ = false;
  absl::Status served = node_->Serve();
  node_->adapter().ForgetTranslations();
  memory_.Clear();
  vectors_->Disable();
  connection_.reset();
  return served;
}

absl::Status VfioUserHost::Exchange(const Sockets& ready) {
  if (ready[0].revents == 0) return absl::OkStatus();
  WICK_ASSIGN_OR_RETURN(std::optional<Request> request, connection_->Next());
  if (!request) return absl::OkStatus();
  const Payload outcome = Dispatch(*request);
  // A client finds optional features by asking for them, so those refusals are not news.
  if (!outcome.ok() && !absl::IsUnimplemented(outcome.status())) {
    Tell(Report::Kind::kRefusedCommand,
         absl::StrFormat("vfio-user command %d", static_cast<int>(request->header.command)),
         std::string(outcome.status().message()));
  }
  connection_->Reply(request->header, outcome);
  return absl::OkStatus();
}

Bus::Page VfioUserHost::Translate(uint64_t page_address) {
  const Page page = memory_.Translate(page_address);
  if (page.bytes == nullptr && memory_.IsMappedWithoutFile(page_address)) {
    Tell(Report::Kind::kViolation, "DMA",
         absl::StrFormat("the vfio-user client mapped %#x with no descriptor, so it is out of "
                         "reach; give QEMU memory-backend-memfd with share=on",
                         page_address));
  }
  return page;
}

VfioUserHost::Payload VfioUserHost::Dispatch(Request& request) {
  using enum vfio_user::Command;
  if (has_negotiated_ == (request.header.command == kVersion)) {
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
    case kDeviceReset: node_->adapter().Reset(); return std::string();
  }
  return absl::UnimplementedError("the server does not have this command");
}

// The server claims no capability, so the protocol's defaults hold whatever the client offers.
VfioUserHost::Payload VfioUserHost::Negotiate(const Request& request) {
  using vfio_user::kMajorVersion, vfio_user::Version;
  WICK_ASSIGN_OR_RETURN(const Version offered, FixedPartOf<Version>(request));
  if (offered.major != kMajorVersion) {
    return absl::InvalidArgumentError(absl::StrFormat(
        "the client speaks version %d of the protocol, not %d", offered.major, kMajorVersion));
  }
  has_negotiated_ = true;
  return PayloadOf(Version{kMajorVersion, vfio_user::kMinorVersion}) + R"({"capabilities":{}})" +
         '\0';
}

VfioUserHost::Payload VfioUserHost::MapDma(const Request& request) {
  using vfio_user::DmaMap;
  WICK_ASSIGN_OR_RETURN(const DmaMap map, FixedPartOf<DmaMap>(request));
  constexpr uint32_t kRights = DmaMap::kReadable | DmaMap::kWritable;
  if ((map.flags & kRights) == 0 || (map.flags & ~(kRights | DmaMap::kByMmap)) != 0) {
    return absl::InvalidArgumentError(absl::StrFormat(
        "flags %#x must allow reads or writes, and ask for no access but by mmap", map.flags));
  }
  const size_t files = request.descriptors.size();
  if (files > 1 || (files == 0 && (map.flags & DmaMap::kByMmap) != 0)) {
    return absl::InvalidArgumentError(absl::StrFormat("it brings %d descriptors, not one", files));
  }
  WICK_RETURN_IF_ERROR(memory_.Map(map, files == 1 ? request.descriptors[0].get() : -1));
  return std::string();
}

// QEMU unmaps and maps again as it rearranges a guest's memory. That is no fault of the driver's,
// so the firmware's pages may go too, and Adapter::OnUnmap is not told.
VfioUserHost::Payload VfioUserHost::UnmapDma(const Request& request) {
  WICK_ASSIGN_OR_RETURN(const auto unmap, FixedPartOf<vfio_user::DmaUnmap>(request));
  node_->adapter().ForgetTranslations();
  if (unmap.flags == VFIO_DMA_UNMAP_FLAG_ALL) {
    memory_.Clear();
  } else if (unmap.flags == 0) {
    WICK_RETURN_IF_ERROR(memory_.Unmap(unmap.address, unmap.size));
  } else {
    return absl::InvalidArgumentError(absl::StrFormat("flags %#x are unknown", unmap.flags));
  }
  return PayloadOf(unmap);
}

VfioUserHost::Payload VfioUserHost::DescribeIrqs(const Request& request) const {
  using vfio_user::IrqInfo;
  WICK_ASSIGN_OR_RETURN(const IrqInfo question, QuestionOf<IrqInfo>(request));
  if (question.index >= kIrqKinds) return absl::UnimplementedError("there is no such interrupt");
  const uint32_t count = question.index == VFIO_PCI_MSIX_IRQ_INDEX ? vectors_->count() : 0;
  return PayloadOf(IrqInfo{sizeof(IrqInfo), VFIO_IRQ_INFO_EVENTFD, question.index, count});
}

VfioUserHost::Payload VfioUserHost::SetIrqs(Request& request) {
  WICK_ASSIGN_OR_RETURN(const auto set, FixedPartOf<vfio_user::SetIrqs>(request));
  if (set.index != VFIO_PCI_MSIX_IRQ_INDEX) {
    return absl::InvalidArgumentError("the adapter's only interrupts are MSI-X");
  }
  WICK_RETURN_IF_ERROR(vectors_->Set(set, Bytes(request.payload).subspan(sizeof(set)),
                                     std::move(request.descriptors)));
  return std::string();
}

VfioUserHost::Payload VfioUserHost::ReadRegion(const Request& request) {
  WICK_ASSIGN_OR_RETURN(const auto access, AccessOf(request));
  std::string reply = PayloadOf(access) + std::string(access.count, '\0');
  const MutableBytes data(reinterpret_cast<uint8_t*>(&reply[sizeof(access)]), access.count);
  if (access.region == VFIO_PCI_BAR0_REGION_INDEX) {
    node_->adapter().BarRead(access.offset, data);
    return reply;
  }
  ForEachDword(access, [&](uint32_t offset, uint32_t size, uint32_t done) {
    const uint32_t value = node_->adapter().ConfigRead(offset, size);
    std::memcpy(&data[done], &value, size);
  });
  return reply;
}

VfioUserHost::Payload VfioUserHost::WriteRegion(const Request& request) {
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
      node_->adapter().ConfigWrite(offset, size, value);
    });
    vectors_->WriteTable();
  } else if (!vfio_user::Vectors::OverlapsTable(access.offset, access.count)) {
    node_->BarWrite(access.offset, data);
  }
  return PayloadOf(access);
}

void VfioUserHost::Tell(Report::Kind kind, std::string object, std::string rule) const {
  if (const ReportSink& sink = node_->fabric().report()) {
    sink({kind, node_number_, std::move(object), std::move(rule)});
  }
}

}  // namespace wick::emu::internal
