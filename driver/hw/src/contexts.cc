#include "wick/internal/hw/contexts.h"

namespace wick::internal {
namespace {

fw::AddressPath PathWith(const std::optional<GlobalRoute>& global) {
  auto path = fw::AddressPath().set_vhca_port_num(fw::kOwnPort);
  if (!global) return path;
  return path.set_src_addr_index(global->source_index)
      .set_rgid_rip(global->destination)
      .set_hop_limit(global->hop_limit)
      .set_tclass(global->traffic_class)
      .set_flow_label(global->flow_label);
}

}  // namespace

fw::AddressPath InfiniBandPath(uint16_t lid, uint8_t service_level,
                               const std::optional<GlobalRoute>& global) {
  return PathWith(global).set_grh(global.has_value()).set_rlid(lid).set_sl(service_level);
}

fw::AddressPath RocePath(const Mac& mac, uint8_t priority, const GlobalRoute& global,
                         std::optional<uint16_t> udp_source_port) {
  auto path = PathWith(global).set_rmac(mac).set_eth_prio(priority);
  if (!udp_source_port) return path;
  return path.set_dscp(DscpOf(global.traffic_class)).set_udp_sport(*udp_source_port);
}

fw::AddressVector VectorOf(const fw::AddressPath& path, bool ethernet) {
  return fw::AddressVector()
      .set_extended(true)
      .set_sl(ethernet ? path.eth_prio() << 1 : path.sl())
      .set_rlid(ethernet ? path.udp_sport() : path.rlid())
      .set_mlid(path.mlid())
      .set_rmac(path.rmac())
      .set_tclass(path.tclass())
      .set_hop_limit(path.hop_limit())
      .set_grh(path.grh())
      .set_gid_index(path.src_addr_index())
      .set_rgid(path.rgid_rip());
}

void NameStandIns(const XrcStandIns& stand_ins, bool is_target, fw::QpContext& context) {
  context.set_rq_type(fw::ReceiveQueueType::kShared)
      .set_srqn_rmpn_xrqn(stand_ins.srq)
      .set_cqn_rcv(stand_ins.cq);
  is_target ? context.set_no_sq(true).set_cqn_snd(stand_ins.cq)
            : context.set_xrcd(stand_ins.domain);
}

fw::CreateMkey FreeIndirectKey(uint32_t pd, uint32_t entries, bool peer_may_invalidate) {
  const uint32_t units = (std::max(entries, 1U) - 1) / kEntriesPerUnit + 1;
  return fw::CreateMkey().set_mkc(fw::MkeyContext()
                                      .set_free(true)
                                      .set_umr_en(true)
                                      .set_lr(true)
                                      .set_access_mode_1_0(fw::AccessMode::kKlm)
                                      .set_en_rinval(peer_may_invalidate)
                                      .set_qpn(fw::kNoQpn)
                                      .set_pd(pd)
                                      .set_translations_octword_size(units * kEntriesPerUnit));
}

}  // namespace wick::internal
