"""The page of `wick sim --report`, as headless Chromium shows it."""

import json
import os
import re
import subprocess
import unittest
from html import unescape

from wick_testing.sim import SimTest

UNITS = {"": 1, "ns": 1e-9, "µs": 1e-6, "ms": 1e-3, "s": 1, "Gb/s": 1, "%": 0.01, "B": 1,
         "KiB": 1 << 10, "MiB": 1 << 20, "GiB": 1 << 30}
# It is added to a copy of the page, and leaves what the browser has laid out as the only text.
PROBE = """<script>
const all = query => [...document.querySelectorAll(query)];
const shown = each => each.getBoundingClientRect().width > 0;
document.body.textContent = JSON.stringify({
  figures: Object.fromEntries(all("dd").filter(shown).map(each => [each.id, each.innerText])),
  hottest: all("#hottest tr").slice(1).map(row => [...row.cells].map(cell => cell.innerText)),
  cables: all("#fabric path").map(each => [each.textContent, getComputedStyle(each).stroke]),
  nodes: all("#fabric rect").filter(shown).map(each => each.textContent),
  lines: Object.fromEntries(all("figure").map(
    each => [each.id, [...each.querySelectorAll("polyline")].filter(shown).length])),
  failure: all("#failure").map(each => each.innerText),
  foreign: all("script, img, b, link, iframe, [src], [href]").length - 1,
  overflows: document.documentElement.scrollWidth > innerWidth,
});
</script>"""
HOSTILE = ["<script>alert(1)</script>", '<img src=x onerror="alert(1)"> &amp; </title><b>']


def number(text):
    value, unit = re.match(r"([\d.e+]+) ?(?:of \d+|(\S*))", text).groups()
    return float(value) * UNITS[unit or ""]


class Report(SimTest):
    def look(self, *words, status=0):
        """Gives the run's JSON, and what the page shows."""
        run = self.sim(*words, "--report", "page.html", status=status)
        page = self.write("probed.html", (self.folder / "page.html").read_text() + PROBE)
        dom = subprocess.run(
            ["chromium", "--headless", "--disable-gpu", "--disable-quic", "--no-first-run",
             "--disable-background-networking", "--disable-component-update", "--disable-sync",
             f"--user-data-dir={self.folder}/browser", "--window-size=1200,900",
             *(["--no-sandbox"] if os.geteuid() == 0 else []), "--dump-dom", page.as_uri()],
            check=True, capture_output=True, text=True, timeout=120).stdout
        shown = json.loads(unescape(re.search(r"<body>(.*)</body>", dom, re.S)[1]))
        self.assertEqual((shown["foreign"], shown["overflows"]), (0, False))
        return run, shown

    def test_its_figures_are_those_of_the_json(self):
        run, shown = self.look("fat-tree:16", "incast", "--bystander", "--congestion", "on")
        self.assertLessEqual({"seconds", "gbps", "lost_packets", "finished_flows", "marks",
                              "completion_seconds.p99", "bystander.gbps"}, set(shown["figures"]))
        for key, text in shown["figures"].items():
            value = run
            for part in key.split("."):
                value = value[part]
            self.assertAlmostEqual(number(text), value, delta=value / 1000, msg=key)
        self.assertEqual(len(shown["hottest"]), len(run["hottest_links"]))
        for (load, rate, stalled, queue, name), link in zip(shown["hottest"], run["hottest_links"]):
            self.assertEqual(name, link["link"])
            self.assertAlmostEqual(number(load), link["load"], delta=0.0051)
            self.assertAlmostEqual(number(stalled), link["stalled"], delta=0.0051)
            self.assertAlmostEqual(number(rate), link["gbps"], delta=0.051)
            self.assertAlmostEqual(number(queue) / 1024, link["most_queued_bytes"] / 1024, delta=1)

        self.assertEqual((len(shown["nodes"]), len(shown["cables"])), (16 + 20, 48))
        colours = dict(shown["cables"])
        hottest = run["hottest_links"][0]
        self.assertNotEqual(colours[f"{hottest['link']}: {100 * hottest['load']:.0f}%"],
                            shown["cables"][0][1])
        self.assertEqual(shown["lines"],
                         {"throughput": 1, "senders": 15, "queues": 6, "completions": 1})

    def test_names_stay_text_also_in_a_failure(self):
        dump = self.write("<b>dump", f'''Switch 2 "S" # "{HOSTILE[0]}"
            [1] "A"[1]
            [2] "B"[1]
            Ca 1 "A"
            Ca 1 "B" # "{HOSTILE[1]}"''')
        run, shown = self.look(dump, "incast", "--cut", "B:1@5us", status=1)
        self.assertCountEqual(shown["nodes"], [*HOSTILE, "A"])
        self.assertIn(HOSTILE[1], run["error"])
        self.assertEqual(shown["failure"], ["The run failed: " + run["error"]])


if __name__ == "__main__":
    unittest.main()
