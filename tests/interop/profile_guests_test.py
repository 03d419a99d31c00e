"""Each shipped profile in a guest: first under VFIO, and then with Linux's drivers."""

import re
import unittest

from wick_testing.guest import GuestTest


class OnVfio:
    STEPS = {"selftest": "wick selftest --json --report report",
             "lockstep": "cat report/lockstep.txt",
             "host": "cat report/host.txt"}

    def test_the_selftest_passes_and_breaks_no_rule(self):
        self.expect("selftest", '"device": "vfio:', '"ok": true')
        self.assertEqual(self.model_reports(), [])

    def test_its_report_has_the_set_up_and_a_clone_that_agrees(self):
        self.expect("lockstep", "The device and the model agree")
        self.expect("host", "PCI driver: vfio-pci", "PCI vendor: 0x15b3", "intel_iommu=on")


class OnMlx5:
    STEPS = {"selftest": "wick selftest --json --report report",
             "devinfo": "ibv_devinfo",
             "unload": "modprobe -r mlx5_ib mlx5_core; dmesg --level emerg,alert,crit,err,warn"}

    def test_the_selftest_passes_on_devx(self):
        if self.MODEL == "cx4":
            self.expect("selftest", "DevX", "user contexts", status=1)
        else:
            self.expect("selftest", '"device": "devx:', '"ok": true')

    def test_linuxs_drivers_load_and_unload_with_no_warning(self):
        self.expect("devinfo", "PORT_ACTIVE")
        warnings = self.output("unload")
        if self.MODEL == "cx4":
            # The recorded firmware lacks self_lb_en_modifiable, so it draws this warning too.
            warnings = re.sub(".*Self loop back prevention is not supported", "", warnings)
        self.assertNotRegex(warnings, "mlx5|infiniband|ib_|WARNING|Call Trace")


for model in ("cx5", "cx6", "cx7", "cx4", "cx6dx", "cx6dx-real-time", "cx6dx-no-roce",
              "cx6dx-vf-jumbo"):
    for bind, checks in (("vfio", OnVfio), ("mlx5", OnMlx5)):
        name = f"{model.replace('-', '_')}_on_{bind}"
        globals()[name] = type(name, (checks, GuestTest),
                               {"MODEL": model, "OPTIONS": ["--model", model, "--bind", bind]})

if __name__ == "__main__":
    unittest.main()
