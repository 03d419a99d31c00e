#include "vfio-user/vectors.h"

#include <linux/pci_regs.h>
#include <poll.h>
#include <sys/eventfd.h>

#include <algorithm>
#include <filesystem>

#include "absl/strings/str_format.h"
#include "wick/internal/adapter/config_space.h"

namespace wick::emu::internal::vfio_user {
namespace {

using wick::internal::UniqueFd;

constexpr uint32_t kMsixControl = ConfigSpace::kMsixCapability + PCI_MSIX_FLAGS;

// A write to any other kind of file could block, or raise SIGPIPE.
bool IsEventfd(const UniqueFd& file) {
  std::error_code error;
  return std::filesystem::read_symlink(absl::StrFormat("/proc/self/fd/%d", file.get()), error) ==
         "anon_inode:[eventfd]";
}

}  // namespace

bool Vectors::OverlapsTable(uint64_t bar_offset, uint64_t size) {
  return bar_offset < ConfigSpace::kMsixEnd && bar_offset + size > ConfigSpace::kMsixTable;
}

Vectors::Vectors(Adapter& adapter)
    : adapter_(adapter),
      eventfds_((adapter.ConfigRead(kMsixControl, 2) & PCI_MSIX_FLAGS_QSIZE) + 1) {}

absl::Status Vectors::Set(const SetIrqs& request, Bytes data, std::vector<UniqueFd> descriptors) {
  if (request.start > count() || request.count > count() - request.start) {
    return absl::InvalidArgumentError(
        absl::StrFormat("it names %d vectors from %d on, but the adapter has %d", request.count,
                        request.start, count()));
  }
  switch (request.flags) {
    case VFIO_IRQ_SET_ACTION_TRIGGER | VFIO_IRQ_SET_DATA_EVENTFD:
      return Assign(request, std::move(descriptors));
    case VFIO_IRQ_SET_ACTION_TRIGGER | VFIO_IRQ_SET_DATA_NONE:
      if (request.count == 0) Disable();
      for (uint32_t i = 0; i < request.count; ++i) Signal(request.start + i);
      return absl::OkStatus();
    case VFIO_IRQ_SET_ACTION_TRIGGER | VFIO_IRQ_SET_DATA_BOOL:
      if (data.size() != request.count) {
        return absl::InvalidArgumentError("it must bring one byte for each vector");
      }
      for (uint32_t i = 0; i < request.count; ++i) {
        if (data[i] != 0) Signal(request.start + i);
      }
      return absl::OkStatus();
    default:
      return absl::InvalidArgumentError(absl::StrFormat(
          "flags %#x are not a trigger with one kind of data; MSI-X is not maskable",
          request.flags));
  }
}

// With no descriptors, the vectors lose their eventfds.
absl::Status Vectors::Assign(const SetIrqs& request, std::vector<UniqueFd> descriptors) {
  if (!descriptors.empty() &&
      (descriptors.size() != request.count || !std::ranges::all_of(descriptors, IsEventfd))) {
    return absl::InvalidArgumentError("it must bring one eventfd for each vector, or none at all");
  }
  descriptors.resize(request.count);
  std::ranges::move(descriptors, eventfds_.begin() + request.start);
  WriteTable();
  SetEnabled(true);
  return absl::OkStatus();
}

void Vectors::Disable() {
  SetEnabled(false);
  for (UniqueFd& eventfd : eventfds_) eventfd = {};
  WriteTable();
}

void Vectors::SetEnabled(bool enabled) {
  const uint32_t others = adapter_.ConfigRead(kMsixControl, 2) & ~PCI_MSIX_FLAGS_ENABLE;
  adapter_.ConfigWrite(kMsixControl, 2, others | (enabled ? PCI_MSIX_FLAGS_ENABLE : 0));
}

void Vectors::WriteTable() {
  for (uint32_t vector = 0; vector < count(); ++vector) {
    const uint32_t control = eventfds_[vector].valid() ? 0 : PCI_MSIX_ENTRY_CTRL_MASKBIT;
    const uint32_t entry[] = {0, 0, vector, control};
    adapter_.BarWrite(ConfigSpace::kMsixTable + vector * sizeof(entry), fw::AsBytes(entry));
  }
}

void Vectors::Signal(uint32_t vector) const {
  if (vector >= count()) return;
  // An eventfd whose counter is full would block the write, and is signalled already.
  pollfd room = {eventfds_[vector].get(), POLLOUT, 0};
  if (poll(&room, 1, 0) == 1) eventfd_write(room.fd, 1);
}

}  // namespace wick::emu::internal::vfio_user
