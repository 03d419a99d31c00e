"""What the vendor calls each of our layouts and fields, where the names differ."""

# Layouts that mlx5_ifc.h describes. A command's struct is its own name unless listed.
BIT_STRUCTS = {
    "CommandHeader": "alloc_pd_in", "ReplyHeader": "alloc_pd_out", "GeneralCaps": "cmd_hca_cap",
    "AtomicCaps": "atomic_caps", "RoceCaps": "roce_cap", "AddressPath": "ads", "QpContext": "qpc",
    "MkeyContext": "mkc", "CqContext": "cqc", "EqContext": "eqc", "WorkQueueContext": "wq",
    "RmpContext": "rmpc", "XrcSrqContext": "xrc_srqc", "UmemContext": "umem",
    "HcaVportContext": "hca_vport_context", "NicVportContext": "nic_vport_context",
    "NicVportSelect": "modify_nic_vport_field_select", "MacEntry": "mac_address_layout",
    "RoceAddress": "roce_addr_layout", "TrafficCounter": "traffic_counter", "Paos": "paos_reg",
    "Pmtu": "pmtu_reg", "Ptys": "ptys_reg", "Pvlc": "pvlc_reg", "Ppcnt": "ppcnt_reg",
    "InfiniBandPortCounters": "ib_port_cntrs_grp_data_layout", "CommandEntry": "cmd_queue_entry",
    "FirmwareRevision": "initial_seg", "InterfaceRevision": "initial_seg",
    "CommandQueueLow": "initial_seg", "Initializing": "initial_seg",
    "PagingCaps": "odp_cap", "DctContext": "dctc", "DeviceMemoryCaps": "device_mem_cap",
    "EventCaps": "device_event_cap", "Mpein": "mpein_reg", "Pplm": "pplm_reg",
    "QosCaps": "qos_cap", "RateLimitContext": "set_pp_rate_limit_context", "Mtutc": "mtutc_reg",
    "Mcam": "mcam_reg", "Pcam": "pcam_reg", "Pmlp": "pmlp_reg", "Mcia": "mcia_reg",
    "LagContext": "lagc", "EswVportContext": "esw_vport_context",
    "PhysicalStatistics": "phys_layer_statistical_cntrs",
    "Pddr": "pddr_reg", "LinkTrouble": "pddr_troubleshooting_page",
    "Pmaos": "pmaos_reg", "PhysicalCounters": "phys_layer_cntrs",
    "ARM_DCT_FOR_KEY_VIOLATION": "arm_dct",
    "2ERR_QP": "qp_2err", "2RST_QP": "qp_2rst", "ACCESS_REG": "access_register",
    "EthernetCaps": "per_protocol_networking_offload_caps", "SqContext": "sqc", "RqContext": "rqc",
    "TisContext": "tisc", "TirContext": "tirc", "RqtContext": "rqtc", "Pfcc": "pfcc_reg",
    "HashFields": "rx_hash_field_select", "EthernetPpcnt": "ppcnt_reg",
    "Ieee8023Counters": "eth_802_3_cntrs_grp_data_layout",
    "Rfc2863Counters": "eth_2863_cntrs_grp_data_layout",
    "Rfc2819Counters": "eth_2819_cntrs_grp_data_layout",
    "MatchSupport": "flow_table_fields_supported", "FlowTableProperties": "flow_table_prop_layout",
    "FlowTableCaps": "flow_table_nic_cap", "HeaderMatch": "fte_match_param",
    "FlowTableContext": "flow_table_context", "FlowContext": "flow_context",
    "FlowDestination": "dest_format_struct", "FlowCounterEntry": "flow_counter_list",
    "AllFlowTableCaps": "flow_table_nic_cap", "FlowMatch": "fte_match_param",
    "HeaderChange": "set_action_in", "HeaderCopy": "copy_action_in",
    "SamplerContext": "sampler_obj",
    "VirtioCaps": "virtio_emulation_cap", "XrqContext": "xrqc",
    "SchedulingContext": "scheduling_context", "SQD_RTS_QP": "sqd2rts_qp",
    "ReactionParameters": "cong_control_r_roce_ecn_rp",
    "NotificationParameters": "cong_control_r_roce_ecn_np",
    "SET_FLOW_TABLE_ENTRY": "set_fte", "DELETE_FLOW_TABLE_ENTRY": "delete_fte",
}

# The byte at which our layout starts in theirs, where that is not zero: a number, or a register.
STARTS = {"InterfaceRevision": "cmdif_rev_fw_sub", "CommandQueueLow": "cmdq_addr_l_sz",
          "Initializing": "initializing", "MailboxControl": 512}


def halves(*names):
    return {name: f"{name}_high..{name}_low" for name in names}


