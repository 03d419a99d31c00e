// The objects that a program holds by handle. Each shares those that it was made from, which are
// therefore busy.
#pragma once

#include <infiniband/verbs.h>

#include "wick/fw/tags.h"
#include "wick/internal/uverbs/doorbells.h"
#include "wick/internal/uverbs/hook_table.h"

namespace wick::shim {

class AtomicWindow;
class Context;
class XrcDomain;
struct Qp;
struct RawPacketParts;
struct TransportDomain;

struct Object {
  explicit Object(Hca& adapter) : hca(adapter) {}
  Object(const Object&) = delete;
  virtual ~Object() = default;

  // Whether the program must undo something before it may destroy this.
  virtual bool IsBusy() const { return false; }
  // Empty unless a DevX command can name it.
  virtual ObjectId id() const { return {}; }
  // Whether a DevX command about `subject` may be sent through this object's handle.
  virtual bool StandsFor(ObjectId subject) const { return subject == id(); }
  virtual SendBell* send_bell() { return nullptr; }

  Hca& hca;
};

// The events of one object on one file.
class Notifier {
 public:
  Notifier() = default;
  Notifier(Kernel& kernel, std::shared_ptr<EventFile> file, uint64_t element)
      : kernel_(&kernel), file_(std::move(file)), element_(element) {}

  void Send(uint32_t type = 0) {
    if (!file_) return;
    ++sent_;
    file_->kind() == EventFile::Kind::kAsync ? kernel_->SendAsyncEvent(file_, element_, type)
                                             : kernel_->SendEvent(file_, element_);
  }

  // Takes back the unread events, and gives how many the program has read. libibverbs waits until
  // the program has acknowledged that many.
  uint32_t Close() {
    if (sent_ != 0) {
      sent_ -= file_->Retract(element_);
      kernel_->NoteBacklog(file_);
    }
    file_.reset();
    return std::exchange(sent_, 0);
  }

 private:
  Kernel* kernel_ = nullptr;
  std::shared_ptr<EventFile> file_;
  uint64_t element_ = 0;
  uint32_t sent_ = 0;
};

struct Pd final : Object {
  using Object::Object;
  ObjectId id() const override { return {fw::AllocPd::kOpcode, domain->number}; }

  std::unique_ptr<internal::Domain> domain;
};

struct Dm final : Object {
  using Object::Object;
  PrivateFd page_lock;
  std::unique_ptr<internal::DeviceBlock> block;
  uint16_t first_page = 0;   // Among those that its context's file has for the purpose.
  uint8_t* bytes = nullptr;  // Those pages.
  std::map<fw::MemicOperation, std::shared_ptr<AtomicWindow>> windows;
};

struct Mr final : Object {
  struct Shape {
    std::shared_ptr<Pd> pd;
    uint64_t address = 0, length = 0, start = 0;
    uint32_t access = 0;
  };
  using Object::Object;
  Shape shape;
  std::shared_ptr<Dm> device_memory;
  std::unique_ptr<internal::Region> region;
};

struct Mw final : Object {
  using Object::Object;
  std::shared_ptr<Pd> pd;
  std::unique_ptr<FirmwareObject> key;
};

struct Ah final : Object {
  using Object::Object;
  std::shared_ptr<Pd> pd;
};

struct Xrcd final : Object {
  using Object::Object;
  std::shared_ptr<XrcDomain> domain;
};

struct Uar final : Object {
  Uar(Hca& adapter, uint16_t uid, uint32_t file_slot, uint8_t* shadow)
      : Object(adapter), slot(file_slot), page(adapter, uid, shadow) {}
  ObjectId id() const override { return {fw::AllocUar::kOpcode, page.index()}; }
  const uint32_t slot;
  RelayedPage page;
};

// What a queue has pinned, which outlasts the queue on the adapter.
struct QueueMemory {
  std::unique_ptr<DmaMemory> ring, record;
  internal::QueuePlace place() const { return internal::QueuePlace::Of(ring.get(), record->iova); }
  uint32_t* record_words() const { return reinterpret_cast<uint32_t*>(record->bytes); }
};

// Gives the number of what has been made, which `object` then owns.
inline uint32_t Keep(absl::StatusOr<internal::NewObject> made,
                     std::unique_ptr<FirmwareObject>& object) {
  internal::NewObject kept = Check(std::move(made));
  object = std::move(kept.object);
  return kept.number;
}

struct Cq final : Object, EventSink {
  using Object::Object;
  ~Cq() override;
  ObjectId id() const override { return {fw::CreateCq::kOpcode, number}; }
  void OnEvent(const fw::Eqe& event) override;

