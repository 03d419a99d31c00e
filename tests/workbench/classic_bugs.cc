// Small verbs programs, each with one classic bug: classic_bugs NAME [mended]. None of them fails
// by itself, so all that is said about them is the adapter's.

#include <cstdio>
#include <map>

#include "shim/verbs.h"

namespace verbs {
namespace {

// Two ends that are connected with these changes to the usual settings.
struct Peers {
  explicit Peers(const Adjust& of_near = {}, const Adjust& of_far = {}) {
    Connect(near.qp.get(), Address(far.qp.get()), of_near);
    Connect(far.qp.get(), Address(near.qp.get()), of_far);
  }

  void Run(ibv_wr_opcode opcode, ibv_sge local, size_t offset, uint32_t rkey) const {
    Post(near.qp.get(), opcode, local, far.memory.at(offset), rkey);
    Wait(near.cq.get());
  }
  void Write(ibv_sge local) const { Run(IBV_WR_RDMA_WRITE, local, 0, far.mr->rkey); }
  // The send stays in flight until Deliver posts its receive.
  void StartSend(ibv_sge local) const { Post(near.qp.get(), IBV_WR_SEND, local); }
  void Deliver(size_t room = 64) const {
    PostReceive(far.qp.get(), far.Slice(0, room));
    Wait(near.cq.get());
  }

  End near{Adapter::kFirst}, far{Adapter::kLast};
};

void ChangedBuffer(bool bug) {
  const Peers peers;
  peers.StartSend(peers.near.Slice(0, 64));
  if (bug) peers.near.memory.Fill(0, 64, 1);
  peers.Deliver();
  peers.near.memory.Fill(0, 64, 2);
}

// A send that waits for its receive holds the write behind it in flight.
void ChangedLastWord(bool bug) {
  const Peers peers;
  peers.StartSend(peers.near.Slice(kPage, 8));
  Post(peers.near.qp.get(), IBV_WR_RDMA_WRITE, peers.near.Slice(0, 64), peers.far.memory.at(kPage),
       peers.far.mr->rkey);
  if (bug) peers.near.memory.Fill(56, 8, 1);
  peers.Deliver();
  Wait(peers.near.cq.get());
}

void DeregisteredSend(bool bug) {
  const Peers peers;
  auto mr = peers.near.adapter.Register(peers.near.memory);
  peers.StartSend(Piece(*mr, peers.near.memory.at(), 64));
  if (bug) mr.reset();
  peers.Deliver();
}

void DeregisteredReceive(bool bug) {
  Peers peers;
  PostReceive(peers.far.qp.get(), peers.far.Slice(0, 64));
  if (!bug) peers.far.qp.reset();
  peers.far.mr.reset();
}

void Unmapped(bool bug) {
  const Peers peers;
  if (bug) peers.near.memory.Unmap(kPage, kPage);
  peers.Write(peers.near.Slice(kPage, 64));
}

void CqOverrun(bool bug) {
  constexpr int kRequests = 12;
  const End far(Adapter::kLast), near(Adapter::kFirst);
  const auto cq = near.adapter.MakeCq(nullptr, bug ? 3 : kRequests);
  const auto qp = near.adapter.MakeQp(cq.get());
  Connect(qp.get(), Address(far.qp.get()));
  Connect(far.qp.get(), Address(qp.get()));
  near.memory.at()[kRequests - 1] = 1;
  for (int i = 0; i < kRequests; ++i) {
    Post(qp.get(), IBV_WR_RDMA_WRITE, near.Slice(i, 1), far.memory.at(i), far.mr->rkey);
  }
  if (ibv_async_event event; bug && ibv_get_async_event(near.adapter.context.get(), &event) == 0) {
    ibv_ack_async_event(&event);
  }
  for (int i = 0; i < kRequests && !bug; ++i) Wait(cq.get());
}

void MtuMismatch(bool bug) {
  const Peers peers({}, [&](ibv_qp_attr& to) { to.path_mtu = bug ? IBV_MTU_512 : IBV_MTU_1024; });
  peers.Write(peers.near.Slice(0, 64));
}

void PsnMismatch(bool bug) {
  const Peers peers([](ibv_qp_attr& to) { to.sq_psn = 7; },
                    [&](ibv_qp_attr& to) { to.rq_psn = bug ? 0 : 7; });
}

void ReadDepth(bool bug) {
  const Peers peers({}, [&](ibv_qp_attr& to) { to.max_dest_rd_atomic = bug ? 1 : 4; });
  peers.Run(IBV_WR_RDMA_READ, peers.near.Slice(0, 64), 0, peers.far.mr->rkey);
}

void Leak(bool bug) {
  static const Adapter& adapter = *new Adapter;
  static ibv_cq* const cq = ibv_create_cq(adapter.context.get(), 1, nullptr, nullptr, 0);
  if (bug) return;
  Must(ibv_destroy_cq(cq), "ibv_destroy_cq");
  delete &adapter;
}

void StaleLkey(bool bug) {
  const Peers peers;
  auto mr = peers.near.adapter.Register(peers.near.memory);
  const ibv_sge piece = Piece(*mr, peers.near.memory.at(), 64);
  if (bug) mr.reset();
  peers.Write(piece);
}

void KeyOfAnotherPd(bool bug) {
  const Peers peers;
  const Adapter other;
  const auto mr = (bug ? other : peers.near.adapter).Register(peers.near.memory);
  peers.Write(Piece(*mr, peers.near.memory.at(), 64));
}

void PastLocalRegion(bool bug) {
  const Peers peers;
  peers.Write(peers.near.Slice(peers.near.memory.size() - 64, bug ? 65 : 64));
}

void WrongRkey(bool bug) {
  const Peers peers;
  peers.Run(IBV_WR_RDMA_WRITE, peers.near.Slice(0, 64), 0,
            bug ? htobe32(peers.far.mr->rkey) : peers.far.mr->rkey);
}

void PastRemoteRegion(bool bug) {
  const Peers peers;
  peers.Run(IBV_WR_RDMA_WRITE, peers.near.Slice(0, 64), peers.far.memory.size() - (bug ? 63 : 64),
            peers.far.mr->rkey);
}

void QpForbidsWrites(bool bug) {
  const Peers peers(
      {}, [&](ibv_qp_attr& to) { to.qp_access_flags = bug ? 0 : IBV_ACCESS_REMOTE_WRITE; });
  peers.Write(peers.near.Slice(0, 64));
}

void ReadIntoReadOnly(bool bug) {
  const Peers peers;
  const auto mr = peers.near.adapter.Register(peers.near.memory, bug ? 0 : IBV_ACCESS_LOCAL_WRITE);
  peers.Run(IBV_WR_RDMA_READ, Piece(*mr, peers.near.memory.at(), 64), 0, peers.far.mr->rkey);
}

void ShortReceive(bool bug) {
  const Peers peers;
  peers.StartSend(peers.near.Slice(0, 64));
  peers.Deliver(bug ? 63 : 64);
}

void NoReceive(bool bug) {
  const Peers peers([](ibv_qp_attr& to) { to.rnr_retry = 1; });
  if (!bug) PostReceive(peers.far.qp.get(), peers.far.Slice(0, 64));
  peers.Run(IBV_WR_SEND, peers.near.Slice(0, 64), 0, 0);
}

void PeerNeverConnected(bool bug) {
  const End near(Adapter::kFirst), far(Adapter::kLast);
  Connect(near.qp.get(), Address(far.qp.get()), [&](ibv_qp_attr& to) { to.retry_cnt = 2; });
  if (!bug) Connect(far.qp.get(), Address(near.qp.get()));
  Post(near.qp.get(), IBV_WR_RDMA_WRITE, near.Slice(0, 64), far.memory.at(), far.mr->rkey);
  Wait(near.cq.get());
}

void MisalignedAtomic(bool bug) {
  const Peers peers;
  ibv_sge original = peers.near.Slice(0, 8);
  ibv_send_wr request{}, *refused = nullptr;
  request.sg_list = &original;
  request.num_sge = 1;
  request.opcode = IBV_WR_ATOMIC_FETCH_AND_ADD;
  request.wr.atomic = {reinterpret_cast<uintptr_t>(peers.far.memory.at(bug ? 4 : 8)), 1, 0,
                       peers.far.mr->rkey};
  Must(ibv_post_send(peers.near.qp.get(), &request, &refused), "ibv_post_send");
  Wait(peers.near.cq.get());
}

}  // namespace
}  // namespace verbs

