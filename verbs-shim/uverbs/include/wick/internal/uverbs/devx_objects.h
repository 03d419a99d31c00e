// What a program makes with firmware commands of its own.
#pragma once

#include "wick/fw/ethernet.h"
#include "wick/internal/uverbs/objects.h"

namespace wick::shim {

struct Umem final : Object {
  using Object::Object;
  ObjectId id() const override { return {fw::CreateUmem::kOpcode, number}; }

  std::unique_ptr<DmaMemory> memory;
  std::unique_ptr<FirmwareObject> object;
  uint32_t number = 0;
};

// For a umem on a dma-buf. It refuses as Linux would.
std::unique_ptr<DmaMemory> PinDmaBuf(Hca& hca, const DmaBuf& range, bool needs_write);

// Where the events of one type go.
struct Subscription {
  void Deliver(Kernel& kernel, const fw::Eqe& event) const;

  fw::EventType type;
  std::weak_ptr<EventFile> channel;
  uint64_t cookie;
  std::shared_ptr<PrivateFd> counter;  // An eventfd, which then stands in for the channel.
};

class DevxObject final : public Object, public EventSink {
 public:
  // Sends the command, and fills in its reply whether it fails or not.
  DevxObject(Hca& adapter, Bytes input, MutableBytes output);
  ~DevxObject() override;

  ObjectId id() const override { return id_; }
  SendBell* send_bell() override { return send_bell_ ? &*send_bell_ : nullptr; }
  void OnEvent(const fw::Eqe& event) override;
  const FirmwareObject* on_adapter() const { return object_.get(); }
  // Holds what a command that succeeded has put in place, and lets go of what that replaced.
  void NoteReplacements(Bytes input);

  std::vector<Subscription> subscriptions;

 private:
  void Create(Bytes input, MutableBytes output);
  Hca::Sinks* sinks() const;
  void WatchQp(const fw::CreateQp& command);
  void WatchSq(const fw::WorkQueueContext& ring);
  void WatchCq(const fw::CqContext& context);

  std::vector<std::shared_ptr<void>> parents_, replaceable_parents_;
  std::unique_ptr<FirmwareObject> object_;
  std::optional<fw::DetachFromMcg> detach_;
  ObjectId id_;
  std::optional<SendBell> send_bell_;
  std::optional<ArmBell> arm_bell_;
};

// EREMOTEIO says that the reply holds the firmware's reason.
void CheckCommand(const absl::Status& status, Bytes output);

}  // namespace wick::shim
