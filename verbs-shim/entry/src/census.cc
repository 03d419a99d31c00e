#include "census.h"

#include "wick/internal/cm/manager.h"
#include "wick/internal/uverbs/context.h"
#include "wick/internal/uverbs/raw_packet.h"
#include "wick/internal/uverbs/verbs_adapter.h"
#include "wick/internal/uverbs/verbs_state.h"

namespace wick::shim {
namespace {

using netlink::Builder;
using netlink::Datagram;

class Lister {
 public:
  Lister(const Hca& hca, uint32_t pid) : hca_(hca), pid_(pid) {}

  Datagram List() && {
    for (const Context* context : VerbsOf(hca_).contexts) Survey(*context);
    uint32_t contexts = 0;
    for (const Context* context : VerbsOf(hca_).contexts) {
      if (!context->description) continue;
      context_ = Unique(contexts++);
      Add(Builder(RDMA_NLDEV_ATTR_RES_CTX_ENTRY).Put<uint32_t>(RDMA_NLDEV_ATTR_RES_CTXN, context_));
      const std::map in_order(context->objects().begin(), context->objects().end());
      for (const auto& [handle, object] : in_order) Describe(*object);
    }
    for (const cm::Id::Summary& id : cm::ManagerOf(hca_.kernel).Summarize(hca_)) Describe(id);
    return std::move(list_);
  }

 private:
  // Each process has handles of its own, and a resource's number must be unique on the device.
  uint32_t Unique(uint32_t handle) const {
    return uint32_t{hca_.backend().process_number()} << 24 | handle;
  }

  // Numbers each object, and counts those that stand on it.
  void Survey(const Context& context) {
    for (const auto& [handle, object] : context.objects()) {
      numbers_[object.get()] = Unique(handle);
      if (const auto* qp = dynamic_cast<const Qp*>(object.get())) {
        const QueuePair& pair = *qp->pair;
        ++users_[pair.pd.get()], ++users_[pair.send_cq.get()], ++users_[pair.receive_cq.get()];
        if (pair.srq) qps_of_srq_[pair.srq.get()].insert(pair.number);
      } else if (const auto* srq = dynamic_cast<const Srq*>(object.get())) {
        ++users_[srq->pd.get()], ++users_[srq->cq.get()];
      } else if (const auto* mr = dynamic_cast<const Mr*>(object.get())) {
        ++users_[mr->shape.pd.get()];
      } else if (const auto* window = dynamic_cast<const Mw*>(object.get())) {
        ++users_[window->pd.get()];
      } else if (const auto* address = dynamic_cast<const Ah*>(object.get())) {
        ++users_[address->pd.get()];
      }
    }
  }

  void Add(Builder entry) {
    AppendEntry(entry.Put<uint32_t>(RDMA_NLDEV_ATTR_RES_PID, pid_), list_);
  }

  void Describe(const Object& object) {
    const uint32_t number = numbers_[&object];
    if (dynamic_cast<const Pd*>(&object) != nullptr) {
      Add(Builder(RDMA_NLDEV_ATTR_RES_PD_ENTRY)
              .Put<uint32_t>(RDMA_NLDEV_ATTR_RES_LOCAL_DMA_LKEY, 0)
              .Put<uint64_t>(RDMA_NLDEV_ATTR_RES_USECNT, users_[&object])
              .Put<uint32_t>(RDMA_NLDEV_ATTR_RES_PDN, number)
              .Put<uint32_t>(RDMA_NLDEV_ATTR_RES_CTXN, context_));
    } else if (const auto* cq = dynamic_cast<const Cq*>(&object)) {
      Add(Builder(RDMA_NLDEV_ATTR_RES_CQ_ENTRY)
              .Put<uint32_t>(RDMA_NLDEV_ATTR_RES_CQE, cq->memory.ring->size / cq->entry_bytes - 1)
              .Put<uint64_t>(RDMA_NLDEV_ATTR_RES_USECNT, users_[&object])
              .Put<uint8_t>(RDMA_NLDEV_ATTR_DEV_DIM, 0)
              .Put<uint32_t>(RDMA_NLDEV_ATTR_RES_CQN, number)
              .Put<uint32_t>(RDMA_NLDEV_ATTR_RES_CTXN, context_));
    } else if (const auto* mr = dynamic_cast<const Mr*>(&object)) {
      Add(Builder(RDMA_NLDEV_ATTR_RES_MR_ENTRY)
              .Put<uint32_t>(RDMA_NLDEV_ATTR_RES_RKEY, mr->region->rkey)
              .Put<uint32_t>(RDMA_NLDEV_ATTR_RES_LKEY, mr->region->lkey)
              .Put<uint64_t>(RDMA_NLDEV_ATTR_RES_MRLEN, mr->shape.length)
              .Put<uint32_t>(RDMA_NLDEV_ATTR_RES_MRN, number)
              .Put<uint32_t>(RDMA_NLDEV_ATTR_RES_PDN, numbers_[mr->shape.pd.get()]));
    } else if (const auto* srq = dynamic_cast<const Srq*>(&object)) {
      Describe(*srq);
    } else if (const auto* qp = dynamic_cast<const Qp*>(&object)) {
      // An XRC target may have several handles, and a DC target has no number before RTR.
      if (qp->pair->number != 0 && listed_qps_.insert(qp->pair.get()).second) Describe(*qp->pair);
    }
  }

