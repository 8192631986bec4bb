"""What the lab makes of the kernel's answers about a PMU, given here by a stand-in."""

import contextlib
import errno
import os

import pytest
from hypothesis import given
from hypothesis import strategies as st

from bytelab.execute.counters import access
from bytelab.execute.counters.access import Event
from bytelab.execute.counters.coverage import covering
from bytelab.execute.counters.readings import Reading, Withheld, figures
from bytelab.execute.counters.required import require_counters
from bytelab.execute.processes.launch import Outcome
from bytelab.execute.timing.records import Record
from bytelab_analysis.errors import InputError
from bytelab_analysis.model import Cell

PLAIN = [Event("instructions", 0, 1), Event("cycles", 0, 0)]
HYBRID = [
    Event("instructions", 0, 0, pmu="cpu_atom", cpus="8-15"),
    Event("instructions", 0, 0, pmu="cpu_core", cpus="0-7"),
]
WHOLE, IDLE = Reading(700, 1000, 1000), Reading(0, 1000, 0)


@pytest.fixture
def machine(tmp_path, monkeypatch):
    """Probes a machine with these PMUs, whose kernel gives `answer(event)`: a count or -errno."""

    def probe(answer, **pmus):
        for name, (number, cpus) in (pmus or {"cpu": (4, "")}).items():
            (tmp_path / name).mkdir()
            (tmp_path / name / "type").write_text(f"{number}\n")
            if cpus:
                (tmp_path / name / "cpus").write_text(f"{cpus}\n")

        def try_event(event):
            if (count := answer(event)) < 0:
                raise OSError(-count, os.strerror(-count))
            return count, 1000, 500

        monkeypatch.setattr(access, "_DEVICES", tmp_path)
        monkeypatch.setattr(access, "try_event", try_event)
        monkeypatch.setattr(access, "_probe", access._probe.__wrapped__)
        monkeypatch.delenv(access.SWITCH, raising=False)
        return access.counter_access()

    return probe


def test_the_kernels_share_is_counted_where_that_is_allowed(machine):
    found = machine(lambda _: 5)
    assert (found.scope, found.reason, found.switch_ns) == ("user and kernel", "", 1000)


def test_a_user_who_may_not_count_the_kernel_counts_user_space(machine):
    found = machine(lambda event: 5 if event.user_only else -errno.EACCES)
    assert (found.scope, found.names) == ("user only", ["instructions", "cycles"])
    assert "perf_event_paranoid=1" in found.remedy


def test_a_refusal_is_told_from_a_missing_pmu(machine):
    assert "perf_event_open is refused" in machine(lambda _: -errno.EACCES).reason


def test_lifting_a_refusal_is_no_remedy_where_there_is_no_pmu(machine):
    assert "bare metal" in machine(lambda _: -errno.EACCES, software=(1, "")).remedy


def test_a_pmu_that_opens_and_stays_at_0_is_not_used(machine):
    found = machine(lambda _: 0)
    assert not found.events
    assert "stays at 0" in found.reason


def test_one_event_serves_though_the_other_is_missing(machine):
    found = machine(lambda event: 5 if event.name == "cycles" else -errno.ENOENT)
    assert found.names == ["cycles"]
    require_counters(["cycles", "time"])
    with pytest.raises(InputError, match="does not count instructions"):
        require_counters(["instructions"])


def test_the_counters_can_be_switched_off(machine, monkeypatch):
    machine(lambda _: 5)
    monkeypatch.setenv("BYTELAB_COUNTERS", "off")
    assert not access.counter_access().events


def test_a_counted_guest_needs_no_pmu_for_instructions_and_has_no_cycles(machine):
    machine(lambda _: -errno.ENOENT)
    require_counters(["instructions"], "count")
    with pytest.raises(InputError, match="--accel kvm"):
        require_counters(["cycles"], "count")


@pytest.mark.parametrize(
    ("pmus", "opened"),
    [
        ({"cpu_core": (4, "0-7"), "cpu_atom": (10, "8-15")}, [(0, 10 << 32 | 1), (0, 4 << 32 | 1)]),
        ({"armv8_cortex_a55": (8, "0-3"), "armv8_cortex_a76": (9, "4-7")}, [(8, 8), (9, 8)]),
        ({"armv8_pmuv3": (8, "0-7")}, [(0, 1)]),
    ],
)
def test_each_kind_of_core_gets_an_event_on_its_own_pmu(machine, pmus, opened):
    events = machine(lambda _: 5, **pmus).events
    assert [(e.type, e.config) for e in events if e.name == "instructions"] == opened


def test_a_trial_on_one_kind_of_core_has_that_kinds_count_and_names_it():
    scope = {"counters": "user and kernel, cpu_core"}
    assert figures(HYBRID, [IDLE, WHOLE]) == ({"instructions": 700}, scope)


def test_a_trial_on_both_kinds_of_core_has_no_count_but_a_remedy():
    counts, facts = figures(HYBRID, [Reading(1, 1000, 1), Reading(700, 1000, 999)])
    assert not counts
    assert "--cpus 8-15 or --cpus 0-7" in facts["no_instructions"]


@pytest.mark.parametrize(
    ("reading", "reason"),
    [
        (Reading(350, 1000, 500), "only part of the run"),
        (IDLE, "only part of the run"),
        (Reading(0, 1000, 1000), "stayed at 0"),
        (Reading(0, 0, 0, errno.EMFILE), "Too many open files"),
    ],
)
def test_a_count_that_is_not_whole_is_missing_and_the_other_stands(reading, reason):
    counts, facts = figures(PLAIN, [reading, WHOLE])
    assert counts == {"cycles": 700}
    assert reason in facts["no_instructions"]


@pytest.mark.parametrize(
    ("parts", "marked_ms", "problem"),
    [(1, 50, ""), (5, 10, ""), (5, 50, "not those"), (1, 2, "not those"), (500, 10, "too short")],
)
def test_marked_parts_must_be_those_that_were_timed(parts, marked_ms, problem):
    record = Record(ns=10**7, ops=3, counters=[parts, marked_ms * 10**6, 700, 1000, 1000])
    with pytest.raises(Withheld, match=problem) if problem else contextlib.nullcontext():
        assert covering(Cell("e", "c", {}, []), record, Outcome([], 1), True) == ([WHOLE], 3, "")


@given(st.lists(st.tuples(st.integers(0, 3), st.integers(0, 10)), min_size=2, max_size=2))
def test_a_figure_is_always_one_counters_own_over_the_whole_run(answers):
    counts, facts = figures(HYBRID, [Reading(value, 10, running) for value, running in answers])
    assert bool(counts) != ("no_instructions" in facts)
    assert not counts or ((counts["instructions"], 10) in answers and counts["instructions"])
