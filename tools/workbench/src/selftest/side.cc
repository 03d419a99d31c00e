#include "selftest/side.h"

#include <sys/mman.h>

#include "absl/strings/str_format.h"

namespace wick::tool {
namespace {

constexpr absl::Duration kPeerPatience = absl::Seconds(120);
constexpr uint32_t kDepth = 64;
constexpr size_t kMemoryBytes = Side::kNote + sizeof(Note);

// Addresses go on the wire, so asking for the same ones each time lets a seed repeat a capture.
absl::StatusOr<std::shared_ptr<void>> MapMemory(int role) {
  const uintptr_t wanted = 0x2000'0000'0000 + (static_cast<uintptr_t>(role) << 32);
  // NOLINTNEXTLINE(performance-no-int-to-ptr)
  void* pages = mmap(reinterpret_cast<void*>(wanted), kMemoryBytes, PROT_READ | PROT_WRITE,
                     MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
  if (pages == MAP_FAILED) return absl::ErrnoToStatus(errno, "cannot allocate the test's memory");
  return std::shared_ptr<void>(pages, [](void* start) { munmap(start, kMemoryBytes); });
}

absl::StatusOr<Lane> MakeLane(const Device& device, const Pd& pd, Transport transport,
                              const Srq* srq = nullptr) {
  WICK_ASSIGN_OR_RETURN(Cq cq, Cq::Create(device, {.depth = 2 * kDepth}));
  WICK_ASSIGN_OR_RETURN(Qp qp, Qp::Create(pd, cq, cq,
                                          {.transport = transport,
                                           .send_depth = kDepth,
                                           .receive_depth = kDepth,
                                           .max_send_sges = 3,
                                           .max_receive_sges = 2,
                                           .srq = srq}));
  return Lane{std::move(cq), std::move(qp)};
}

uint8_t PatternByte(size_t index, uint32_t salt, int role) {
  return static_cast<uint8_t>((index + 1) * (2 * salt + 2 * role * 977 + 0x9e3779b1) >> 13);
}

}  // namespace

absl::StatusOr<std::unique_ptr<Side>> Side::Create(const Device& device, int role) {
  WICK_ASSIGN_OR_RETURN(std::shared_ptr<void> pages, MapMemory(role));
  const MutableBytes memory(static_cast<uint8_t*>(pages.get()), kMemoryBytes);
  WICK_ASSIGN_OR_RETURN(Pd pd, Pd::Create(device));
  WICK_ASSIGN_OR_RETURN(Mr mr, Mr::Register(pd, memory.data(), memory.size(), Access::kAll));
  WICK_ASSIGN_OR_RETURN(Srq srq, Srq::Create(pd, {.depth = kDepth}));
  WICK_ASSIGN_OR_RETURN(Lane control, MakeLane(device, pd, Transport::kRc));
  WICK_ASSIGN_OR_RETURN(Lane rc, MakeLane(device, pd, Transport::kRc));
  WICK_ASSIGN_OR_RETURN(Lane shared, MakeLane(device, pd, Transport::kRc, &srq));
  std::optional<Lane> uc, ud;
  if (device.info().uc) {
    WICK_ASSIGN_OR_RETURN(uc, MakeLane(device, pd, Transport::kUc));
  }
  if (device.info().ud) {
    WICK_ASSIGN_OR_RETURN(ud, MakeLane(device, pd, Transport::kUd));
  }
  return std::make_unique<Side>(Side{device.Share(), role, std::move(pages), memory, std::move(pd),
                                     std::move(mr), std::move(srq), std::move(control),
                                     std::move(rc), std::move(shared), std::move(uc), std::move(ud),
                                     device.info().atomics});
}

absl::StatusOr<Side::Greeting> Side::MakeGreeting() const {
  Greeting greeting{{}, mr.Remote().address, mr.rkey(), has_atomics ? 0U : 1U};
  const Lane* const lanes[] = {&control, &rc, &shared, uc ? &*uc : nullptr, ud ? &*ud : nullptr};
  for (size_t i = 0; i < std::size(lanes); ++i) {
    if (lanes[i] == nullptr) continue;
    WICK_ASSIGN_OR_RETURN(const QpAddress address, lanes[i]->qp.Address());
    greeting.qps[i] = address.ToBytes();
  }
  return greeting;
}

absl::Status Side::Connect(const Greeting& peer) {
  const auto& [of_control, of_rc, of_shared, of_uc, of_ud] = peer.qps;
  const auto connect = [this](Lane& lane, const QpAddress::Wire& bytes) -> absl::Status {
    WICK_ASSIGN_OR_RETURN(const QpAddress address, QpAddress::FromBytes(bytes));
    WICK_ASSIGN_OR_RETURN(const QpAddress own, lane.qp.Address());
    mtu = std::min(own.mtu, address.mtu);
    return lane.qp.Connect(address);
  };
  WICK_RETURN_IF_ERROR(connect(control, of_control));
  WICK_RETURN_IF_ERROR(connect(rc, of_rc));
  WICK_RETURN_IF_ERROR(connect(shared, of_shared));
  if (of_uc == QpAddress::Wire{}) uc.reset();
  if (uc) WICK_RETURN_IF_ERROR(connect(*uc, of_uc));
  if (of_ud == QpAddress::Wire{}) ud.reset();
  if (ud) {
    WICK_ASSIGN_OR_RETURN(const QpAddress address, QpAddress::FromBytes(of_ud));
    WICK_ASSIGN_OR_RETURN(datagram_peer, AddressHandle::Create(device, address));
  }
  has_atomics = has_atomics && peer.lacks_atomics == 0;
  peer_memory = {peer.address, peer.rkey};
  return absl::OkStatus();
}

void Side::Fill(size_t offset, size_t size, uint32_t salt) {
  for (size_t i = 0; i < size; ++i) memory[offset + i] = PatternByte(i, salt, role);
}

absl::Status Side::Expect(size_t offset, size_t size, uint32_t salt, bool from_peer) {
  for (size_t i = 0; i < size; ++i) {
    const uint8_t expected = PatternByte(i, salt, from_peer ? 1 - role : role);
    if (memory[offset + i] != expected) {
      return absl::DataLossError(absl::StrFormat("byte %d of %d is %#04x, but should be %#04x", i,
                                                 size, memory[offset + i], expected));
    }
  }
  return absl::OkStatus();
}

absl::StatusOr<Completion> Await(Lane& lane) {
  WICK_ASSIGN_OR_RETURN(const Completion completion, lane.cq.Wait(kPeerPatience));
  WICK_RETURN_IF_ERROR(completion.status());
  return completion;
}

absl::Status AwaitAll(Lane& lane, int count) {
  for (; count > 0; --count) WICK_RETURN_IF_ERROR(Await(lane).status());
  return absl::OkStatus();
}

absl::Status Check(bool holds, std::string_view otherwise) {
  return holds ? absl::OkStatus() : absl::DataLossError(std::string(otherwise));
}

// A note that comes before its receive is posted is simply sent again.
absl::Status Pair::PostNotes() {
  for (const auto& side : sides) {
    WICK_RETURN_IF_ERROR(
        ToStatus(side->control.qp.Receive(side->mr.Slice(Side::kNote, sizeof(Note)))));
  }
  for (const auto& side : sides) {
    WICK_RETURN_IF_ERROR(ToStatus(side->control.qp.Send(Inline(&side->note, sizeof(Note)))));
  }
  return absl::OkStatus();
}

absl::Status Pair::Run(const Step& step) {
  for (const auto& side : sides) WICK_RETURN_IF_ERROR(step(*side));
  WICK_RETURN_IF_ERROR(PostNotes());
  for (const auto& side : sides) {
    WICK_RETURN_IF_ERROR(AwaitAll(side->control, 2));
    side->peer_note = fw::Load<Note>(&side->memory[Side::kNote]);
  }
  return absl::OkStatus();
}

absl::Status Pair::Finish() {
  WICK_RETURN_IF_ERROR(PostNotes());
  for (const auto& side : sides) {
    for (int i = 0; i < 2; ++i) WICK_RETURN_IF_ERROR(side->control.cq.Wait(kPeerPatience).status());
  }
  return absl::OkStatus();
}

}  // namespace wick::tool
