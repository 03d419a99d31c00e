// One adapter as the stand-in kernel holds it: the driver's device, and the helper thread that
// serves its events.
#pragma once

#include "absl/container/flat_hash_map.h"
#include "kernel/kernel.h"
#include "kernel/port.h"
#include "pci/pci_channel.h"
#include "qp_state.h"

namespace wick::shim {

class ClockPages;
class Context;
class DoorbellWatcher;
class XrcDomains;
struct Subscription;
using internal::DmaMemory;
using internal::FirmwareObject;

// An object as commands name it: by the opcode that made it, and its number.
struct ObjectId {
  explicit operator bool() const { return creator != 0; }
  bool operator==(const ObjectId&) const = default;

  uint16_t creator = 0;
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
  ~Hca();
  void StartHelper();
  // Applies what programs have set on the network device, and tells those who listen for it.
  void FollowInterface();

  Backend& backend() const { return *backend_; }
  const DeviceInfo& info() const { return state.info; }
  const fw::GeneralCaps& caps() const { return state.caps; }
  // Only if regions can follow the program's remapping unasked.
  bool has_paging() const;
  // Zero where a program could not map it.
  uint32_t device_memory_bytes() const {
    return backend_->can_place_device_memory() ? info().device_memory_bytes : 0;
  }
  // Once it has failed, all but destruction is refused.
  bool has_failed() const { return has_failed_; }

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
  // The ring's pages are the list.
  template <class Command>
  typename Command::Reply Create(const Command& command, std::unique_ptr<FirmwareObject>& object,
                                 const DmaMemory* ring) const {
    return Create(command, object, internal::ListBytes(PagesOf(ring)));
  }
  template <class Register>
  Register ReadRegister(fw::RegisterId id, Register index) const {
    return Check(internal::CallForItem<Register>(
        channel, fw::AccessRegister().set_register_id(id).set_op_mod(fw::kReadRegister),
        fw::AsBytes(index.set_local_port(1))));
  }
  // Lets a DevX command that names the object keep it.
  void Number(ObjectId id, const std::shared_ptr<void>& object) { numbered_[KeyOf(id)] = object; }
  // Null if it has gone, or never was.
  template <class T>
  std::shared_ptr<T> FindNumbered(ObjectId id) const {
    const auto found = numbered_.find(KeyOf(id));
    return found != numbered_.end() ? std::static_pointer_cast<T>(found->second.lock()) : nullptr;
  }

  static std::vector<uint64_t> PagesOf(const DmaMemory* ring);
  // Of a program's ring or doorbell record.
  std::unique_ptr<DmaMemory> Pin(uint64_t address, size_t size, size_t alignment) const;

  Kernel& kernel;
  const uint32_t index;

 private:
  std::unique_ptr<Backend> backend_;

 public:
  internal::DeviceState& state;
  internal::PciChannel& channel;
  const Port port;
  const std::unique_ptr<DoorbellWatcher> doorbells;
  const std::unique_ptr<ClockPages> clock;
  const std::unique_ptr<XrcDomains> xrc;
  Sinks cqs, qps, srqs;
  std::vector<const Context*> contexts;
  std::vector<std::weak_ptr<EventFile>> async_files;
  std::vector<Subscription> port_subscriptions;
  uint8_t last_window_key = 0;

 private:
  static uint64_t KeyOf(ObjectId id) { return uint64_t{id.creator} << 32 | id.number; }
  [[noreturn]] void Help();
  absl::Duration Serve(bool may_have_events);
  void Dispatch(const fw::Eqe& event);
  void Broadcast(uint64_t element, uint32_t type);

  absl::flat_hash_map<uint64_t, std::weak_ptr<void>> numbered_;
  std::atomic<std::thread::id> helper_;
  std::optional<Backend::PortWishes> announced_ = backend_->port_wishes();
  std::deque<fw::Eqe> events_;
  absl::Time next_checkup_, next_sweep_;
  bool has_failed_ = false;
};

// A ring's offset in its first page, as contexts give it.
inline uint8_t PageOffset(const DmaMemory& ring) { return ring.iova % fw::kPageSize / 64; }

}  // namespace wick::shim
