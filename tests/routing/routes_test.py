"""The built-in manager across processes: `wick fabric check`, LMC and routers."""

import json
import re
import shutil
import unittest
from pathlib import Path

from wick_testing.fabric import SubnetTest
from wick_testing.shim import free_port

THREE_SUBNETS = Path(__file__).parent / "three-subnets.topology"
# From node 1's LID 7 to node 2's LID 10.
PATH_BITS = """
from pyverbs import addr, cq, device, enums, mr, pd, qp, wr
def end(name):
    context = device.Context(name=name)
    domain, queue = pd.PD(context), cq.CQ(context, 4)
    init = qp.QPInitAttr(qp_type=enums.IBV_QPT_UD, scq=queue, rcq=queue, cap=qp.QPCap())
    memory = mr.MR(domain, 64, enums.IBV_ACCESS_LOCAL_WRITE)
    return context, domain, queue, qp.QP(domain, init, qp.QPAttr()), memory
(_, domain, _, sender, sent), (_, _, queue, receiver, room) = ends = end("mlx5_0"), end("mlx5_1")
receiver.post_recv(wr.RecvWR(num_sge=1, sg=[wr.SGE(room.buf, 64, room.lkey)]))
request = wr.SendWR(num_sge=1, sg=[wr.SGE(sent.buf, 8, sent.lkey)])
handle = addr.AH(domain, attr=addr.AHAttr(dlid=10, src_path_bits=3, port_num=1))
request.set_wr_ud(handle, receiver.qp_num, 0)
sender.post_send(request)
while not (done := queue.poll()[1]):
    pass
print(done[0].status, done[0].slid, done[0].dlid_path_bits)
"""


class Check(SubnetTest):
    def test_follows_the_cables_of_a_running_fabric(self):
        self.up("torus:6")
        for switch in ("switch2", "switch5"):
            self.assertIn("0 of 30 pairs of ports are unreachable\nNo credit loop",
                          self.wick("fabric", "check", "test").out)
            self.wick("fabric", "link", "test", switch, "2", "down")
        found = json.loads(self.wick("fabric", "check", "test", "--json", status=1).out)
        self.assertEqual((found["ok"], found["unreachable_pairs"], found["credit_loop"]),
                         (False, 18, []))
        self.assertEqual(found["unreachable"][0]["cause"], '"switch3" has no route to LID 1')

    def test_a_fabric_without_a_manager_is_unreachable(self):
        self.up("star:3", "--sm", "external")
        self.assertIn('"node2"[1] has no LID', self.wick("fabric", "check", "test", status=1).out)

    def test_a_saved_topology_is_routed_like_the_generated_one(self):
        self.up("dragonfly:3,1,2")
        (self.folder / "net").write_text(self.tool("ibnetdiscover"))
        self.wick("fabric", "down", "test")
        self.up("net")
        self.assertIn("0 of 420 pairs", self.wick("fabric", "check", "test").out)
        self.assertLessEqual(max(len(self.exits(1, node)) for node in (5, 12, 21)), 5)

    def test_wrong_usage_is_explained(self):
        for words, cause in ((["check"], "a fabric's name, or --topology"),
                             (["check", "test", "--topology", "star:2"], "excludes"),
                             (["check", "--tables", "."], "requires --topology"),
                             (["up", "test", "--lmc", "8"], "--lmc: Value 8 not in range"),
                             (["up", "test", "--lmc", "1", "--sm", "external"], "its own -l"),
                             (["up", "test", "--lmc", "7", "--topology", "fat-tree:512"], "LIDs")):
            self.assertIn(cause, self.wick("fabric", *words, status=2).err)


class Lmc(SubnetTest):
    def test_data_follows_the_path_of_each_lid(self):
        self.up("leaf-spine:2,2,1", "--lmc", "1")
        self.assertEqual((self.lid(2), self.port_file(2, "lid_mask_count")), (4, "1"))
        self.assertEqual(re.findall(r"[sd]lid\.+(\d+)", self.tool(
            "saquery -p --sgid-to-dgid fe80::2:c903:0:1-fe80::2:c903:0:2")), ["4", "2", "5", "3"])
        spines = []
        for dlid in (4, 5):
            before, port = self.counters(), free_port()
            server = self.on_node(2, f"ib_write_bw -F -n 20 -p {port}")
            self.wait_for_listener(server, port=port)
            self.tool(f"ib_write_bw -F -n 20 -p {port} --dlid {dlid} 127.0.0.2")
            server.finish()
            spines += [name for (name, number), now in self.counters().items() if "spine" in name
                       and int(now["PortXmitData"]) - int(before[name, number]["PortXmitData"])
                       > 20 * 65536 // 4]
        self.assertEqual(sorted(spines), ["spine1", "spine2"])

    def test_a_datagram_has_the_path_bits_of_both_ends(self):
        self.up("star:2", "--lmc", "2")
        self.assertEqual(self.tool(["/usr/bin/python3", "-c", PATH_BITS], "1,2"), "0 7 2\n")


class Routers(SubnetTest):
    def setUp(self):
        super().setUp()
        self.up(shutil.copy(THREE_SUBNETS, self.folder))

    def test_tools_see_their_own_subnet_up_to_the_routers(self):
        self.assertEqual(sorted(re.findall(r'(?m)^Rt.*"(\w+)"', self.tool("ibrouters", 3))),
                         ["far", "near"])
        self.assertEqual(self.tool("saquery", 4).count("NodeRecord dump"), 3)
        self.assertIn("0 of 24 pairs", self.wick("fabric", "check", "test").out)
        for flags in ("", "--ports"):
            (self.folder / "net").write_text(self.tool(f"ibnetdiscover {flags}"))
            self.assertIn("0 of 6 pairs", self.wick("fabric", "check", "--topology", "net").out)
        router = re.search(r"(?m)^RT +(\d+)", (self.folder / "net").read_text())[1]
        self.assertRegex(
            self.tool("saquery -p --sgid-to-dgid fe80::2:c903:0:1-fec0::2:2:c903:0:4"),
            rf"dlid\.+{router}\n.*\n\s*hop_flow_raw\.+0xFF\n")

    def test_rdma_cm_finds_the_way_across(self):
        server = self.on_node(4, "rping -s -a 198.18.0.4 -V -S 20000 -C 10")
        self.wait_for_listener(server, 4)
        self.tool("rping -c -a 198.18.0.4 -V -S 20000 -C 10")
        server.finish()
        self.wick("fabric", "link", "test", "far", "2", "down")
        self.assertIn("ROUTE_ERROR", self.on_node(1, "rping -c -a 198.18.0.4").finish(None).err)
        self.assertIn("no router that is", self.wick("fabric", "check", "test", status=1).out)

    def test_a_program_that_takes_the_far_lid_is_told_why_it_fails(self):
        port = free_port()
        self.wait_for_listener(self.on_node(3, f"ibv_rc_pingpong -g 0 -p {port}"), port=port)
        client = self.on_node(1, f"ibv_rc_pingpong -g 0 -p {port} 127.0.0.3").finish(1)
        self.assertIn('"three"[1] is in another subnet, so the path needs the router', client.err)


if __name__ == "__main__":
    unittest.main()
