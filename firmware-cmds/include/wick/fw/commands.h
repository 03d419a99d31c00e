// Firmware commands. Each is its input; Command::Reply is its output.
#pragma once

#include "wick/fw/capabilities.h"
#include "wick/fw/codes.h"
#include "wick/fw/contexts.h"
#include "wick/fw/layout.h"
#include "wick/fw/port.h"
#include "wick/fw/wqe.h"

// NOLINTBEGIN(bugprone-macro-parentheses)
// clang-format off
#define WICK_FW_INPUT_HEADER \
  (uint16_t, opcode, 0x00, 31, 16) (uint16_t, uid, 0x00, 15, 0) (uint16_t, op_mod, 0x04, 15, 0)
#define WICK_FW_OUTPUT_HEADER \
  (::wick::fw::CommandStatus, status, 0x00, 31, 24) (uint32_t, syndrome, 0x04)

// The sizes leave out any list, such as page addresses, that follows the fixed part.
#define WICK_COMMAND(Name, NAME, code, in_bytes, in_rows, out_bytes, out_rows)      \
  struct Name {                                                                     \
    static constexpr uint16_t kOpcode = code;                                       \
    WICK_FW_BODY(#NAME, in_bytes, WICK_FW_INPUT_HEADER in_rows)                     \
    Name() { set_opcode(kOpcode); }                                                 \
    struct Reply { WICK_FW_BODY(#NAME, out_bytes, WICK_FW_OUTPUT_HEADER out_rows) }; \
  }

// Newer kinds of object share four opcodes, and op_mod holds their type. This states Create##Name
// and Destroy##Name. `number` names the field for the object's number.
#define WICK_GENERAL_OBJECT(Name, NAME, type, number, in_bytes, in_rows)                         \
  WICK_FW_TYPED_COMMAND(Create##Name, CREATE_##NAME, ::wick::fw::kCreateGeneralObject, type,     \
    in_bytes, (uint8_t, log_obj_range, 0x0c, 28, 24) in_rows, 0x10, (uint32_t, number, 0x08));   \
  WICK_FW_TYPED_COMMAND(Destroy##Name, DESTROY_##NAME, ::wick::fw::kDestroyGeneralObject, type,  \
    0x10, (uint32_t, number, 0x08), 0x10, )
#define WICK_GENERAL_QUERY(Name, NAME, number, out_bytes, out_rows)                              \
  WICK_FW_TYPED_COMMAND(Query##Name, QUERY_##NAME, ::wick::fw::kQueryGeneralObject,              \
    Create##Name::kObjectType, 0x10, (uint32_t, number, 0x08), out_bytes, out_rows)
#define WICK_GENERAL_MODIFY(Name, NAME, number, in_bytes, in_rows)                               \
  WICK_FW_TYPED_COMMAND(Modify##Name, MODIFY_##NAME, ::wick::fw::kModifyGeneralObject,           \
    Create##Name::kObjectType, in_bytes, (uint32_t, number, 0x08) in_rows, 0x10, )
#define WICK_FW_TYPED_COMMAND(Name, NAME, code, type, in_bytes, in_rows, out_bytes, out_rows)    \
  struct Name {                                                                                  \
    static constexpr uint16_t kOpcode = code, kObjectType = type;                                \
    WICK_FW_BODY(#NAME, in_bytes, WICK_FW_INPUT_HEADER in_rows)                                  \
    Name() { set_opcode(kOpcode).set_op_mod(kObjectType); }                                      \
    struct Reply { WICK_FW_BODY(#NAME, out_bytes, WICK_FW_OUTPUT_HEADER out_rows) };             \
  }

#define WICK_FW_QP_ROW (u32, qpn, 0x08, 23, 0)
#define WICK_FW_QP_TRANSITION(Name, NAME, code)                                           \
  WICK_COMMAND(Name, NAME, code,                                                          \
    0x110, WICK_FW_QP_ROW (u32, opt_param_mask, 0x10) (QpContext, qpc, 0x18), 0x10, )
// With qpc_ext, a QpExtension follows.
#define WICK_FW_EXTENDED_TRANSITION(Name, NAME, code)                                     \
  WICK_COMMAND(Name, NAME, code,                                                          \
    0x110, WICK_FW_QP_ROW (u32, opt_param_mask, 0x10) (QpContext, qpc, 0x18)              \
           (bool, qpc_ext, 0x08, 31) (u64, opt_param_mask_95_32, 0x108), 0x10, )
#define WICK_FW_OTHER_VPORT_ROWS (bool, other_vport, 0x08, 31) (u16, vport_number, 0x08, 15, 0)
#define WICK_FW_VPORT_ROWS WICK_FW_OTHER_VPORT_ROWS (u8, port_num, 0x08, 19, 16)
// NOLINTEND(bugprone-macro-parentheses)

namespace wick::fw {

WICK_LAYOUT(CommandHeader, 8, WICK_FW_INPUT_HEADER);
WICK_LAYOUT(ReplyHeader, 8, WICK_FW_OUTPUT_HEADER);

inline constexpr u16 kCreateGeneralObject = 0xa00, kDestroyGeneralObject = 0xa03;
inline constexpr u16 kModifyGeneralObject = 0xa01, kQueryGeneralObject = 0xa02;

// Values of op_mod, and of other selectors.
inline constexpr u16 kBootPages = 1, kInitPages = 2, kRuntimePages = 3;
inline constexpr u16 kCannotGivePages = 0, kGivePages = 1, kTakePages = 2;
inline constexpr u16 kWriteRegister = 0, kReadRegister = 1;
inline constexpr u16 kGracefulTeardown = 0, kFastTeardown = 2;
inline constexpr u32 kMemicUnit = 64;
inline constexpr u16 kOpenMemicWindow = 0, kCloseMemicWindow = 1;
// A write to the first window adds to memory. A read of the second gives it, and leaves it at 1.
enum class MemicOperation : u8 { kIncrement = 0, kTestAndSet = 1 };
inline constexpr u16 kModerateCq = 0, kResizeCq = 1;
inline constexpr u32 kSelectLagRemap = 1;
inline constexpr u32 kSelectCqPeriod = 1, kSelectCqCount = 2, kSelectCqOverrun = 4;

// The model starts QUERY_ADAPTER's free-form vendor data with this.
inline constexpr std::string_view kEmulatorMark = "Wick emulator";

// Start-up and teardown.
WICK_COMMAND(QueryHcaCap, QUERY_HCA_CAP, 0x100,
  0x10, (bool, other_function, 0x08, 31),
  0x10, );
WICK_COMMAND(QueryAdapter, QUERY_ADAPTER, 0x101,
  0x10, ,
  0x110, (u32,           ieee_vendor_id, 0x28, 23, 0)
         (u16,           vsd_vendor_id,  0x2c, 15, 0)
         (ByteArray<208>, vsd,           0x30)
         (ByteArray<16>, vsd_contd_psid, 0x100));
WICK_COMMAND(InitHca, INIT_HCA, 0x102, 0x10, , 0x10, );
WICK_COMMAND(TeardownHca, TEARDOWN_HCA, 0x103,
  0x10, (u16, profile, 0x08, 15, 0),
  0x10, (bool, state, 0x0c, 0));  // Set when a fast teardown is refused.
WICK_COMMAND(EnableHca, ENABLE_HCA, 0x104, 0x10, (u16, function_id, 0x08, 15, 0), 0x0c, );
WICK_COMMAND(DisableHca, DISABLE_HCA, 0x105, 0x10, (u16, function_id, 0x08, 15, 0), 0x0c, );
WICK_COMMAND(QueryPages, QUERY_PAGES, 0x107,
  0x10, ,
  0x10, (u16, function_id, 0x08, 15, 0) (u32, num_pages, 0x0c));
WICK_COMMAND(ManagePages, MANAGE_PAGES, 0x108,
  0x10, (u16, function_id, 0x08, 15, 0) (u32, input_num_entries, 0x0c),
  0x10, (u32, output_num_entries, 0x08));
WICK_COMMAND(SetHcaCap, SET_HCA_CAP, 0x109, 0x10, (bool, other_function, 0x08, 31), 0x10, );
WICK_COMMAND(QueryIssi, QUERY_ISSI, 0x10a,
  0x10, ,
  0x70, (u16, current_issi, 0x08, 15, 0) (u32, supported_issi_dw0, 0x6c));
WICK_COMMAND(SetIssi, SET_ISSI, 0x10b, 0x10, (u16, current_issi, 0x08, 15, 0), 0x10, );
WICK_COMMAND(Nop, NOP, 0x80d, 0x10, , 0x10, );

// Objects that are only a number.
WICK_COMMAND(AllocPd, ALLOC_PD, 0x800, 0x10, , 0x10, (u32, pd, 0x08, 23, 0));
WICK_COMMAND(DeallocPd, DEALLOC_PD, 0x801, 0x10, (u32, pd, 0x08, 23, 0), 0x10, );
WICK_COMMAND(AllocUar, ALLOC_UAR, 0x802, 0x10, , 0x10, (u32, uar, 0x08, 23, 0));
WICK_COMMAND(DeallocUar, DEALLOC_UAR, 0x803, 0x10, (u32, uar, 0x08, 23, 0), 0x10, );
WICK_COMMAND(AllocXrcd, ALLOC_XRCD, 0x80e, 0x10, , 0x10, (u32, xrcd, 0x08, 23, 0));
WICK_COMMAND(DeallocXrcd, DEALLOC_XRCD, 0x80f, 0x10, (u32, xrcd, 0x08, 23, 0), 0x10, );
WICK_COMMAND(CreateUctx, CREATE_UCTX, 0xa04, 0x40, , 0x10, (u16, uid, 0x08, 15, 0));
WICK_COMMAND(DestroyUctx, DESTROY_UCTX, 0xa06, 0x10, (u16, target_uid, 0x08, 15, 0), 0x10, );

// Memory.
WICK_COMMAND(CreateMkey, CREATE_MKEY, 0x200,
  0x110, (bool,        pg_access,                        0x0c, 31)
         (bool,        mkey_umem_valid,                  0x0c, 30)
         (MkeyContext, mkc,                              0x10)
         (u32,         translations_octword_actual_size, 0x60)
         (u32,         mkey_umem_id,                     0x64)
         (u64,         mkey_umem_offset,                 0x68),
  0x10, (u32, mkey_index, 0x08, 23, 0));
WICK_COMMAND(QueryMkey, QUERY_MKEY, 0x201,
  0x10, (u32, mkey_index, 0x08, 23, 0),
  0x110, (MkeyContext, mkc, 0x10));
WICK_COMMAND(DestroyMkey, DESTROY_MKEY, 0x202, 0x10, (u32, mkey_index, 0x08, 23, 0), 0x10, );
WICK_COMMAND(QuerySpecialContexts, QUERY_SPECIAL_CONTEXTS, 0x203,
  0x10, ,
  0x20, (u32, dump_fill_mkey, 0x08) (u32, null_mkey, 0x10));
WICK_COMMAND(PageFaultResume, PAGE_FAULT_RESUME, 0x204,
  0x10, (bool, error,           0x08, 31)
        (u8,   page_fault_type, 0x08, 26, 24)
        (u32,  wq_number,       0x08, 23, 0)
        (u32,  token,           0x0c, 23, 0),
  0x10, );
WICK_COMMAND(CreateUmem, CREATE_UMEM, 0xa08,
  0x30, (UmemContext, umem, 0x10),
  0x10, (u32, umem_id, 0x08, 23, 0));
WICK_COMMAND(DestroyUmem, DESTROY_UMEM, 0xa0a, 0x10, (u32, umem_id, 0x08, 23, 0), 0x10, );
// Device memory. Addresses are offsets in BAR 0, and the alignment counts from 64 bytes.
WICK_COMMAND(AllocMemic, ALLOC_MEMIC, 0x205,
  0x20, (u8,  log_memic_addr_alignment, 0x0c, 7, 0)
        (u64, range_start_addr,         0x10)
        (u32, range_size,               0x18)
        (u32, memic_size,               0x1c),
  0x10, (u64, memic_start_addr, 0x08));
WICK_COMMAND(DeallocMemic, DEALLOC_MEMIC, 0x206,
  0x20, (u64, memic_start_addr, 0x10) (u32, memic_size, 0x18),
  0x10, );
WICK_COMMAND(ModifyMemic, MODIFY_MEMIC, 0x207,
  0x40, (MemicOperation, memic_operation_type, 0x0c, 7, 0) (u64, memic_start_addr, 0x10),
  0x40, (u64, memic_operation_addr, 0x10));

// Event and completion queues.
WICK_COMMAND(CreateEq, CREATE_EQ, 0x301,
  0x110, (EqContext, eqc, 0x10) (u64, event_bitmask, 0x58),
  0x10, (u8, eq_number, 0x08, 7, 0));
WICK_COMMAND(DestroyEq, DESTROY_EQ, 0x302, 0x10, (u8, eq_number, 0x08, 7, 0), 0x10, );
WICK_COMMAND(QueryEq, QUERY_EQ, 0x303,
  0x10, (u8, eq_number, 0x08, 7, 0),
  0x110, (EqContext, eqc, 0x10) (u64, event_bitmask, 0x58));
WICK_COMMAND(CreateCq, CREATE_CQ, 0x400,
  0x110, (CqContext, cqc,            0x10)
         (u64,       cq_umem_offset, 0x50)
         (u32,       cq_umem_id,     0x58)
         (bool,      cq_umem_valid,  0x5c, 31),
  0x10, (u32, cqn, 0x08, 23, 0));
WICK_COMMAND(DestroyCq, DESTROY_CQ, 0x401, 0x10, (u32, cqn, 0x08, 23, 0), 0x10, );
WICK_COMMAND(QueryCq, QUERY_CQ, 0x402,
  0x10, (u32, cqn, 0x08, 23, 0),
  0x110, (CqContext, cqc, 0x10));
WICK_COMMAND(ModifyCq, MODIFY_CQ, 0x403,
  0x110, (u32,       cqn,            0x08, 23, 0)
         (u32,       field_select,   0x0c)
         (CqContext, cqc,            0x10)
         (u64,       cq_umem_offset, 0x50)
         (u32,       cq_umem_id,     0x58)
         (bool,      cq_umem_valid,  0x5c, 31),
  0x10, );

// Queue pairs.
WICK_COMMAND(CreateQp, CREATE_QP, 0x500,
  0x110, (QpContext, qpc,            0x18)
         (u64,       wq_umem_offset, 0x100)
         (u32,       wq_umem_id,     0x108)
         (bool,      wq_umem_valid,  0x10c, 31),
  0x10, WICK_FW_QP_ROW);
WICK_COMMAND(DestroyQp, DESTROY_QP, 0x501, 0x10, WICK_FW_QP_ROW, 0x10, );
WICK_FW_QP_TRANSITION(Rst2InitQp, RST2INIT_QP, 0x502);
WICK_FW_QP_TRANSITION(Init2RtrQp, INIT2RTR_QP, 0x503);
WICK_FW_QP_TRANSITION(Rtr2RtsQp, RTR2RTS_QP, 0x504);
WICK_FW_EXTENDED_TRANSITION(Rts2RtsQp, RTS2RTS_QP, 0x505);
WICK_FW_QP_TRANSITION(SqErr2RtsQp, SQERR2RTS_QP, 0x506);
WICK_FW_QP_TRANSITION(Sqd2RtsQp, SQD_RTS_QP, 0x50c);
WICK_FW_EXTENDED_TRANSITION(Init2InitQp, INIT2INIT_QP, 0x50e);
WICK_COMMAND(QpToError, 2ERR_QP, 0x507, 0x10, WICK_FW_QP_ROW, 0x10, );
WICK_COMMAND(QpToReset, 2RST_QP, 0x50a, 0x10, WICK_FW_QP_ROW, 0x10, );
WICK_COMMAND(QueryQp, QUERY_QP, 0x50b, 0x10, WICK_FW_QP_ROW, 0x110, (QpContext, qpc, 0x18));
WICK_COMMAND(AttachToMcg, ATTACH_TO_MCG, 0x806,
  0x20, WICK_FW_QP_ROW (Gid, multicast_gid, 0x10),
  0x10, );
WICK_COMMAND(DetachFromMcg, DETACH_FROM_MCG, 0x807,
  0x20, WICK_FW_QP_ROW (Gid, multicast_gid, 0x10),
  0x10, );
// A number that no QP will get, for a connection that needs one without a QP.
WICK_GENERAL_OBJECT(ReservedQpn, RESERVED_QPN, 0x2c, reserved_qpn, 0x20, );

// Ties the congestion control of what goes to an address to that of a QP.
WICK_GENERAL_OBJECT(AvQpMapping, AV_QP_MAPPING, 0x3a, mapping_id,
  0x50, (u32, qpn, 0x1c) (AddressVector, remote_address_vector, 0x20));

// DC targets.
WICK_COMMAND(CreateDct, CREATE_DCT, 0x710,
  0x80, (DctContext, dctc, 0x10),
  0x10, (u32, dctn, 0x08, 23, 0));
WICK_COMMAND(DestroyDct, DESTROY_DCT, 0x711, 0x10, (u32, dctn, 0x08, 23, 0), 0x10, );
WICK_COMMAND(DrainDct, DRAIN_DCT, 0x712, 0x10, (u32, dctn, 0x08, 23, 0), 0x10, );
WICK_COMMAND(QueryDct, QUERY_DCT, 0x713,
  0x10, (u32, dctn, 0x08, 23, 0),
  0x80, (DctContext, dctc, 0x10));
WICK_COMMAND(ArmDct, ARM_DCT_FOR_KEY_VIOLATION, 0x714, 0x10, (u32, dctn, 0x08, 23, 0), 0x10, );

// Shared receive queues.
WICK_COMMAND(CreateRmp, CREATE_RMP, 0x90c,
  0x110, (RmpContext, ctx, 0x20),
  0x10, (u32, rmpn, 0x08, 23, 0));
WICK_COMMAND(ModifyRmp, MODIFY_RMP, 0x90d,
  0x110, (RmpState,   rmp_state,  0x08, 31, 28)
         (u32,        rmpn,       0x08, 23, 0)
         (bool,       select_lwm, 0x14, 0)
         (RmpContext, ctx,        0x20),
  0x10, );
WICK_COMMAND(DestroyRmp, DESTROY_RMP, 0x90e, 0x10, (u32, rmpn, 0x08, 23, 0), 0x10, );
WICK_COMMAND(QueryRmp, QUERY_RMP, 0x90f,
  0x10, (u32, rmpn, 0x08, 23, 0),
  0x110, (RmpContext, ctx, 0x20));
WICK_COMMAND(CreateXrcSrq, CREATE_XRC_SRQ, 0x705,
  0x110, (XrcSrqContext, ctx,                 0x10)
         (u64,           xrc_srq_umem_offset, 0x50)
         (u32,           xrc_srq_umem_id,     0x58)
         (bool,          xrc_srq_umem_valid,  0x5c, 31),
  0x10, (u32, xrc_srqn, 0x08, 23, 0));
WICK_COMMAND(DestroyXrcSrq, DESTROY_XRC_SRQ, 0x706, 0x10, (u32, xrc_srqn, 0x08, 23, 0), 0x10, );
WICK_COMMAND(QueryXrcSrq, QUERY_XRC_SRQ, 0x707,
  0x10, (u32, xrc_srqn, 0x08, 23, 0),
  0x110, (XrcSrqContext, ctx, 0x10));
WICK_COMMAND(ArmXrcSrq, ARM_XRC_SRQ, 0x708,
  0x10, (u32, xrc_srqn, 0x08, 23, 0) (u16, lwm, 0x0c, 15, 0),
  0x10, );

// The port.
WICK_COMMAND(AccessRegister, ACCESS_REG, 0x805,
  0x10, (RegisterId, register_id, 0x08, 15, 0),
  0x10, );
WICK_COMMAND(MadIfc, MAD_IFC, 0x50d,
  0x110, (u8, port, 0x08, 7, 0) (ByteArray<256>, mad, 0x10),
  0x110, (ByteArray<256>, response_mad_packet, 0x10));
WICK_COMMAND(QueryVportState, QUERY_VPORT_STATE, 0x750,
  0x10, WICK_FW_OTHER_VPORT_ROWS,
  0x10, (u8, admin_state, 0x0c, 7, 4) (u8, state, 0x0c, 3, 0));
WICK_COMMAND(QueryNicVportContext, QUERY_NIC_VPORT_CONTEXT, 0x754,
  0x10, WICK_FW_OTHER_VPORT_ROWS,
  0x110, (NicVportContext, nic_vport_context, 0x10));
WICK_COMMAND(ModifyNicVportContext, MODIFY_NIC_VPORT_CONTEXT, 0x755,
  0x200, WICK_FW_OTHER_VPORT_ROWS
         (NicVportSelect,  field_select,      0x0c)
         (NicVportContext, nic_vport_context, 0x100),
  0x10, );
WICK_COMMAND(QueryRoceAddress, QUERY_ROCE_ADDRESS, 0x760,
  0x10, (u16, roce_address_index, 0x08, 31, 16) (u8, vhca_port_num, 0x08, 3, 0),
  0x30, (RoceAddress, roce_address, 0x10));
WICK_COMMAND(SetRoceAddress, SET_ROCE_ADDRESS, 0x761,
  0x30, (u16,         roce_address_index, 0x08, 31, 16)
        (u8,          vhca_port_num,      0x08, 3, 0)
        (RoceAddress, roce_address,       0x10),
  0x10, );
WICK_COMMAND(QueryHcaVportContext, QUERY_HCA_VPORT_CONTEXT, 0x762,
  0x10, WICK_FW_VPORT_ROWS,
  0x210, (HcaVportContext, hca_vport_context, 0x10));
WICK_COMMAND(ModifyHcaVportContext, MODIFY_HCA_VPORT_CONTEXT, 0x763,
  0x210, WICK_FW_VPORT_ROWS (HcaVportContext, hca_vport_context, 0x10),
  0x10, );
WICK_COMMAND(QueryHcaVportGid, QUERY_HCA_VPORT_GID, 0x764,
  0x10, WICK_FW_VPORT_ROWS (u16, gid_index, 0x0c, 15, 0),
  0x10, (u16, gids_num, 0x0c, 31, 16));
WICK_COMMAND(QueryHcaVportPkey, QUERY_HCA_VPORT_PKEY, 0x765,
  0x10, WICK_FW_VPORT_ROWS (u16, pkey_index, 0x0c, 15, 0),
  0x10, );
WICK_COMMAND(SetL2TableEntry, SET_L2_TABLE_ENTRY, 0x829,
  0x40, (u32, table_index, 0x14, 23, 0) (MacEntry, mac_address, 0x20),
  0x10, );

// The bond of a card's two ports, which the vendor calls a LAG.
WICK_COMMAND(CreateLag, CREATE_LAG, 0x840, 0x10, (LagContext, ctx, 0x08), 0x10, );
WICK_COMMAND(ModifyLag, MODIFY_LAG, 0x841,
  0x18, (u32, field_select, 0x0c) (LagContext, ctx, 0x10),
  0x10, );
WICK_COMMAND(QueryLag, QUERY_LAG, 0x842,
  0x10, ,
  0x10, (u8, lag_state,           0x08, 2, 0)
        (u8, tx_remap_affinity_2, 0x0c, 11, 8)
        (u8, tx_remap_affinity_1, 0x0c, 3, 0));
WICK_COMMAND(DestroyLag, DESTROY_LAG, 0x843, 0x10, , 0x10, );
WICK_COMMAND(CreateVportLag, CREATE_VPORT_LAG, 0x844, 0x10, , 0x10, );
WICK_COMMAND(DestroyVportLag, DESTROY_VPORT_LAG, 0x845, 0x10, , 0x10, );

// A virtual function's port of the embedded switch.
WICK_COMMAND(QueryEswVportContext, QUERY_ESW_VPORT_CONTEXT, 0x752,
  0x10, WICK_FW_OTHER_VPORT_ROWS,
  0x110, (EswVportContext, esw_vport_context, 0x10));
WICK_COMMAND(ModifyEswVportContext, MODIFY_ESW_VPORT_CONTEXT, 0x753,
  0x110, WICK_FW_OTHER_VPORT_ROWS
         (bool,            select_cvlan_insert, 0x0c, 3)
         (bool,            select_cvlan_strip,  0x0c, 1)
         (EswVportContext, esw_vport_context,   0x10),
  0x10, );

// Counters.
WICK_COMMAND(QueryVportCounter, QUERY_VPORT_COUNTER, 0x770,
  0x20, WICK_FW_VPORT_ROWS (bool, clear, 0x18, 31),
  0x210, (TrafficCounter, received_ib_unicast,      0x30)
         (TrafficCounter, transmitted_ib_unicast,   0x40)
         (TrafficCounter, received_ib_multicast,    0x50)
         (TrafficCounter, transmitted_ib_multicast, 0x60)
         (TrafficCounter, received_eth_broadcast,    0x70)
         (TrafficCounter, transmitted_eth_broadcast, 0x80)
         (TrafficCounter, received_eth_unicast,      0x90)
         (TrafficCounter, transmitted_eth_unicast,   0xa0)
         (TrafficCounter, received_eth_multicast,    0xb0)
         (TrafficCounter, transmitted_eth_multicast, 0xc0));
WICK_COMMAND(AllocQCounter, ALLOC_Q_COUNTER, 0x771,
  0x10, ,
  0x10, (u8, counter_set_id, 0x08, 7, 0));
WICK_COMMAND(DeallocQCounter, DEALLOC_Q_COUNTER, 0x772,
  0x10, (u8, counter_set_id, 0x08, 7, 0),
  0x10, );
WICK_COMMAND(QueryQCounter, QUERY_Q_COUNTER, 0x773,
  0x20, (bool, clear, 0x18, 31) (u8, counter_set_id, 0x1c, 7, 0),
  0x100, (u32, rx_write_requests,          0x10)
         (u32, rx_read_requests,           0x18)
         (u32, rx_atomic_requests,         0x20)
         (u32, out_of_buffer,              0x30)
         (u32, out_of_sequence,            0x38)
         (u32, duplicate_request,          0x40)
         (u32, rnr_nak_retry_err,          0x48)
         (u32, packet_seq_err,             0x50)
         (u32, implied_nak_seq_err,        0x58)
         (u32, local_ack_timeout_err,      0x60)
         (u32, resp_local_length_error,    0x78)
         (u32, resp_cqe_error,             0x90)
         (u32, req_cqe_error,              0x94)
         (u32, req_remote_invalid_request, 0xa0)
         (u32, req_remote_access_errors,   0xa8)
         (u32, resp_remote_access_errors,  0xac)
         (u32, resp_cqe_flush_error,       0xbc)
         (u32, req_cqe_flush_error,        0xc0));
// clang-format on

}  // namespace wick::fw
