#include "wick/internal/mad/management_qp.h"

#include <netinet/ip.h>
#include <netinet/ip6.h>

namespace wick::shim {

ManagementQp::ManagementQp(Hca& hca, uint32_t number, Receiver receiver)
    : hca_(hca),
      number_(number),
      receiver_(std::move(receiver)),
      buffers_(kDepth),
      pd_(Check(wick::Pd::Create(hca.backend().device()))),
      mr_(Check(
          wick::Mr::Register(pd_, buffers_.data(), kDepth * sizeof(Buffer), Access::kLocalWrite))),
      queue_(Check(internal::ManagementQueue::Create(hca.backend().device(), pd_, number,
                                                     {.send_depth = kDepth / 4,
                                                      .receive_depth = kDepth,
                                                      .max_inline = wire::kMadBytes,
                                                      .qkey = wire::kManagementQkey}))) {
  for (uint32_t i = 0; i < kDepth; ++i) PostReceive(i);
  hca.cqs[queue_.receive_cq.number()] = this;
  Listen();
}

void ManagementQp::PostReceive(uint32_t index) {
  // An IPv4 header fills only the second half of the GRH's place, so the first must not look like
  // IPv6.
  buffers_[index].grh[0] = 0;
  const Sge buffer = mr_.Slice(index * sizeof(Buffer), sizeof(Buffer));
  Check(queue_.PostReceive(buffer, index));
}

void ManagementQp::Send(const Path& path, const wire::Mad& message, uint32_t qpn, uint32_t qkey) {
  fw::AddressVector vector;
  try {
    vector = internal::VectorOf(hca_.port.Resolve(path.ToAddress(), 0), hca_.port.is_ethernet());
  } catch (const Errno&) {
    return;
  }
  queue_.Send(vector.set_qkey(qkey).set_dqp(qpn), message);
}

std::optional<Path> ManagementQp::WayBack(const Completion& completion,
                                          const Buffer& buffer) const {
  Path path = PathFrom(hca_, AF_INET);
  path.dlid = hca_.port.is_ethernet() ? 0 : completion.source_lid;
  if (!completion.has_grh && !hca_.port.is_ethernet()) return path;
  path.is_global = true;
  if (!hca_.port.is_ethernet()) path.hop_limit = 0xff;  // As in Linux. It may have passed routers.
  auto type = IB_UVERBS_GID_TYPE_ROCE_V2;
  if (buffer.grh[0] == 0) {
    const auto header = fw::Load<iphdr>(buffer.grh + fw::kGrhBytes - sizeof(iphdr));
    path.dgid = Ipv4Gid(ntohl(header.saddr));
    path.sgid = Ipv4Gid(ntohl(header.daddr));
  } else {
    const auto header = fw::Load<ip6_hdr>(buffer.grh);
    path.dgid = fw::Load<Gid>(&header.ip6_src);
    path.sgid = fw::Load<Gid>(&header.ip6_dst);
    if (header.ip6_nxt != IPPROTO_UDP) {
      type = hca_.port.is_ethernet() ? IB_UVERBS_GID_TYPE_ROCE_V1 : IB_UVERBS_GID_TYPE_IB;
    }
  }
  const std::optional<uint8_t> index = hca_.port.FindGid(path.sgid, type);
  path.gid_index = index.value_or(0);
  return index ? std::optional(path) : std::nullopt;
}

void ManagementQp::OnEvent(const fw::Eqe& event) {
  queue_.OnEvent(event);
  is_armed_ = false;
  if (Poll() || number_ != 0) Listen();
}

void ManagementQp::Listen() {
  if (!std::exchange(is_armed_, true)) queue_.receive_cq.Arm();
}

bool ManagementQp::Poll() {
  bool has_any = false;
  while (const std::optional<Completion> completion = queue_.receive_cq.Poll()) {
    has_any = true;
    if (!completion->ok()) continue;
    const Buffer buffer = buffers_[completion->id];
    PostReceive(completion->id);
    if (completion->length != sizeof(Buffer)) continue;
    const auto mad = std::bit_cast<internal::mad::Mad>(buffer.message);
    // Only the CM, or a sender behind a GRH, needs more of the way back than the LID. Finding the
    // whole path takes three firmware commands.
    const bool is_plain =
        !wire::IsMessage(std::bit_cast<wire::Header>(mad)) && !completion->has_grh;
    const auto path =
        is_plain ? Path{.dlid = completion->source_lid} : WayBack(*completion, buffer);
    if (path) receiver_(mad, *path, completion->source_qpn);
  }
  return has_any;
}

}  // namespace wick::shim
