"""OpenSM, infiniband-diags and verbs programs on subnets with switches."""

import os
import re
import signal
import unittest
from pathlib import Path

from wick_testing.fabric import SubnetTest, fields_of
from wick_testing.shim import wait_for

EXAMPLES = Path(os.environ["WICK_PACKAGES"], "usr/share/doc/ibsim-utils/net-examples")
SAMPLE = Path(__file__).parent.parent / "samples/two-switches.topology"
MIB = 1 << 20


def links_of(text):
    """A topology file's links, by their ends' descriptions and ports."""
    described, links = {}, []
    for line in text.splitlines():
        if node := re.match(r'(?:Switch|Ca|Hca)\s+\d+\s+"(.*?)"(?:\s+# "(.*?)")?', line):
            name = node[1]
            described[name] = node[2] or name
        elif link := re.match(r'\[(\d+)\].*?"(.*?)"\[(\d+)\]', line):
            links.append((name, *link.groups()))
    return {frozenset({(described[a], i), (described[b], j)}) for a, i, b, j in links}


class Topologies(SubnetTest):
    def test_files_load_and_are_discovered(self):
        examples = sorted(EXAMPLES.glob("net*"))
        self.assertEqual(len(examples), 5)
        for source in [*examples, SAMPLE]:
            with self.subTest(source.name):
                text = source.read_text()
                for _ in ("the file", "what ibnetdiscover made of it"):
                    (self.folder / "net").write_text(text)
                    self.up("net")
                    printed = self.wick("fabric", "status", "test", "--format", "topology").out
                    text = self.tool("ibnetdiscover")
                    self.wick("fabric", "down", "test")
                    self.assertEqual(links_of(text), links_of(source.read_text()))
                    self.assertEqual(links_of(printed), links_of(text))
                    self.assertGreater(len(links_of(text)), 1)
        self.assertRegex(text, r"\(bb02\).*4xEDR")

    def test_what_ibnetdiscover_prints_with_any_flag_loads(self):
        self.up("fat-tree:4")
        plain = links_of(self.tool("ibnetdiscover"))
        dumps = {flags: self.tool(["sh", "-c", f"ibnetdiscover {flags} 2>&1"]) for flags in (
            "--full", "--show", "--grouping", "--ports", "--max_hops", "--errors", "--verbose",
            "-d", "-dd --full --show --grouping", "--list", "--Switch_list")}
        self.wick("fabric", "down", "test")
        for flags, text in dumps.items():
            with self.subTest(flags):
                (self.folder / "net").write_text(text)
                if flags.endswith("list"):
                    job = self.wick("fabric", "up", "test", "--topology", "net", status=2)
                    self.assertIn("a list of nodes without their links", job.err)
                    continue
                self.up("net")
                printed = self.wick("fabric", "status", "test", "--format", "topology").out
                self.wick("fabric", "down", "test")
                self.assertEqual(links_of(printed), plain)

    def test_bad_input_is_explained(self):
        (self.folder / "net").write_text('Hca 1 "a"\n[1] "b"[1]\n')
        for topology, words in (("net", 'net:2: unknown node "b"'), ("fat-tree:50000", "49151")):
            job = self.wick("fabric", "up", "test", "--topology", topology, status=2)
            self.assertIn(words, job.err)
        self.up("star:2")
        self.assertIn("from 1 to 2", self.on_node(3, "true").finish(1).err)
        self.assertIn("no cable in port 2",
                      self.wick("fabric", "link", "test", "1", "2", "down", status=1).err)
        drawing = self.wick("fabric", "status", "test", "--format", "dot").out
        self.assertEqual(drawing.count(" -- "), 2)


