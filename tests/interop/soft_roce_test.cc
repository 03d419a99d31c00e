// Our adapter against Linux's Soft-RoCE, in a guest: the adapter through VFIO, and rxe0 on eth0.
#include <infiniband/verbs.h>

#include <fstream>

#include "absl/strings/str_replace.h"
#include "absl/time/clock.h"
#include "support/support.h"
#include "wick/gid.h"

namespace wick::testing {
namespace {

constexpr size_t kMemory = 1 << 20;
constexpr uint32_t kPsn = 0xffff00;
constexpr int kAllAccess = IBV_ACCESS_LOCAL_WRITE | IBV_ACCESS_REMOTE_WRITE |
                           IBV_ACCESS_REMOTE_READ | IBV_ACCESS_REMOTE_ATOMIC;

template <class T>
using Owned = std::unique_ptr<T, int (*)(T*)>;

template <class T>
Owned<T> Own(T* object, int (*free)(T*)) {
  Must(absl::ErrnoToStatus(object == nullptr ? errno : 0, "Soft-RoCE refused an object"));
  return {object, free};
}

void Check(int error) { Must(absl::ErrnoToStatus(error, "Soft-RoCE refused a call")); }

// An RC QP on Soft-RoCE.
class SoftRoce {
 public:
  QpAddress Address() const {
    std::string mac;
    std::ifstream("/sys/class/net/eth0/address") >> mac;
    return {.qpn = qp_->qp_num,
            .psn = kPsn,
            .mtu = 4096,
            .read_depth = 16,
            .ethernet = true,
            .gid = FindAddress().second,
            .mac = fw::Load<Mac>(FromHex(absl::StrReplaceAll(mac, {{":", ""}})).data())};
  }

  // The kernel finds the peer's MAC address by ARP.
  void Connect(const QpAddress& peer, ibv_mtu mtu) {
    ibv_qp_attr to{};
    to.port_num = to.ah_attr.port_num = to.ah_attr.is_global = 1;
    to.qp_access_flags = kAllAccess;
    to.path_mtu = mtu;
    to.dest_qp_num = peer.qpn;
    to.rq_psn = peer.psn;
    to.sq_psn = kPsn;
    to.max_dest_rd_atomic = to.max_rd_atomic = 16;
    to.min_rnr_timer = 12;
    to.timeout = 16;
    to.retry_cnt = to.rnr_retry = 7;
    to.ah_attr.grh.sgid_index = FindAddress().first;
    to.ah_attr.grh.hop_limit = 64;
    std::ranges::copy(peer.gid, to.ah_attr.grh.dgid.raw);
    const auto move = [&](ibv_qp_state state, int mask) {
      to.qp_state = state;
      Check(ibv_modify_qp(qp_.get(), &to, IBV_QP_STATE | mask));
    };
    move(IBV_QPS_INIT, IBV_QP_PKEY_INDEX | IBV_QP_PORT | IBV_QP_ACCESS_FLAGS);
    move(IBV_QPS_RTR, IBV_QP_AV | IBV_QP_PATH_MTU | IBV_QP_DEST_QPN | IBV_QP_RQ_PSN |
                          IBV_QP_MAX_DEST_RD_ATOMIC | IBV_QP_MIN_RNR_TIMER);
    move(IBV_QPS_RTS, IBV_QP_TIMEOUT | IBV_QP_RETRY_CNT | IBV_QP_RNR_RETRY | IBV_QP_SQ_PSN |
                          IBV_QP_MAX_QP_RD_ATOMIC);
  }

  RemoteAddress Remote(size_t offset) const {
    return {reinterpret_cast<uintptr_t>(&memory[offset]), mr_->rkey};
  }

  void Receive(size_t offset, uint32_t size) {
    ibv_sge sge = {Remote(offset).address, size, mr_->lkey};
    ibv_recv_wr request = {0, nullptr, &sge, 1}, *bad = nullptr;
    Check(ibv_post_recv(qp_.get(), &request, &bad));
  }

