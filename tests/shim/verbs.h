// Plain libibverbs and librdmacm, with nothing of Wick's. What cannot be set up throws.
#pragma once

#include <infiniband/verbs.h>
#include <rdma/rdma_cma.h>

#include <chrono>
#include <functional>
#include <map>
#include <memory>
#include <span>
#include <string>
#include <system_error>
#include <vector>

namespace verbs {

using namespace std::chrono_literals;

inline constexpr int kAllAccess = IBV_ACCESS_LOCAL_WRITE | IBV_ACCESS_REMOTE_WRITE |
                                  IBV_ACCESS_REMOTE_READ | IBV_ACCESS_REMOTE_ATOMIC;
inline constexpr size_t kPage = 4096;

// For calls that give zero, or else an error as their result or in errno.
void Must(int result, const char* what);

template <class T, class Result>
std::shared_ptr<T> Own(T* object, Result (*destroy)(T*), const char* what) {
  Must(object != nullptr ? 0 : -1, what);
  return {object, destroy};
}

// Untouched memory, which a test may remap.
class Memory {
 public:
  explicit Memory(size_t size);

  uint8_t* at(size_t offset = 0) const { return bytes_.get() + offset; }
  size_t size() const { return size_; }
  void Fill(size_t offset, size_t size, uint32_t seed) const;
  bool Holds(size_t offset, size_t size, uint32_t seed) const;
  // Both leave a hole. Another mapping may come to lie there, so it is not unmapped again.
  void Unmap(size_t offset, size_t size) const;
  void MoveOnto(const Memory& target) const;

 private:
  std::shared_ptr<std::map<size_t, size_t>> holes_;  // Sizes by offset.
  std::shared_ptr<uint8_t> bytes_;
  size_t size_;
};

struct Adapter {
  enum Which { kFirst, kLast };  // In the list of devices, which may have only one.
  explicit Adapter(Which which = kFirst);

  std::shared_ptr<ibv_mr> Register(const Memory& memory, int access = kAllAccess) const;
  std::shared_ptr<ibv_cq> MakeCq(ibv_comp_channel* channel = nullptr, int depth = 64) const;
  std::shared_ptr<ibv_qp> MakeQp(ibv_cq* cq, uint32_t depth = 16) const;

  std::shared_ptr<ibv_context> context;
  std::shared_ptr<ibv_pd> pd;
};

// What a peer needs to connect to a QP. It can be sent as bytes.
struct Address {
  explicit Address(ibv_qp* qp = nullptr);

  uint32_t qpn = 0;
  uint16_t lid = 0;
  ibv_gid gid{};
};

using Adjust = std::function<void(ibv_qp_attr&)>;
// With the usual time-out of 67 ms and seven retries, unless `adjust` changes them.
void Connect(ibv_qp* qp, const Address& peer, const Adjust& adjust = {});

ibv_sge Piece(const ibv_mr& mr, const void* address, size_t size);
void Post(ibv_qp* qp, ibv_wr_opcode opcode, ibv_sge local, const void* remote = nullptr,
          uint32_t rkey = 0);
void PostReceive(ibv_qp* qp, ibv_sge local, uint64_t id = 0);
ibv_wc Wait(ibv_cq* cq, std::chrono::seconds patience = 30s);

// An RC QP with a CQ and registered memory.
struct End {
  explicit End(Adapter::Which which, int access = kAllAccess, size_t bytes = 1 << 20);

  ibv_sge Slice(size_t offset, size_t size) const { return Piece(*mr, memory.at(offset), size); }

  Adapter adapter;
  Memory memory;
  std::shared_ptr<ibv_mr> mr;
  std::shared_ptr<ibv_cq> cq;
  std::shared_ptr<ibv_qp> qp;
};

struct Pair {
  explicit Pair(int access = kAllAccess, size_t bytes = 1 << 20);

  // Posts a request at the near end, with the same offset in both memories, and waits for it.
  ibv_wc_status Move(ibv_wr_opcode opcode, size_t offset, size_t size) const;
  bool CarriesData(uint32_t seed = 1) const;

  End near, far;
};

struct CmEvent {
  rdma_cm_event_type type;
  int status;
  rdma_cm_id* id;
  std::string private_data;
};

// Takes and acknowledges the next event.
CmEvent NextEvent(rdma_event_channel* channel, std::chrono::seconds patience = 30s);
CmEvent Expect(rdma_event_channel* channel, rdma_cm_event_type type);
std::shared_ptr<rdma_cm_id> Listen(rdma_event_channel* channel, const std::string& address,
                                   uint16_t port);
std::shared_ptr<rdma_cm_id> StartResolving(rdma_event_channel* channel, const std::string& address,
                                           uint16_t port);
std::shared_ptr<rdma_cm_id> Resolve(rdma_event_channel* channel, const std::string& address,
                                    uint16_t port);
// With a PD and CQs of librdmacm's own. The QP goes with the last copy of the result.
std::shared_ptr<rdma_cm_id> AddQp(rdma_cm_id* id, uint32_t depth = 16);
rdma_conn_param Parameters(std::string_view private_data = {});

}  // namespace verbs
