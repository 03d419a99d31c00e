// One adapter as the stand-in kernel holds it: its hardware, its port, and who wants its events.
#pragma once

#include "absl/container/flat_hash_map.h"
#include "wick/internal/channel/pci_channel.h"
#include "wick/internal/core/hca_port.h"
#include "wick/internal/core/kernel.h"
#include "wick/internal/hw/queues.h"

namespace wick::shim {

using internal::DmaMemory;
using internal::FirmwareObject;

// An object as commands name it: by the Code of the command that made it, and its number.
struct ObjectId {
  explicit operator bool() const { return creator != 0; }
  bool operator==(const ObjectId&) const = default;

  uint32_t creator = 0;
  uint32_t number = 0;
};

// A CQ, QP or SRQ that wants its events.
class EventSink {
 public:
  virtual void OnEvent(const fw::Eqe& event) = 0;

 protected:
  ~EventSink() = default;
};

class Hca {
 public:
  using Sinks = absl::flat_hash_map<uint32_t, EventSink*>;

  Hca(Kernel& owner, uint32_t adapter_index);

  Backend& backend() const { return *backend_; }
  const DeviceInfo& info() const { return hardware.info; }
  const fw::GeneralCaps& caps() const { return hardware.caps; }
  // True only if regions can follow the program's remapping without being told.
  bool has_paging() const;
  // Zero where a program could not map it.
  uint32_t device_memory_bytes() const {
    return backend_->can_place_device_memory() ? info().device_memory_bytes : 0;
  }
  // Once it has failed, all but destruction is refused.
  bool has_failed() const { return has_failed_; }
  void MarkFailed() { has_failed_ = true; }

  template <class Command>
  typename Command::Reply Call(const Command& command, Bytes list = {}) const {
    return Check(internal::Call(channel, command, list));
  }
  // `object` then destroys what the command made.
  template <class Command>
  typename Command::Reply Create(const Command& command, std::unique_ptr<FirmwareObject>& object,
                                 Bytes list = {}) const {
    typename Command::Reply reply;
    object = Check(channel.Create(internal::WithList(command, list), fw::AsMutableBytes(reply)));
    return reply;
  }
  // Creates a queue, with the addresses of its ring's pages after the command.
  template <class Command>
  typename Command::Reply Create(const Command& command, std::unique_ptr<FirmwareObject>& object,
                                 const DmaMemory* ring) const {
    return Create(command, object, internal::ListBytes(PagesOf(ring)));
  }
  template <class Register>
  Register ReadRegister(fw::RegisterId id, Register index) const {
    return Check(internal::CallForItem<Register>(
        channel, fw::AccessRegister().set_register_id(id).set_op_mod(fw::kReadRegister),
        fw::AsBytes(index.set_local_port(fw::kOwnPort))));
  }
  // Lists an object under its firmware number, so that a DevX command that names it can hold it.
  void AddNumbered(ObjectId id, const std::shared_ptr<void>& object) {
    numbered_[KeyOf(id)] = object;
  }
  // Null if it has gone, or never was.
  template <class T>
  std::shared_ptr<T> FindNumbered(ObjectId id) const {
    const auto found = numbered_.find(KeyOf(id));
    return found != numbered_.end() ? std::static_pointer_cast<T>(found->second.lock()) : nullptr;
  }

  static std::vector<uint64_t> PagesOf(const DmaMemory* ring) {
    return internal::QueuePlace::Of(ring, 0).pages;
  }
  // Pins a program's ring or doorbell record.
  std::unique_ptr<DmaMemory> Pin(uint64_t address, size_t size, size_t alignment) const;
  std::unique_ptr<DmaMemory> PinRecord(uint64_t address, size_t words = 2) const {
    return Pin(address, words * sizeof(uint32_t), alignof(uint32_t));
  }

  Kernel& kernel;
  const uint32_t index;

 private:
  std::unique_ptr<Backend> backend_;

 public:
  internal::Hardware& hardware;
  internal::PciChannel& channel;
  const Port port;
  Sinks cqs, qps, srqs;
  std::vector<std::weak_ptr<EventFile>> async_files;
  mutable LayerStates layers;

 private:
  static uint64_t KeyOf(ObjectId id) { return uint64_t{id.creator} << 32 | id.number; }

  absl::flat_hash_map<uint64_t, std::weak_ptr<void>> numbered_;
  bool has_failed_ = false;
};

}  // namespace wick::shim
