#include "wick/internal/uverbs/devx_objects.h"

#include <sys/eventfd.h>

#include "devx_rules.h"
#include "wick/fw/decode.h"
#include "wick/internal/uverbs/verbs_adapter.h"

namespace wick::shim {
namespace {

RelayedPage& RelayedPageOf(const Hca& hca, uint32_t uar) {
  const auto found = hca.FindNumbered<Uar>({fw::AllocUar::kOpcode, uar});
  Require(found != nullptr, "UAR %#x is not one that the program has allocated", uar);
  return found->page;
}

// The firmware has found that the place lies within the umem.
uint8_t* PlaceInUmem(const Hca& hca, uint32_t umem, uint64_t offset) {
  const auto found = hca.FindNumbered<Umem>({fw::CreateUmem::kOpcode, umem});
  Require(found != nullptr, "umem %#x is not one that the program has registered", umem);
  return found->memory->bytes + offset;
}

uint32_t* RecordInUmem(const Hca& hca, uint32_t umem, uint64_t offset) {
  return reinterpret_cast<uint32_t*>(PlaceInUmem(hca, umem, offset));
}

// Holds the objects, which keeps them from being destroyed.
std::vector<std::shared_ptr<void>> Hold(const Hca& hca, const std::vector<ObjectId>& named) {
  std::vector<std::shared_ptr<void>> held;
  held.reserve(named.size());
  for (const ObjectId each : named) held.push_back(hca.FindNumbered<void>(each));
  return held;
}

}  // namespace

void CheckCommand(const absl::Status& status, Bytes output) {
  const bool is_refused =
      fw::Load<fw::ReplyHeader>(output.data()).status() != fw::CommandStatus::kOk;
  Require(!is_refused, EREMOTEIO, "%s", status.message());
  Check(status);
}

void Subscription::Deliver(Kernel& kernel, const fw::Eqe& event) const {
  const std::shared_ptr<EventFile> file = channel.lock();
  if (event.type() != type || !file) return;
  if (counter) {
    eventfd_write(counter->get(), 1);
  } else if (file->kind() == EventFile::Kind::kDevxEvents) {
    kernel.SendEvent(file, cookie, fw::AsBytes(event));
  } else {
    file->Retract(cookie);  // With no data to tell them apart, events merge.
    kernel.SendEvent(file, cookie);
  }
}

DevxObject::DevxObject(Hca& adapter, Bytes input, MutableBytes output)
    : Object(adapter),
      parents_(Hold(hca, devx::NamedBy(input))),
      replaceable_parents_(Hold(hca, devx::ReplaceableIn(input))) {
  Create(input, output);
  id_ = {fw::internal::CodeOf(input), internal::CreatedNumber(input, output)};
  if (id_.creator == fw::SetFlowTableEntry::kOpcode) {
    id_.number = devx::Peek<fw::SetFlowTableEntry>(input).flow_index();
  }
  if (id_.creator == fw::CreateQp::kOpcode) WatchQp(devx::Peek<fw::CreateQp>(input));
  if (id_.creator == fw::CreateSq::kOpcode) WatchSq(devx::Peek<fw::CreateSq>(input).ctx().wq());
  if (id_.creator == fw::CreateCq::kOpcode) WatchCq(devx::Peek<fw::CreateCq>(input).cqc());
  if (sinks() != nullptr) (*sinks())[id_.number] = this;
  if (sinks() == &hca.qps) VerbsOf(hca).doorbells.AddQueue();
}

DevxObject::~DevxObject() {
  if (sinks() != nullptr) sinks()->erase(id_.number);
  if (sinks() == &hca.qps) VerbsOf(hca).doorbells.RemoveQueue();
  if (detach_) internal::Run(hca.channel, *detach_).IgnoreError();
}

void DevxObject::NoteReplacements(Bytes input) {
  const std::vector<ObjectId> named = devx::ReplaceableIn(input);
  if (!named.empty()) replaceable_parents_ = Hold(hca, named);
}

void DevxObject::Create(Bytes input, MutableBytes output) {
  const uint16_t opcode = devx::OpcodeOf(input);
  if (fw::internal::HasDestruction(input)) {
    auto made = hca.channel.Create(input, output);
    CheckCommand(made.status(), output);
    object_ = *std::move(made);
    return;
  }
  CheckCommand(hca.channel.Execute(input, output), output);
  if (opcode == fw::AttachToMcg::kOpcode) {
    detach_ = devx::Peek<fw::DetachFromMcg>(input).set_opcode(fw::DetachFromMcg::kOpcode);
  } else {
    SayOnce("what " + fw::CommandName(opcode) + " makes will last until the process ends");
  }
}

Hca::Sinks* DevxObject::sinks() const {
  switch (id_.creator) {
    case fw::CreateCq::kOpcode: return &hca.cqs;
    case fw::CreateQp::kOpcode:
    case fw::CreateSq::kOpcode:
    case fw::CreateRq::kOpcode:
    case fw::CreateDct::kOpcode: return &hca.qps;
    case fw::CreateRmp::kOpcode:
    case fw::CreateXrq::kOpcode:
    case fw::CreateXrcSrq::kOpcode: return &hca.srqs;
    default: return nullptr;
  }
}

void DevxObject::WatchQp(const fw::CreateQp& command) {
  const fw::QpContext context = command.qpc();
  if (context.no_sq()) return;
  const uint64_t receive_bytes = context.rq_type() != fw::ReceiveQueueType::kOwn
                                     ? 0
                                     : uint64_t{fw::kSegmentBytes}
                                           << (context.log_rq_size() + context.log_rq_stride());
  const Bytes ring(PlaceInUmem(hca, command.wq_umem_id(), command.wq_umem_offset() + receive_bytes),
                   size_t{fw::kBlockBytes} << context.log_sq_size());
  send_bell_.emplace(
      RelayedPageOf(hca, context.uar_page()), id_.number, ring,
      RecordInUmem(hca, context.dbr_umem_id(), context.dbr_addr()) + fw::kSendRecord);
}

void DevxObject::WatchSq(const fw::WorkQueueContext& ring) {
  send_bell_.emplace(RelayedPageOf(hca, ring.uar_page()), id_.number,
                     Bytes(PlaceInUmem(hca, ring.wq_umem_id(), ring.wq_umem_offset()),
                           size_t{fw::kBlockBytes} << ring.log_wq_sz()),
                     RecordInUmem(hca, ring.dbr_umem_id(), ring.dbr_addr()) + fw::kSendRecord);
}

void DevxObject::WatchCq(const fw::CqContext& context) {
  arm_bell_.emplace(RelayedPageOf(hca, context.uar_page()), id_.number,
                    RecordInUmem(hca, context.dbr_umem_id(), context.dbr_addr()) + 1);
}

void DevxObject::OnEvent(const fw::Eqe& event) {
  for (const Subscription& subscription : subscriptions) subscription.Deliver(hca.kernel, event);
}

}  // namespace wick::shim
