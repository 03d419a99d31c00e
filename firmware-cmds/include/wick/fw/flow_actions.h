// What a flow table's entries can use besides queues and counters: lists of changes to headers,
// headers of tunnels, meters and samplers. Also the memory in which software keeps tables of its
// own.
#pragma once

#include "wick/fw/steering.h"

namespace wick::fw {

enum class ChangeType : u8 { kSet = 1, kAdd = 2, kCopy = 3 };

// Each has at most 32 bits. The parts of an IPv6 address follow its first, from the high end down,
// and so do the registers C1 to C5.
enum class HeaderField : u16 {
  kSourceMacHigh = 0x1,
  kSourceMacLow = 0x2,
  kEthertype = 0x3,
  kDestinationMacHigh = 0x4,
  kDestinationMacLow = 0x5,
  kDscp = 0x6,
  kTcpFlags = 0x7,
  kTcpSourcePort = 0x8,
  kTcpDestinationPort = 0x9,
  kTtl = 0xa,
  kUdpSourcePort = 0xb,
  kUdpDestinationPort = 0xc,
  kSourceIpv6 = 0xd,
  kDestinationIpv6 = 0x11,
  kSourceIpv4 = 0x15,
  kDestinationIpv4 = 0x16,
  kVlanTci = 0x17,
  kHopLimit = 0x47,
  kRegisterA = 0x49,
  kRegisterB = 0x50,  // A receive CQE has it in `immediate`.
  kRegisterC0 = 0x51,
  kTcpSequence = 0x59,
  kTcpAcknowledgement = 0x5b,
  kEcn = 0x73,
};

constexpr HeaderField FieldAfter(HeaderField first, u32 places) {
  return static_cast<HeaderField>(static_cast<u16>(first) + places);
}

// An L2 tunnel carries whole frames, and an L3 tunnel only their packets.
enum class ReformatType : u8 {
  kToVxlan = 0,
  kToNvgre = 1,
  kToL2Tunnel = 2,
  kFromL3Tunnel = 3,
  kToL3Tunnel = 4,
};

enum class MeterColor : u8 { kRed = 0, kYellow = 1, kGreen = 2 };
// What a frame costs. A packet counts as kBytesPerMeteredPacket.
enum class MeterMode : u8 { kIpBytes = 0, kFrameBytes = 1, kWireBytes = 2, kPackets = 3 };
inline constexpr u32 kBytesPerMeteredPacket = 128;

// Bits of FlowMeterContext::modify_field_select.
namespace meter_part {
inline constexpr u64 kActive = 1, kCommittedBurst = 2, kCommittedRate = 4;
inline constexpr u64 kExcessBurst = 8, kExcessRate = 16;
}  // namespace meter_part

inline constexpr u16 kVxlanUdpPort = 4789;
// The steering_format_version of the ConnectX-6 Dx.
inline constexpr u8 kSteeringFormatOf6Dx = 1;
// Where a tunnel's header starts in AllocPacketReformatContext.
inline constexpr u32 kReformatDataOffset = 0x22;

// clang-format off
// A length of zero stands for 32 bits. A copy goes from `field` to `dst_field`, and has no data.
WICK_LAYOUT(HeaderChange, 8,
  (ChangeType,  action_type, 0, 31, 28)
  (HeaderField, field,       0, 27, 16)
  (u8,          offset,      0, 12, 8)
  (u8,          length,      0, 4, 0)
  (u32,         data,        4));

WICK_LAYOUT(HeaderCopy, 8,
  (HeaderField, dst_field,  4, 27, 16)
  (u8,          dst_offset, 4, 12, 8));

// Its HeaderChanges follow.
WICK_COMMAND(AllocModifyHeaderContext, ALLOC_MODIFY_HEADER_CONTEXT, 0x940,
  0x10, (u8, table_type, 0x0c, 31, 24) (u8, num_of_actions, 0x0c, 7, 0),
  0x10, (u32, modify_header_id, 0x08));
WICK_COMMAND(DeallocModifyHeaderContext, DEALLOC_MODIFY_HEADER_CONTEXT, 0x941,
  0x10, (u32, modify_header_id, 0x08),
  0x10, );

// The header's first two bytes are reformat_data, and the rest follow.
WICK_COMMAND(AllocPacketReformatContext, ALLOC_PACKET_REFORMAT_CONTEXT, 0x93d,
  0x24, (ReformatType, reformat_type,      0x1c, 31, 24)
        (u16,          reformat_data_size, 0x1c, 9, 0)
        (u16,          reformat_data,      0x20, 15, 0),
  0x10, (u32, packet_reformat_id, 0x08));
WICK_COMMAND(DeallocPacketReformatContext, DEALLOC_PACKET_REFORMAT_CONTEXT, 0x93e,
  0x10, (u32, packet_reformat_id, 0x08),
  0x10, );

WICK_COMMAND(AddVxlanUdpDport, ADD_VXLAN_UDP_DPORT, 0x827,
  0x10, (u16, vxlan_udp_port, 0x0c, 15, 0),
  0x10, );
WICK_COMMAND(DeleteVxlanUdpDport, DELETE_VXLAN_UDP_DPORT, 0x828,
  0x10, (u16, vxlan_udp_port, 0x0c, 15, 0),
  0x10, );

// A burst is mantissa * 2^exponent bytes, and a rate mantissa * 10^9 / 2^exponent bytes a second.
WICK_LAYOUT(MeterParameters, 0x20,
  (bool,       valid,                 0x00, 31)
  (bool,       bucket_overflow,       0x00, 30)  // The excess bucket gets what the other spills.
  (MeterColor, start_color,           0x00, 29, 28)
  (bool,       both_buckets_on_green, 0x00, 27)
  (MeterMode,  meter_mode,            0x00, 26, 25)
  (u8,         cbs_exponent,          0x08, 28, 24)
  (u8,         cbs_mantissa,          0x08, 23, 16)
  (u8,         cir_exponent,          0x08, 12, 8)
  (u8,         cir_mantissa,          0x08, 7, 0)
  (u8,         ebs_exponent,          0x10, 28, 24)
  (u8,         ebs_mantissa,          0x10, 23, 16)
  (u8,         eir_exponent,          0x10, 12, 8)
  (u8,         eir_mantissa,          0x10, 7, 0));

// A meter puts a frame's colour in the low byte of a register C, and passes the frame to a table.
WICK_LAYOUT(FlowMeterContext, 0x80,
  (u64,             modify_field_select,        0x00)
  (bool,            active,                     0x08, 31)
  (u8,              return_reg_id,              0x08, 27, 24)
  (u8,              table_type,                 0x08, 23, 16)
  (u32,             destination_table_id,       0x0c, 23, 0)
  (MeterParameters, flow_meter_params,          0x20)
  (u64,             sw_steering_icm_address_rx, 0x70)
  (u64,             sw_steering_icm_address_tx, 0x78));

// A sampler passes every frame to one table, and a copy of one in sample_ratio to another.
WICK_LAYOUT(SamplerContext, 0x28,
  (u8,   table_type,                 0x08, 31, 24)
  (u8,   level,                      0x08, 23, 16)
  (bool, ignore_flow_level,          0x08, 0)
  (u32,  sample_ratio,               0x0c)
  (u32,  sample_table_id,            0x10, 23, 0)
  (u32,  default_table_id,           0x14, 23, 0)
  (u64,  sw_steering_icm_address_rx, 0x18));

WICK_GENERAL_OBJECT(FlowMeter, FLOW_METER, 0x0a, flow_meter_id, 0x90,
  (FlowMeterContext, meter, 0x10));
WICK_FW_TYPED_COMMAND(ModifyFlowMeter, MODIFY_FLOW_METER, 0xa01, 0x0a,
  0x90, (u32, flow_meter_id, 0x08) (FlowMeterContext, meter, 0x10),
  0x10, );
WICK_FW_TYPED_COMMAND(QueryFlowMeter, QUERY_FLOW_METER, 0xa02, 0x0a,
  0x10, (u32, flow_meter_id, 0x08),
  0x90, (FlowMeterContext, meter, 0x10));

WICK_GENERAL_OBJECT(Sampler, SAMPLER, 0x20, sampler_id, 0x38,
  (SamplerContext, sampler, 0x10));
WICK_FW_TYPED_COMMAND(QuerySampler, QUERY_SAMPLER, 0xa02, 0x20,
  0x10, (u32, sampler_id, 0x08),
  0x38, (SamplerContext, sampler, 0x10));

// A block of the ranges that DeviceMemoryCaps lists. Software fills it by RDMA writes to itself.
WICK_GENERAL_OBJECT(SwIcm, SW_ICM, 0x08, sw_icm_id, 0x50,
  (u8, log_sw_icm_size, 0x18, 7, 0) (u64, sw_icm_start_addr, 0x20));
// Returns once the adapter uses no older copy of that memory.
WICK_COMMAND(SyncSteering, SYNC_STEERING, 0xb00, 0x10, , 0x10, );
// clang-format on

}  // namespace wick::fw
