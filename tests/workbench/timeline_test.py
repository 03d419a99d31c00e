"""The times of wick decode, and its timeline."""

import gzip
import json
import unittest
from collections import defaultdict

import made_traces as made
from wick_testing.workbench import WorkbenchTest


class Timeline:
    """Reads events as a viewer does: an arrow ends at the one mark that covers its time."""

    def __init__(self, document):
        self.phases = defaultdict(list)
        for event in document["traceEvents"]:
            self.phases[event["ph"]].append(event)
        self.names = {each["tid"]: each["args"]["name"] for each in self.phases["M"]
                      if each["name"] in ("process_name", "thread_name")}
        self.marks = self.phases["X"]
        self.places = {(each["tid"], each["ts"]): each for each in self.marks}
        assert len(self.places) == len(self.marks), "two marks lie on one another"

    def tracks(self):
        return {(self.names[each["pid"]], self.names[each["tid"]]) for each in self.marks}

    def arrows(self):
        ends = {each["id"]: self.places[each["tid"], each["ts"]] for each in self.phases["f"]}
        assert sorted(each["id"] for each in self.phases["s"]) == sorted(ends)
        return [(self.places[each["tid"], each["ts"]], ends[each["id"]])
                for each in self.phases["s"]]

    def arrows_by_index(self):
        """From the index that each doorbell rang for, to that which its completion names."""
        return [(int(start["args"].get("index", "0"), 16),
                 int(end["args"].get("wqe_counter", "0"), 16)) for start, end in self.arrows()]


class Timelines(WorkbenchTest):
    def timeline(self, data, *words, status=0):
        job = self.wick("decode", "--format", "perfetto", self.write("trace", data), *words,
                        status=status)
        return Timeline(json.loads(job.out))

    def test_each_signalled_request_of_the_selftest_has_its_arrow(self):
        self.wick("selftest", "--link", "roce", "--trace", "run")
        timeline = self.timeline((self.folder / "run").read_bytes())
        for node in ("node 1", "node 2"):
            self.assertLessEqual(
                {"commands", "QP sends", "QP receives", "CQ"},
                {" ".join(track.split()[::2]) for each, track in timeline.tracks() if each == node})
        self.assertIn("SQ", {track.split()[0] for _, track in timeline.tracks()})
        for doorbell, completion in timeline.arrows():
            self.assertEqual((doorbell["name"], doorbell["pid"], doorbell["args"]["qpn"]),
                             ("doorbell", completion["pid"], completion["args"]["qpn"]))
            self.assertLess(doorbell["ts"], completion["ts"])
        ends = {each["args"]["record"] for each in timeline.marks
                if each["cat"] == "completion" and not each["name"].startswith("receive")}
        self.assertGreater(len(ends), 10)
        self.assertEqual({end["args"]["record"] for _, end in timeline.arrows()}, ends)

    def test_unsignalled_and_batched_requests_and_a_counter_that_wraps(self):
        trace = made.MadeTrace()
        trace.post(5, 0xfffe)
        trace.post(5, 0xffff, 0, 1)
        trace.post(5, 2)
        trace.complete(5, 0)
        trace.complete(5, 1)
        timeline = self.timeline(trace.data)
        self.assertEqual(timeline.arrows_by_index(), [(0xfffe, 0), (1, 0), (1, 1)])
        self.assertEqual([each["name"] for each in timeline.phases["b"]], ["QP 0x5 in flight"] * 3)

    def test_a_doorbell_for_a_request_that_was_read_already_has_its_arrow(self):
        trace = made.MadeTrace()
        trace.post(5, 0, 1, 2)
        trace.ring(5, 1)
        trace.complete(5, 2)
        self.assertEqual(self.timeline(trace.data).arrows_by_index(), [(2, 2), (1, 2)])

    def test_no_arrow_leaves_its_process_or_outlives_a_reset(self):
        trace = made.MadeTrace()
        trace.post(5, 1)
        trace.process = 1
        trace.complete(5, 1)
        trace.process = 0
        trace.complete(5, 1, is_receive=True)
        trace.command(made.TO_RESET, 5)
        trace.post(5, 0, 2)
        trace.complete(5, 2, syndrome=0x13)
        timeline = self.timeline(trace.data)
        self.assertEqual(timeline.arrows_by_index(), [(2, 2)])
        self.assertEqual(timeline.arrows()[0][1]["name"], "write failed: remote access error")
        self.assertIn(("node 1.1", "CQ 0x7"), timeline.tracks())

    def test_ethernet_and_shared_queues_have_tracks_of_their_own(self):
        trace = made.MadeTrace()
        trace.command(made.CREATE_SQ, 9)
        trace.post(9, 0, opcode=made.PLAIN_SEND, flags=made.ETHERNET)
        for flags in (made.ETHERNET, made.SHARED, made.RC):
            trace.add(made.RECEIVE, bytes(16), 4, flags=flags)
        trace.add(made.EVENT, bytes(64))
        self.assertEqual({track for _, track in self.timeline(trace.data).tracks()},
                         {"commands", "events", "SQ 0x9 sends", "RQ 0x4 receives",
                          "SRQ 0x4 receives", "QP 0x4 receives"})

    def test_a_filter_hides_marks_and_their_arrows_and_moves_none(self):
        def times(timeline):
            return {(each["args"]["record"], each["ts"]) for each in timeline.marks}
        sample = made.SAMPLE.read_bytes()
        whole = self.timeline(sample)
        for words, has_arrows in ((["--kind", "doorbell,completion"], True), (["--errors"], False)):
            part = self.timeline(sample, *words)
            self.assertLess(times(part), times(whole))
            self.assertTrue(part.marks)
            self.assertEqual(len(part.arrows()), len(whole.arrows()) if has_arrows else 0)

    def test_a_cut_trace_gives_a_whole_timeline_of_what_is_left(self):
        sample = made.SAMPLE.read_bytes()
        marks = self.timeline(sample).marks
        self.assertEqual(self.timeline(sample[:-10], status=1).marks, marks[:-1])
        result = self.json("decode", "--format", "perfetto", "trace", status=1)
        self.assertEqual(Timeline(result).marks, marks[:-1])
        self.assertIn("is cut off", result["error"])

    def test_what_is_not_a_trace_is_refused(self):
        words = ("decode", "--format", "perfetto", self.write("paste", "vendor_err 0x81\n"))
        self.assertEqual(self.wick(*words, status=1).out, "")
        self.assertIn("is not a trace", self.json(*words, status=1)["error"])


class Times(WorkbenchTest):
    def test_they_count_from_the_earliest_record_whatever_the_filter_or_the_source(self):
        trace = made.MadeTrace()
        for trace.node, trace.nanos in ((1, 7_000), (2, 5_000), (1, 9_000)):
            trace.command(0x800)
        self.write("trace", trace.data)
        self.write("zipped", gzip.compress(trace.data))

        def times(script):
            lines = self.start("sh", "-c", script).finish().out.splitlines()
            return [line.split()[1] for line in lines[1:]]
        for script in ("wick decode trace", "wick decode zipped", "cat zipped | wick decode"):
            self.assertEqual(times(script), ["0.000002000", "0.000000000", "0.000004000"])
        self.assertEqual(times("wick decode trace --node 1"), ["0.000002000", "0.000004000"])


if __name__ == "__main__":
    unittest.main()