  // Posts a request and waits for it.
  void Run(ibv_wr_opcode opcode, size_t offset, uint32_t size, RemoteAddress remote = {},
           uint64_t compare_or_add = 0, uint64_t swap = 0) {
    ibv_sge sge = {Remote(offset).address, size, mr_->lkey};
    ibv_send_wr request{}, *bad = nullptr;
    request.sg_list = &sge;
    request.num_sge = 1;
    request.opcode = opcode;
    request.send_flags = IBV_SEND_SIGNALED;
    request.imm_data = fw::Be32(size);
    if (opcode == IBV_WR_ATOMIC_CMP_AND_SWP || opcode == IBV_WR_ATOMIC_FETCH_AND_ADD) {
      request.wr.atomic = {remote.address, compare_or_add, swap, remote.rkey};
    } else {
      request.wr.rdma = {remote.address, remote.rkey};
    }
    Check(ibv_post_send(qp_.get(), &request, &bad));
    Wait();
  }

  ibv_wc Wait() {
    ibv_wc completion{};
    for (const absl::Time deadline = absl::Now() + absl::Seconds(60);
         ibv_poll_cq(cq_.get(), 1, &completion) == 0;) {
      if (absl::Now() > deadline) Must(absl::DeadlineExceededError("Soft-RoCE completed nothing"));
      absl::SleepFor(absl::Microseconds(200));
    }
    if (completion.status != IBV_WC_SUCCESS)
      Must(absl::AbortedError(ibv_wc_status_str(completion.status)));
    return completion;
  }

  std::vector<uint8_t> memory = std::vector<uint8_t>(kMemory);

 private:
  static ibv_context* OpenContext() {
    ibv_device** list = ibv_get_device_list(nullptr);
    ibv_context* context = list != nullptr && *list != nullptr ? ibv_open_device(*list) : nullptr;
    if (list != nullptr) ibv_free_device_list(list);
    return context;
  }

  ibv_qp* CreateQp() {
    ibv_qp_init_attr attributes{};
    attributes.send_cq = attributes.recv_cq = cq_.get();
    attributes.cap = {16, 16, 1, 1, 0};
    attributes.qp_type = IBV_QPT_RC;
    return ibv_create_qp(pd_.get(), &attributes);
  }

  std::pair<int, Gid> FindAddress() const {
    for (int index = 0; index < 8; ++index) {
      ibv_gid gid{};
      Check(ibv_query_gid(context_.get(), 1, index, &gid));
      if (IsIpv4(fw::Load<Gid>(gid.raw))) return {index, fw::Load<Gid>(gid.raw)};
    }
    throw Error(absl::NotFoundError("Soft-RoCE has no IPv4 address"));
  }