int main(int argc, char** argv) try {
  using namespace verbs;
  const std::map<std::string, void (*)(bool)> programs = {
      {"changed-buffer", ChangedBuffer},
      {"changed-last-word", ChangedLastWord},
      {"deregistered-send", DeregisteredSend},
      {"deregistered-receive", DeregisteredReceive},
      {"unmapped", Unmapped},
      {"cq-overrun", CqOverrun},
      {"mtu-mismatch", MtuMismatch},
      {"psn-mismatch", PsnMismatch},
      {"read-depth", ReadDepth},
      {"leak", Leak},
      {"stale-lkey", StaleLkey},
      {"key-of-another-pd", KeyOfAnotherPd},
      {"past-local-region", PastLocalRegion},
      {"wrong-rkey", WrongRkey},
      {"past-remote-region", PastRemoteRegion},
      {"qp-forbids-writes", QpForbidsWrites},
      {"read-into-read-only", ReadIntoReadOnly},
      {"short-receive", ShortReceive},
      {"no-receive", NoReceive},
      {"peer-never-connected", PeerNeverConnected},
      {"misaligned-atomic", MisalignedAtomic}};
  programs.at(argc > 1 ? argv[1] : "")(argc == 2);
  return 0;
} catch (const std::exception& error) {
  fprintf(stderr, "classic_bugs: %s\n", error.what());
  return 3;
}
