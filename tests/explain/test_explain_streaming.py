"""Properties of the trace parser, and of the structures that keep memory bounded."""

from hypothesis import given
from hypothesis import strategies as st

from bytelab.explain.findings import MAX_SUBJECTS, Ledger
from bytelab.explain.observer import Observer
from bytelab.explain.parser import Call, Gone, Parser
from bytelab.explain.ranges import MAX_RANGES, Ranges

numbers = st.integers(0, 2**64 - 1)
steps = st.tuples(
    st.sampled_from([7, 4321, 4194303]),
    st.sampled_from(["read", "pwrite64", "copy_file_range"]),
    st.lists(numbers, min_size=1, max_size=6),
    numbers | st.sampled_from(["EPERM", "E2BIG"]),
)


def raw(number):
    return hex(number) if number else "0"


def events(packets):
    parser = Parser()
    return [event for packet in packets for event in parser.feed(packet)]


@given(st.lists(steps))
def test_calls_survive_any_interleaving_of_threads(script):
    """Each step is half a call: a thread enters one, or leaves the one that it is in."""
    packets, expected, inside, open_line = [], [], {}, None
    for tid, name, args, result in script:
        if open_line not in (None, tid):
            packets.append(" <unfinished ...>\n")
        if call := inside.pop(tid, None):
            resumed = "" if open_line == tid else f"[pid {tid:5}] <... {call.name} resumed>"
            error, value = (result, 0) if isinstance(result, str) else ("", result)
            shown = f"-1 {error} (Some (odd) text)" if error else raw(value)
            packets.append(f"{resumed})      = {shown}\n")
            expected.append(Call(tid, call.name, call.args, True, value, error))
            open_line = None
        else:
            packets.append(f"[pid {tid:5}] {name}({', '.join(map(raw, args))}")
            inside[tid] = Call(tid, name, (*args, *[0] * (6 - len(args))))
            expected.append(inside[tid])
            open_line = tid
    assert events(packets) == expected
    assert events(["".join(packets)]) == expected


fragments = st.sampled_from(
    ["[pid 5] ", "read(", "0x1", ", ", "0", ") = ", "-1 E", "?", "\n", "+++ exited", "strace: "]
)


@given(st.lists(st.lists(fragments | st.text(max_size=3)).map("".join)))
def test_nonsense_never_gives_a_return_without_an_entry(packets):
    inside = set()
    for event in events(packets):
        if isinstance(event, Call) and event.returned:
            inside.remove(event.tid)
        elif isinstance(event, Call):
            inside.add(event.tid)


def test_bytes_of_a_thread_that_was_never_named_count_as_unseen():
    observer = Observer([])
    started = ["[pid 9] execve(0x1, 0x2, 0x3) = 0\n", "[pid 9] +++ exited with 0 +++\n"]
    for event in events([*started, "read(0, 0x10, 0x20) = 0x20\n"]):
        observer.see(event)
    assert observer.unseen_bytes == 32


def test_restarts_deaths_signals_and_a_last_thread_without_a_number():
    found = events(
        [
            "[pid     9] read(0, 0x10, 0x20",
            ") = ? ERESTARTSYS (To be restarted if SA_RESTART is set)\n",
            "[pid     9] --- SIGCHLD {si_signo=SIGCHLD, si_pid=8} ---\n",
            "[pid     8] write(0x1, 0x10, 0x20",
            " <unfinished ...>) = ?\n",
            "[pid     8] +++ killed by SIGKILL +++\n",
            "close(0x3",
        ]
    )
    assert found[1].error == "ERESTARTSYS"
    assert found[3:] == [Gone(8), Call(9, "close", (3, 0, 0, 0, 0, 0))]


def test_a_thread_that_execs_is_forgotten_with_its_leader():
    packets = ["[pid 9] execve(0x1", " <unfinished ...>\n"]
    packets += ["[pid 8] +++ superseded by execve in pid 9 +++\n"]
    assert events(packets)[1:] == [Gone(8), Gone(9)]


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
        ledger.at(f"program {index}", f"file {index}").add(1, loss_ns=1)
    findings = list(ledger.findings("small-io", lambda subject, _: subject, "fix"))
    assert len(findings) <= 2 * MAX_SUBJECTS + 1
    assert sum(finding.estimated_loss_ns for finding in findings) == count