  Owned<ibv_context> context_ = Own(OpenContext(), ibv_close_device);
  Owned<ibv_pd> pd_ = Own(ibv_alloc_pd(context_.get()), ibv_dealloc_pd);
  Owned<ibv_mr> mr_ = Own(ibv_reg_mr(pd_.get(), memory.data(), kMemory, kAllAccess), ibv_dereg_mr);
  Owned<ibv_cq> cq_ = Own(ibv_create_cq(context_.get(), 64, nullptr, nullptr, 0), ibv_destroy_cq);
  Owned<ibv_qp> qp_ = Own(CreateQp(), ibv_destroy_qp);
};

void ExchangeData(Endpoint& ours, SoftRoce& theirs, uint32_t size, uint64_t& seed) {
  const auto same = [&] {
    return std::memcmp(ours.memory.data(), theirs.memory.data(), size) == 0;
  };
  const auto refill = [&](std::vector<uint8_t>& memory) {
    FillRandom({memory.data(), size + 8}, ++seed);
  };
  const Sge local = ours.mr.Slice(0, size);

  refill(ours.memory);
  theirs.Receive(0, size);
  Must(ours.qp.Send(local, {.immediate = 0x01020304}));
  Must(ours.Wait().status());
  const ibv_wc received = theirs.Wait();
  EXPECT_TRUE(same() && received.byte_len == size && received.imm_data == fw::Be32(0x01020304))
      << "our send";

  refill(ours.memory);
  Must(ours.qp.Write(local, theirs.Remote(0)));
  EXPECT_TRUE(ours.Wait().ok() && same()) << "our write";

  refill(theirs.memory);
  Must(ours.qp.Read(local, theirs.Remote(0)));
  EXPECT_TRUE(ours.Wait().ok() && same()) << "our read";

  refill(theirs.memory);
  Must(ours.qp.Receive(local));
  theirs.Run(IBV_WR_SEND_WITH_IMM, 0, size);
  const Completion arrived = ours.Wait();
  EXPECT_TRUE(same() && arrived.length == size && arrived.immediate == size) << "their send";

  refill(theirs.memory);
  theirs.Run(IBV_WR_RDMA_WRITE, 0, size, ours.mr.Remote());
  EXPECT_TRUE(same()) << "their write";

  refill(ours.memory);
  theirs.Run(IBV_WR_RDMA_READ, 0, size, ours.mr.Remote());
  EXPECT_TRUE(same()) << "their read";
}

void ExchangeAtomics(Endpoint& ours, SoftRoce& theirs) {
  constexpr uint64_t kStart = 0x0102030405060708, kStep = 0x100000001;
  const auto word = [](const std::vector<uint8_t>& memory, size_t at) {
    return fw::Load<uint64_t>(&memory[at]);
  };
  fw::Store(ours.memory.data(), kStart);
  fw::Store(theirs.memory.data(), kStart);
  for (uint64_t value = kStart; value < kStart + 50 * kStep; value += 2 * kStep) {
    Must(ours.qp.FetchAdd(ours.mr.Slice(8, 8), theirs.Remote(0), kStep));
    Must(ours.qp.CompareSwap(ours.mr.Slice(16, 8), theirs.Remote(0), value + kStep,
                             value + 2 * kStep));
    ASSERT_TRUE(ours.Wait().ok() && ours.Wait().ok());
    theirs.Run(IBV_WR_ATOMIC_FETCH_AND_ADD, 8, 8, ours.mr.Remote(), kStep);
    theirs.Run(IBV_WR_ATOMIC_CMP_AND_SWP, 16, 8, ours.mr.Remote(), value + kStep,
               value + 2 * kStep);
    for (const auto* memory : {&ours.memory, &theirs.memory}) {
      ASSERT_EQ(std::tuple(word(*memory, 8), word(*memory, 16), word(*memory, 0)),
                std::tuple(value, value + kStep, value + 2 * kStep));
    }
  }
}

TEST(SoftRoce, EveryOperationBothWays) {
  const Device device = Must(OpenDevice());
  Must(device.WaitForPort());
  uint64_t seed = 0;
  for (const ibv_mtu mtu : {IBV_MTU_1024, IBV_MTU_4096}) {
    Endpoint ours(device, {.memory_bytes = kMemory});
    SoftRoce theirs;
    Must(ours.qp.Connect(theirs.Address(), {.mtu = 128U << mtu}));
    theirs.Connect(Must(ours.qp.Address()), mtu);
    for (const uint32_t size : {1, 1023, 1024, 4097, 65'536, 200'001}) {
      SCOPED_TRACE(::testing::Message() << size << " bytes at MTU " << (128 << mtu));
      ExchangeData(ours, theirs, size, seed);
    }
    ExchangeAtomics(ours, theirs);
  }
  const TransportCounters counters = Must(device.QueryCounters());
  std::cout << "gaps we saw: " << counters.out_of_sequence
            << ", gaps they saw: " << counters.packet_seq_err << '\n';
}

}  // namespace
}  // namespace wick::testing
