#include "wick/internal/uverbs/atomic_windows.h"

#include <rdma/mlx5-abi.h>

#include "byte_moves.h"
#include "wick/internal/os/memory_areas.h"

namespace wick::shim {
namespace {

// A process's windows, by their numbers. Zero is never used, since its offset is that of device
// memory itself.
using Windows = std::array<std::weak_ptr<AtomicWindow>, 256>;

// libmlx5 puts the upper byte of a page index above the byte of its command.
constexpr int kNumberShift = 16 + fw::kPageShift;
constexpr uint64_t kFirstOffset = uint64_t{MLX5_IB_MMAP_DEVICE_MEM} << 8 << fw::kPageShift;

}  // namespace

std::shared_ptr<AtomicWindow> AtomicWindow::Open(Dm& dm, fw::MemicOperation operation, int file) {
  Require(ByteMove::kIsSupported, EOPNOTSUPP, "Wick has atomics on device memory only on x86-64");
  Windows& windows = dm.hca.kernel.layers.Get<Windows>();
  auto* const vacant = std::find_if(windows.begin() + 1, windows.end(),
                                    [](const auto& each) { return each.expired(); });
  Require(vacant != windows.end(), ENOMEM, "the process has too many windows on device memory");
  struct stat status {};
  if (fstat(file, &status) != 0) Fail(errno);
  auto window =
      std::make_shared<AtomicWindow>(dm, operation, status.st_ino, vacant - windows.begin());
  *vacant = window;
  return window;
}

AtomicWindow::AtomicWindow(Dm& dm, fw::MemicOperation operation, uint64_t inode, uint8_t number)
    : dm_(dm), operation_(operation), inode_(inode), number_(number) {
  dm.hca.Call(Command(fw::kOpenMemicWindow));
  ++count;
}

AtomicWindow::~AtomicWindow() {
  --count;
  internal::Run(dm_.hca.channel, Command(fw::kCloseMemicWindow)).IgnoreError();
}

fw::ModifyMemic AtomicWindow::Command(uint16_t op_mod) const {
  return fw::ModifyMemic()
      .set_op_mod(op_mod)
      .set_memic_operation_type(operation_)
      .set_memic_start_addr(dm_.block->bar_offset);
}

bool AtomicWindow::OnFault(Kernel& kernel, const void* address, ucontext_t& thread) {
  const auto at = reinterpret_cast<uintptr_t>(address);
  const Windows* windows = kernel.layers.Find<Windows>();
  const auto area = windows != nullptr ? internal::MemoryAreas().From(at) : std::nullopt;
  if (!area || area->start > at) return false;
  const uint64_t place = area->offset + (at - area->start) - kFirstOffset;
  const uint64_t number = place >> kNumberShift, offset = place - (number << kNumberShift);
  const auto window = number < windows->size() ? (*windows)[number].lock() : nullptr;
  if (!window || window->inode_ != area->inode || offset >= window->dm_.block->size) return false;
  const bool increments = window->operation_ == fw::MemicOperation::kIncrement;
  const std::optional<ByteMove> move = ByteMove::At(thread);
  if (!move || move->is_store() != increments) {
    Say("a window on device memory takes only stores of one byte to increment, or loads of one to "
        "test and set");
    return false;
  }
  const std::atomic_ref byte(window->dm_.bytes[offset]);
  move->Finish(increments ? byte.fetch_add(move->stored()) : byte.exchange(1));
  return true;
}

}  // namespace wick::shim
