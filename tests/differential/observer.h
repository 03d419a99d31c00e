// Notes all that a call has brought about: completions, events and changed bytes.
#pragma once

#include <set>

#include "differential/call.h"
#include "shim/verbs.h"

namespace differential {

struct World;

class Observer {
 public:
  explicit Observer(World& world);

  // Waits for the completion of a request that was posted to a send queue.
  void AwaitSend(Call& call, ibv_qp* qp, uint64_t id);
  void Observe(Call& call);

  // A failed QP takes its time to flush its receives, so those of each are counted.
  void OnReceivePosted(const ibv_qp& qp) {
    ++receives_[qp.qp_num];
    to_query_.insert(qp.qp_num);
  }
  void OnEmptied(const ibv_qp& qp) {
    receives_.erase(qp.qp_num);
    to_query_.erase(qp.qp_num);
  }

 private:
  void SendMarker();
  void TakeAsyncEvents();
  void TakeCqEvents();
  void AwaitFlushes(Call& call);
  void Poll(ibv_cq* cq);
  std::string Describe(const ibv_wc& completion);
  std::string NameOfQp(uint32_t number);
  void NoteBytes(Call& call);

  World& world_;
  std::vector<uint8_t> bytes_before_;
  std::vector<ibv_wc> completions_;
  std::multiset<std::string> events_;
  std::map<uint32_t, int> receives_;  // By the number of the QP.
  // The QPs that had receives during this call. A query tells the kernel that a QP has failed,
  // which changes its later answers. So whether there is one must not depend on when a flush was
  // polled.
  std::set<uint32_t> to_query_;

  // The marker is a message and a failure, which raise an event of each sort. Events of a sort keep
  // their order, so once its own have come, all earlier ones have. No timing decides what is seen.
  std::shared_ptr<ibv_comp_channel> channel_;
  std::shared_ptr<ibv_cq> cq_;
  std::shared_ptr<ibv_srq> srq_;
  std::shared_ptr<ibv_qp> qp_, failing_qp_;
};

}  // namespace differential
