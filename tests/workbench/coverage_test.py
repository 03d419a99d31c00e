"""wick coverage."""

import gzip
import unittest
from collections import Counter
from html.parser import HTMLParser

import made_traces as made
from wick_testing.workbench import WorkbenchTest

LISTS = ("commands", "registers", "opcodes", "transitions", "statuses", "syndromes",
         "vendor_syndromes", "events")


def counts(checklist):
    return {name: item["count"] for name, item in checklist["exercised"].items()}


class Page(HTMLParser):
    def __init__(self, path):
        super().__init__()
        self.tags, self.links, self.texts = set(), [], []
        self.feed(path.read_text())

    def handle_starttag(self, tag, attributes):
        self.tags.add(tag)
        self.links += [value for name, value in attributes if name in ("href", "src")]

    def handle_data(self, data):
        self.texts.append(data.strip())


class Coverage(WorkbenchTest):
    def setUp(self):
        super().setUp()
        self.sample = made.SAMPLE.read_bytes()
        self.write("sample", self.sample)

    def test_the_sample_is_counted_as_decode_lists_it(self):
        result, records = self.json("coverage", "sample"), self.json("decode", "sample")["records"]

        def titles(kind):
            return Counter(each["title"].split(" on ")[0] for each in records
                           if each["kind"] == kind)
        self.assertEqual(counts(result["commands"]), titles("command"))
        self.assertEqual(counts(result["opcodes"]), titles("send"))
        self.assertEqual(set(counts(result["syndromes"])),
                         {"local length error", "remote invalid request"})
        self.assertIn("CREATE_DCT", result["commands"]["missed"])
        for each in map(result.get, LISTS):
            self.assertEqual((each["covered"], each["total"] - each["covered"]),
                             (len(each["exercised"]), len(each["missed"])))
        text = self.wick("coverage", "sample").out
        self.assertRegex(text, r"\n +never  CREATE_DCT\n")
        self.assertRegex(text, rf"\n  Commands +{len(titles('command'))} of \d+\n")

    def test_a_qps_state_is_followed_through_failures_and_refusals(self):
        trace = made.MadeTrace()
        trace.ready_qp(5)
        trace.ready_qp(6, made.UD)
        trace.command(made.TO_RESET, 5, status=5)
        for qp in (5, 6):
            trace.complete(qp, 0, syndrome=0x04)
            trace.complete(qp, 1, syndrome=0x05)
        trace.command(made.TO_RESET, 5)
        trace.command(made.TO_ERROR, 6)
        transitions = self.json("coverage", self.write("trace", trace.data))["transitions"]
        both = {"RC": 1, "UD": 1}
        self.assertEqual({name: item["cases"] for name, item in transitions["exercised"].items()},
                         {"RESET->INIT": both, "INIT->RTR": both, "RTR->RTS": both,
                          "RTS->ERR on failure": {"RC": 1}, "ERR->RESET": {"RC": 1},
                          "RTS->SQERR on failure": {"UD": 1}, "SQERR->ERR": {"UD": 1}})

    def test_refusals_are_marked_and_unknown_codes_count_toward_no_total(self):
        trace = made.MadeTrace()
        trace.command(0x801, status=5)
        trace.command(0x7777)
        trace.complete(5, 0, syndrome=0x77)
        result = self.json("coverage", self.write("trace", trace.data))
        self.assertEqual(result["commands"]["exercised"],
                         {"DEALLOC_PD": {"count": 1, "failed": 1, "cases": {"BAD_RESOURCE": 1}}})
        self.assertEqual([list(result[each]["others"]) for each in ("commands", "syndromes")],
                         [["opcode 0x7777"], ["code 0x77"]])
        self.assertRegex(self.wick("coverage", "trace").out, "DEALLOC_PD +all failed")

    def test_a_folder_gives_each_trace_within_it_once(self):
        (self.folder / "runs/deeper").mkdir(parents=True)
        self.write("runs/first", self.sample)
        self.write("runs/deeper/second.gz", gzip.compress(self.sample))
        self.write("runs/notes", "not a trace")
        result = self.json("coverage", "runs", "./runs/first")
        self.assertEqual(([each["file"] for each in result["traces"]], result["skipped"]),
                         (["runs/deeper/second.gz", "runs/first"], ["runs/notes"]))
        once = counts(self.json("coverage", "sample")["commands"])
        self.assertEqual(counts(result["commands"]), {name: 2 * once[name] for name in once})

    def test_a_cut_trace_counts_up_to_the_damage_and_fails(self):
        self.write("cut", self.sample[:-10])
        self.write("stump", self.sample[:20])
        result = self.json("coverage", "cut", "stump", "--html", "page", status=1)
        self.assertIn("cut is cut off", result["error"])
        self.assertIn("before its first record", result["traces"][1]["error"])
        self.assertIn("CREATE_QP", result["commands"]["exercised"])
        self.assertIn(result["error"] + ".", Page(self.folder / "page").texts)

    def test_mistakes_are_pointed_at(self):
        (self.folder / "empty").mkdir()
        for words, phrase in ((["absent"], "No such file"), (["empty"], "empty holds no trace"),
                              ([self.write("notes", "text")], "notes is not a trace"),
                              (["sample", "--html", "empty/no/page"], "cannot write"),
                              (["--html", "sample", "sample"], "which it would overwrite")):
            self.assertIn(phrase, self.json("coverage", *words, status=1)["error"])
        self.assertEqual((self.folder / "sample").read_bytes(), self.sample)

    def test_the_page_stands_alone_and_keeps_a_files_name_as_text(self):
        name = "<img src=x> &amp; co"
        self.write(name, self.sample)
        result = self.json("coverage", name, "--html", "page")
        page = Page(self.folder / "page")
        self.assertIn(name, page.texts)
        self.assertFalse(page.tags & {"img", "script", "link"})
        self.assertEqual(page.links, ["#" + each for each in ("traces", *LISTS)])
        self.assertLessEqual({*result["commands"]["missed"], *result["commands"]["exercised"]},
                             set(page.texts))


if __name__ == "__main__":
    unittest.main()
