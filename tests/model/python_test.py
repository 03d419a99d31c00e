"""The Python package, and through it the C interface."""

import gc
import struct
import tempfile
import threading
import unittest
from pathlib import Path

import wick

SAMPLES = Path(__file__).parents[1] / "samples"


class Commands(unittest.TestCase):
    def setUp(self):
        self.device = self.enterContext(wick.open("emu"))

    def test_fields_go_and_come_by_name(self):
        pd = self.device.command("ALLOC_PD").pd
        self.assertNotEqual(pd, self.device.command("alloc_pd").pd)
        self.assertEqual(self.device.command("DEALLOC_PD", pd=pd).status, 0)
        self.assertEqual(self.device.register("PMTU").max_mtu, 4096)
        caps = self.device.command("QUERY_HCA_CAP", op_mod=1)
        self.assertEqual((caps.log_max_qp, dict(caps)["log_max_qp"]), (17, 17))

    def test_nested_and_wide_fields(self):
        end = self.device.create_endpoint()
        end.connect(end, mtu=512)
        reply = self.device.command("QUERY_QP", qpn=end.qp.number)
        self.assertEqual((reply.qpc.mtu, reply["qpc.remote_qpn"], reply.remote_qpn),
                         (2, end.qp.number, end.qp.number))
        self.assertEqual(len(reply.qpc.primary_address_path.rgid_rip), 16)
        self.assertIn("remote_qpn=", repr(reply))
        command = wick.Fields("CREATE_QP", qpc={"pd": 5, "primary_address_path": {"rlid": 9}})
        self.assertEqual(repr(command),
                         "CREATE_QP{opcode=0x500 qpc={pd=0x5 primary_address_path={rlid=0x9}}}")

    def test_a_register_keeps_what_is_written(self):
        with wick.Fabric(link="roce") as fabric:
            device = fabric.add_device()
            device.write_register("PMTU", admin_mtu=9000)
            self.assertEqual(device.register("PMTU").oper_mtu, 9000)

    def test_a_refusal_has_its_status_syndrome_and_rule(self):
        with self.assertRaisesRegex(wick.Refused, "DEALLOC_PD{pd=0x77} failed") as caught:
            self.device.command("DEALLOC_PD", pd=0x77)
        refusal = caught.exception
        self.assertEqual((refusal.status, refusal.syndrome, refusal.rule),
                         (5, 0xfff005, "PD 0x77 does not exist"))
        with self.assertRaises(wick.Refused) as caught:
            self.device.register("PMTU", local_port=2)
        self.assertIn("names local_port 2", caught.exception.rule)

    def test_mistakes_are_named(self):
        for phrase, mistake in {
            "is called 'NOSUCH'": lambda: self.device.command("NOSUCH"),
            "PMTU is not a command": lambda: self.device.command("PMTU"),
            "no field called 'p'; it has opcode": lambda: self.device.command("DEALLOC_PD", p=1),
            "pd has 24 bits": lambda: self.device.command("DEALLOC_PD", pd=1 << 24),
            "takes a number": lambda: self.device.command("DEALLOC_PD", pd=-1),
            "'dept' is no option here; there are depth": lambda: self.device.create_cq(dept=1),
            "'depth' takes a number": lambda: self.device.create_cq(depth="deep"),
            "takes ib or roce": lambda: wick.Fabric(link="token ring"),
            "not a device name": lambda: wick.open("mlx5_0"),
        }.items():
            with self.subTest(phrase), self.assertRaisesRegex(wick.BadArgument, phrase):
                mistake()
        with self.assertRaisesRegex(AttributeError, "no fact called 'colour'; it has board_id"):
            self.device.colour
        with self.assertRaisesRegex(AttributeError, "no field called 'qpn'"):
            self.device.command("ALLOC_PD").qpn