# A member, or "first..last" for a run of them.
MEMBERS = {
    "FirmwareRevision": {"minor": "fw_rev_minor", "major": "fw_rev_major"},
    "InterfaceRevision": {"command_interface": "cmd_interface_rev", "subminor": "fw_rev_subminor"},
    "CommandQueueLow": {"page": "cmdq_phy_addr_31_12", "state": "nic_interface",
                        "log_slots": "log_cmdq_size", "log_stride": "log_cmdq_stride"},
    "Initializing": {"busy": "initializing"},
    "CommandEntry": {"input": "command_input_inline_data", "output": "command_output_inline_data"},
    "AtomicCaps": {"result_in_host_order": "atomic_req_8B_endianness_mode",
                   "host_order_supported": "supported_atomic_req_8B_endianness_mode_1"},
    "PagingCaps": {f"{service}_{work}": f"{service}_odp_caps.{work}"
                   for service in ("rc", "ud", "xrc", "dc")
                   for work in ("send", "receive", "write", "read", "atomic", "srq_receive")},
    "Mcam": {"mtutc": "mng_access_reg_cap_mask.access_regs.mtutc",
             "ptpcyc2realtime_modify":
                 "mng_feature_cap_mask.enhanced_features.ptpcyc2realtime_modify"},
    "EventCaps": {"object_events": "user_affiliated_events[0]"},
    "AddressPath": {"rmac": "rmac_47_32..rmac_31_0"},
    "CqContext": {"c_eqn": "c_eqn_or_apu_element"},
    "XrcSrqContext": {"dbr_addr": "db_record_addr_h..reserved_at_17e"},
    "NicVportContext": {
        "permanent_address": "permanent_address.mac_addr_47_32..permanent_address.mac_addr_31_0"},
    "MacEntry": {"mac_addr": "mac_addr_47_32..mac_addr_31_0"},
    "RoceAddress": {"source_mac": "source_mac_47_32..source_mac_31_0"},
    "Ppcnt": {"counter_set": "counter_set.ib_port_cntrs_grp_data_layout"},
    "QUERY_ADAPTER out": {name: "query_adapter_struct." + name for name in
                          ("ieee_vendor_id", "vsd_vendor_id", "vsd", "vsd_contd_psid")},
    "DESTROY_UCTX in": {"target_uid": "uid"},
    "CREATE_UCTX out": {"uid": "uid"},
    "CREATE_MKEY in": {"mkc": "memory_key_mkey_entry"},
    "QUERY_MKEY out": {"mkc": "memory_key_mkey_entry"},
    "CREATE_EQ in": {"eqc": "eq_context_entry", "event_bitmask": "event_bitmask[0]"},
    "QUERY_EQ out": {"eqc": "eq_context_entry"},
    "CREATE_CQ in": {"cqc": "cq_context"},
    "QUERY_CQ out": {"cqc": "cq_context"},
    "MODIFY_CQ in": {"cqc": "cq_context",
                     "field_select": "modify_field_select_resize_field_select"},
    "CREATE_DCT in": {"dctc": "dct_context_entry"},
    "QUERY_DCT out": {"dctc": "dct_context_entry"},
    "ARM_DCT_FOR_KEY_VIOLATION in": {"dctn": "dct_number"},
    "QUERY_LAG out": {name: "ctx." + name for name in
                      ("lag_state", "tx_remap_affinity_1", "tx_remap_affinity_2")},
    "MODIFY_TIS in": {"select_affinity": "bitmask.lag_tx_port_affinity",
                      "select_strict": "bitmask.strict_lag_tx_port_affinity",
                      "select_prio": "bitmask.prio"},
    "MODIFY_ESW_VPORT_CONTEXT in": {"select_cvlan_insert": "field_select.vport_cvlan_insert",
                                    "select_cvlan_strip": "field_select.vport_cvlan_strip"},
    "Pcam": {"pplm": "port_access_reg_cap_mask.regs_5000_to_507f.pplm",
             "ppcnt": "port_access_reg_cap_mask.regs_5000_to_507f.ppcnt",
             "ppcnt_statistical_group":
                 "feature_cap_mask.enhanced_features.ppcnt_statistical_group"},
    "PhysicalCounters": halves(
        "time_since_last_clear",
        "fc_fec_corrected_blocks_lane0", "fc_fec_uncorrectable_blocks_lane0",
        "rs_fec_corrected_blocks", "rs_fec_uncorrectable_blocks", "rs_fec_corrected_symbols_total"),
    "PhysicalStatistics": halves("time_since_last_clear", "phy_received_bits", "phy_symbol_errors",
                                 "phy_corrected_bits"),
    "LinkTrouble": {"monitor_opcode": "status_opcode.pddr_monitor_opcode.monitor_opcode"},
    "MODIFY_RMP in": {"select_lwm": "bitmask.lwm"},
    "QUERY_RMP out": {"ctx": "rmp_context"},
    "CREATE_XRQ in": {"ctx": "xrq_context"},
    "QUERY_XRQ out": {"ctx": "xrq_context"},
    "XrqContext": {name: "tag_matching_topology_context." + name for name in (
        "log_matching_list_sz", "append_next_index", "sw_phase_cnt", "hw_phase_cnt")},
    "CREATE_XRC_SRQ in": {"ctx": "xrc_srq_context_entry"},
    "QUERY_XRC_SRQ out": {"ctx": "xrc_srq_context_entry"},
    "HashFields": {"ipv6": "l3_prot_type", "udp": "l4_prot_type"},
    "TirContext": {f"{side}_fields": f"rx_hash_field_selector_{side}"
                   for side in ("outer", "inner")},
    "Ieee8023Counters": halves(
        *(f"a_{kind}_{way}_ok" for kind in ("frames", "octets")
          for way in ("transmitted", "received")),
        *(f"a_{kind}_frames_{way}_ok" for kind in ("multicast", "broadcast")
          for way in ("xmitted", "received")),
        "a_frame_check_sequence_errors", "a_frame_too_long_errors",
        "a_symbol_error_during_carrier"),
    "Rfc2863Counters": halves("if_in_discards", "if_out_discards", "if_out_errors"),
    "Rfc2819Counters": halves("ether_stats_undersize_pkts", "ether_stats_oversize_pkts"),
    "EthernetPpcnt": {ours: f"counter_set.eth_{theirs}_cntrs_grp_data_layout" for ours, theirs in
                      (("ieee_802_3", "802_3"), ("rfc_2863", "2863"), ("rfc_2819", "2819"))},
    "FlowTableCaps": {"receive": "flow_table_properties_nic_receive"},
    "HeaderMatch": {
        **{name: "outer_headers." + name for name in (
            "ethertype", "ip_protocol", "cvlan_tag", "svlan_tag", "frag", "ip_version", "tcp_flags",
            "tcp_sport", "tcp_dport", "ttl_hoplimit", "udp_sport", "udp_dport")},
        **{name: f"outer_headers.{first}..outer_headers.{last}" for name, first, last in (
            ("smac", "smac_47_16", "smac_15_0"), ("dmac", "dmac_47_16", "dmac_15_0"),
            ("vlan_tci", "first_prio", "first_vid"), ("traffic_class", "ip_dscp", "ip_ecn"))},
        "source_ip": "outer_headers.src_ipv4_src_ipv6",
        "destination_ip": "outer_headers.dst_ipv4_dst_ipv6",
        "ipv6_flow_label": "misc_parameters.outer_ipv6_flow_label"},
    "AllFlowTableCaps": {
        **{side: f"flow_table_properties_nic_{side}" for side in ("receive", "transmit")},
        **{f"{way}_icm_address": f"sw_steering_nic_{way[:2]}_action{way[2:]}_icm_address"
           for way in ("rx_drop", "tx_drop", "tx_allow")},
        **{f"rx_{name}": f"flow_table_properties_nic_receive.{name}"
           for name in ("pop_vlan", "max_modify_header_actions")},
        **{f"rx_{name}": f"flow_table_properties_nic_receive.ft_field_support.{name}"
           for name in ("outer_vxlan_vni", "outer_geneve_vni")},
        **{f"tx_{name}": f"flow_table_properties_nic_transmit.{name}"
           for name in ("ft_support", "push_vlan")}},
    "FlowMatch": {
        **{name: "misc_parameters." + name for name in (
            "gre_c_present", "gre_k_present", "gre_s_present", "gre_protocol", "gre_key",
            "vxlan_vni", "geneve_vni", "geneve_oam", "geneve_opt_len", "geneve_protocol_type",
            "inner_ipv6_flow_label")},
        **{f"metadata_reg_{name}": f"misc_parameters_2.metadata_reg_{name}"
           for name in ("a", "c_0", "c_1", "c_2", "c_3", "c_4", "c_5")}},
    "ALLOC_PACKET_REFORMAT_CONTEXT in": {
        name: "packet_reformat_context." + name
        for name in ("reformat_type", "reformat_data_size", "reformat_data")},
    "FlowContext": {"match_value": "match_value.outer_headers..match_value.misc_parameters",
                    "whole_value": "match_value.outer_headers..match_value.misc_parameters_2"},
    "CREATE_FLOW_GROUP in": {
        "whole_criteria": "match_criteria.outer_headers..match_criteria.misc_parameters_2",
        "match_criteria": "match_criteria.outer_headers..match_criteria.misc_parameters"},
    **dict.fromkeys(("QUERY_CONG_PARAMS out", "MODIFY_CONG_PARAMS in"), {
        "reaction": "congestion_parameters.cong_control_r_roce_ecn_rp",
        "notification": "congestion_parameters.cong_control_r_roce_ecn_np"}),
    "QUERY_CONG_STATISTICS out": halves("rp_cnp_ignored", "rp_cnp_handled",
                                        "np_ecn_marked_roce_packets", "np_cnp_sent"),
    "MODIFY_RQT in": {"select_list": "bitmask.rqn_list"},
    "MODIFY_TIR in": {"select_loopback": "bitmask.self_lb_en", "select_hash": "bitmask.hash",
                      "select_merge": "bitmask.packet_merge"},
    "QUERY_VNIC_ENV out": {
        "nic_receive_steering_discard": "vport_env.nic_receive_steering_discard"},
}

