"""Counts a cell's events with `perf stat`, over its timed part where a workload marks that."""

import contextlib
import os
from collections.abc import Iterator
from dataclasses import replace

from bytelab.execute.executor import Executor
from bytelab.execute.processes.launch import Launch
from bytelab.execute.timing.records import parse_records, reported_facts
from bytelab.perf.access import hardware_events, tracing_command
from bytelab.perf.attach import attached
from bytelab.perf.run import Observed, run_observed
from bytelab.privacy import scrub
from bytelab_analysis.model import Cell
from bytelab_analysis.perf.layout import Count, Counters
from bytelab_analysis.perf.stat import parse_stat
from bytelab_analysis.perf.tool import PerfError

_SOFTWARE_EVENTS = ("task-clock", "context-switches", "cpu-migrations", "page-faults")
# Only without a PMU: they would add their own instructions to the hardware's counts.
_TRACEPOINTS = ("raw_syscalls:sys_enter", "kmem:mm_page_alloc")
_NO_PMU = "this machine has no hardware counters; use bare metal, or a VM with a virtual PMU"


def count_cell(executor: Executor, cell: Cell, perf: str) -> Counters:
    """Runs the cell under `perf stat`. Raises NoResult and PerfError.

    A workload switches the counters on for its timed part, and only one stage can hold that switch.
    The last stage gets it first. If that never uses it, an earlier stage with a timed part does.
    Failing those, whole processes are counted.
    """
    launch = executor.command_launch(cell)
    last = len(launch.stages) - 1
    switchers = [last] if cell.timer == "self" else []
    while switchers:
        stage = switchers.pop()
        counts, run = _count(executor, cell, perf, launch, stage)
        if any(count.value for count in counts):
            return _counters(counts, run, perf, timed_part_only=True)
        if stage == last:
            earlier = enumerate(map(parse_records, run.outcome.exits[:last]))
            switchers = [n for n, records in earlier if any(r.start_ns for r in records)]
    counts, run = _count(executor, cell, perf, launch, None)
    if not any(count.value for count in counts):
        raise PerfError("it counted nothing")
    return _counters(counts, run, perf, timed_part_only=False)


def _count(
    executor: Executor, cell: Cell, perf: str, launch: Launch, switcher: int | None
) -> tuple[list[Count], Observed]:
    output = executor.scratch / "counters.csv"
    hardware = hardware_events(perf)
    tracing = None if hardware else tracing_command(perf)
    events = ",".join(_SOFTWARE_EVENTS + (_TRACEPOINTS if tracing else hardware))
    command = [*(tracing or [perf]), "stat", "--field-separator=;", f"--event={events}"]
    command.append(f"--output={output}")
    with contextlib.ExitStack() as stack:
        if switcher is None:
            stack.enter_context(attached(command, launch.env))
        else:
            stages = list(launch.stages)
            switch = stack.enter_context(_attached_switched_off(command, launch.env))
            stages[switcher] = replace(stages[switcher], env={"BYTELAB_PERF_CONTROL": switch})
            launch = replace(launch, stages=stages)
        run = run_observed(executor, cell, launch)
    return parse_stat(output.read_text(errors="replace")), run


@contextlib.contextmanager
def _attached_switched_off(command: list[str], env: dict[str, str]) -> Iterator[str]:
    """Yields the paths of perf's control and acknowledgement pipes, as timed.h wants them."""
    commands_in, commands = os.pipe()
    acks, acks_out = os.pipe()
    control = ["--delay=-1", f"--control=fd:{commands_in},{acks_out}"]
    own = os.path.realpath("/proc/self")
    try:
        with attached([*command, *control], env, give=(commands_in, acks_out)):
            yield f"{own}/fd/{commands},{own}/fd/{acks}"
    finally:
        os.close(commands)
        os.close(acks)


def _counters(counts: list[Count], run: Observed, perf: str, timed_part_only: bool) -> Counters:
    facts = reported_facts(run.records)
    return Counters(
        counts,
        timed_part_only,
        bytes=sum(record.bytes for record in run.records),
        ns=sum(record.ns for record in run.records),
        ops=sum(record.ops for record in run.records),
        facts={k: scrub(v) if isinstance(v, str) else v for k, v in facts.items()},
        why_no_hardware="" if hardware_events(perf) else _NO_PMU,
    )
