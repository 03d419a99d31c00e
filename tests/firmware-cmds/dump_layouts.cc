// Prints every layout, opcode and constant as JSON, for comparison with the vendor's headers.
#include <iostream>
#include <nlohmann/json.hpp>

#include "wick/fw/bar.h"
#include "wick/fw/clock.h"
#include "wick/fw/commands.h"
#include "wick/fw/cqe.h"
#include "wick/fw/decode.h"
#include "wick/fw/diagnostics.h"
#include "wick/fw/ethernet.h"
#include "wick/fw/protection.h"
#include "wick/fw/steering.h"
#include "wick/fw/tags.h"
#include "wick/internal/firmware_cmds/command_table.h"

namespace wick::fw {
namespace {

using nlohmann::json;

json Fields(const Layout& layout) {
  json fields;
  for (const Field& field : layout.fields) {
    fields[std::string(field.name)] = {field.first_bit, field.width};
  }
  return {{"size", layout.size}, {"fields", fields}};
}

// Each of our constants, with the vendor's name for it.
json Constants() {
  json all;
  // NOLINTNEXTLINE(bugprone-macro-parentheses)
#define K(ours, theirs) all[#ours] = {"MLX5_" #theirs, static_cast<uint64_t>(ours)};
  // clang-format off
  K(WqeOpcode::kNop, OPCODE_NOP) K(WqeOpcode::kSendInvalidate, OPCODE_SEND_INVAL)
  K(WqeOpcode::kWrite, OPCODE_RDMA_WRITE) K(WqeOpcode::kWriteImmediate, OPCODE_RDMA_WRITE_IMM)
  K(WqeOpcode::kSend, OPCODE_SEND) K(WqeOpcode::kSendImmediate, OPCODE_SEND_IMM)
  K(WqeOpcode::kRead, OPCODE_RDMA_READ) K(WqeOpcode::kCompareSwap, OPCODE_ATOMIC_CS)
  K(WqeOpcode::kFetchAdd, OPCODE_ATOMIC_FA) K(WqeOpcode::kUmr, OPCODE_UMR)
  K(WqeOpcode::kMaskedCompareSwap, OPCODE_ATOMIC_MASKED_CS) K(WqeOpcode::kMemoryMove, OPCODE_MMO)
  K(WqeOpcode::kMaskedFetchAdd, OPCODE_ATOMIC_MASKED_FA)

  K(CqeOpcode::kRequest, CQE_REQ) K(CqeOpcode::kWriteImmediate, CQE_RESP_WR_IMM)
  K(CqeOpcode::kSend, CQE_RESP_SEND) K(CqeOpcode::kSendImmediate, CQE_RESP_SEND_IMM)
  K(CqeOpcode::kSendInvalidate, CQE_RESP_SEND_INV) K(CqeOpcode::kResize, CQE_RESIZE_CQ)
  K(CqeOpcode::kRequestError, CQE_REQ_ERR) K(CqeOpcode::kReceiveError, CQE_RESP_ERR)
  K(CqeOpcode::kInvalid, CQE_INVALID)
  K(CqeFormat::kInline32, INLINE_SCATTER_32 >> 2) K(CqeFormat::kInline64, INLINE_SCATTER_64 >> 2)
  K(RoceHeader::kGrh, CQE_ROCE_L3_HEADER_TYPE_GRH) K(RoceHeader::kIpv6, CQE_ROCE_L3_HEADER_TYPE_IPV6)
  K(RoceHeader::kIpv4, CQE_ROCE_L3_HEADER_TYPE_IPV4)

  K(EventType::kCompletion, EVENT_TYPE_COMP) K(EventType::kCqError, EVENT_TYPE_CQ_ERROR)
  K(EventType::kCommunicationEstablished, EVENT_TYPE_COMM_EST)
  K(EventType::kQpFatal, EVENT_TYPE_WQ_CATAS_ERROR)
  K(EventType::kInternalError, EVENT_TYPE_INTERNAL_ERROR)
  K(EventType::kPortChange, EVENT_TYPE_PORT_CHANGE) K(EventType::kCommandDone, EVENT_TYPE_CMD)
  K(EventType::kPageRequest, EVENT_TYPE_PAGE_REQUEST)
  K(EventType::kQpInvalidRequest, EVENT_TYPE_WQ_INVAL_REQ_ERROR)
  K(EventType::kQpAccessError, EVENT_TYPE_WQ_ACCESS_ERROR)
  K(EventType::kSrqError, EVENT_TYPE_SRQ_CATAS_ERROR)
  K(EventType::kLastWqeReached, EVENT_TYPE_SRQ_LAST_WQE) K(EventType::kSrqLimit, EVENT_TYPE_SRQ_RQ_LIMIT)
  K(EventType::kPageFault, EVENT_TYPE_PAGE_FAULT) K(EventType::kDctDrained, EVENT_TYPE_DCT_DRAINED)
  K(EventType::kDctKeyViolation, EVENT_TYPE_DCT_KEY_VIOLATION)
  K(kWqeFault, PFAULT_SUBTYPE_WQE) K(kRdmaFault, PFAULT_SUBTYPE_RDMA)
  K(fault_type::kSharedReceive, WQE_PF_TYPE_RMP) K(fault_type::kReceive, WQE_PF_TYPE_RESP)
  K(fault_type::kSendOrWrite, WQE_PF_TYPE_REQ_SEND_OR_WRITE)
  K(fault_type::kReadOrAtomic, WQE_PF_TYPE_REQ_READ_OR_ATOMIC)
  K(fault_type::kRemoteRead, PFAULT_RDMA) K(fault_type::kRemoteWrite, PFAULT_RDMA | MLX5_PFAULT_WRITE)
  K(QueueType::kQp, EVENT_QUEUE_TYPE_QP) K(QueueType::kReceive, EVENT_QUEUE_TYPE_RQ)
  K(PortChange::kDown, PORT_CHANGE_SUBTYPE_DOWN) K(PortChange::kActive, PORT_CHANGE_SUBTYPE_ACTIVE)
  K(PortChange::kInitialized, PORT_CHANGE_SUBTYPE_INITIALIZED) K(PortChange::kLid, PORT_CHANGE_SUBTYPE_LID)
  K(CqError::kOverrun, CQ_ERROR_SYNDROME_CQ_OVERRUN)
  K(CqError::kAccess, CQ_ERROR_SYNDROME_CQ_ACCESS_VIOLATION_ERROR)

  K(CommandStatus::kOk, CMD_STAT_OK) K(CommandStatus::kInternalError, CMD_STAT_INT_ERR)
  K(CommandStatus::kBadOpcode, CMD_STAT_BAD_OP_ERR) K(CommandStatus::kBadParameter, CMD_STAT_BAD_PARAM_ERR)
  K(CommandStatus::kBadSystemState, CMD_STAT_BAD_SYS_STATE_ERR)
  K(CommandStatus::kBadResource, CMD_STAT_BAD_RES_ERR) K(CommandStatus::kResourceBusy, CMD_STAT_RES_BUSY)
  K(CommandStatus::kExceedsLimit, CMD_STAT_LIM_ERR)
  K(CommandStatus::kBadResourceState, CMD_STAT_BAD_RES_STATE_ERR)
  K(CommandStatus::kBadIndex, CMD_STAT_IX_ERR) K(CommandStatus::kNoResources, CMD_STAT_NO_RES_ERR)
  K(CommandStatus::kBadQpState, CMD_STAT_BAD_QP_STATE_ERR) K(CommandStatus::kBadPacket, CMD_STAT_BAD_PKT_ERR)
  K(CommandStatus::kTooManyCqes, CMD_STAT_BAD_SIZE_OUTS_CQES_ERR)
  K(CommandStatus::kBadInputLength, CMD_STAT_BAD_INP_LEN_ERR)
  K(CommandStatus::kBadOutputLength, CMD_STAT_BAD_OUTP_LEN_ERR)

  K(Syndrome::kLocalLength, CQE_SYNDROME_LOCAL_LENGTH_ERR)
  K(Syndrome::kLocalQpOperation, CQE_SYNDROME_LOCAL_QP_OP_ERR)
  K(Syndrome::kLocalProtection, CQE_SYNDROME_LOCAL_PROT_ERR) K(Syndrome::kFlushed, CQE_SYNDROME_WR_FLUSH_ERR)
  K(Syndrome::kWindowBind, CQE_SYNDROME_MW_BIND_ERR) K(Syndrome::kBadResponse, CQE_SYNDROME_BAD_RESP_ERR)
  K(Syndrome::kLocalAccess, CQE_SYNDROME_LOCAL_ACCESS_ERR)
  K(Syndrome::kRemoteInvalidRequest, CQE_SYNDROME_REMOTE_INVAL_REQ_ERR)
  K(Syndrome::kRemoteAccess, CQE_SYNDROME_REMOTE_ACCESS_ERR)
  K(Syndrome::kRemoteOperation, CQE_SYNDROME_REMOTE_OP_ERR)
  K(Syndrome::kRetriesExceeded, CQE_SYNDROME_TRANSPORT_RETRY_EXC_ERR)
  K(Syndrome::kRnrRetriesExceeded, CQE_SYNDROME_RNR_RETRY_EXC_ERR)
  K(Syndrome::kRemoteAborted, CQE_SYNDROME_REMOTE_ABORTED_ERR)

  K(HealthSyndrome::kFirmwareError, INITIAL_SEG_HEALTH_SYNDROME_FW_INTERNAL_ERR)
  K(HealthSyndrome::kDeadProcessor, INITIAL_SEG_HEALTH_SYNDROME_DEAD_IRISC)
  K(HealthSyndrome::kHardwareFatal, INITIAL_SEG_HEALTH_SYNDROME_HW_FATAL_ERR)
  K(HealthSyndrome::kFirmwareCrc, INITIAL_SEG_HEALTH_SYNDROME_FW_CRC_ERR)
  K(HealthSyndrome::kPageFetch, INITIAL_SEG_HEALTH_SYNDROME_ICM_FETCH_PCI_ERR)
  K(HealthSyndrome::kPageError, INITIAL_SEG_HEALTH_SYNDROME_ICM_PAGE_ERR)
  K(HealthSyndrome::kEqOverrun, INITIAL_SEG_HEALTH_SYNDROME_ASYNCHRONOUS_EQ_BUF_OVERRUN)
  K(HealthSyndrome::kEqInError, INITIAL_SEG_HEALTH_SYNDROME_EQ_IN_ERR)
  K(HealthSyndrome::kInvalidEq, INITIAL_SEG_HEALTH_SYNDROME_EQ_INV)
  K(HealthSyndrome::kFfser, INITIAL_SEG_HEALTH_SYNDROME_FFSER_ERR)
  K(HealthSyndrome::kHighTemperature, INITIAL_SEG_HEALTH_SYNDROME_HIGH_TEMP_ERR)

  K(QpState::kReset, QP_STATE_RST) K(QpState::kInit, QP_STATE_INIT) K(QpState::kRtr, QP_STATE_RTR)
  K(QpState::kRts, QP_STATE_RTS) K(QpState::kSendError, QP_STATE_SQER) K(QpState::kError, QP_STATE_ERR)
  K(ServiceType::kRc, QP_ST_RC) K(ServiceType::kUc, QP_ST_UC) K(ServiceType::kUd, QP_ST_UD)
  K(ServiceType::kXrc, QP_ST_XRC) K(ServiceType::kQp0, QP_ST_QP0) K(ServiceType::kQp1, QP_ST_QP1)
  K(ServiceType::kUmr, QP_ST_REG_UMR) K(ServiceType::kDci, QP_ST_DCI) K(ServiceType::kDct, QP_ST_DCT)
  K(DctState::kActive, DCTC_STATE_ACTIVE) K(DctState::kDraining, DCTC_STATE_DRAINING)
  K(DctState::kDrained, DCTC_STATE_DRAINED) K(AccessMode::kDeviceMemory, MKC_ACCESS_MODE_MEMIC)
  K(MiniCqeFormat::kChecksum, CQE_FORMAT_CSUM)
  K(MiniCqeFormat::kChecksumAndStride, CQE_FORMAT_CSUM_STRIDX)
  K(kAtomicMaskedCompareSwap, ATOMIC_OPS_EXTENDED_CMP_SWAP)
  K(kAtomicMaskedFetchAdd, ATOMIC_OPS_EXTENDED_FETCH_ADD)
  K(ReceiveQueueType::kOwn, NON_ZERO_RQ) K(ReceiveQueueType::kShared, SRQ_RQ)
  K(ReceiveQueueType::kNone, ZERO_LEN_RQ)
  K(AccessMode::kPhysical, MKC_ACCESS_MODE_PA) K(AccessMode::kMtt, MKC_ACCESS_MODE_MTT)
  K(AccessMode::kKlm, MKC_ACCESS_MODE_KLMS) K(AccessMode::kKsm, MKC_ACCESS_MODE_KSM)
  K(WorkQueueType::kLinkedList, WQ_TYPE_LINKED_LIST) K(WorkQueueType::kCyclic, WQ_TYPE_CYCLIC)
  K(RmpState::kReady, RMPC_STATE_RDY) K(RmpState::kError, RMPC_STATE_ERR)
  K(Fence::kNone, FENCE_MODE_NONE >> 5) K(Fence::kSmall, FENCE_MODE_INITIATOR_SMALL >> 5)
  K(Fence::kFence, FENCE_MODE_FENCE >> 5) K(Fence::kStrong, FENCE_MODE_STRONG_ORDERING >> 5)
  K(Fence::kSmallAndFence, FENCE_MODE_SMALL_AND_FENCE >> 5)
  K(PortType::kInfiniBand, CAP_PORT_TYPE_IB) K(PortType::kEthernet, CAP_PORT_TYPE_ETH)
  K(CapabilityType::kAtomic, SET_HCA_CAP_OP_MOD_ATOMIC) K(CapabilityType::kRoce, SET_HCA_CAP_OP_MOD_ROCE)
  K(CapabilityType::kGeneral, SET_HCA_CAP_OP_MOD_GENERAL_DEVICE)
  K(CapabilityType::kOnDemandPaging, SET_HCA_CAP_OP_MOD_ODP)
  K(RoceVersion::kV1, ROCE_VERSION_1) K(RoceVersion::kV2, ROCE_VERSION_2)
  K(RoceL3::kIpv4, ROCE_L3_TYPE_IPV4) K(RoceL3::kIpv6, ROCE_L3_TYPE_IPV6)
  K(AdminStatus::kUp, PORT_UP) K(AdminStatus::kDown, PORT_DOWN)
  K(RegisterId::kPmtu, REG_PMTU) K(RegisterId::kPtys, REG_PTYS) K(RegisterId::kPaos, REG_PAOS)
  K(RegisterId::kPpcnt, REG_PPCNT) K(RegisterId::kPvlc, REG_PVLC)
  K(RegisterId::kPmaos, REG_PMAOS) K(RegisterId::kPplm, REG_PPLM)
  K(RegisterId::kMpein, REG_MPEIN) K(RegisterId::kMtmp, REG_MTMP)
  K(RegisterId::kPcam, REG_PCAM) K(RegisterId::kPmlp, REG_PMLP) K(RegisterId::kMcia, REG_MCIA)
  K(RegisterId::kPddr, REG_PDDR) K(RegisterId::kPpaos, REG_PPAOS)
  K(RegisterId::kMgir, REG_MGIR) K(RegisterId::kMfpa, REG_MFPA) K(RegisterId::kSltp, REG_SLTP)
  K(optional::kPortAffinity, QP_OPTPAR_LAG_TX_AFF) K(kModuleI2cAddress, I2C_ADDR_LOW)
  K(kSelectPortGuid, HCA_VPORT_SEL_PORT_GUID) K(kSelectNodeGuid, HCA_VPORT_SEL_NODE_GUID)
  K(kPhysicalStatisticsGroup, PHYSICAL_LAYER_STATISTICAL_GROUP)
  K(RegisterId::kMtutc, REG_MTUTC) K(RegisterId::kMcam, REG_MCAM)
  K(ClockOperation::kSet, MTUTC_OPERATION_SET_TIME_IMMEDIATE)
  K(ClockOperation::kStep, MTUTC_OPERATION_ADJUST_TIME)
  K(ClockOperation::kSteer, MTUTC_OPERATION_ADJUST_FREQ_UTC)
  K(CapabilityType::kEvents, CAP_DEV_EVENT)
  K(RegisterId::kNodeDescription, REG_NODE_DESC) K(RegisterId::kHostEndianness, REG_HOST_ENDIANNESS)

  K(optional::kAlternatePath, QP_OPTPAR_ALT_ADDR_PATH) K(optional::kRemoteRead, QP_OPTPAR_RRE)
  K(optional::kRemoteAtomic, QP_OPTPAR_RAE) K(optional::kRemoteWrite, QP_OPTPAR_RWE)
  K(optional::kPkeyIndex, QP_OPTPAR_PKEY_INDEX) K(optional::kQkey, QP_OPTPAR_Q_KEY)
  K(optional::kRnrTimer, QP_OPTPAR_RNR_TIMEOUT) K(optional::kPort, QP_OPTPAR_PRI_PORT)
  K(optional::kCounterSet, QP_OPTPAR_COUNTER_SET_ID)
  K(umr_mask::kLength, MKEY_MASK_LEN) K(umr_mask::kPageSize, MKEY_MASK_PAGE_SIZE)
  K(umr_mask::kStartAddress, MKEY_MASK_START_ADDR) K(umr_mask::kPd, MKEY_MASK_PD)
  K(umr_mask::kRemoteInvalidate, MKEY_MASK_EN_RINVAL) K(umr_mask::kKey, MKEY_MASK_KEY)
  K(umr_mask::kQpn, MKEY_MASK_QPN) K(umr_mask::kLocalRead, MKEY_MASK_LR)
  K(umr_mask::kLocalWrite, MKEY_MASK_LW) K(umr_mask::kRemoteRead, MKEY_MASK_RR)
  K(umr_mask::kRemoteWrite, MKEY_MASK_RW) K(umr_mask::kAtomic, MKEY_MASK_A)
  K(umr_mask::kFree, MKEY_MASK_FREE) K(umr_mask::kRelaxedWrite, MKEY_MASK_RELAXED_ORDERING_WRITE)
  K(umr_mask::kRelaxedRead, MKEY_MASK_RELAXED_ORDERING_READ)

  K(kCommandEntryType, PCI_CMD_XPORT) K(kMailboxDataBytes, CMD_DATA_BLOCK_SIZE)
  K(kEndOfListKey, INVALID_LKEY) K(kBlockBytes, SEND_WQE_BB) K(kSegmentBytes, SEND_WQE_DS)
  K(kReceiveRecord, RCV_DBR) K(kSendRecord, SND_DBR) K(kPathMigrated, QP_PM_MIGRATED)
  K(uar::kArmCq, CQ_DOORBELL) K(uar::kBlueFlame, BF_OFFSET) K(kSharedUid, SHARED_RESOURCE_UID)
  K(kBootPages, QUERY_PAGES_IN_OP_MOD_BOOT_PAGES) K(kInitPages, QUERY_PAGES_IN_OP_MOD_INIT_PAGES)
  K(kRuntimePages, QUERY_PAGES_IN_OP_MOD_REGULAR_PAGES) K(kCannotGivePages, MANAGE_PAGES_IN_OP_MOD_ALLOCATION_FAIL)
  K(kGivePages, MANAGE_PAGES_IN_OP_MOD_ALLOCATION_SUCCESS)
  K(kTakePages, MANAGE_PAGES_IN_OP_MOD_HCA_RETURN_PAGES) K(kResizeCq, CQ_OPMOD_RESIZE)
  K(kWriteRegister, ACCESS_REGISTER_IN_OP_MOD_WRITE) K(kReadRegister, ACCESS_REGISTER_IN_OP_MOD_READ)
  K(kFastTeardown, TEARDOWN_HCA_IN_PROFILE_PREPARE_FAST_TEARDOWN)
  K(kSelectCqPeriod, CQ_MODIFY_PERIOD) K(kSelectCqCount, CQ_MODIFY_COUNT) K(kSelectCqOverrun, CQ_MODIFY_OVERRUN)
  K(kAtomicMode8Bytes, ATOMIC_MODE_8B) K(kAtomicCompareSwap, ATOMIC_OPS_CMP_SWAP)
  K(kAtomicFetchAdd, ATOMIC_OPS_FETCH_ADD) K(kInfiniBandCounterGroup, INFINIBAND_PORT_COUNTERS_GROUP)
  K(kProtocolInfiniBand, PTYS_IB) K(kProtocolEthernet, PTYS_EN)

  K(WqeOpcode::kLargeSend, OPCODE_LSO) K(RegisterId::kPfcc, REG_PFCC) K(QueueType::kSend, EVENT_QUEUE_TYPE_SQ)
  K(WorkQueueType::kLinkedStriding, WQ_TYPE_LINKED_LIST_STRIDING_RQ)
  K(WorkQueueType::kCyclicStriding, WQ_TYPE_CYCLIC_STRIDING_RQ)
  K(QueueState::kReset, SQC_STATE_RST) K(QueueState::kReady, RQC_STATE_RDY) K(QueueState::kError, RQC_STATE_ERR)
  K(HashFunction::kNone, RX_HASH_FN_NONE) K(HashFunction::kInvertedXor8, RX_HASH_FN_INVERTED_XOR8)
  K(HashFunction::kToeplitz, RX_HASH_FN_TOEPLITZ) K(kHashSpi, HASH_FIELD_SEL_IPSEC_SPI)
  K(kHashSourceAddress, HASH_FIELD_SEL_SRC_IP) K(kHashDestinationAddress, HASH_FIELD_SEL_DST_IP)
  K(kHashSourcePort, HASH_FIELD_SEL_L4_SPORT) K(kHashDestinationPort, HASH_FIELD_SEL_L4_DPORT)
  K(kOwnUnicast, TIRC_SELF_LB_BLOCK_BLOCK_UNICAST) K(kOwnMulticast, TIRC_SELF_LB_BLOCK_BLOCK_MULTICAST)
  K(kSelectVlanStripping, MODIFY_RQ_IN_MODIFY_BITMASK_VSD)
  K(kSelectRqCounterSet, MODIFY_RQ_IN_MODIFY_BITMASK_RQ_COUNTER_SET_ID)
  K(kLogStridesBase, MPWQE_LOG_NUM_STRIDES_BASE) K(kLogStrideBytesBase, MPWQE_LOG_STRIDE_SZ_BASE)
  K(kIeee8023Group, IEEE_802_3_COUNTERS_GROUP) K(kRfc2863Group, RFC_2863_COUNTERS_GROUP)
  K(kRfc2819Group, RFC_2819_COUNTERS_GROUP) K(kPerPriorityGroup, PER_PRIORITY_COUNTERS_GROUP)
  K(kPhysicalLayerGroup, PHYSICAL_LAYER_COUNTERS_GROUP) K(kUnicastList, NVPRT_LIST_TYPE_UC)
  K(kMulticastList, NVPRT_LIST_TYPE_MC) K(kVlanList, NVPRT_LIST_TYPE_VLAN)
  K(NetworkKind::kIpv4, CQE_L3_HDR_TYPE_IPV4) K(NetworkKind::kIpv6, CQE_L3_HDR_TYPE_IPV6)
  K(DestinationType::kFlowTable, IFC_FLOW_DESTINATION_TYPE_FLOW_TABLE)
  K(DestinationType::kTir, IFC_FLOW_DESTINATION_TYPE_TIR) K(kNicReceiveTable, FLOW_TABLE_TYPE_NIC_RX)
  K(kMatchOuterHeaders, MATCH_OUTER_HEADERS)
  K(kMatchMisc, MATCH_MISC_PARAMETERS) K(flow_action::kAllow, FLOW_CONTEXT_ACTION_ALLOW)
  K(flow_action::kDrop, FLOW_CONTEXT_ACTION_DROP) K(flow_action::kForward, FLOW_CONTEXT_ACTION_FWD_DEST)
  K(flow_action::kCount, FLOW_CONTEXT_ACTION_COUNT)

  K(WqeOpcode::kSetPsv, OPCODE_SET_PSV) K(WqeOpcode::kTagList, OPCODE_TAG_MATCHING)
  K(CqeOpcode::kNoPacket, CQE_NO_PACKET) K(CqeOpcode::kSignatureError, CQE_SIG_ERR)
  K(EventType::kSendQueueDrained, EVENT_TYPE_SQ_DRAINED) K(QpState::kDrained, QP_STATE_SQD)
  K(umr_mask::kSignatureErrors, MKEY_MASK_EN_SIGERR) K(umr_mask::kBsfEnable, MKEY_MASK_BSF_EN)
  K(kDifCrc, DIF_CRC) K(kDifChecksum, DIF_IPCS) K(kTagTopology, XRQC_TOPOLOGY_TAG_MATCHING)
  K(kArmXrqByRq, ARM_RQ_IN_OP_MOD_XRQ) K(kRendezvousOffload, QPC_OFFLOAD_TYPE_RNDV)
  K(kVirtioQueueObjects, GENERAL_OBJ_TYPES_CAP_VIRTIO_NET_Q)
  K(CapabilityType::kVirtio, CAP_VDPA_EMULATION)
#undef K
  return all;
  // clang-format on
}

json Dump() {
  json dump = {{"constants", Constants()},
               {"registers",
                {{"fw_rev", reg::kFirmwareRevision},
                 {"cmdif_rev_fw_sub", reg::kInterfaceRevision},
                 {"cmdq_addr_h", reg::kCommandQueueHigh},
                 {"cmdq_addr_l_sz", reg::kCommandQueueLow},
                 {"cmd_dbell", reg::kCommandDoorbell},
                 {"initializing", reg::kInitializing},
                 {"health", reg::kHealthBuffer},
                 {"cmd_exec_to", reg::kCommandTimeout},
                 {"cmd_q_init_to", reg::kInitTimeout},
                 {"internal_timer_h", reg::kClockHigh},
                 {"internal_timer_l", reg::kClockLow},
                 {"real_time_h", reg::kRealTimeSeconds},
                 {"real_time_l", reg::kRealTimeNanos},
                 {"health_counter", reg::kHealthCounter}}}};
  for (const Layout* layout : AllLayouts())
    dump["layouts"][std::string(layout->name)] = Fields(*layout);
  for (const CommandLayouts& command : AllCommands()) {
    const std::string name(command.input->name);
    dump["opcodes"][name] = command.opcode;
    dump["layouts"][name + " in"] = Fields(*command.input);
    dump["layouts"][name + " out"] = Fields(*command.output);
  }
  for (const internal::CommandFacts& command : internal::CommandTable()) {
    if (command.object_type() == 0) continue;
    const std::string name(command.name);
    dump["layouts"][name + " in"] = Fields(*command.input);
    dump["layouts"][name + " out"] = Fields(*command.output);
    dump["constants"][name + " type"] = {"MLX5_OBJ_TYPE_" + name.substr(name.find('_') + 1),
                                         command.object_type()};
  }
  for (const auto& [opcode, name] : NamedCommands()) dump["opcodes"][std::string(name)] = opcode;
  return dump;
}

}  // namespace
}  // namespace wick::fw

int main() {  // NOLINT(bugprone-exception-escape)
  std::cout << wick::fw::Dump() << '\n';
}