# The kernel never fills these in, so only rdma-core's definitions name them.
PACKETS = {
    "QpContext": ("SwQpc", {"dbr_umem_id": "dbr_umem_id"}),
    "CqContext": ("SwCqc", {"dbr_umem_id": "dbr_umem_id"}),
    "CREATE_QP in": ("CreateQpIn", {"wq_umem_id": "wq_umem_id",
                                    "wq_umem_offset": "e_mtt_pointer_or_wq_umem_offset"}),
    "CREATE_CQ in": ("CreateCqIn", {"cq_umem_id": "cq_umem_id",
                                    "cq_umem_offset": "e_mtt_pointer_or_cq_umem_offset"}),
    "CREATE_MKEY in": ("CreateMkeyIn", {"mkey_umem_id": "mkey_umem_id",
                                        "mkey_umem_offset": "mkey_umem_offset"}),
    "Eqe": ("SwEqe", {"owner": "owner"}),
}

SCHEDULING_OBJECT = {"scheduling_hierarchy": [128 + 64, 8], "scheduling_context": [128 + 256, 512]}

# No header that Debian ships places these. The figures are from the drivers named, as
# [first bit, width], and the guest tests run those drivers.
FROM_DRIVERS = {
    # UCX, src/uct/ib/mlx5/dv/ib_mlx5_ifc.h. The kernel's header leaves them reserved.
    "WorkQueueContext": {"dbr_umem_id": [0x140, 32], "wq_umem_id": [0x160, 32],
                         "wq_umem_offset": [0x180, 64]},
    # libmlx5's own mlx5_ifc.h.
    "GeneralCaps": {"log_dma_mmo_max_size": [0x6b, 5], "dma_mmo_sq": [0x153, 1],
                    "dma_mmo_qp": [0x748, 1], "rts2rts_lag_tx_port_affinity": [0x152, 1],
                    "qpc_extension": [290, 1], "sig_crc64_xp10": [327, 1], "sig_crc32c": [328, 1],
                    "rts2rts_qp_udp_sport": [337, 1], "multi_path_rc_rdma": [458, 1],
                    "sig_block_4048": [496, 1], "dp_ordering_ooo_all_rc": [820, 1],
                    "aes_xts_single_block_le_tweak": [1009, 1],
                    "aes_xts_multi_block_be_tweak": [1010, 1], "crypto": [1129, 1],
                    "sigerr_domain_and_sig_type": [1152, 1]},
    "CryptoCaps": {"wrapped_crypto_operational": [0, 1], "wrapped_import_method": [24, 8],
                   "log_max_num_deks": [43, 5]},
    "MkeyContext": {"crypto_en": [483, 2]},
    "SchedulingContext": {"tsar_type": [32 + 8, 8]},
    # These objects follow a header of 128 bits.
    "CREATE_DEK in": {"key_size": [128 + 84, 4], "has_keytag": [128 + 88, 1],
                      "key_purpose": [128 + 92, 4], "pd": [128 + 104, 24],
                      "opaque": [128 + 384, 64], "key_material": [128 + 512, 1024]},
    "QUERY_DEK out": {"state": [128 + 64, 8], "opaque": [128 + 384, 64]},
    "CREATE_CRYPTO_LOGIN in": {
        "credential_pointer": [128 + 136, 24], "session_import_kek_ptr": [128 + 168, 24],
        "key_material": [128 + 512, 384]},
    "QUERY_CRYPTO_LOGIN out": {"state": [128 + 132, 4]},
    "CREATE_AV_QP_MAPPING in": {"qpn": [128 + 96, 32], "remote_address_vector": [128 + 128, 384]},
    "CREATE_SCHEDULING_ELEMENT_OBJECT in": SCHEDULING_OBJECT,
    "MODIFY_SCHEDULING_ELEMENT_OBJECT in": {"modify_field_select": [128, 64], **SCHEDULING_OBJECT},
    "RTS2RTS_QP in": {"qpc_ext": [64, 1], "opt_param_mask_95_32": [2112, 64]},
    "INIT2INIT_QP in": {"qpc_ext": [0x40, 1], "opt_param_mask_95_32": [0x840, 64]},
    "MatchSupport": {"metadata_reg_a": [63, 1]},
    "FlowTableContext": {"sw_owner_icm_root_0": [0x100, 64]},
    "FlowMeterContext": {
        "modify_field_select": [0, 64], "active": [64, 1], "return_reg_id": [68, 4],
        "table_type": [72, 8], "destination_table_id": [104, 24], "flow_meter_params": [256, 256],
        "sw_steering_icm_address_rx": [0x380, 64], "sw_steering_icm_address_tx": [0x3c0, 64]},
    **{name: {"meter": [128, 1024]}
       for name in ("CREATE_FLOW_METER in", "MODIFY_FLOW_METER in", "QUERY_FLOW_METER out")},
    **{name: {"sampler": [128, 320]} for name in ("CREATE_SAMPLER in", "QUERY_SAMPLER out")},
    # The kernel's sw_icm, behind the header of a general object.
    "CREATE_SW_ICM in": {"log_sw_icm_size": [0xd8, 8], "sw_icm_start_addr": [0x100, 64]},
    # DPDK's mlx5_prm.h.
    "FlowTableProperties": {"log_max_ft_sampler_num": [72, 8]},
    "QosCaps": {"flow_meter_old": [7, 1], "log_max_flow_meter": [16, 8],
                "flow_meter_reg_id": [24, 8], "flow_meter": [40, 1],
                "nic_qp_scheduling": [33, 1]},  # This one is libmlx5's.
    "MeterParameters": {
        "valid": [0, 1], "bucket_overflow": [1, 1], "start_color": [2, 2],
        "both_buckets_on_green": [4, 1], "meter_mode": [5, 2], "cbs_exponent": [67, 5],
        "cbs_mantissa": [72, 8], "cir_exponent": [83, 5], "cir_mantissa": [88, 8],
        "ebs_exponent": [131, 5], "ebs_mantissa": [136, 8], "eir_exponent": [147, 5],
        "eir_mantissa": [152, 8]},
    # libmlx5's own mlx5_ifc.h.
    "QpExtension": {"mmo": [2, 1], "dci_stream_channel_id": [16, 16],
                    "qos_queue_group_id_requester": [32, 32],
                    "qos_queue_group_id_responder": [64, 32]},
    # libmlx5's qp.c, cq.c, mlx5.h and wqe.h, and libibverbs' tm_types.h.
    "CryptoBsf": {"bsf_size": [0, 2], "bsf_type": [4, 4], "order": [8, 8], "standard": [24, 8],
                  "raw_data_size": [32, 32], "unit_selector": [64, 8], "tweak": [128, 128],
                  "dek_id": [264, 24], "keytag": [320, 64]},
    "SignatureCqe": {"is_in_memory": [287, 1]},
    "TagHeader": {"protocol": [0, 8], "app_ctx": [32, 32], "tag": [64, 64]},
    "RendezvousHeader": {"va": [0, 64], "rkey": [64, 32], "len": [96, 32]},
    # UCX's ib_mlx5_ifc.h.
    "QpContext": {"dp_ordering_0": [38, 1], "dp_ordering_1": [1180, 1]},
    # rdma-core's test_mlx5_dm_ops.py.
    "DeviceMemoryCaps": {"increment_sizes": [32, 8], "test_and_set_sizes": [48, 8]},
    # Inferred: the reserved bits beside each valid bit have the shape that CREATE_CQ's have.
    "MODIFY_CQ in": {"cq_umem_offset": [0x280, 64], "cq_umem_id": [0x2c0, 32]},
    "CREATE_XRC_SRQ in": {"xrc_srq_umem_offset": [0x280, 64], "xrc_srq_umem_id": [0x2c0, 32]},
    "XrcSrqContext": {"dbr_umem_id": [0x60, 32]},
    # Inferred from the other commands for flow tables.
    "QUERY_FLOW_TABLE in": {"other_vport": [64, 1]},
    # Linux, eq.c: eq_update_ci. libmlx5, cq.c: mlx5_arm_cq.
    "EqDoorbell": {"eqn": [0, 8], "consumer_index": [8, 24]},
    "CqDoorbell": {"sequence": [2, 2], "solicited_only": [7, 1], "consumer_index": [8, 24],
                   "cqn": [40, 24]},
    # The header's mask for the state has two bits. Linux, health.c: mlx5_get_nic_state, has three.
    "CommandQueueLow": {"state": [21, 3]},
    # Linux, main.c of mlx5_core and of mlx5_ib.
    "HostEndianness": {"he": [0, 8]},
    "NodeDescription": {"text": [0, 512]},
    # Linux, port.c: mlx5_mcia_max_bytes. The header has room for the longer kind.
    "Mcia": {"data": [0x80, 0x180]},
    # Linux from 6.5 on: mtmp_reg.
    "Mtmp": {"sensor_index": [20, 12], "temperature": [48, 16]},
    # mstflint: mtcr_ul_icmd_cif.c and packets_layout.c of mtcr_ul, and tools_layouts.
    "ToolMailboxControl": {"opcode": [0, 16], "status": [16, 8], "busy": [31, 1]},
    "ToolCapabilities": {"fw_info_psid": [1, 1], "all_registers": [2, 1], "pcam_reg": [4, 1],
                         "mcam_reg": [5, 1]},
    "ToolFirmwareInfo": {"major": [0, 16], "minor": [32, 16], "subminor": [48, 16],
                         "psid": [160, 128]},
    "ToolRegisterAccess": {"operation_type": [0, 5], "status": [17, 7], "register_id": [32, 16],
                           "is_response": [48, 1], "method": [49, 7], "register_type": [128, 5],
                           "register_dwords": [133, 11]},
    # mstflint's register_access_table.adb.
    "PhysicalStatistics": {
        "phy_raw_errors": [256, 512], "raw_ber_magnitude": [784, 8], "raw_ber_coef": [796, 4],
        "effective_ber_magnitude": [816, 8], "effective_ber_coef": [828, 4],
        "symbol_ber_magnitude": [848, 8], "phy_effective_errors_high": [992, 32],
        "phy_effective_errors_low": [1024, 32], "symbol_ber_coef": [860, 4]},
    "LinkOperation": {
        "proto_active": [8, 4], "phy_mngr_fsm_state": [32, 8], "eth_an_fsm_state": [40, 8],
        "ib_phy_fsm_state": [48, 8], "phy_manager_link_enabled": [64, 32],
        "core_to_phy_link_enabled": [96, 32], "cable_proto_cap": [128, 32],
        "link_active": [160, 32], "fec_mode_active": [224, 16]},
    "ModuleInfo": {
        "cable_technology": [0, 8], "ext_ethernet_compliance_code": [16, 8],
        "ethernet_compliance_code": [24, 8], "cable_type": [32, 4], "cable_length": [40, 8],
        "vendor_name": [160, 128], "vendor_pn": [288, 128], "vendor_rev": [416, 32],
        "vendor_sn": [480, 128], "temperature": [608, 16], "voltage": [624, 16],
        "temperature_high_th": [1024, 16], "temperature_low_th": [1040, 16],
        "voltage_high_th": [1056, 16], "voltage_low_th": [1072, 16], "nbr250": [1248, 8],
        "memory_map_rev": [1368, 8], "date_code": [1408, 64], "connector_type": [1472, 8]},
    "ModuleFlags": {
        "high_temp_alarm": [3, 1], "low_temp_alarm": [2, 1], "high_temp_warning": [1, 1],
        "low_temp_warning": [0, 1]},
    "Ppaos": {"local_port": [8, 8], "phy_test_mode_status": [28, 4]},
    "Mgir": {
        "device_id": [16, 16], "technology": [48, 5], "hw_dev_id": [80, 16], "psid": [384, 128],
        "extended_major": [544, 32], "extended_minor": [576, 32], "extended_sub_minor": [608, 32]},
    "Sltp": {"version": [4, 4], "local_port": [8, 8]},
    "Mfpa": {"jedec_id": [168, 24]},
    "Pmaos": {"error_type": [52, 4]},
}