class Diagnostics(SubnetTest):
    def check_tools(self):
        first, last = self.lid(1), self.lid(16)
        for words in ("State: Active", "Rate: 200", f"Base lid: {last}\n", "0x0002c90300000010"):
            self.assertIn(words, self.tool("ibstat", 16))
        self.assertEqual(sorted(re.findall(r'"node(\d+)"', self.tool("ibhosts")), key=int),
                         [str(node) for node in range(1, 17)])
        switches = dict(re.findall(r'ports 4 "(\w+)".* lid (\d+)', self.tool("ibswitches")))
        self.assertEqual(len(switches), 20)
        self.assertEqual(len(re.findall(r"4X +53.125 Gbps Active/ +LinkUp",
                                        self.tool("iblinkinfo"))), 96)
        routes = self.tool(f"ibroute {switches['leaf8']}")
        self.assertRegex(routes, rf"0x{last:04x} 002 .*'node16'")
        self.assertIn("36 valid lids", routes)
        self.assertEqual([name.rstrip("0123456789") for name, _ in self.exits(1, 16)],
                         ["node", "leaf", "spine", "core", "spine", "leaf"])
        self.assertEqual(fields_of(self.tool(f"smpquery nodeinfo {last}"))["PortGuid"],
                         "0x0002c90300000010")
        self.assertIn("node2", self.tool("smpquery -D nodedesc 0,1,2"))
        self.assertIn("node16", self.tool(f"smpquery -c nodedesc {switches['leaf8']} 0,2"))
        self.assertRegex(self.tool("sminfo"),
                         rf"sm lid {int(self.port_file(1, 'sm_lid'), 16)} .*SMINFO_MASTER")
        self.assertEqual(self.tool("saquery").count("NodeRecord dump"), 36)
        self.assertEqual(fields_of(self.tool(f"saquery PIR {last}").replace("\t", ""))["Lid"],
                         str(last))
        self.assertEqual(self.tool(f"saquery PIR {switches['leaf8']}").count("EndPortLid"), 5)
        self.assertEqual(self.tool(f"saquery PIR {switches['leaf8']}/3").count("EndPortLid"), 1)
        self.assertEqual(re.findall(r"EndPortLid\.+(\d+)", self.tool("saquery -s")),
                         [str(int(self.port_file(1, "sm_lid"), 16))])
        self.assertRegex(self.tool(f"saquery --src-to-dst {first}:{last}"),
                         r"dgid\.+fe80::2:c903:0:10\n")
        self.assertIn("ff12:401b:ffff::ffff:ffff", self.tool("saquery -g"))

        self.on_node(16, "ibping -S")
        wait_for(lambda: " 3 received" in self.tool(f"ibping -f -c 3 -t 200 {last}"), "ibping")

        self.assertIn("0 ports have errors", self.tool("ibqueryerrors -s PortXmitDiscards"))
        place = f"{switches['leaf7']} 1"
        self.tool(f"ibportstate {place} disable")
        self.assertIn("Disabled", self.tool(f"ibportstate {place} query"))
        self.assertEqual(self.port_file(13, "state"), "1: DOWN")
        self.tool(f"ibportstate {place} width 1")
        self.tool(f"ibportstate {place} enable")
        wait_for(lambda: self.port_file(13, "state") == "4: ACTIVE", "the port")
        self.assertEqual(self.port_file(13, "rate"), "50 Gb/sec (1X HDR)")
        self.assertRegex(self.tool("ibqueryerrors", status=1),
                         r'"leaf7"\n(.*\n)*.*port 1: \[LinkDownedCounter == 1\]')
        self.tool(f"perfquery -R {place}")
        self.assertEqual(fields_of(self.tool(f"perfquery {place}"))["LinkDownedCounter"], "0")

    def test_with_the_builtin_manager(self):
        self.up("fat-tree:16")
        self.assertEqual(self.lid(16), 16)
        self.check_tools()

    def test_with_opensm(self):
        self.managed()
        self.check_tools()

    def test_counters_rise_along_the_traced_route_alone(self):
        self.managed()
        route, before = self.exits(16, 1), self.counters()
        for job in self.perftest(f"ib_write_bw -s {MIB} -n 100"):
            job.finish()
        after = self.counters()
        self.assertEqual((len(route), len(after)), (6, 96))
        for port in after:
            sent = 4 * (int(after[port]["PortXmitData"]) - int(before[port]["PortXmitData"]))
            self.assertTrue(sent >= 100 * MIB if port in route else sent < 5 * MIB, (port, sent))

    def test_an_m_key_keeps_strangers_out(self):
        self.managed(config="m_key 0x1234\nm_key_protection_level 2\n")
        self.tool("smpquery -t 100 -D portinfo 0,1,2", status=255)
        port = fields_of(self.tool("smpquery -y 0x1234 -D portinfo 0,1,2"))
        self.assertGreater(int(port["MkeyViolations"]), 0)