  std::shared_ptr<Uar> uar;
  QueueMemory memory;
  std::unique_ptr<FirmwareObject> object;
  uint32_t number = 0, entry_bytes = 0;
  std::optional<ArmBell> bell;
  Notifier completions, errors;
  DataPathObserver* observer = nullptr;
  // libmlx5's own function, which the hook calls.
  decltype(ibv_cq_ex::start_poll) start_poll = nullptr;
  std::optional<HookEntry<Cq>> hook;
};

struct Srq final : Object, EventSink {
  using Object::Object;
  ~Srq() override;
  ObjectId id() const override {
    return {xrcd           ? fw::CreateXrcSrq::kOpcode
            : matches_tags ? fw::CreateXrq::kOpcode
                           : fw::CreateRmp::kOpcode,
            number};
  }
  void OnEvent(const fw::Eqe& event) override;

  std::shared_ptr<Pd> pd;
  std::shared_ptr<Xrcd> xrcd;  // Null unless it is XRC's.
  std::shared_ptr<Cq> cq;      // Null unless it is XRC's, or matches tags.
  bool matches_tags = false;
  // The QP by which libmlx5 changes the tag list, which is the first that it makes on the SRQ.
  const Qp* list_qp = nullptr;
  QueueMemory memory;
  std::unique_ptr<FirmwareObject> object;
  uint32_t number = 0, max_wr = 0, max_sge = 0;
  uint16_t uid = 0;
  Notifier events;
  std::optional<HookEntry<Srq>> hook;
};

// A QP on the adapter. An XRC target may have several handles.
struct QueuePair final : EventSink {
  explicit QueuePair(Hca& adapter) : hca(adapter) {}
  QueuePair(const QueuePair&) = delete;
  ~QueuePair();
  // Call it once the adapter has made the QP.
  void Enlist(uint32_t given_number);
  void OnEvent(const fw::Eqe& event) override;

  Hca& hca;
  std::shared_ptr<Pd> pd;
  std::shared_ptr<Cq> send_cq, receive_cq;
  std::shared_ptr<Srq> srq;
  std::shared_ptr<Uar> uar;
  std::shared_ptr<XrcDomain> domain;
  std::shared_ptr<const internal::XrcStandIns> xrc_stand_ins;
  QueueMemory memory;
  std::unique_ptr<FirmwareObject> object;
  std::shared_ptr<RawPacketParts> raw;  // In place of the object, for a raw-packet QP.
  uint32_t number = 0;
  uint16_t uid = 0;
  ib_uverbs_qp_type type{};  // DC initiators and targets both have IB_UVERBS_QPT_DRIVER.
  std::optional<fw::DctContext> dc_target;
  ib_uverbs_qp_cap cap{};
  bool signals_all = false;
  std::optional<SendBell> bell;
  std::vector<Notifier*> listeners;
  std::set<std::pair<Gid, uint16_t>> groups;

  // As last set, since a transition names only what it changes.
  ibv_qp_state state = IBV_QPS_RESET;
  uint32_t access = 0;
  uint8_t responder_depth = 0;
};

struct Qp final : Object {
  Qp(std::shared_ptr<QueuePair> shared, std::shared_ptr<Xrcd> through, Notifier notifier);
  ~Qp() override;
  bool IsBusy() const override { return !pair->groups.empty(); }
  ObjectId id() const override {
    if (pair->raw) return {};
    return {pair->dc_target ? fw::CreateDct::kOpcode : fw::CreateQp::kOpcode, pair->number};
  }
  bool StandsFor(ObjectId subject) const override;
  SendBell* send_bell() override { return pair->bell ? &*pair->bell : nullptr; }

  const std::shared_ptr<Xrcd> xrcd;
  const std::shared_ptr<QueuePair> pair;
  Notifier events;
  // libmlx5's own functions, which the hooks call.
  decltype(ibv_qp_ex::wr_start) wr_start = nullptr;
  decltype(ibv_qp_ex::wr_complete) wr_complete = nullptr;
  std::optional<HookEntry<Qp>> hook;
};

// Sets the remote rights in the context of a QP or a DC target, from the access flags of verbs.
template <class Context>
void SetRemoteRights(uint32_t access, Context& context) {
  internal::Grant({.writes = (access & IBV_ACCESS_REMOTE_WRITE) != 0,
                   .reads = (access & IBV_ACCESS_REMOTE_READ) != 0,
                   .atomics = (access & IBV_ACCESS_REMOTE_ATOMIC) != 0},
                  context);
}

// The remote rights in the context of a QP or a DC target, as the access flags of verbs.
template <class Context>
uint32_t RemoteRights(const Context& context) {
  return (context.rwe() ? IBV_ACCESS_REMOTE_WRITE : 0) |
         (context.rre() ? IBV_ACCESS_REMOTE_READ : 0) |
         (context.rae() ? IBV_ACCESS_REMOTE_ATOMIC : 0);
}

}  // namespace wick::shim
