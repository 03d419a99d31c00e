"""wick decode, on the lines that programs print, each in the format of its source."""

import unittest

from wick_testing.workbench import WorkbenchTest

ROWS = ["00000000 00000000 00000000 00000000"] * 3 + ["00000000 92005204 0a000118 000311d2"]


class ErrorLines(WorkbenchTest):
    def findings(self, text):
        return self.json("decode", self.write("paste", text + "\n"))["findings"]

    def codes(self, line):
        [found] = self.findings(line)
        return [found.get(key, {}).get("code") for key in ("syndrome", "vendor_syndrome")]

    def test_a_dump_reads_behind_any_prefix_and_in_any_colour(self):
        clean = self.findings("\n".join(ROWS))
        self.assertEqual([each["title"] for each in clean], ["send 3 of QP 0x118 failed"])
        for form in ("worker-3|%s", "[rank12]:%s", "7:%s", "+%s", "\x1b[1;31m%s\x1b[0m",
                     "\x1b[38;5;208mpod\x1b[m \x1b[K%s", "host app: #033[31m%s#033[0m"):
            with self.subTest(form):
                self.assertEqual(self.findings("\n".join(form % row for row in ROWS)), clean)

    def test_nccl_counts_in_decimal(self):
        for words, codes in (
                ("Got completion with error 12, opcode 1, len 0, vendor err 129", [0x15, 0x81]),
                ("Got completion from peer 10.0.0.2<40113> with status=10 opcode=0 len=0 vendor "
                 "err 136 (Send) hca mlx5_3", [0x13, 0x88]),
                ("Got completion from peer 10.0.0.2<40113> with status=IBV_WC_LOC_PROT_ERR(4) "
                 "opcode=IBV_WC_SEND(0) reqSize=8 vendor_err=81 req_type=Send", [0x04, 0x51])):
            with self.subTest(words):
                prefix = "gpu7:311:420 [2] transport/net_ib.cc:1296 NCCL WARN NET/IB : "
                self.assertEqual(self.codes(prefix + words), codes)

    def test_dpdk_gives_its_queue_in_decimal(self):
        for queue in ("SQN = 4711 wqe_counter = 5 wq_ci = 9", "RQN = 4711 wqe_counter = 5"):
            [found] = self.findings(
                f"mlx5_net: Unexpected CQE error syndrome 0x22 CQN = 1034 {queue} cq_ci = 1")
            self.assertEqual((found["syndrome"]["code"], found["queue"]), (0x22, 4711))

    def test_spdk_gives_only_a_status(self):
        self.assertEqual(self.codes(
            "[2026-03-01 10:11:12.131415] rdma.c:4012:nvmf_rdma_poller_poll: *ERROR*: Error on CQ "
            "0x55d0, (qp state 2 ibv_state 6) request 0x35184372, type SEND, status: (13): "
            "RNR retry counter exceeded"), [0x16, None])
        self.assertEqual(self.codes(
            "nvme_rdma.c:2310:nvme_rdma_log_wc_status: *ERROR*: WC error, qid 3, qp state 1, "
            "request 0x35184376 type 1, status: (10): remote access error"), [0x13, None])

    def test_linuxs_qp_and_cq_errors(self):
        [qp] = self.findings("[ 91.5] infiniband mlx5_1: mlx5_ib_qp_err_syndrome:336:(pid 40): "
                             "mlx5_1/1: QP 4242 error: local protection error (0x32 0x0 0x93)")
        self.assertEqual((qp["queue"], qp["syndrome"]["code"], qp["vendor_syndrome"]["code"]),
                         (4242, 0x04, 0x32))
        for word, code, name in (("syndrome", 1, "CQ overrun"),
                                 ("syndrom", 2, "CQ access violation")):
            [cq] = self.findings("mlx5_core 0000:3b:00.1: cq_err_event_notifier:538:(pid 0): "
                                 f"CQ error on CQN 0x1a2b, {word} {code:#x}")
            self.assertEqual((cq["kind"], cq["queue"], cq["syndrome"]["name"]),
                             ("cq", 0x1a2b, name))

    def test_each_health_buffer_is_one_finding(self):
        def health(version, syndrome, extended):
            prefix = "mlx5_core 0000:5e:00.0: print_health_info:431:(pid 0): "
            return "\n".join(prefix + line for line in (
                "assert_var[0] 0x00000001", "assert_exit_ptr 0x209f2660", f"fw_ver {version}",
                "hw_id 0x0000020f", "irisc_index 4", f"synd {syndrome}", f"ext_synd {extended}",
                "raw fw_ver 0x102003f2"))
        found = self.findings(health("16.32.1010", "0x1: firmware internal error", "0x8a02") + "\n"
                              + health("22.36.1010", "0x10: High temperature", "0x0000"))
        self.assertEqual([(each["title"], each["syndrome"]["code"],
                           each["extended_syndrome"]["code"]) for each in found],
                         [("the health buffer, of firmware 16.32.1010", 0x1, 0x8a02),
                          ("the health buffer, of firmware 22.36.1010", 0x10, 0)])

    def test_a_base_that_must_be_guessed_is_said_to_be(self):
        [found] = self.findings("my_app: send failed, vendor_err 136")
        self.assertEqual(found["vendor_syndrome"]["code"], 0x88)
        self.assertIn("taken to be 10", found["note"])


if __name__ == "__main__":
    unittest.main()
