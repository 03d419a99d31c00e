// What the calls of one random program share: its objects and its memory.
#pragma once

#include <optional>

#include "differential/call.h"
#include "differential/observer.h"
#include "shim/verbs.h"

namespace differential {

// A range that is, or was, registered or bound.
struct Keyed {
  uint64_t address = 0;
  uint32_t length = 0, lkey = 0, rkey = 0;
  std::optional<uint64_t> origin;  // The address that it gives to the start of the world's memory.
  bool is_a_target = false;
};

struct World {
  // After the writable part, the memory has a read-only page, and then one with no access.
  static constexpr int64_t kWritable = 8 * verbs::kPage, kReadable = kWritable + verbs::kPage;
  // No program overruns a CQ of this size. Only such CQs get queues, as an overrun is a race.
  static constexpr int kRoomyCq = 255;
  static constexpr uint32_t kQkey = 0x1234;

  World();

  ibv_context* context() const { return adapter.context.get(); }
  ibv_cq* RoomyCq(Call& call) {
    return cqs.AnyThat(call, [](ibv_cq* each) { return each->cqe >= kRoomyCq; });
  }
  // No QP is its own peer, since which of its halves would fail first is a race.
  ibv_qp* OtherQp(Call& call, const ibv_qp* qp) {
    return qps.AnyThat(call, [qp](ibv_qp* each) { return each != qp; });
  }
  // The port's own address, unless an argument is odd.
  ibv_ah_attr DrawAddress(Call& call) const;

  verbs::Adapter adapter;
  ibv_port_attr port{};
  verbs::Memory memory{kReadable + verbs::kPage};

  Places<ibv_pd> pds{"pd", 2};
  Places<ibv_mr> mrs{"mr", 3};
  Places<ibv_mw> mws{"mw", 2};
  Places<ibv_dm> dms{"dm", 1};
  Places<ibv_comp_channel> channels{"channel", 1};
  Places<ibv_cq> cqs{"cq", 3};
  Places<ibv_srq> srqs{"srq", 2};
  Places<ibv_xrcd> xrcds{"xrcd", 1};
  Places<ibv_ah> ahs{"ah", 2};
  Places<ibv_qp> qps{"qp", 4};
  Places<ibv_wq> wqs{"wq", 2};
  Places<ibv_rwq_ind_table> tables{"table", 1};
  Places<ibv_flow> flows{"flow", 1};

  // Indexed as `mrs` and `mws` are. They outlive their objects, so that stale keys are tried.
  std::optional<Keyed> regions[3], windows[2];
  std::vector<ibv_srq*> xrc_srqs;
  uint64_t requests = 0;
  bool scatters_to_cqes = false;

  Observer observer{*this};
};

// Notes those attributes of a QP that do not depend on the numbers of QPs.
void NoteAttributes(Call& call, const ibv_qp_attr& found);

// A kind of call. Its weight says how often a program draws it.
struct Kind {
  const char* name;
  uint32_t weight;
  void (*make)(World&, Call&);
};

std::vector<Kind> MemoryCalls();
std::vector<Kind> QueueCalls();
std::vector<Kind> QpCalls();
std::vector<Kind> TrafficCalls();
std::vector<Kind> CmCalls();
std::vector<Kind> LinkCalls();

}  // namespace differential
