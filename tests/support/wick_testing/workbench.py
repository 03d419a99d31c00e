"""Runs the workbench's commands, on files that a test writes."""

import json
from pathlib import Path

from wick_testing.shim import ShimTest, free_port

TESTS = Path(__file__).resolve().parents[2]
SAMPLES = TESTS / "samples"


class WorkbenchTest(ShimTest):
    def json(self, *words, status=0):
        result = json.loads(self.wick(*words, "--json", status=status).out)
        self.assertEqual(result["ok"], status == 0)
        return result

    def write(self, name, data):
        path = self.folder / name
        path.write_bytes(data.encode() if isinstance(data, str) else data)
        return path

    def stock_pair(self, command, *options):
        """Runs a program that takes -p PORT as a server and its client, in one run."""
        port = free_port()
        script = (f"{command} -p {port} -d mlx5_0 & "
                  f"until ss -Hltn | grep -q :{port}; do sleep 0.05; done; "
                  f"{command} -p {port} -d mlx5_1 127.0.0.1 && wait $!")
        return self.wick("run", "--node", "1,2", "--expect-traffic", *options, "--", "sh", "-c",
                         script)


def ways_of_saving(text):
    """The same text, as editors and mail save it."""
    return {
        "CRLF": text.replace("\n", "\r\n"), "a byte-order mark": "\ufeff" + text, "extra spaces":
        "".join(f"  {line.replace(' ', '  ')} \t\n" for line in text.splitlines()),
        "CR": text.replace("\n", "\r"), "no last newline": text.rstrip("\n")
    }