# What Linux 6.12 has renamed since 6.1. For each struct: a pattern, and its replacement.
REGROUPING_SIGN = "transport_page_fault_scheme_cap"
REGROUPED = {
    "odp_cap": {"^": "transport_page_fault_scheme_cap."},
    "page_fault_resume_in": {
        "^token": "page_fault_info.trans_page_fault_info.fault_token",
        **{f"^{name}": f"page_fault_info.trans_page_fault_info.{name}"
           for name in ("error", "page_fault_type", "wq_number")}},
    "cmd_hca_cap": {"relaxed_ordering_read$": "relaxed_ordering_read_pci_enabled"},
    "general_obj_in_cmd_hdr": {"^log_obj_range": "op_param.create.log_obj_range"},
    "mlx5_eqe": {"bytes_committed": "wqe.bytes_committed"},
}
# These have one more high bit in Linux 6.12, which counts only under a capability no model has.
WIDENED = [("MkeyContext", "log_page_size")]

LATER_CONSTANTS = {
    "MLX5_REG_MTMP": 0x900a,  # From Linux 6.5 on, in driver.h.
    # In mstflint's register_access_table.adb.
    "MLX5_REG_SLTP": 0x5027, "MLX5_REG_PPAOS": 0x5040, "MLX5_REG_MFPA": 0x9010,
    "MLX5_REG_MGIR": 0x9020,
    "MLX5_OBJ_TYPE_FLOW_METER": 0x0a, "MLX5_OBJ_TYPE_SAMPLER": 0x20,  # In rdma-core's.
    "MLX5_OBJ_TYPE_DEK": 0x0c, "MLX5_OBJ_TYPE_CRYPTO_LOGIN": 0x1f,
    "MLX5_OBJ_TYPE_SCHEDULING_ELEMENT_OBJECT": 0x26, "MLX5_OBJ_TYPE_AV_QP_MAPPING": 0x3a,
    "MLX5_OBJ_TYPE_RESERVED_QPN": 0x2c,  # In rdma-core's and UCX's own headers, which are private.
}


