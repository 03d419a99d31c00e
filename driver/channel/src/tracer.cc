#include "wick/internal/channel/tracer.h"

#include <sys/uio.h>
#include <unistd.h>

#include "wick/fw/bar.h"

namespace wick::internal {

Tracer::Tracer(std::shared_ptr<trace::Writer> writer, DataPathObserver* inner,
               std::function<uint64_t()> nanos, std::function<uint64_t(uint64_t)> translate)
    : Recorder(std::move(writer), /*node=*/1, /*process=*/0),
      inner_(inner),
      nanos_(std::move(nanos)) {
  queues.translate = std::move(translate);
}

Tracer::~Tracer() { Flush(); }

const uint8_t* Tracer::MemoryAt(uint64_t address) {
  // NOLINTNEXTLINE(performance-no-int-to-ptr)
  return address < fw::kPageSize ? nullptr : reinterpret_cast<const uint8_t*>(address);
}

// The kernel makes the copy, since a WQE may name any address at all.
bool Tracer::ReadBuffer(uint32_t /*queue*/, const fw::DataSegment& buffer, MutableBytes bytes) {
  const iovec to = {bytes.data(), bytes.size()};
  const iovec from = {const_cast<uint8_t*>(MemoryAt(buffer.addr())), bytes.size()};
  return process_vm_readv(getpid(), &to, 1, &from, 1, 0) == std::ssize(bytes);
}

void Tracer::BeforeCommand() {
  const std::lock_guard guard(mutex_);
  LookAtAllRings();
}

void Tracer::AfterCommand(Bytes input, Bytes output) {
  const std::lock_guard guard(mutex_);
  OnCommand(input, output);
}

void Tracer::AfterEvent(const fw::Eqe& event) {
  const std::lock_guard guard(mutex_);
  LookAtAllRings();
  OnEvent(event);
}

void Tracer::AddUmem(uint32_t number, const void* start) {
  constexpr uint32_t kWholeAddressSpace = 56;
  const std::lock_guard guard(mutex_);
  queues.umems[number] = {{0}, kWholeAddressSpace, reinterpret_cast<uintptr_t>(start)};
}

void Tracer::Forget(uint16_t creator, uint32_t number) {
  const std::lock_guard guard(mutex_);
  LookAtAllRings();
  queues.Forget(creator, number);
}

void Tracer::OnDoorbell(uint32_t uar, uint32_t offset, Bytes bytes) {
  {
    // The device may have completed this very work by now, which must not come first.
    const std::lock_guard guard(mutex_);
    LookAtAllRings(/*only_polled=*/true);
    // A send's doorbell bytes lie in the UAR, which cannot be read back, so its ring is searched.
    offset >= fw::uar::kBlueFlame ? LookForSends(uar, offset)
                                  : Recorder::OnDoorbell(uar, offset, bytes);
  }
  if (inner_ != nullptr) inner_->OnDoorbell(uar, offset, bytes);
}

bool Tracer::OnEmptyPoll() {
  const bool may_have_come = inner_ != nullptr && inner_->OnEmptyPoll();
  BeforeCommand();
  return may_have_come;
}

}  // namespace wick::internal
