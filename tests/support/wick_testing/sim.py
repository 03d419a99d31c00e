"""Runs `wick sim`."""

from wick_testing.workbench import WorkbenchTest

MIB = 1 << 20


class SimTest(WorkbenchTest):
    def sim(self, topology, pattern, *options, status=0):
        run = self.json("sim", "--topology", topology, "--pattern", pattern, *options,
                        status=status)
        self.assertLessEqual(run.get("jain_index", 0), 1)
        return run
