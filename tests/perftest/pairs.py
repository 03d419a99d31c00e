"""Runs a server and a client for each line of input, on this machine's first adapter.

It prints "ok", or else the end of what they said, as one line of JSON for each.
"""

import json
import re
import subprocess
import sys
import tempfile
import time
from pathlib import Path

SECONDS = 90
# On a busy machine perftest may fail to measure its clock, and then its times are infinite.
RESULT = re.compile(r"(?m)^ *\d+ +\d+ +([\d.]+|inf)|^ *(\d+\.\d+|inf) *$")


def is_listening(words, port):
    if not {"-R", "-z"} & set(words):
        return any(re.search(rf":{port:04X} 0+:0000 0A", table.read_text())
                   for table in Path("/proc/net").glob("tcp*"))
    return "LISTEN" in subprocess.run(["rdma", "resource", "show", "cm_id"], text=True,
                                      capture_output=True).stdout


def run_pair(command, port, log):
    def start(side, *peer):
        Path(f"buffer-{side}").write_bytes(bytes(1 << 20))
        return subprocess.Popen(
            ["stdbuf", "-oL", *command.format(side=side).split(), "-p", str(port), *peer],
            stdin=subprocess.DEVNULL, stdout=log, stderr=log)

    def said():
        return Path(log.name).read_text(errors="replace")

    def wait(condition):
        while not condition() and time.monotonic() < deadline:
            time.sleep(0.02)

    words, deadline = command.split(), time.monotonic() + SECONDS
    ends = [start("server")]
    wait(lambda: ends[0].poll() is not None or is_listening(words, port))
    loopback = "::1" if "--ipv6-addr" in words else "127.0.0.1"
    ends.append(start("client", "198.18.0.1" if {"-R", "-z"} & set(words) else loopback))
    is_endless = "--run_infinitely" in words
    wait(lambda: any(each.poll() for each in ends) or all(each.poll() == 0 for each in ends)
         or (is_endless and RESULT.search(said())))
    statuses = {each.poll() for each in ends}
    for each in ends:
        each.kill()
        each.wait()
    if {"-h", "-V"} & set(words):
        return "ok" if re.search("Usage|Version", said()) else said()
    if statuses == ({None} if is_endless else {0}) and RESULT.search(said()):
        return "ok"
    return f"ended with {statuses}: {said()[-600:]}"


Path("payload").write_text("0x01020304,0x05060708")
for number, line in enumerate(sys.stdin):
    with tempfile.NamedTemporaryFile("a") as output:
        print(json.dumps(run_pair(line, int(sys.argv[1]) + number, output)), flush=True)