class Traffic(unittest.TestCase):
    def setUp(self):
        self.fabric = self.enterContext(wick.Fabric(seed=3))
        self.alice, self.bob = self.fabric.connected_pair(size=8192)

    def test_each_operation(self):
        alice, bob = self.alice, self.bob
        alice.mr.memory[:5] = b"hello"
        bob.qp.receive(bob.mr, 100, offset=100, id=9)
        alice.qp.send(alice.mr, 5, immediate=7, inline=True, signaled=False)
        done = bob.cq.wait()
        self.assertEqual((done.id, done.operation, done.length, done.immediate),
                         (9, wick.Operation.RECEIVE, 5, 7))
        alice.qp.read(alice.mr, 5, bob.mr.remote(100), offset=1000)
        alice.qp.fetch_add(alice.mr, bob.mr.remote(8), 40, offset=16)
        alice.qp.compare_swap(alice.mr, bob.mr.remote(8), 40, 42, offset=24)
        self.assertEqual([alice.cq.wait().operation.name for _ in range(3)],
                         ["READ", "FETCH_ADD", "COMPARE_SWAP"])
        self.assertEqual(alice.mr.memory[1000:1005], b"hello")
        self.assertEqual(struct.unpack_from("QQ", alice.mr.memory, 16), (0, 40))
        self.assertEqual(struct.unpack_from("Q", bob.mr.memory, 8), (42,))

    def test_datagrams(self):
        alice, bob = self.fabric.connected_pair(transport="ud")
        bob.qp.receive(bob.mr, 100)
        alice.qp.send(alice.mr, 5)
        self.assertEqual(bob.cq.wait().source_qpn, alice.qp.number)

    def test_failed_work_is_raised_and_explained(self):
        self.alice.qp.write(self.alice.mr, 8, self.bob.mr.remote(8190))
        with self.assertRaisesRegex(wick.WorkFailed, "remote access") as caught:
            self.alice.cq.wait()
        self.assertEqual(caught.exception.completion.syndrome, 0x13)
        self.assertIn("outside the key's region", self.fabric.take_reports()[0].text)

    def test_a_full_queue_and_a_time_out(self):
        with self.assertRaises(wick.QueueFull):
            for _ in range(1000):
                self.bob.qp.receive(self.bob.mr, 1)
        before = self.fabric.nanoseconds
        with self.assertRaisesRegex(wick.TimedOut, "within 0.5 s"):
            self.bob.cq.wait(0.5)
        self.assertAlmostEqual((self.fabric.nanoseconds - before) / 1e9, 0.5, places=1)

    def test_what_is_closed_says_so(self):
        self.fabric.close()
        for use in (self.alice.cq.poll, self.alice.qp.address, self.fabric.add_device):
            with self.assertRaisesRegex(wick.ClosedError, "has been closed"):
                use()

    def test_a_buffer_is_held_while_it_is_registered_even_in_a_cycle(self):
        memory = bytearray(100)
        cycle = [self.alice.device.create_pd().register(memory)]
        cycle.append(cycle)
        cycle[0].memory.release()
        with self.assertRaises(BufferError):
            memory.clear()
        del cycle
        gc.collect()
        memory.clear()

    def test_objects_of_two_devices_do_not_mix(self):
        with wick.open("emu") as other, self.assertRaisesRegex(wick.Error, "different devices"):
            other.create_pd().create_qp(self.alice.cq)

    def test_two_threads_share_a_fabric(self):
        received = []

        def receive():
            for _ in range(200):
                self.bob.qp.receive(self.bob.mr, 8)
                received.append(self.bob.cq.wait(1e6).immediate)
        thread = threading.Thread(target=receive)
        thread.start()
        for number in range(200):
            self.alice.qp.send(None, 0, immediate=number)
            self.alice.cq.wait(1e6)
        thread.join()
        self.assertEqual(received, list(range(200)))


class Traces(unittest.TestCase):
    def test_a_fabrics_trace_reads_by_field(self):
        path = Path(self.enterContext(tempfile.TemporaryDirectory())) / "a, b.trace"
        with wick.Fabric(trace=path) as fabric:
            alice, bob = fabric.connected_pair()
            number = alice.qp.number
            alice.qp.write(alice.mr, 100, bob.mr.remote())
            alice.cq.wait()
        with wick.Trace(path) as trace:
            self.assertEqual(trace.link, "ib")
            records = [each for each in trace if each.node == 1]
        self.assertIn(number, [each.reply.qpn for each in records if each.name == "CREATE_QP"])
        self.assertIn(number, [each.fields.qpn for each in records if each.name == "Cqe"])

    def test_the_first_version_opens_whole(self):
        self.assertGreater(len(list(wick.Trace(SAMPLES / "version-1.trace"))), 100)


