"""Profiles of adapters that do not exist yet, and extensions in programs of their own."""

import shutil
import unittest

import wick
from wick_testing.shim import BUILD
from wick_testing.workbench import SAMPLES, TESTS, WorkbenchTest


class GuideTest(WorkbenchTest):
    """Its unprivileged user also has the Python package, and the guide's examples."""

    @classmethod
    def setUpClass(cls):
        super().setUpClass()
        shutil.copytree(BUILD / "lib/python3", cls.prefix / "lib/python3")
        [library] = BUILD.glob("lib*/**/libwick.so.1")
        (cls.prefix / library.relative_to(BUILD)).parent.mkdir(parents=True, exist_ok=True)
        shutil.copy(library, cls.prefix / library.relative_to(BUILD))
        guide = cls.prefix / "guide"
        shutil.copytree(TESTS.parent / "docs/examples/reference-model", guide)
        cls.next = guide / "next.profile"
        cls.vendor = ("--extension", guide / "vendor.py")


class Profiles(GuideTest):
    def open(self, *lines, version=2):
        path = self.write("profile", "\n".join([f"wick_profile = {version}", *lines]))
        return self.enterContext(wick.Fabric(model=path)).add_device()

    def test_the_guides_adapter_boots_and_reports_itself(self):
        info = self.json("info", "--model", self.next)
        self.assertNotIn("unhonoured", info)
        self.assertEqual(info["identity"]["device_id"], "0x1fe0")
        self.assertEqual(info["physical"]["link_speed"], "800G")
        self.assertEqual(info["capabilities"]["max_qps"],
                         4 * self.json("info")["capabilities"]["max_qps"])
        self.json("selftest", "--model", self.next)

    def test_the_sample_of_version_2_opens_whole(self):
        with wick.Fabric(model=SAMPLES / "version-2.profile") as fabric:
            first = fabric.add_device()
            second = fabric.open_second_port(1)
            self.assertEqual((first.vendor_id, first.device_id), (0x1234, 0x0001))
            self.assertEqual(first.max_cq_depth, (1 << 23) - 1)
            general = bytes(first.command("QUERY_HCA_CAP"))[16:]
            self.assertEqual(general[0x400:0x404], bytes([0, 0, 0, 0x50]))
            self.assertEqual(bytes(first.command("QUERY_HCA_CAP", op_mod=0x30 << 1))[16], 0x80)
            alice, bob = first.create_endpoint(), second.create_endpoint()
            alice.connect(bob)
            bob.qp.receive(None, 0)
            alice.qp.send(None, 0, immediate=5)
            self.assertEqual(bob.cq.wait().immediate, 5)

    def test_only_version_2_raises_a_limit_and_only_as_far_as_the_model_goes(self):
        for version, asked, given in ((1, 23, 22), (2, 23, 23), (2, 30, 23)):
            device = self.open(f"general.log_max_cq_sz = {asked}", version=version)
            self.assertEqual(device.max_cq_depth, (1 << given) - 1)
        self.assertEqual(self.json("info", "--model", "profile")["unhonoured"],
                         ["general.log_max_cq_sz is 23, not 30"])

    def test_a_raised_limit_can_be_used(self):
        def attach_many(device):
            pd, cq = device.create_pd(), device.create_cq()
            qps = [pd.create_qp(cq, transport="ud", send_depth=1, receive_depth=1)
                   for _ in range(241)]
            for qp in qps:
                device.command("ATTACH_TO_MCG", qpn=qp.number, multicast_gid=b"\xff\x12")
            for qp in qps:
                device.command("DETACH_FROM_MCG", qpn=qp.number, multicast_gid=b"\xff\x12")
        attach_many(self.open("general.max_qp_mcg = 241"))
        with self.assertRaisesRegex(wick.Refused, "ATTACH_TO_MCG"):
            attach_many(self.open())

    def test_a_clone_keeps_what_was_raised(self):
        self.json("info", "--model", self.next, "--save-profile", "clone")
        original = self.json("info", "--model", self.next)
        clone = self.json("info", "--model", "clone")
        for part in ("capabilities", "physical"):
            self.assertEqual(clone[part], original[part])

    def test_mistakes_are_named(self):
        for line, phrase in (("general@0x10:4:0 = 1", "overlaps general.log_max_qp"),
                             ("general@0x401:3 = 1", "must be PAGE@OFFSET:HIGH"),
                             ("nosuch@0x400:3 = 1", "must be PAGE@OFFSET:HIGH"),
                             ("general@0x400:1:0 = 4", "from 0 to 3"),
                             ("general@0x400:3:0 = 1\ngeneral@0x400:2 = 1", "an earlier line"),
                             ("ports = 3", "from 1 to 2"), ("link_rate = 900G", "400G and 800G")):
            with self.subTest(line), self.assertRaisesRegex(wick.BadArgument, phrase):
                self.open(line)
        with self.assertRaisesRegex(wick.BadArgument, "need 'wick_profile = 2'"):
            self.open("vendor_id = 0x1234", version=1)


class Extensions(GuideTest):
    def program(self, body):
        path = self.write("own.py", "#!/usr/bin/python3\nimport os, wick\n"
                          f"own = wick.Extension()\n{body}\nown.serve()\n")
        path.chmod(0o755)
        return path.name

    def test_the_command_line_calls_them_by_name_and_a_trace_keeps_the_names(self):
        self.write("script", "SET_LED led=0 colour=5\nSET_LED led=0 colour=6\nreg LEDS\n")
        out = self.wick("cmd", "--file", "script", "--trace", "t", *self.vendor).out
        self.assertRegex(out, r"(?s)old_colour +0x5.*lit +0x1")
        decoded = self.wick("decode", "t").out
        self.assertRegex(decoded, "SET_LED .*colour=0x6.*old_colour=0x5")
        self.assertRegex(decoded, "register_id=0x9f00 .*serial=0x1122334455667788")
        self.wick("replay", "t", *self.vendor)
        self.assertIn("SET_LED", self.wick("replay", "t", status=1).out)

    def test_an_override_reaches_the_model_from_another_process(self):
        self.json("selftest", *self.vendor)
        self.write("script", "SET_LED led=0 colour=5\nSET_LED led=1 colour=6\nALLOC_PD\n")
        done = self.wick("cmd", "--file", "script", *self.vendor, status=1)
        self.assertIn("no PD is given while every LED is lit", done.out + done.err)

    def test_an_exception_is_shown_and_refuses_the_command(self):
        program = self.program('own.command("BOOM", 0xb81)(lambda call: 1 / 0)')
        done = self.wick("cmd", "BOOM", "--extension", program, status=1)
        self.assertIn("Traceback", done.err)
        self.assertIn("BOOM: its handler raised ZeroDivisionError", done.err)

    def test_a_program_that_dies_is_named(self):
        program = self.program('own.command("BOOM", 0xb81)(lambda call: os._exit(1))')
        self.assertRegex(self.wick("cmd", "BOOM", "--extension", program, status=1).err,
                         "own.py cannot serve it: it has ended")

    def test_what_is_no_extension_is_named(self):
        self.write("plain.py", "")
        for program, phrase in (("nosuch", "No such file"), ("plain.py", "Permission denied"),
                                (self.program("import nosuch"), "does not serve as an extension")):
            self.assertIn(phrase, self.wick("info", "--extension", program, status=2).err)


if __name__ == "__main__":
    unittest.main()
