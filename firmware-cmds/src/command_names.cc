// Commands that programs and drivers send, and that a report must name with or without a layout.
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
      {0x76f, "QUERY_VNIC_ENV"},
      {0x782, "CREATE_SCHEDULING_ELEMENT"},
      {0x784, "QUERY_SCHEDULING_ELEMENT"},
      {0x785, "MODIFY_SCHEDULING_ELEMENT"},
      {0x80a, "GET_DROPPED_PACKET_LOG"},
      {0x822, "QUERY_CONG_STATUS"},
      {0x824, "QUERY_CONG_PARAMS"},
      {0x826, "QUERY_CONG_STATISTICS"},
      // Ethernet queues.
      {0x816, "ALLOC_TRANSPORT_DOMAIN"},
      {0x900, "CREATE_TIR"},
      {0x901, "MODIFY_TIR"},
      {0x903, "QUERY_TIR"},
      {0x904, "CREATE_SQ"},
      {0x905, "MODIFY_SQ"},
      {0x907, "QUERY_SQ"},
      {0x908, "CREATE_RQ"},
      {0x909, "MODIFY_RQ"},
      {0x90b, "QUERY_RQ"},
      {0x912, "CREATE_TIS"},
      {0x913, "MODIFY_TIS"},
      {0x915, "QUERY_TIS"},
      {0x916, "CREATE_RQT"},
      {0x917, "MODIFY_RQT"},
      {0x919, "QUERY_RQT"},
      // Steering.
      {0x827, "ADD_VXLAN_UDP_DPORT"},
      {0x930, "CREATE_FLOW_TABLE"},
      {0x932, "QUERY_FLOW_TABLE"},
      {0x933, "CREATE_FLOW_GROUP"},
      {0x935, "QUERY_FLOW_GROUP"},
      {0x936, "SET_FLOW_TABLE_ENTRY"},
      {0x939, "ALLOC_FLOW_COUNTER"},
      {0x93b, "QUERY_FLOW_COUNTER"},
      {0x93c, "MODIFY_FLOW_TABLE"},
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
