"""Processes that share a fabric, and that are killed, stopped and many."""

import os
import random
import signal
import time
import unittest
from pathlib import Path

from wick_testing.shim import ShimTest, StreamTest, wait_for


class Peers(StreamTest):
    def test_a_killed_sink_gives_a_retry_error_and_a_disconnect(self):
        sink, source = self.stream(1)
        bystanders = self.stream(2)
        sink.kill()
        self.assertRegex(source.finish().out, "transport retry counter exceeded\n"
                                              r"sent \d+\nRDMA_CM_EVENT_DISCONNECTED")
        self.expect_whole(2, *bystanders)

    def test_a_killed_source_gives_a_disconnect(self):
        sink, source = self.stream(1)
        source.kill()
        self.assertIn("RDMA_CM_EVENT_DISCONNECTED", sink.finish().out)

    def test_no_retries_are_used_while_the_service_is_slow_to_pass_rings_on(self):
        first = self.on_node(1, "verbs_peer all-to-all 0 2")
        wait_for((self.folder / "0-1").exists, "the first address")
        service = self.status()["service_pid"]
        first.send(signal.SIGSTOP)
        second = self.on_node(2, "verbs_peer all-to-all 1 2")
        wait_for((self.folder / "connected1").exists, "the second to connect")
        os.kill(service, signal.SIGSTOP)
        first.send(signal.SIGCONT)
        time.sleep(5)  # Longer than a request and its seven retries take to time out.
        os.kill(service, signal.SIGCONT)
        for job in (first, second):
            job.finish()

    def test_stopped_peers_resume_with_nothing_lost(self):
        first, second = self.stream(1), self.stream(2, 3, 4)
        for job in (first[0], second[1]):
            job.send(signal.SIGSTOP)
        time.sleep(10)
        for job in (first[0], second[1]):
            job.send(signal.SIGCONT)
        time.sleep(0.2)
        self.expect_whole(1, *first)
        self.expect_whole(2, *second)

    def test_sixteen_processes_talk_all_to_all(self):
        cores = sorted(os.sched_getaffinity(0))[:2]
        command = ["taskset", "-c", ",".join(map(str, cores)), "verbs_peer", "all-to-all"]
        jobs = [self.on_node(1 + index % 8, [*command, index, 16]) for index in range(16)]
        for job in jobs:
            self.assertEqual(job.finish(seconds=180).out, "verified 320\n")

    def users_of_the_fabric(self):
        def uses_it(process):
            try:
                return f"={self.runtime}\0".encode() in (process / "environ").read_bytes()
            except OSError:
                return False
        return [process.name for process in Path("/proc").glob("[0-9]*") if uses_it(process)]

    def test_two_hundred_rounds_of_killing_leave_nothing(self):
        dice = random.Random(1)
        for _ in range(200):
            jobs = [self.on_node(1, "verbs_peer sink 1"), self.on_node(2, "verbs_peer source 1 1")]
            time.sleep(dice.uniform(0, 0.08))
            victims = [jobs[0].kill, jobs[1].kill] + [self.end_services] * dice.randrange(2)
            dice.shuffle(victims)
            for kill in victims:
                kill()
        self.expect_whole(1, *self.stream(1))
        wait_for(lambda: not self.users_of_the_fabric(), "every process to end")
        self.assertEqual(list(self.runtime.iterdir()), [])
        self.assertEqual(list(Path("/dev/shm").glob("*wick*")), [])

    def test_without_its_service_a_program_fails_and_does_not_hang(self):
        jobs = self.stream(1)
        self.end_services()
        for job in jobs:
            job.finish(None, seconds=40)
            self.assertIn("service", job.err)


class Commands(ShimTest):
    def test_a_fabric_that_was_brought_up_stays_until_it_is_brought_down(self):
        self.wick("fabric", "up", "test", "--link", "roce")
        self.assertIn("up already", self.wick("fabric", "up", "test", status=1).err)
        self.assertIn("its link is roce", self.on_node(1, "true", "--link", "ib").finish(1).err)
        sink = self.on_node(3, "verbs_peer sink 1")
        self.wait_for_listener(sink, node=3)
        source = self.on_node(4, "verbs_peer source 1 3")
        wait_for(lambda: self.node_status(3)["counters"]["messages_received"], "traffic")
        self.assertEqual([(each["name"], each["qps"]) for each in self.node_status(4)["processes"]],
                         [("verbs_peer", 1)])
        self.assertIn("198.18.0.4", self.wick("fabric", "status").out)
        (self.folder / "stop-1").touch()
        source.finish()
        sink.finish()
        self.assertTrue(self.status()["persistent"])
        self.wick("fabric", "down", "test")
        self.assertEqual((self.services(), list(self.runtime.iterdir())), ([], []))
        self.wick("fabric", "down", "test", status=1)

    def test_private_fabrics_do_not_meet(self):
        sink = self.start("wick", "run", "--", "verbs_peer", "sink", "1")
        wait_for(lambda: "listening" in sink.out, "the sink")
        source = self.wick("run", "--", "verbs_peer", "source", "1", "1", status=1)
        self.assertIn("RDMA_CM_EVENT_REJECTED", source.err)

    def test_a_fabric_of_another_version_is_named(self):
        folder = self.runtime / "fabric-test"
        job = self.start("/usr/bin/python3", "-c", f"""if True:
            import fcntl, os, socket
            os.makedirs("{folder}")
            fcntl.flock(os.open("{folder}", os.O_RDONLY), fcntl.LOCK_EX)
            service = socket.socket(socket.AF_UNIX, socket.SOCK_SEQPACKET)
            service.bind("{folder}/socket")
            service.listen()
            print("up", flush=True)
            user, _ = service.accept()
            user.recv(4096)
            user.send(bytes([99] * 8))""", umask=0o077)
        wait_for(lambda: job.out, "the other version's service")
        self.assertIn("another version of Wick", self.on_node(1, "true").finish(1).err)

    def test_only_the_owner_gets_in(self):
        self.wick("fabric", "up", "test")
        self.assertEqual({path.stat().st_mode & 0o077 for path in
                          (self.runtime, self.runtime / "fabric-test")}, {0})
        if os.geteuid() == 0:
            stranger = self.wick("run", "--fabric", "test", "--", "true", status=1, user=65533)
            self.assertIn("its owner's alone", stranger.err)

    def test_a_capture_holds_real_cm_packets(self):
        for link in ("ib", "roce"):
            with self.subTest(link):
                self.pair("rping -s -a 198.18.0.1 -C 2", "rping -c -a 198.18.0.1 -C 2", "--link",
                          link, "--pcap", f"{link}.pcap")
                packets = self.start("tshark", "-r", f"{link}.pcap").finish().out
                for words in ("ConnectRequest", "ConnectReply", "ReadyToUse", "DisconnectRequest",
                              "RDMA Read Request", "RC Send Only"):
                    self.assertIn(words, packets)
                self.assertNotIn("Malformed", packets)


if __name__ == "__main__":
    unittest.main()