def whole(*names):
    return {name: f"ALL({name})" for name in names}


def control(**arguments):
    """Lets mlx5dv's own setter place a field."""
    order = ("pi", "opcode", "opmod", "qp_num", "fm_ce_se", "ds", "signature", "imm")
    return f"mlx5dv_set_ctrl_seg(&v, {', '.join(str(arguments.get(name, 0)) for name in order)})"


# Layouts that are C structs: the struct, and a statement that sets each field's bits. A numeric
# mask is the one that the vendor's driver applies to that member.
KERNEL_STRUCTS = {
    "CommandEntry": ("mlx5_cmd_layout", {"input_mailbox": "ALL(in_ptr)",
                                         "output_mailbox": "ALL(out_ptr)"}),
    "MailboxControl": ("mlx5_cmd_prot_block", {
        **whole("next", "token"), "block_number": "ALL(block_num)",
        "ctrl_signature": "ALL(ctrl_sig)", "signature": "ALL(sig)"}),
    "HealthBuffer": ("health_buffer", {
        **whole("assert_exit_ptr", "fw_ver", "hw_id", "irisc_index", "synd", "ext_synd"),
        "reset_required": "SET(rfr_severity, 1 << MLX5_RFR_BIT_OFFSET)"}),
    "Eqe": ("mlx5_eqe", {
        **whole("type", "sub_type"), "command_slots": "ALL(data.cmd.vector)",
        "failed_cqn": "ALL(data.cq_err.cqn)", "cq_error": "ALL(data.cq_err.syndrome)",
        "function_id": "ALL(data.req_pages.func_id)", "num_pages": "ALL(data.req_pages.num_pages)",
        "port": "SET(data.port.port, 0xf0)", "queue_type": "ALL(data.qp_srq.type)",
        "bytes_committed": "ALL(data.page_fault.bytes_committed)",
        **{name: f"ALL(data.page_fault.wqe.{name})" for name in ("wqe_index", "packet_length")},
        **{name: f"ALL(data.page_fault.rdma.{name})"
           for name in ("r_key", "rdma_op_len", "rdma_va")},
        "wqe_token": "ALL(data.page_fault.wqe.token)",
        "fault_type": "SET(data.page_fault.wqe.pftype_wq, 7 << 24)",
        "fault_queue": "SET(data.page_fault.wqe.pftype_wq, MLX5_24BIT_MASK)",
        "number": "ALL(data.comp.cqn); ALL(data.qp_srq.qp_srq_n)"}),
    "MiniCqe": ("mlx5_mini_cqe8", {
        **whole("byte_cnt", "checksum"), "rss_hash": "ALL(rx_hash_result)",
        "stride": "ALL(stridx)",
        "wqe_counter": "ALL(s_wqe_info.wqe_counter)",
        "wqe_opcode": "ALL(s_wqe_info.s_wqe_opcode)"}),
    "EthernetSegment": ("mlx5_wqe_eth_seg", {
        **whole("mss", "flow_table_metadata"), "l4_checksum": "SET(cs_flags, MLX5_ETH_WQE_L4_CSUM)",
        "l3_checksum": "SET(cs_flags, MLX5_ETH_WQE_L3_CSUM)",
        "insert_vlan": "SET(insert.type, MLX5_ETH_WQE_INSERT_VLAN)",
        "service_vlan": "SET(insert.type, MLX5_ETH_WQE_SVLAN)",
        "inline_size": "SET(inline_hdr.sz, 0x3ff)", "vlan_tci": "ALL(insert.vlan_tci)"}),
    "Cqe": ("mlx5_cqe64", {
        **whole("wqe_id"), "rss_hash": "ALL(rss_hash_result)", "checksum": "ALL(check_sum)",
        "rss_transport_type": "SET(rss_hash_type, 3 << 6)",
        "rss_network_type": "SET(rss_hash_type, 3 << 2)", "vlan_tci": "ALL(vlan_info)",
        **{f"l{layer}_ok": f"SET(hds_ip_ext, MLX5_CQE_L{layer}_OK)" for layer in (2, 3, 4)},
        "ip_fragment": "SET(l4_l3_hdr_type, 0x80)", "transport_kind": "SET(l4_l3_hdr_type, 7 << 4)",
        "network_kind": "SET(l4_l3_hdr_type, 3 << 2)", "vlan_stripped": "SET(l4_l3_hdr_type, 1)",
        "tunneled": "SET(tls_outer_l3_tunneled, 1)", "outer_ipv6": "SET(tls_outer_l3_tunneled, 2)",
        "flow_tag": "SET(sop_drop_qpn, MLX5_24BIT_MASK)", "frame_bytes": "SET(byte_cnt, 0xffff)",
        "filler": "SET(byte_cnt, 0x80000000)", "strides": "SET(byte_cnt, 0x7fff0000)"}),
    "DifFormat": ("mlx5_bsf_inl", {
        "valid": "SET(vld_refresh, MLX5_BSF_INL_VALID)", "app_tag": "ALL(dif_apptag)",
        "refresh": "SET(vld_refresh, MLX5_BSF_REFRESH_DIF)", "ref_tag": "ALL(dif_reftag)",
        "guard_type": "ALL(sig_type)", "repeats": "SET(rp_inv_seed, MLX5_BSF_REPEAT_BLOCK)",
        "seed_is_ones": "SET(rp_inv_seed, 1 << 3)", "app_tag_mask": "ALL(dif_app_bitmask_check)",
        **{ours: f"SET(dif_inc_ref_guard_check, MLX5_BSF_{theirs})" for ours, theirs in (
            ("increments_ref_tag", "INC_REFTAG"), ("app_escape", "APPTAG_ESCAPE"),
            ("app_ref_escape", "APPREF_ESCAPE"))}}),
    "SignatureBsf": ("mlx5_bsf", {
        "bsf_size": "SET(basic.bsf_size_sbs, 3 << 6)", "check_mask": "ALL(basic.check_byte_mask)",
        "same_blocks": "SET(basic.bsf_size_sbs, 1 << 4)", "wire_dif": "ALL(w_inl)",
        "wire_selector": "ALL(basic.wire.bs_selector)", "memory_dif": "ALL(m_inl)",
        "copy_mask": "ALL(basic.wire.copy_byte_mask)", "raw_data_size": "ALL(basic.raw_data_size)",
        "memory_selector": "ALL(basic.mem.bs_selector)",
        **{f"{side}_{name}": f"SET(basic.{side[0]}_bfs_psv, {mask})" for side in ("wire", "memory")
           for name, mask in (("format", "0xffu << 24"), ("psv", "MLX5_24BIT_MASK"))}}),
    "PsvSegment": ("mlx5_seg_set_psv", {**whole("transient_sig", "ref_tag"),
                                        "psvn": "ALL(psv_num)"}),
    "SignatureCqe": ("mlx5_sig_err_cqe", {
        **whole("err_offset"), "lkey": "ALL(mkey)", "bad_guard": "SET(syndrome, 1 << 13)",
        "bad_app_tag": "SET(syndrome, 1 << 12)", "bad_ref_tag": "SET(syndrome, 1 << 11)",
        **{f"{value}_{half}": f"ALL({value}_{member})" for value in ("expected", "actual")
           for half, member in (("high", "trans_sig"), ("low", "reftag"))}}),
    "XrcSegment": ("mlx5_wqe_xrc_seg", whole("xrc_srqn")),
    "UmrSegment": ("mlx5_wqe_umr_ctrl_seg", {
        **whole("xlt_octowords", "xlt_offset", "mkey_mask", "xlt_offset_47_16"),
        "is_inline": "SET(flags, MLX5_UMR_INLINE)",
        "fail_if_free": "SET(flags, MLX5_UMR_CHECK_FREE)",
        "fail_unless_free": "SET(flags, MLX5_UMR_CHECK_NOT_FREE)",
        "offset_valid": "SET(flags, MLX5_UMR_TRANSLATION_OFFSET_EN)",
        "check_qpn": "SET(flags, MLX5_WQE_UMR_CTRL_FLAG_CHECK_QPN)"}),
}

