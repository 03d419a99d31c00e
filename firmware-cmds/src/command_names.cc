// Commands that have no layout here, but that programs send and a report must name.
#include "wick/fw/decode.h"

namespace wick::fw {

std::span<const NamedCommand> NamedCommands() {
  static constexpr NamedCommand kNames[] = {
      // Signatures, tag matching and the older kind of SRQ.
      {0x600, "CREATE_PSV"},
      {0x700, "CREATE_SRQ"},
      {0x702, "QUERY_SRQ"},
      {0x703, "ARM_RQ"},
      {0x717, "CREATE_XRQ"},
      {0x719, "QUERY_XRQ"},
      {0x71a, "ARM_XRQ"},
      {0x72a, "MODIFY_XRQ"},
      // The switch, congestion and scheduling.
      {0x740, "QUERY_ESW_FUNCTIONS"},
      {0x752, "QUERY_ESW_VPORT_CONTEXT"},
      {0x782, "CREATE_SCHEDULING_ELEMENT"},
      {0x784, "QUERY_SCHEDULING_ELEMENT"},
      {0x785, "MODIFY_SCHEDULING_ELEMENT"},
      {0x80a, "GET_DROPPED_PACKET_LOG"},
      {0x822, "QUERY_CONG_STATUS"},
      {0x824, "QUERY_CONG_PARAMS"},
      {0x826, "QUERY_CONG_STATISTICS"},
      // Ethernet queues.
      {0x913, "MODIFY_TIS"},
      {0x919, "QUERY_RQT"},
      // Steering.
      {0x827, "ADD_VXLAN_UDP_DPORT"},
      {0x932, "QUERY_FLOW_TABLE"},
      {0x935, "QUERY_FLOW_GROUP"},
      {0x93d, "ALLOC_PACKET_REFORMAT_CONTEXT"},
      {0x940, "ALLOC_MODIFY_HEADER_CONTEXT"},
      // Everything newer.
      {0xa00, "CREATE_GENERAL_OBJECT"},
      {0xa01, "MODIFY_GENERAL_OBJECT"},
      {0xa02, "QUERY_GENERAL_OBJECT"},
      {0xb00, "SYNC_STEERING"},
  };
  return kNames;
}

}  // namespace wick::fw