class Callbacks(unittest.TestCase):
    def open_with(self, handler):
        extension = wick.Extension()
        extension.command("PING", 0xba0)(handler)
        return self.enterContext(wick.open("emu", extension=extension))

    def test_an_exception_comes_out_of_the_outer_call(self):
        device = self.open_with(lambda call: 1 / 0)
        with self.assertRaisesRegex(wick.CallbackError, "ZeroDivisionError") as caught:
            device.command("PING")
        self.assertIsInstance(caught.exception.__cause__, ZeroDivisionError)
        self.assertEqual(device.command("NOP").status, 0)

    def test_a_handler_cannot_call_its_own_device(self):
        device = self.open_with(lambda call: device.command("NOP"))
        with self.assertRaisesRegex(wick.CallbackError, "a callback cannot use a device"):
            device.command("PING")

    def test_what_is_collected_in_a_handler_is_closed_afterwards(self):
        device = self.open_with(lambda call: (doomed.clear(), gc.collect()))
        doomed = [device.create_pd()]
        number = doomed[0].number
        device.command("PING")
        with self.assertRaisesRegex(wick.Refused, "does not exist"):
            device.command("DEALLOC_PD", pd=number)

    def test_a_call_that_is_kept_is_stale(self):
        calls = []
        self.open_with(calls.append).command("PING")
        with self.assertRaisesRegex(wick.ClosedError, "has been closed"):
            calls[0].run_model()

    def test_an_override_changes_the_models_answer(self):
        extension = wick.Extension()

        @extension.override("PMTU")
        def halve(call):
            call.run_model()
            call.reply.max_mtu //= 2
        with wick.open("emu", extension=extension) as device:
            self.assertEqual(device.register("PMTU").max_mtu, 2048)
            with self.assertRaisesRegex(wick.Refused, "names local_port 2"):
                device.register("PMTU", local_port=2)
            with self.assertRaisesRegex(wick.Error, "cannot change"):
                extension.override("NOP")(print)


class BareAdapters(unittest.TestCase):
    QUEUE = 0x5000

    def send_nop(self, adapter, write_memory):
        adapter.write_config(4, 6, size=2)  # Memory decoding and bus mastering.
        adapter.run_for(3)
        adapter.write_bar(0x10, bytes(4))
        adapter.write_bar(0x14, self.QUEUE.to_bytes(4))
        write_memory(self.QUEUE, bytes(wick.Fields(
            "CommandEntry", type=7, input_length=16, output_length=16, ownership=1,
            input=bytes(wick.Fields("NOP")))))
        adapter.write_bar(0x18, (1).to_bytes(4))

    def test_with_its_own_memory_against_a_scoreboard(self):
        log, scoreboard = wick.Log(), wick.Scoreboard()
        with wick.Adapter(log=log) as adapter:
            self.assertEqual(adapter.read_config(0), 0x101b15b3)
            self.send_nop(adapter, adapter.write_memory)
            entry = wick.Fields("CommandEntry", adapter.read_memory(self.QUEUE, 64))
        self.assertEqual((entry.ownership, entry.status), (0, 0))
        model = log.take()
        self.assertEqual([(each.kind.name, each.purpose.name, each.address) for each in model],
                         [("READ", "COMMAND", self.QUEUE), ("WRITE", "COMMAND", self.QUEUE)])
        entry.token = 1
        scoreboard.from_model(*model)
        scoreboard.from_design(wick.Transaction(wick.Kind.WRITE, self.QUEUE, bytes(entry)))
        with self.assertRaises(wick.Difference) as caught:
            scoreboard.compare()
        self.assertEqual(caught.exception.field, "command.token")

    def test_with_callbacks(self):
        memory = bytearray(1 << 16)

        def write(address, data):
            memory[address:address + len(data)] = data
        with wick.Adapter(wick.Bus(lambda at, size: memory[at:at + size], write)) as adapter:
            self.send_nop(adapter, write)
            self.assertEqual(adapter.commands, 1)
        self.assertEqual(wick.Fields("CommandEntry", memory[self.QUEUE:]).ownership, 0)
        with wick.Adapter(wick.Bus(lambda at, size: b"x", write)) as adapter:
            with self.assertRaisesRegex(wick.CallbackError, "dma_read gave 1 bytes, not 64"):
                self.send_nop(adapter, write)


if __name__ == "__main__":
    unittest.main()
