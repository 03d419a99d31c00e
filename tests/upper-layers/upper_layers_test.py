"""Linux's SRP, iSER, NFS, RDS and SMC-R, between one pair of guests on each link."""

import filecmp
import time
import unittest

from guest_pair import FILE_BYTES, RECIPES, GuestPairTest, write_and_read_back

# Where the target keeps what each protocol brings.
STORES = {"SRP": "/dev/shm/srp", "iSER": "/dev/shm/iser", "NFS": "/srv/files/file"}
CONNECTED_QPS = "rdma resource show qp | awk '/type RC state RTS/ { print $4 }'"


class UpperLayers(GuestPairTest):
    def log_in(self):
        """Gives the place that the initiator writes to, for each protocol."""
        self.target.run(*(RECIPES[f"Target: {name}"] for name in ("disks", *STORES)))
        self.initiator.run(*(RECIPES[f"Initiator: {name}"] for name in STORES))
        return {"SRP": f"/dev/{self.find_disk('srp')}", "iSER": f"/dev/{self.find_disk('iser')}",
                "NFS": STORES["NFS"]}

    def counted(self, action):
        """What the initiator's port and the target's count meanwhile."""
        guests = self.initiator, self.target
        before = [guest.counters() for guest in guests]
        action()
        return [guest.counters_since(each) for guest, each in zip(guests, before)]

    def expect_one_crossing(self, sender, receiver):
        for words in sender["port_xmit_data"], receiver["port_rcv_data"]:
            self.assertGreaterEqual(4 * words, FILE_BYTES)
            self.assertLess(4 * words, 2 * FILE_BYTES)

    def check_storage(self, name, place):
        file = self.new_file(name)
        initiator, target = self.counted(
            lambda: self.initiator.run(write_and_read_back(file, place)))
        self.expect_stored(file, STORES[name])
        self.expect_one_crossing(initiator, target)
        self.expect_one_crossing(target, initiator)
        # The target fetches and delivers the data by RDMA, which TCP would not.
        self.assertGreater(initiator["rx_read_requests"], 0)
        self.assertGreater(initiator["rx_write_requests"], 0)

    def check_survival(self, places, disturbance):
        """Each session writes two files in turn, so that a lost write shows in the next read."""
        stop = self.folder / "stop"
        stop.unlink(missing_ok=True)
        loops = [self.initiator.start(f"""until [ -e stop ]; do
                     {write_and_read_back(self.new_file(f"{name}-first"), place)}
                     {write_and_read_back(self.new_file(f"{name}-second"), place)}
                     echo round
                 done""") for name, place in places.items()]

        def wait_for_a_round():
            for loop, rounds in [(loop, loop.out.count("round")) for loop in loops]:
                loop.wait_until(lambda: loop.out.count("round") > rounds, "another round")

        try:
            wait_for_a_round()
            disturbance(places)
            wait_for_a_round()
        finally:
            stop.touch()
        for name, loop in zip(places, loops):
            loop.finish()
            self.expect_stored(f"{name}-second", STORES[name])

    def set_link(self, state):
        self.wick("fabric", "link", "test", 2, 1, state)

    def flap_briefly(self, _places):
        self.set_link("down")
        time.sleep(0.5)
        self.set_link("up")

    def flap_until_every_connection_breaks(self, places):
        self.assertEqual(len(self.initiator.run(CONNECTED_QPS).split()), len(STORES))
        self.set_link("down")
        try:
            # A connection that only waits for its peer would not notice the cut.
            reads = [self.initiator.start(f"dd if={place} of=/dev/null bs=4k count=1 iflag=direct")
                     for place in places.values()]
            self.initiator.run(f'while [ -n "$({CONNECTED_QPS})" ]; do sleep 0.5; done')
            time.sleep(5)  # So that the first tries to connect again fail too.
        finally:
            self.set_link("up")
        for read in reads:
            read.finish()

    def check_loss(self, places):
        def write_all():
            for step in [self.initiator.start(write_and_read_back(self.new_file(name), place))
                         for name, place in places.items()]:
                step.finish()

        self.wick("fabric", "fault", "test", "drop=0.005")
        try:
            initiator, target = self.counted(write_all)
        finally:
            self.wick("fabric", "fault", "test", "--clear")
        for name in places:
            self.expect_stored(name, STORES[name])
        self.assertGreater(initiator["out_of_sequence"], 0)

    def check_stream(self, protocol):
        """Gives what the sender printed, and the receiver's counters."""
        stream = f"/usr/bin/python3 -B {self.prefix}/stream.py {protocol}"
        file = self.new_file(protocol)
        receiver = self.target.start(f"{stream} receive 198.18.0.1 {file}-received")
        receiver.wait_until(lambda: "listening" in receiver.out, "it listens")
        printed = []

        def send():
            printed.append(self.initiator.run(f"{stream} send 198.18.0.2 {file} 198.18.0.1"))
            receiver.finish()

        initiator, target = self.counted(send)
        self.assertTrue(filecmp.cmp(self.folder / file, self.folder / f"{file}-received",
                                    shallow=False))
        self.expect_one_crossing(initiator, target)
        return printed[0].strip(), target

    def check_all(self, link, smc_mode):
        self.boot(link)
        places = self.log_in()
        for name, place in places.items():
            with self.subTest(name):
                self.check_storage(name, place)
        for flap in self.flap_briefly, self.flap_until_every_connection_breaks:
            with self.subTest(flap.__name__):
                self.check_survival(places, flap)
        with self.subTest("loss"):
            self.check_loss(places)
        self.on_both(RECIPES["Both: sockets"])
        with self.subTest("RDS"):
            self.check_stream("rds")
        with self.subTest("SMC"):
            mode, receiver = self.check_stream("smc")
            self.assertEqual(mode, smc_mode)
            self.assertEqual(receiver["rx_write_requests"] > 0, mode == "SMC-R")
        for guest in self.target, self.initiator:
            self.assertNotRegex(guest.job.err, "WARNING: |Call Trace|I/O error")

    def test_on_roce(self):
        self.check_all("roce", smc_mode="SMC-R")

    def test_on_infiniband(self):
        # SMC-R is only for RoCE, so this shows that a fall-back would be seen.
        self.check_all("ib", smc_mode="TCP")


if __name__ == "__main__":
    unittest.main()
