"""Checks the hardware's counters against a loop of known length, on each kind of core."""

import os
from collections.abc import Iterator
from dataclasses import replace
from pathlib import Path

from bytelab.doctor.verify.findings import Ended, Finding, judged
from bytelab.doctor.verify.runs import (
    LOOP_INSTRUCTIONS,
    carry_out,
    own_cell,
    plan_of,
    users_cell,
    work,
)
from bytelab.execute.counters.access import CounterAccess, counter_access
from bytelab.host.sysfs import parse_cpu_list
from bytelab_analysis.model import Sample

LOOPS, CALLS = 10_000_000, 20_000
_ROUNDS = 3
_MOST_ERROR = 0.02  # the kernel's share includes the interrupts that fall in the loop
_CYCLES = 1, 12  # in an iteration, whose multiplication takes 2 to 5 on the cores of today
_MOST_USER_IN_CALL = 60  # instructions. They are some 20, and the kernel adds well over 100.


def check_counters(folder: Path) -> Iterator[Finding]:
    access = counter_access()
    if not access.names:
        raise Ended("not checked", f"{access.reason}; {access.remedy}")
    cells = [
        users_cell("start", work(), folder),
        users_cell("loop", work(loops=LOOPS), folder),
        users_cell("calls", work(calls=CALLS), folder),
        own_cell("timed part", work(loops=LOOPS)),
    ]
    for pmu, listed in {event.pmu: event.cpus for event in access.events}.items():
        plan, suffix = plan_of(cells, _ROUNDS), f" on {pmu}" if pmu else ""
        plan.cpus = sorted(os.sched_getaffinity(0) & {*parse_cpu_list(listed)})[:1]
        if pmu and not plan.cpus:
            why = f"none of CPUs {listed} is allowed; widen the cpuset"
            yield Finding(f"counters{suffix}", "not checked", why)
            continue
        for finding in judge_counters(carry_out(plan, folder).samples, access):
            yield replace(finding, subject=finding.subject + suffix)


def judge_counters(samples: list[Sample], access: CounterAccess) -> Iterator[Finding]:
    def count(name: str, cell: str) -> float:
        """Whatever disturbs a run only adds to its counts, so the least is taken."""
        if name in access.missing:
            raise Ended("not checked", f"{access.missing[name]}; {access.remedy}")
        ours = [sample for sample in samples if sample.cell == cell]
        if counts := [sample.metrics[name] for sample in ours if name in sample.metrics]:
            return min(counts)
        if why := ours[0].facts.get(f"no_{name}"):
            raise Ended("not judged", str(why))
        raise Ended("FAILED", f"the samples of '{cell}' have no {name}, and do not say why")

    def in_loop(name: str, least: float, most: float) -> tuple[bool, str]:
        """Stops at a wrong count, so that a later one that was withheld cannot hide it."""
        whole = (count(name, "loop") - count(name, "start")) / LOOPS
        seen = f"{whole:.4f} in a whole command"
        if not least <= whole <= most:
            return False, seen
        part = count(name, "timed part") / LOOPS
        return least <= part <= most, f"{seen}, {part:.4f} in a timed part"

    def instructions(subject: str) -> Finding:
        least, most = (LOOP_INSTRUCTIONS * (1 + error) for error in (-_MOST_ERROR, _MOST_ERROR))
        expected = (
            f"{LOOP_INSTRUCTIONS} for each of {LOOPS:,} iterations, to within {_MOST_ERROR:.0%}"
        )
        return judged(subject, *in_loop("instructions", least, most), expected)

    def cycles(subject: str) -> Finding:
        expected = "{} to {} for each iteration".format(*_CYCLES)
        return judged(subject, *in_loop("cycles", *_CYCLES), expected)

    def kernels_share(subject: str) -> Finding:
        each = (count("instructions", "calls") - count("instructions", "start")) / CALLS
        as_labelled = (each <= _MOST_USER_IN_CALL) == access.user_only
        if as_labelled and access.user_only:
            raise Ended("not checked", f"{access.reason}; {access.remedy}")
        bound = f"{'at most' if access.user_only else 'over'} {_MOST_USER_IN_CALL}"
        expected = f"{bound} instructions in a system call, as it counts {access.scope}"
        return judged(subject, as_labelled, f"{each:,.0f}", expected)

    judges = {"instructions": instructions, "cycles": cycles, "the kernel's share": kernels_share}
    for what, judge in judges.items():
        try:
            yield judge(f"counters: {what}")
        except Ended as ended:
            yield Finding(f"counters: {what}", ended.outcome, ended.reason)
