// Records a device from the driver's side. It stands in as the data path's observer, and reads
// receives and completions from the rings at each doorbell, empty poll and command.
#pragma once

#include <mutex>

#include "wick/data_path_observer.h"
#include "wick/trace/recorder.h"

namespace wick::internal {

class Tracer final : public DataPathObserver, private Recorder {
 public:
  // `inner` may be null. `translate` gives the host's address for a bus address, and is called only
  // in AfterCommand.
  Tracer(std::shared_ptr<trace::Writer> writer, DataPathObserver* inner,
         std::function<uint64_t()> nanos, std::function<uint64_t(uint64_t)> translate);
  ~Tracer() override;

  void BeforeCommand();
  void AfterCommand(Bytes input, Bytes output);
  void AfterEvent(const fw::Eqe& event);
  // AddUmem and Forget are for what the kernel makes and destroys, with commands that are not seen.
  void AddUmem(uint32_t number, const void* start);
  void Forget(uint16_t creator, uint32_t number);

  void OnDoorbell(uint32_t uar, uint32_t offset, Bytes bytes) override;
  bool OnEmptyPoll() override;
  bool charges_for_frames() const override {
    return inner_ != nullptr && inner_->charges_for_frames();
  }
  void OnFramePolled() override { inner_->OnFramePolled(); }
  int PendingWorkFd() override { return inner_ != nullptr ? inner_->PendingWorkFd() : -1; }

 private:
  uint64_t Nanos() override { return nanos_(); }
  const uint8_t* MemoryAt(uint64_t address) override;
  bool ReadBuffer(uint32_t queue, const fw::DataSegment& buffer, MutableBytes bytes) override;

  std::mutex mutex_;
  DataPathObserver* const inner_;
  const std::function<uint64_t()> nanos_;
};

// Runs a command, which is recorded if the firmware answered it. `tracer` may be null.
template <class Execute>
absl::Status Traced(Tracer* tracer, Bytes input, MutableBytes output, Execute execute) {
  if (tracer == nullptr) return execute();
  tracer->BeforeCommand();
  output[0] = 0;
  absl::Status status = execute();
  if (status.ok() || output[0] != 0) tracer->AfterCommand(input, output);
  return status;
}

}  // namespace wick::internal
