"""`wick serve`, with wick's own commands as its clients."""

import signal
import socket
import unittest

from wick_testing.served import ServedTest
from wick_testing.shim import wait_for


class Clients(ServedTest):
    def test_one_after_another(self):
        server = self.serve("--link", "roce", "--check=fatal", "--pcap", "wire.pcap")
        self.assertEqual(self.json("reg", "PMTU", *self.DEVICE)["reply"]["admin_mtu"], 4214)
        self.wick("cmd", "QUERY_ADAPTER", "--trace", "one.trace", *self.DEVICE)
        self.assertIn("The replay agrees", self.wick("replay", "one.trace", *self.DEVICE).out)
        self.environment["WICK_DEVICE"] = "vfio-user:socket"
        self.assertEqual(self.json("info")["health"], "good")
        self.assertEqual(self.stop(server).err.splitlines()[1:], [])
        self.assertFalse((self.folder / "socket").exists())

    def test_the_selftest_passes_and_lockstep_names_a_planted_deviation(self):
        self.wick("info", "--save-profile", "saved")
        self.write("planted", (self.folder / "saved").read_text().replace(
            "general.log_max_cq_sz = 22", "general.log_max_cq_sz = 20"))
        self.serve("--model", "planted")
        job = self.start("wick", "selftest", "--against", "emu", *self.DEVICE).finish(1, 600)
        self.assertIn("Self-test passed", job.out)
        self.assertIn("differ, first in QUERY_HCA_CAP reply.log_max_cq_sz", job.err)

    def test_a_trace_of_two_adapters_is_refused(self):
        self.wick("selftest", "--trace", "pair.trace")
        self.serve()
        job = self.wick("replay", "pair.trace", "--waivers", self.write("all", "* *"), *self.DEVICE,
                        status=2)
        self.assertIn("the trace has several adapters", job.err)


class Failures(ServedTest):
    def stream(self):
        client = self.start("wick", "selftest", "--payload", "/dev/zero", *self.DEVICE)
        wait_for(lambda: "connect" in client.out, "traffic", 120)
        return client

    def test_the_server_dies(self):
        server = self.serve()
        client = self.stream()
        server.kill()
        self.assertIn("the vfio-user server hung up", client.finish(1).err)
        self.serve()  # In place of the socket that was left behind.

    def test_the_client_dies(self):
        server = self.serve()
        self.stream().kill()
        self.wick("info", *self.DEVICE)
        self.assertIn("the vfio-user client hung up", self.stop(server, signal.SIGINT).err)

    def test_the_server_stands_still(self):
        self.serve().send(signal.SIGSTOP)
        self.environment["WICK_VFIO_USER_TIMEOUT"] = "1"
        self.assertIn("did not answer VERSION within 1s",
                      self.json("info", *self.DEVICE, status=1)["error"])

    def test_a_client_that_says_nothing_is_dropped(self):
        self.environment["WICK_VFIO_USER_TIMEOUT"] = "1"
        server = self.serve()
        with socket.socket(socket.AF_UNIX) as silent:
            silent.connect(str(self.folder / "socket"))
            wait_for(lambda: "did not agree on a version within 1s" in server.err, "the error")

    def test_there_is_no_server(self):
        job = self.wick("info", *self.DEVICE, status=1)
        self.assertIn("no server listens at 'socket'", job.err)


class Socket(ServedTest):
    def test_what_is_not_its_own_stays(self):
        taken = self.write("taken", "precious")
        self.assertIn("not a socket", self.wick("serve", "--vfio-user", "taken", status=1).err)
        first = self.serve()
        self.assertIn("another server", self.wick("serve", "--vfio-user", "socket", status=1).err)
        self.wick("info", *self.DEVICE)
        taken.rename(self.folder / "socket")
        self.stop(first)
        self.assertEqual((self.folder / "socket").read_text(), "precious")

    def test_its_path_may_be_longer_than_a_socket_address(self):
        folder = self.folder / ("long" * 40)
        folder.mkdir()
        folder.chmod(0o777)
        server = self.serve(socket=folder / "socket")
        self.wick("info", "--device", f"vfio-user:{folder}/socket")
        self.stop(server)
        self.assertEqual(list(folder.iterdir()), [])


class OtherDevices(ServedTest):
    more_programs = ("libpreloaded_device.so",)

    def test_a_preloaded_library_registers_a_device(self):
        self.environment.update(LD_PRELOAD=str(self.prefix / "bin/libpreloaded_device.so"),
                                ASAN_OPTIONS="verify_asan_link_order=0:detect_odr_violation=0")
        job = self.wick("selftest", "--device", "mine", "--against", "emu", status=1)
        self.assertIn("Self-test passed", job.out)
        self.assertIn("first in QUERY_ADAPTER reply.vsd_contd_psid", job.err)

    def test_a_replay_keeps_to_the_link_of_its_trace(self):
        self.wick("info", "--trace", "ib.trace")
        self.wick("replay", "ib.trace", "--link", "ib")
        self.assertIn("the trace was made with --link ib",
                      self.wick("replay", "ib.trace", "--link", "roce", status=2).err)
        self.assertIn("has no option --seed",
                      self.wick("replay", "ib.trace", "--seed", "3", status=2).err)


if __name__ == "__main__":
    unittest.main()
