// Turns what one function does into the records of a trace. It finds WQEs in the rings by itself.
#pragma once

#include <set>

#include "wick/fw/cqe.h"
#include "wick/trace.h"
#include "wick/trace/queues.h"

namespace wick::internal {

class Recorder {
 public:
  Recorder(std::shared_ptr<trace::Writer> writer, uint16_t node, uint16_t process)
      : writer_(std::move(writer)), node_(node), process_(process) {}
  virtual ~Recorder() = default;

  void OnCommand(Bytes input, Bytes output);
  void OnEvent(const fw::Eqe& event);
  void OnDoorbell(uint32_t uar, uint32_t offset, Bytes bytes);
  // Records new sends, for a caller who knows only that a send doorbell was rung at this place.
  void LookForSends(uint32_t uar, uint32_t offset);
  void OnCompletion(uint32_t cqn, fw::Cqe cqe);
  // Records all that have been posted to the queue since the last look.
  void LookForReceives(uint32_t queue, bool is_shared);
  void LookForAllReceives();
  // Records what is new in every ring, for a caller who is told of neither receives nor
  // completions.
  void LookAtAllRings(bool only_polled = false);
  void Flush() { writer_->Flush().IgnoreError(); }

  WatchedQueues queues;

 protected:
  virtual uint64_t Nanos() = 0;
  // Good to the end of the address's page. Null if nothing is there.
  virtual const uint8_t* MemoryAt(uint64_t address) = 0;
  // Of a buffer that a WQE of this queue names.
  virtual bool ReadBuffer(uint32_t queue, const fw::DataSegment& buffer, MutableBytes bytes) = 0;

 private:
  MutableBytes Add(trace::Kind kind, size_t size, uint32_t queue = 0, uint32_t index = 0,
                   uint8_t flags = 0);
  uint32_t Unrecorded(const WatchedRing& ring, uint32_t counter_mask = 0xffff);
  void CopyEntry(const WatchedRing& ring, uint32_t index, MutableBytes to);
  void RecordSends(uint32_t queue, WatchedRing& ring);
  void RecordBuffers(uint32_t queue, uint8_t flags, MutableBytes wqe);
  void RecordReceives(uint32_t queue, WatchedRing& ring);
  void RecordCompletions(uint32_t cqn, WatchedRing& ring, uint32_t most);
  void RecordCauseOf(const fw::Cqe& cqe);

  const std::shared_ptr<trace::Writer> writer_;
  const uint16_t node_, process_;
  bool has_started_ = false;
  std::set<std::string_view> recorded_declarations_;
};

// Where the segments of a send WQE are. An offset of zero means that it has none of that kind.
struct SendShape {
  SendShape(Bytes wqe, uint8_t flags);

  uint32_t xrc = 0, address_vector = 0, ethernet = 0, remote = 0, atomic = 0, umr = 0;
  uint32_t data = 0;  // Data segments and inline data run from here to the end.
};

}  // namespace wick::internal