class OpenSm(SubnetTest):
    def test_routes_with_each_engine_and_carries_traffic(self):
        self.up("fat-tree:16", "--sm", "external")
        self.assertEqual((self.port_file(16, "state"), self.lid(16)), ("2: INIT", 0))
        cores = re.findall(r'switchguid=(\w+)\n.*"core',
                           self.wick("fabric", "status", "test", "--format", "topology").out)
        (self.folder / "roots").write_text("\n".join(cores) + "\n")
        for engine in ("minhop", "updn", "ftree"):
            manager = self.opensm(2, "-o", "-R", engine, "-a", "roots").finish()
            self.assertIn(f"{engine} tables configured on all switches", manager.log())
            self.assertEqual(re.findall(".*ERR.*", manager.log()), [])
            self.assertEqual(self.port_file(16, "state"), "4: ACTIVE")
        manager = self.opensm(3, "-R", "ftree", config="qos TRUE\n")
        wait_for(lambda: "SUBNET UP" in manager.log(), "OpenSM")
        for job in self.perftest("ib_write_bw -n 50"):
            self.assertRegex(job.finish().out, r"(?m)^ 65536 +50 ")
        server = self.on_node(1, "rping -s -a 198.18.0.1 -V -C 10")
        self.wait_for_listener(server)
        self.assertEqual(self.tool("rping -c -a 198.18.0.1 -V -v -C 10", 16).count("ping data"), 10)
        receiver = self.on_node(1, "mckey -m 239.1.1.1 -b 198.18.0.1")
        wait_for(lambda: "f01:101" in self.tool("saquery -g", 4), "the receiver to join")
        self.tool("mckey -m 239.1.1.1 -b 198.18.0.16 -s", 16)
        self.assertIn("10 received", receiver.finish().err)

    def test_a_standby_takes_over_from_a_killed_master(self):
        master = self.managed("-p", "9")
        standby = self.opensm(9, "-p", "1",
                              config="sminfo_polling_timeout 300\npolling_retry_number 2\n")
        wait_for(lambda: "Entering STANDBY state" in standby.log(), "the standby")
        self.assertIn("SMINFO_STANDBY", self.tool(f"sminfo {self.lid(9)}"))
        master.send(signal.SIGKILL)
        wait_for(lambda: "SUBNET UP" in standby.log(), "the takeover")
        self.assertRegex(self.tool("sminfo"), "guid 0x2c90300000009,.*SMINFO_MASTER")

    def test_routes_around_a_link_cut_in_mid_transfer(self):
        # Without sweeps, only a trap can tell OpenSM of the cut.
        manager = self.managed("-s", "0")
        server = self.on_node(1, "rping -s -a 198.18.0.1 -V -S 60000 -C 20000")
        self.wait_for_listener(server)
        cut = self.exits(16, 1)[2]
        client = self.on_node(16, "rping -c -a 198.18.0.1 -V -S 60000 -C 20000")
        wait_for(lambda: self.node_status(16)["counters"].get("messages_sent", 0) > 100, "traffic")
        client.send(signal.SIGSTOP)
        self.wick("fabric", "link", "test", *cut, "down")
        self.assertLess(self.node_status(16)["counters"]["messages_sent"], 40000)
        client.send(signal.SIGCONT)
        self.assertIn("40000 messages sent", client.finish().err)
        self.assertNotIn("mismatch", client.err)
        self.assertIn("num:128", manager.log())
        self.assertNotIn(cut, self.exits(16, 1))
        self.wick("fabric", "link", "test", *cut, "up")
        wait_for(lambda: self.tool("iblinkinfo").count("Active") == 96, "the link to come back")

    def check_partitions(self, enforcement):
        (self.folder / "partitions").write_text(
            "Default=0x7fff: ALL=limited, SELF=full;\n"
            "Red=0x1: 0x2c90300000001=full, 0x2c90300000005=full;\n"
            "Blue=0x2: 0x2c90300000010=full;\n")
        self.managed("-P", "partitions", "-Z", enforcement)
        self.assertEqual([self.port_file(node, "pkeys/1") for node in (1, 5, 16)],
                         ["0x8001", "0x8001", "0x8002"])
        command = "ib_write_bw -n 5 --pkey_index=1"
        for job in self.perftest(command, client=5):
            job.finish()
        self.assertIn("Failed status 12", self.perftest(command)[1].finish(1).err)

    def test_our_driver_takes_a_partition_of_which_it_is_a_full_member(self):
        (self.folder / "partitions").write_text(
            "Default=0x7fff: ALL=limited, SELF=full;\n"
            "Red=0x1: 0x2c90300000001=full, 0x2c90300000005=full;\n")
        self.managed("-P", "partitions")

        def selftests(*options):
            own = ("wick", "selftest", "--device", "emu:fabric=test,node=1", *options)
            on_devx = ["wick", "selftest", "--device", "devx:mlx5_0", *options]
            return (self.start(*own, "--listen", "./meeting"),
                    self.on_node(5, [*on_devx, "--connect", "./meeting"]))

        for options in ((), ("--pkey", "1")):
            for job in selftests(*options):
                job.finish()
        for job in selftests("--pkey", "0x7fff"):
            self.assertIn("both ends are limited members", job.finish(1).err)
        job = self.wick("selftest", "--device", "emu:fabric=test,node=1", "--pkey", "2", status=1)
        self.assertIn("not in partition 0x0002", job.err)

    def test_switches_keep_partitions_apart(self):
        self.check_partitions("both")
        leaf = re.search(r'"leaf1".* lid (\d+)', self.tool("ibswitches", 2))[1]
        counters = fields_of(self.tool(f"perfquery {leaf} 1", 2))
        self.assertGreater(int(counters["PortXmitConstraintErrors"]), 0)

    def test_adapters_keep_partitions_apart(self):
        self.check_partitions("off")
        port = fields_of(self.tool(f"smpquery portinfo {self.lid(1)}", 2))
        self.assertGreater(int(port["PkeyViolations"]), 0)


if __name__ == "__main__":
    unittest.main()
