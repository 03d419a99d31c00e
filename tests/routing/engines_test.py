"""OpenSM's routing engines on the generated topologies, as `wick fabric check` finds them."""

import json
import re
import shutil
import subprocess
import unittest
from pathlib import Path

from wick_testing.fabric import SubnetTest
from wick_testing.opensm import dump_tables, opensm_command
from wick_testing.shim import wait_for


class EngineTest(SubnetTest):
    def check(self, *words, status=0):
        return json.loads(self.wick("fabric", "check", "--json", *words, status=status).out)

    def manage(self, topology, engine, *options, node=1):
        folder = self.folder / f"tables{node}"
        log = folder / "opensm.log"
        manager = self.on_node(node, opensm_command(topology, engine, folder, *options))
        wait_for(lambda: log.exists() and "SUBNET UP" in log.read_text(), f"OpenSM's {engine}")
        self.assertIn(f"{engine} tables configured on all switches", log.read_text())
        self.assertEqual(re.findall(".*ERR.*", log.read_text()), [])
        return manager

    def ping(self, client, server):
        job = self.on_node(server, f"rping -s -a 198.18.0.{server} -V -S 20000 -C 5")
        self.wait_for_listener(job, server)
        self.tool(f"rping -c -a 198.18.0.{server} -V -S 20000 -C 5", client)
        job.finish()


class Engines(EngineTest):
    def route(self, topology, engine, last_node, *options):
        self.up(topology, "--sm", "external")
        manager = self.manage(topology, engine, *options)
        self.ping(2, last_node)
        found = self.check("test")
        self.assertEqual((found["unreachable_pairs"], found["credit_loop"]), (0, []))
        return manager, found

    def test_torus_2qos_needs_its_levels(self):
        manager, found = self.route("torus:5x4x3", "torus-2QoS", 60)
        self.assertIn("administrator", found["service_levels"])
        self.assertTrue(found["loops_on_level_0"])
        found = self.check("--topology", "torus:5x4x3", "--tables", "tables1")
        self.assertIn("opensm-torus.dump", found["service_levels"])
        self.assertTrue(found["loops_on_level_0"])
        manager.kill()
        wait_for(lambda: not self.node_status(1)["processes"], "OpenSM to go")
        self.assertIn("no subnet manager", self.check("test", status=1)["service_levels"])

    def test_dor_on_a_hypercube(self):
        self.assertIn("any", self.route("hypercube:5", "dor", 32)[1]["service_levels"])

    def test_nue_on_a_dragonfly(self):
        self.route("dragonfly:3,1,2", "nue", 21, "--nue_max_num_vls", "2")

    def test_dfsssp_on_a_dragonfly_needs_its_path_records(self):
        self.route("dragonfly:3,1,2", "dfsssp", 21)
        words = ("--topology", "dragonfly:3,1,2", "--tables", "tables1")
        self.assertIn("saquery -p", self.check(*words, status=1)["error"])
        records = self.tool("saquery -p")
        (self.folder / "tables1/paths").write_text(records[:len(records) // 2].rsplit("\n", 1)[0])
        self.assertIn("cut short", self.check(*words, status=1)["error"])
        (self.folder / "tables1/paths").write_text(records)
        self.assertIn("path records", self.check(*words)["service_levels"])

    def test_lmc(self):
        self.assertEqual(self.route("leaf-spine:2,2,2", "minhop", 4, "-l", "1")[1]["pairs"], 24)
        found = self.check("--topology", "leaf-spine:2,2,2", "--tables", "tables1")
        self.assertEqual(found["pairs"], 24)
        ways = {self.tool(f"ibtracert {self.lid(1)} {self.lid(4) + n}").count("spine1")
                for n in (0, 1)}
        self.assertEqual(ways, {0, 1})

    def test_each_subnet_has_an_opensm_of_its_own(self):
        self.up(shutil.copy(Path(__file__).parent / "three-subnets.topology", self.folder),
                "--sm", "external")
        for node in (1, 3, 4):
            (self.folder / f"routes{node}").write_text("* *\n")
            self.manage("", "minhop", "--subnet_prefix", f"0xfec000000000000{node}",
                        "--prefix_routes_file", f"routes{node}", node=node)
        self.ping(2, 4)
        self.assertEqual(self.check("test")["pairs"], 24)


class Dumps(EngineTest):
    def test_ibdmchk_agrees(self):
        for topology, engine, links in (("fat-tree:16", "ftree", 0), ("torus:6", "minhop", 6)):
            folder = self.folder / engine
            dump_tables(topology, engine, folder)
            # It may crash as it exits, so only what it says counts.
            theirs = subprocess.run(
                ["stdbuf", "-oL", "ibdmchk", "-s", "opensm-subnet.lst", "-f", "opensm.fdbs",
                 "-m", "opensm.mcfdbs"], cwd=folder, capture_output=True, text=True,
                timeout=60).stdout
            ours = self.check("--topology", topology, "--tables", folder, status=min(links, 1))
            self.assertIn("credit loops in routing" if links else "no credit loops found", theirs)
            self.assertIn(f"Scanned:{ours['pairs']} CA to CA paths", theirs)
            loop = ours["credit_loop"]
            self.assertEqual(len(loop), links)
            self.assertEqual([link["to"]["node"] for link in loop],
                             [link["from"]["node"] for link in loop[1:] + loop[:1]])

    def test_files_are_read_as_saved_and_refused_when_wrong(self):
        folder = self.folder / "tables"
        dump_tables("torus:5x3", "torus-2QoS", folder)

        def check(topology="torus:5x3", status=0):
            return self.check("--topology", topology, "--tables", folder, status=status)

        clean = check()
        for other in ("torus:3x5", "torus:15", "torus:5x4", "torus:5x2", "star:15"):
            self.assertIn("another topology", check(other, 1)["error"])
        for name in ("-subnet.lst", "-sl2vl.dump", "-torus.dump", "-lfts.dump", ".fdbs"):
            file = folder / f"opensm{name}"
            text = file.read_bytes()
            for part in (text[:len(text) // 2], b"".join(text.splitlines(True)[:-3])):
                file.write_bytes(part)
                self.assertIn(file.name, check(status=1)["error"])
            file.write_bytes(b"\xef\xbb\xbf" + text.replace(b"\n", b" \r\n"))
            self.assertEqual(check(), clean)
            if name == "-lfts.dump":
                file.unlink()
        file.unlink()
        self.assertIn("-D 0x43", check(status=1)["error"])


if __name__ == "__main__":
    unittest.main()
