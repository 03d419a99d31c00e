"""Runs `wick sim`."""

from wick_testing.workbench import WorkbenchTest

MIB = 1 << 20


class SimTest(WorkbenchTest):
    def sim(self, topology, pattern, *options, status=0):
        return self.json("sim", "--topology", topology, "--pattern", pattern, *options,
                         status=status)