USER_STRUCTS = {
    "ControlSegment": ("mlx5_wqe_ctrl_seg", {
        "opmod": control(opmod=0xff), "index": control(pi=0xffff), "opcode": control(opcode=0xff),
        "qpn": "SET(qpn_ds, MLX5_WQE_CTRL_QPN_MASK)", "ds": control(ds=0xff),
        "fence": control(fm_ce_se="MLX5_FENCE_MODE_STRONG_ORDERING | MLX5_WQE_CTRL_FENCE"),
        "signaled": control(fm_ce_se="MLX5_WQE_CTRL_CQ_UPDATE"),
        "solicited": control(fm_ce_se="MLX5_WQE_CTRL_SOLICITED"), "imm": control(imm="~0u"),
        "dc_stream": "ALL(dci_stream_channel_id)"}),
    "TagSegment": ("mlx5_wqe_tm_seg", {
        **whole("index", "sw_cnt", "append_tag", "append_mask"), "operation": "SET(opcode, 0xf0)",
        "signaled": "SET(flags, 1 << 7)", "has_sw_cnt": "SET(flags, 1 << 6)"}),
    "TagCqe": ("mlx5_cqe64", {
        **whole("app", "app_op", "app_info"), "success": "SET(tm_cqe.success, MLX5_TMC_SUCCESS)",
        "hw_phase_cnt": "ALL(tm_cqe.hw_phase_cnt)"}),
    "RemoteSegment": ("mlx5_wqe_raddr_seg", whole("raddr", "rkey")),
    "AtomicSegment": ("mlx5_wqe_atomic_seg", whole("swap_add", "compare")),
    "DataSegment": ("mlx5_wqe_data_seg", whole("byte_count", "lkey", "addr")),
    "InlineHeader": ("mlx5_wqe_inl_data_seg", {
        "is_inline": "SET(byte_count, MLX5_INLINE_SEG)",
        "byte_count": "SET(byte_count, MLX5_WQE_INLINE_SEG_BYTE_COUNT_MASK)"}),
    "RepeatBlock": ("mlx5_wqe_umr_repeat_block_seg",
                    whole("byte_count", "op", "repeat_count", "num_ent")),
    "RepeatEntry": ("mlx5_wqe_umr_repeat_ent_seg", whole("stride", "byte_count", "memkey", "va")),
    "NextSegment": ("mlx5_wqe_srq_next_seg", whole("next_wqe_index")),
    "AddressVector": ("mlx5_wqe_av", {
        **whole("rlid", "rmac", "tclass", "hop_limit", "rgid"), "qkey": "ALL(key.qkey.qkey)",
        "dc_key": "ALL(key.dc_key)",
        "extended": "SET(dqp_dct, MLX5_EXTENDED_UD_AV)", "dqp": "SET(dqp_dct, MLX5_24BIT_MASK)",
        "sl": "SET(stat_rate_sl, 0xf)", "fl": "SET(fl_mlid, 0x80)", "mlid": "SET(fl_mlid, 0x7f)",
        "grh": "SET(grh_gid_fl, 1 << 30)", "gid_index": "SET(grh_gid_fl, 0xff << 20)",
        "flow_label": "SET(grh_gid_fl, 0xfffff)"}),
    "Cqe": ("mlx5_cqe64", {
        **whole("slid", "byte_cnt", "timestamp", "wqe_counter", "signature"),
        "grh": "SET(flags_rqpn, 3 << 28)", "sl": "SET(flags_rqpn, 0xf << 24)",
        "source_qpn": "SET(flags_rqpn, MLX5_24BIT_MASK)", "ml_path": "SET(ml_path, 0x7f)",
        "user_index": "SET(srqn_uidx, MLX5_24BIT_MASK)", "immediate": "ALL(imm_inval_pkey)",
        "vendor_syndrome": "((struct mlx5_err_cqe*)&v)->vendor_err_synd = 0xff",
        "syndrome": "((struct mlx5_err_cqe*)&v)->syndrome = 0xff",
        "wqe_opcode": "SET(sop_drop_qpn, ~MLX5_24BIT_MASK)",
        "qpn": "SET(sop_drop_qpn, MLX5_24BIT_MASK)",
        "opcode": "while (mlx5dv_get_cqe_opcode(&v) != 0xf) ++v.op_own",
        "format": "while (mlx5dv_get_cqe_format(&v) != 3) ++v.op_own",
        "solicited": "while (!mlx5dv_get_cqe_se(&v)) ++v.op_own",
        "owner": "mlx5dv_set_cqe_owner(&v, 1)"}),
}
