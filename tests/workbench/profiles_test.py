"""The self-test and the driver's tests on each shipped profile, and on adapters with quirks."""

import csv
import re
import unittest

from wick_testing.workbench import TESTS, WorkbenchTest


class Profiles(WorkbenchTest):
    more_programs = ("device_tests", "own_port_test")

    def models(self):
        names = re.search("the models are (.*)", self.wick("info", "--model", "cx0", status=2).err)
        return re.findall(r"cx[\w-]+", names[1])

    def profile(self, *lines):
        return self.write("profile", "\n".join(["wick_profile = 1", *lines]))

    def skipped(self, *options):
        return [each["name"] for each in self.json("selftest", *options).get("skipped", [])]

    def run_on(self, program, device):
        return self.start(program, env={**self.environment, "WICK_DEVICE": device}).finish().out

    def test_the_selftest_skips_only_what_each_lacks(self):
        skips = {model: self.skipped("--model", model, "--check=fatal") for model in self.models()}
        self.assertEqual(len(skips), 8)
        self.assertEqual({model: names for model, names in skips.items() if names},
                         {"cx4": ["paging"], "cx6dx-no-roce": ["RDMA traffic", "paging"]})

    def test_the_drivers_tests_skip_only_what_is_listed(self):
        with open(TESTS / "support/profile-skips.tsv", newline="") as file:
            rows = list(csv.DictReader(file, delimiter="\t"))
        for model in self.models():
            with self.subTest(model):
                self.assertIn("PASSED  ] 4 tests",
                              self.run_on("own_port_test", f"emu:model={model},roce"))
                output = self.run_on("device_tests", f"emu:model={model}")
                patterns = [row["tests"] for row in rows if row["profile"] == model]
                listed = {name for name in re.findall(r"RUN +\] (\S+)", output)
                          if any(re.fullmatch(pattern, name) for pattern in patterns)}
                self.assertEqual(set(re.findall(r"SKIPPED \] (\w+\.\w+)", output)), listed)

    def test_the_selftest_does_without_blueflame_or_atomics(self):
        self.assertEqual(self.skipped("--model", self.profile("general.bf = 0")), [])
        self.assertEqual(self.skipped("--model", self.profile("general.atomic = 0")),
                         ["RC atomics"])

    def test_a_clone_of_each_is_the_same_adapter(self):
        for model in self.models():
            with self.subTest(model):
                first = self.json("info", "--model", model, "--save-profile", model + ".saved")
                second = self.json("info", "--model", model + ".saved")
                for part in ("capabilities", "port"):
                    self.assertEqual(first[part], second[part])

    def on_devx(self, *lines, command="wick selftest --device devx:mlx5_0"):
        return self.wick("run", "--link", "roce", "--model", self.profile(*lines), "--",
                         *command.split())

    def test_devx_names_the_port_of_a_roce_address(self):
        self.assertIn("Self-test passed", self.on_devx("general.num_vhca_ports = 1").out)

    def test_devx_subscribes_only_to_listed_events(self):
        self.assertIn("Self-test passed", self.on_devx("events.object_events = 0x20").out)

    def test_devx_reads_a_clock_that_has_only_real_time(self):
        formats = ("general.sq_ts_format", "general.rq_ts_format", "roce.qp_ts_format")
        job = self.on_devx(*(f"{name} = 1" for name in formats),
                           command="wick selftest --device devx:mlx5_0 --report report")
        self.assertIn("ok     raw Ethernet", job.out)

    def test_a_refusal_of_devx_names_the_kernel_that_it_needs(self):
        job = self.wick("run", "--model", "cx4", "--", "wick", "info", "--device", "devx:mlx5_0",
                        status=1)
        self.assertIn("Linux 5.13 and firmware with user contexts", job.err)


if __name__ == "__main__":
    unittest.main()
