"""Properties of the weights, and of the structures that keep memory bounded."""

from collections import Counter

import pytest
from hypothesis import given
from hypothesis import strategies as st

from bytelab.explain.accounting.activity import Process, Watched
from bytelab.explain.accounting.weights import Unwatched, Weigher
from bytelab.explain.detectors.ranges import MAX_RANGES, Ranges
from bytelab.explain.findings import MAX_SUBJECTS, Ledger
from bytelab.explain.tracing.events import Call, File, Gap, Span

SPAN = Span(0, 0, 0, 0, 0)
FILE = File("file", 3, "/data", inode=7)


def read(size, file=FILE):
    call = Call(1, 0, SPAN, SPAN, [0] * 6, "read", size, file=file)
    return Watched(Process(1, 0, "reader", "", 0), call, None, False, 1000, 0)


def gap(reads, size):
    counts = Gap(1, 0, SPAN, reads=reads, read_bytes=reads * size)
    return Unwatched(counts, Counter({("read", FILE): 1000 * reads}))


@given(st.lists(st.tuples(st.integers(1, 60), st.integers(0, 10**6)), min_size=1, max_size=8))
def test_the_weights_of_a_steady_reader_add_up_to_its_calls_and_its_time(stretches):
    made, released = [], []
    weigher = Weigher(released.append)
    for watched, unwatched in stretches:
        for _ in range(watched):
            made.append(read(64))
            weigher.add(made[-1])
        weigher.add_gap(gap(unwatched, 64))
    weigher.finish()
    calls = sum(map(sum, stretches))
    assert released == made
    assert sum(watched.weight for watched in released) == pytest.approx(calls)
    assert sum(watched.ns for watched in released) == pytest.approx(1000 * calls)


@pytest.mark.parametrize(
    ("call_ns", "code_ns", "stop_ns"),
    [(600, 30, 0), (600, 30, 25_000), (50_000, 10_000, 25_000), (600, 25_000, 0)],
)
def test_dear_stops_do_not_hide_calls_that_the_kernel_does_not_count(call_ns, code_ns, stop_ns):
    released = []
    weigher = Weigher(released.append)
    in_calls = Counter({("access", None): 100_000 * call_ns})
    weigher.add_gap(Unwatched(Gap(1, 0, SPAN), in_calls, user_ns=100_000 * code_ns))
    for index in range(24):
        call = Call(1, 0, SPAN, SPAN, [0] * 6, "access", 0, path="/missing")
        kernel_ns = call_ns + stop_ns * (1.5 if index % 4 == 0 else 1)
        process = Process(1, 0, "asker", "", 0)
        weigher.add(Watched(process, call, None, False, kernel_ns, 0, user_ns=code_ns + stop_ns))
    weigher.finish()
    assert sum(watched.weight for watched in released) == pytest.approx(100_024)


def test_calls_of_another_size_and_file_do_not_stand_for_a_gap():
    weigher, start_up = Weigher(lambda _: None), read(8192, File("file", 3, "/config", inode=8))
    weigher.add(start_up)
    weigher.add_gap(gap(100_000, 16))
    weigher.finish()
    assert (start_up.weight, start_up.ns) == (1, 1000)


@given(st.lists(st.tuples(st.booleans(), st.integers(0, 30), st.integers(0, 12))))
def test_ranges_behave_like_a_set_of_addresses(operations):
    ranges, model = Ranges(), set()
    for adding, start, size in [*operations, (False, 0, 50)]:
        span = set(range(start, start + size))
        if adding:
            ranges.add(start, size)
            model |= span
        else:
            assert ranges.remove(start, size) == len(model & span)
            model -= span


def test_ranges_are_bounded():
    ranges = Ranges()
    for index in range(3 * MAX_RANGES):
        ranges.add(2 * index, 1)
    assert ranges.remove(0, 1 << 30) == MAX_RANGES


def test_a_ledger_lumps_subjects_beyond_its_bound_and_loses_no_time():
    ledger, count = Ledger(), 5 * MAX_SUBJECTS
    for index in range(count):
        ledger.at(f"program {index}", f"file {index}").add(read(1), 1, loss_ns=1)
    findings = list(ledger.leads("small-io", lambda subject, _: subject, "fix"))
    assert len(findings) <= 2 * MAX_SUBJECTS + 1
    assert sum(finding.loss_ns for finding in findings) == count
