"""wick cmd --file."""

import re
import unittest

from wick_testing.workbench import TESTS, WorkbenchTest, ways_of_saving

DOMAINS = """# Two domains, freed in turn.
first: ALLOC_PD
ALLOC_PD

DEALLOC_PD pd=$pd  # The second.
DEALLOC_PD pd=$first.pd
"""


class CommandFiles(WorkbenchTest):
    def run_file(self, text, *words, status=0):
        return self.json("cmd", "--file", self.write("file", text).name, *words, status=status)

    def replies(self, text, *words):
        return [(each["line"], each["reply"]) for each in self.run_file(text, *words)["lines"]]

    def test_later_lines_use_earlier_replies_on_one_boot(self):
        first, second = (reply["pd"] for _, reply in self.replies(DOMAINS, "--trace", "run")[:2])
        freed = self.json("decode", "run", "--command", "DEALLOC_PD")["records"]
        self.assertEqual([each["fields"]["pd"] for each in freed[-2:]], [second, first])
        self.assertEqual(len(self.json("decode", "run", "--kind", "start")["records"]), 1)

    def test_a_register_keeps_what_was_written(self):
        text = "reg PMTU\nreg PMTU --write admin_mtu = $max_mtu\nREG 0x5003"
        before, _, after = (reply for _, reply in self.replies(text, "--link", "roce"))
        self.assertNotEqual(before["oper_mtu"], before["max_mtu"])
        self.assertEqual(after["oper_mtu"], before["max_mtu"])

    def test_hex_sizes_wide_fields_and_general_objects(self):
        lines = self.run_file("cmd --hex 01000000:00000001\n"
                              "NOP --bytes=32\n"
                              "QUERY_ADAPTER\n"
                              "reg NODE_DESC --write text=$vsd_contd_psid\n"
                              "CREATE_RESERVED_QPN\n"
                              "DESTROY_RESERVED_QPN reserved_qpn=$reserved_qpn")["lines"]
        self.assertEqual((lines[0]["command"], len(lines[1]["bytes"])), ("QUERY_HCA_CAP", 64))
        self.assertTrue(lines[3]["reply"]["text"].startswith(lines[2]["reply"]["vsd_contd_psid"]))

    def test_a_refusal_stops_the_run_and_names_its_line(self):
        result = self.run_file(DOMAINS + "DEALLOC_PD pd=$pd\nNOP", status=1)
        self.assertRegex(result["error"], r"^file:7: DEALLOC_PD.*BAD_RESOURCE")
        self.assertEqual((len(result["lines"]), result["lines"][-1]["reply"]["status"]), (5, 5))

    def test_a_mistake_on_any_line_is_found_before_the_device_is_opened(self):
        for line, phrase in (("NOSUCH", "no command is called"),
                             ("reg NOSUCH", "no register is called"),
                             ("reg", "give a command"),
                             ("DEALLOC_PD pd=many", "a number of 24 bits"),
                             ("DEALLOC_PD pd", "'pd' has no value"),
                             ("DEALLOC_PD pd=$uar", "'$uar' is neither"),
                             ("DEALLOC_PD pd=$first.uar", "'uar' names no field"),
                             ("own: DEALLOC_PD pd=$own.pd", "'$own.pd' is neither"),
                             ("first: NOP", "has the label 'first' too"),
                             ("two words: NOP", "a label is one word"),
                             ("NOP --write", "cannot take '--write'"),
                             ("NOP --bytes 4", "from 8 to"),
                             ("NOP --hex", "--hex needs a value")):
            with self.subTest(line):
                error = self.run_file(DOMAINS + line, "--trace", "run", status=2)["error"]
                self.assertRegex(error, "^file:7: .*" + re.escape(phrase))
                self.assertFalse((self.folder / "run").exists())

    def test_a_file_reads_alike_however_it_was_saved_or_is_refused(self):
        clean = self.replies(DOMAINS)
        ways = {**ways_of_saving(DOMAINS), "tabs": DOMAINS.replace(" ", "\t"),
                "lower case": DOMAINS.lower(), "upper case": DOMAINS.upper()}
        for way, saved in ways.items():
            with self.subTest(way):
                self.assertEqual(self.replies(saved), clean)
        for saved, phrase in ((DOMAINS.encode("utf-16"), "save it as UTF-8"),
                              ("# Nothing.\n", "holds no command")):
            self.assertIn(phrase, self.run_file(saved, status=2)["error"])

    def test_a_pipe_is_both_checked_and_run(self):
        self.write("file", DOMAINS)
        expected = self.wick("cmd", "--file", "file").out
        self.assertIn("# 6: DEALLOC_PD pd=$first.pd\n", expected)
        for name in ("-", "/dev/stdin"):
            job = self.start("sh", "-c", f"cat file | wick cmd --file {name}").finish()
            self.assertEqual(job.out, expected)

    def test_the_example_of_the_docs_runs(self):
        page = (TESTS.parent / "docs/workbench.md").read_text()
        [example] = re.findall(r"```\n(# domains\.txt\n.*?)```", page, re.DOTALL)
        self.assertEqual(len(self.replies(example, "--link", "roce")), 6)


if __name__ == "__main__":
    unittest.main()
