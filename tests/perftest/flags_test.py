"""Each flag of perftest's once under `wick run`. The programs and the links take turns."""

import unittest

from flags import LINKS, PROGRAMS, cases, fails_on_linux, flags_of, outcomes, rows_of


class Flags(unittest.TestCase):
    def test_the_table_has_every_flag_in_the_help(self):
        in_help = {flag for program in PROGRAMS for flag in flags_of(program)}
        self.assertGreater(len(in_help), 80)
        self.assertEqual(in_help - {flag for flag, _ in rows_of("flags.tsv")}, set())

    def test_each_flag_works(self):
        for first, link in enumerate(LINKS):
            tries = [("ib_send_lat", "-e -n 1000")]
            for turn, (words, programs) in enumerate(cases()[first::2]):
                if able := [each for each in programs if not fails_on_linux(each, words)]:
                    tries.append((able[turn % len(able)], words))
            for each, outcome in outcomes("run", link, list(dict.fromkeys(tries))).items():
                with self.subTest(link=link, command=each):
                    self.assertEqual(outcome, "ok")


if __name__ == "__main__":
    unittest.main()