  void Describe(const Srq& srq) {
    Builder qps;
    for (const uint32_t qpn : qps_of_srq_[&srq]) {
      qps.Nest(RDMA_NLDEV_ATTR_RES_QP_ENTRY,
               Builder().Put<uint32_t>(RDMA_NLDEV_ATTR_RES_LQPN, qpn));
      // An entry must fit one message. The list is only there to help a reader.
      if (qps.payload().size() > kLongestQpList) break;
    }
    Builder entry =
        Builder(RDMA_NLDEV_ATTR_RES_SRQ_ENTRY)
            .Put<uint32_t>(RDMA_NLDEV_ATTR_RES_SRQN, numbers_[&srq])
            .Put<uint8_t>(RDMA_NLDEV_ATTR_RES_TYPE, srq.xrcd ? IBV_SRQT_XRC : IBV_SRQT_BASIC)
            .Put<uint32_t>(RDMA_NLDEV_ATTR_RES_PDN, numbers_[srq.pd.get()])
            .Nest(RDMA_NLDEV_ATTR_RES_QP, qps);
    if (srq.cq) entry.Put<uint32_t>(RDMA_NLDEV_ATTR_RES_CQN, numbers_[srq.cq.get()]);
    Add(entry);
  }

  void Describe(QueuePair& qp) {
    Builder entry(RDMA_NLDEV_ATTR_RES_QP_ENTRY);
    fw::QpContext context;
    ibv_qp_state state = qp.raw ? QueryRawPacketQp(qp) : qp.state;
    if (!qp.raw && !qp.dc_target) {
      context = hca_.Call(fw::QueryQp().set_qpn(qp.number)).qpc();
      state = VerbsState(context.state());
    }
    if (qp.state != IBV_QPS_RESET) entry.Put<uint32_t>(RDMA_NLDEV_ATTR_PORT_INDEX, fw::kOwnPort);
    entry.Put<uint32_t>(RDMA_NLDEV_ATTR_RES_LQPN, qp.number);
    if (qp.pd) entry.Put<uint32_t>(RDMA_NLDEV_ATTR_RES_PDN, numbers_[qp.pd.get()]);
    const bool is_connected = qp.type == IB_UVERBS_QPT_RC || qp.type == IB_UVERBS_QPT_UC;
    if (is_connected) {
      entry.Put<uint32_t>(RDMA_NLDEV_ATTR_RES_RQPN, context.remote_qpn())
          .Put<uint32_t>(RDMA_NLDEV_ATTR_RES_RQ_PSN, context.next_rcv_psn());
    }
    if (is_connected || qp.type == IB_UVERBS_QPT_XRC_INI || qp.type == IB_UVERBS_QPT_XRC_TGT) {
      entry.Put<uint8_t>(RDMA_NLDEV_ATTR_RES_PATH_MIG_STATE, IBV_MIG_MIGRATED);
    }
    Add(entry.Put<uint32_t>(RDMA_NLDEV_ATTR_RES_SQ_PSN, context.next_send_psn())
            .Put<uint8_t>(RDMA_NLDEV_ATTR_RES_TYPE, qp.type)
            .Put<uint8_t>(RDMA_NLDEV_ATTR_RES_STATE, state));
  }

  void Describe(const cm::Id::Summary& id) {
    Builder entry = Builder(RDMA_NLDEV_ATTR_RES_CM_ID_ENTRY)
                        .Put<uint32_t>(RDMA_NLDEV_ATTR_RES_PS, id.port_space)
                        .Put<uint8_t>(RDMA_NLDEV_ATTR_RES_STATE, static_cast<uint8_t>(id.state))
                        .Put<uint32_t>(RDMA_NLDEV_ATTR_RES_CM_IDN, Unique(id.handle));
    if (!id.local.is_any()) entry.Put<uint32_t>(RDMA_NLDEV_ATTR_PORT_INDEX, fw::kOwnPort);
    if (id.qpn != 0) {
      entry.Put<uint32_t>(RDMA_NLDEV_ATTR_RES_LQPN, id.qpn)
          .Put<uint8_t>(RDMA_NLDEV_ATTR_RES_TYPE, id.qp_type);
    }
    for (auto [type, address] : {std::pair(RDMA_NLDEV_ATTR_RES_SRC_ADDR, id.local),
                                 {RDMA_NLDEV_ATTR_RES_DST_ADDR, id.peer}}) {
      address.family = id.local.family;  // A listener's peer shows as zeros.
      sockaddr_storage socket{};
      fw::Store(&socket, address.ToSocket());
      entry.Put<sockaddr_storage>(type, socket);
    }
    Add(entry);
  }

  static constexpr size_t kLongestQpList = 360;

  const Hca& hca_;
  const uint32_t pid_;
  uint32_t context_ = 0;  // The number of the one whose objects are being described.
  std::map<const Object*, uint32_t> numbers_, users_;
  std::map<const Srq*, std::set<uint32_t>> qps_of_srq_;
  std::set<const QueuePair*> listed_qps_;
  Datagram list_;
};

}  // namespace

Datagram ResourcesOfProcess(const Hca& hca, uint32_t pid) { return Lister(hca, pid).List(); }

}  // namespace wick::shim
