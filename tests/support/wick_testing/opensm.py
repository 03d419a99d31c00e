"""Runs OpenSM with a routing engine on a topology, and keeps what it dumps."""

import os
import subprocess
import tempfile
from pathlib import Path

FIRST_SWITCH = 0x0002c90300100001  # The GUID of a generated topology's "switch1".
ENGINES_WITH_LEVELS = ("torus-2QoS", "dfsssp", "nue", "lash")


def torus_config(topology):
    """What torus-2QoS must be told of a generated torus: its size, and the links of one switch."""
    radixes = ([int(word) for word in topology.split(":")[1].split("x")] + [1, 1])[:3]
    lines = ["torus " + " ".join(f"{radix}{'m' if radix == 2 else ''}" for radix in radixes)]
    stride = 1
    for axis, radix in zip("xyz", radixes):
        for way, steps in [("p", 1), ("m", radix - 1)][:radix - 1]:
            lines.append(f"{axis}{way}_link {FIRST_SWITCH:#x} {FIRST_SWITCH + steps * stride:#x}")
        stride *= radix
    return "\n".join(lines) + "\n"


def opensm_command(topology, engine, folder, *options):
    """The words that have OpenSM route with that engine or none, and log and dump in the folder."""
    folder = Path(folder).resolve()
    folder.mkdir(exist_ok=True)
    folder.chmod(0o777)
    (folder / "opensm.conf").write_text("")
    words = ["env", f"OSM_CACHE_DIR={folder}", "opensm", "-F", folder / "opensm.conf",
             "-f", folder / "opensm.log", "-e", "-d2", "-D", "0x43", "--dump_files_dir", folder,
             "-R", f"{engine},no_fallback", *options]
    if engine in ENGINES_WITH_LEVELS:
        words.append("-Q")
    if engine == "torus-2QoS":
        (folder / "torus.conf").write_text(torus_config(topology))
        words += ["--torus_config", folder / "torus.conf"]
    return [str(word) for word in words]


def dump_tables(topology, engine, folder, *options):
    """Has OpenSM route once, on a fabric of its own. Gives its log."""
    command = opensm_command(topology, engine, folder, "-o", *options)
    with tempfile.TemporaryDirectory(dir="/tmp") as runtime:
        environment = {**os.environ, "WICK_RUNTIME_DIR": runtime,
                       "PATH": os.environ["PATH"] + ":/usr/sbin"}

        def wick(*words):
            job = subprocess.run([os.environ["WICK"], *words], env=environment, timeout=120,
                                 capture_output=True, text=True)
            if job.returncode != 0:
                raise AssertionError(f"wick {' '.join(words)} failed:\n{job.stdout}{job.stderr}")

        wick("fabric", "up", "routed", "--topology", str(topology), "--sm", "external")
        try:
            wick("run", "--fabric", "routed", "--node", "1", "--", *command)
        finally:
            wick("fabric", "down", "routed")
    log = Path(folder, "opensm.log").read_text()
    if f"{engine} tables configured on all switches" not in log:
        raise AssertionError(f"OpenSM did not route {topology} with {engine}:\n{log[-3000:]}")
    return log
