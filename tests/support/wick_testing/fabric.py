"""Tests on a named fabric that has guests, or switches."""

import os
import re
import shutil
from pathlib import Path

from wick_testing.shim import ShimTest, free_port, wait_for


def fields_of(text):
    return dict(re.findall(r"(?m)^(\w+):\.+(.*)$", text))


class FabricGuestTest(ShimTest):
    """For guests that join the test's named fabric."""

    @classmethod
    def setUpClass(cls):
        super().setUpClass()
        packages = Path(os.environ["WICK_KERNEL"])
        modules = "lib/modules" if (packages / "lib/modules").exists() else "usr/lib/modules"
        for part in ("boot", modules):
            shutil.copytree(packages / part, cls.prefix / "kernel" / part, symlinks=True)
        (cls.prefix / "cache").mkdir()
        (cls.prefix / "cache").chmod(0o777)

    def guest(self, node, script, *options, **streams):
        self.environment["XDG_CACHE_HOME"] = str(self.prefix / "cache")
        return self.start("wick", "vm", "--kernel", self.prefix / "kernel", "--fabric", "test",
                          "--node", node, *options, "--", "sh", "-ec", script, **streams)


class SubnetTest(ShimTest):
    def up(self, topology, *options):
        self.wick("fabric", "up", "test", "--topology", topology, *options)

    def tool(self, command, node=1, status=0):
        return self.on_node(node, command, "--quiet").finish(status).out

    def port_file(self, node, name):
        return self.tool(f"cat /sys/class/infiniband/mlx5_0/ports/1/{name}", node).strip()

    def lid(self, node):
        return int(self.port_file(node, "lid"), 16)

    def opensm(self, node, *options, config=""):
        home = self.folder / f"opensm{node}"
        home.mkdir(exist_ok=True)
        home.chmod(0o777)
        (home / "conf").write_text(config)
        job = self.on_node(node, ["env", f"OSM_CACHE_DIR={home}", f"OSM_TMP_DIR={home}", "opensm",
                                  "-F", home / "conf", "-f", home / "log", "-e", "-d2", *options])
        job.log = lambda: (home / "log").read_text() if (home / "log").exists() else ""
        return job

    def managed(self, *options, config=""):
        self.up("fat-tree:16", "--sm", "external")
        manager = self.opensm(2, *options, config=config)
        wait_for(lambda: "SUBNET UP" in manager.log(), "OpenSM")
        return manager

    def perftest(self, command, server=1, client=16):
        port = free_port()
        first = self.on_node(server, f"{command} -F -p {port}")
        self.wait_for_listener(first, port=port)
        return first, self.on_node(client, f"{command} -F -p {port} 127.0.0.1")

    def exits(self, source, target):
        """The description of each node on the way, and the port by which it is left."""
        trace = self.tool(f"ibtracert {self.lid(source)} {self.lid(target)}")
        return list(zip(re.findall(r'"(\w+)"', trace), re.findall(r"(?m)^\[(\d+)\] ->", trace)))

    def counters(self, options="-x"):
        """perfquery's counters of every wired port, keyed by (node description, port)."""
        ports = re.findall(r"(?m)^\w\w +(\d+) +(\d+) .*\( '(\w+)'", self.tool("ibnetdiscover -p"))
        script = "".join(f"perfquery {options} {lid} {port};" for lid, port, _ in ports)
        answers = self.tool(["sh", "-ec", script]).split("# Port")[1:]
        return {(name, port): fields_of(text) for (_, port, name), text in zip(ports, answers)}
