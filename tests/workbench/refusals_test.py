"""The errno of a refused call, and what wick run prints of it with and without --verbose."""

import shutil
import unittest

from wick_testing.workbench import TESTS, WorkbenchTest

# For each case of refused_calls.py: the errno, the call that is named, and words of the reason.
MISTAKES = {
    "remote-write-alone": ("EINVAL", "ibv_reg_mr", "need IBV_ACCESS_LOCAL_WRITE"),
    "missing-attribute": ("EINVAL", "ibv_modify_qp", "RESET to INIT, .* needs IBV_QP_PORT"),
    "second-port": ("EINVAL", "ibv_modify_qp", "IBV_QP_PORT is 2"),
    "skipped-state": ("EINVAL", "ibv_modify_qp", "cannot go from RESET to RTS"),
    "rate-limit": ("EINVAL", "ibv_modify_qp", "only a raw-packet QP has a rate limit"),
    "forged-event": ("EINVAL", "rdma_write_cm_event", "only RDMA_CM_EVENT_USER"),
}
# rdma-core and its tests take these two errnos, and no other, to mean "unsupported".
LACKS = {
    "capability-probe": ("EOPNOTSUPP", "mlx5dv_devx_general_cmd", "no such page"),
    "flush": ("EOPNOTSUPP", "ibv_reg_mr", "lacks RDMA FLUSH"),
    "resolve-service": ("EOPNOTSUPP", "rdma_resolve_addrinfo", "service records"),
    "future-cm-command": ("EOPNOTSUPP", "rdma_cm command 40", "does not implement"),
    "future-method": ("EPROTONOSUPPORT", "method 0xc8 of uverbs object 0", "does not implement"),
}
REFUSED = MISTAKES | LACKS
CLOSING_LINE = r"wick: \d+ process(es)? opened the device; [^\n]*\n"


class Refusals(WorkbenchTest):
    def make(self, calls, *options):
        shutil.copy(TESTS / "workbench/refused_calls.py", self.folder)
        job = self.wick("run", *options, "--", "/usr/bin/python3", "refused_calls.py", *calls)
        return dict(line.split(" ", 1) for line in job.out.splitlines()), job.err

    def test_each_has_its_errno_and_prints_nothing(self):
        results, printed = self.make(REFUSED)
        self.assertEqual(results, {name: each[0] for name, each in REFUSED.items()})
        self.assertRegex(printed, rf"\A{CLOSING_LINE}\Z")

    def test_verbose_names_the_call_the_errno_and_the_reason(self):
        for options in ((), ("--quiet", "--check=off")):
            _, printed = self.make(REFUSED, "--verbose", *options)
            for error, call, reason in REFUSED.values():
                self.assertRegex(
                    printed,
                    rf"(?m)^wick: python3\[\d+\]: {call} was refused with {error}: .*{reason}")
            self.assertIn("node 1, QUERY_HCA_CAP: capability type 0x20 is not advertised", printed)

    def test_verbose_prints_a_refusal_each_time(self):
        _, printed = self.make(["capability-probe"] * 30, "--verbose")
        self.assertEqual(printed.count("0x20 is not advertised"), 30)

    def test_a_real_mistake_is_still_reported(self):
        results, printed = self.make(["queue-of-nothing"])
        self.assertEqual(results, {"queue-of-nothing": "EREMOTEIO"})
        self.assertRegex(printed, r"\Awick: node 1, CREATE_CQ: ")

    def test_the_calls_of_newer_libraries_work(self):
        results, _ = self.make(["port-speed", "write-event"], "--model", "cx7")
        self.assertEqual(results, {"port-speed": "4000", "write-event": str((77, 18, 5, 1 << 40))})

    def test_healthy_programs_print_only_the_closing_line(self):
        for link in ("ib", "roce"):
            for command in ("ibv_devinfo -v", "ucx_info -d", "fi_info -p verbs", "ibstat"):
                with self.subTest(link=link, command=command):
                    printed = self.wick("run", "--link", link, "--", *command.split()).err
                    self.assertRegex(printed, rf"\A{CLOSING_LINE}\Z")

    def test_ordinary_answers_are_no_refusals(self):
        devinfo = self.wick("run", "--verbose", "--link", "roce", "--", "ibv_devinfo", "-v")
        for job in (devinfo, self.stock_pair("ibv_rc_pingpong -n 5 -e", "--verbose")):
            self.assertRegex(job.err, rf"\A{CLOSING_LINE}\Z")


if __name__ == "__main__":
    unittest.main()
