"""Records a cell's stacks, and folds them stage by stage."""

import time
from bisect import bisect
from collections import Counter, defaultdict
from collections.abc import Iterator
from dataclasses import dataclass, field, replace
from pathlib import Path

from bytelab.execute.executor import Executor
from bytelab.execute.hottest import hottest_instruction
from bytelab.execute.perf_access import record_command
from bytelab.execute.perf_attach import attached
from bytelab.execute.perf_run import Observed, observed_launch, run_observed
from bytelab.execute.perf_sampler import Sampler
from bytelab.execute.process import Launch
from bytelab.privacy import hide_home
from bytelab_analysis.model import Cell
from bytelab_analysis.perf.folded import Folder
from bytelab_analysis.perf.layout import Recording, write_lines
from bytelab_analysis.perf.script import Frame, ScriptReader, StackSample
from bytelab_analysis.perf.tool import script_lines

_FIELDS = "--fields=comm,pid,tid,time,period,event,ip,sym,symoff,dso"
_MAX_RUNS = 200


@dataclass(frozen=True)
class _Budget:
    frequency: int
    sampled_s: float  # the command is run again until its timed parts add up to this
    elapsed_s: float  # or this much time has gone by
    shortest_ms: int = 0  # for @{ms}, where starting a process costs more than the run itself


# 2,000 samples of a busy stage put a share within about 2 points, 19 times in 20.
_BUDGET = _Budget(4999, 0.4, 1.0)
_EMULATED_BUDGET = _Budget(499, 2.0, 6.0, shortest_ms=2000)


@dataclass
class _Tally:
    """The samples of one event in one stage."""

    stacks: Folder = field(default_factory=Folder)
    leaves: Counter[Frame] = field(default_factory=Counter)
    samples: int = 0
    weight: int = 0

    def add(self, sample: StackSample) -> None:
        self.stacks.add(sample.folded(), sample.period)
        self.samples += 1
        self.weight += sample.period
        if sample.frames:
            self.leaves[sample.frames[0]] += sample.period


def record_cell(
    executor: Executor, cell: Cell, perf: str, stem: Path, sampler: Sampler
) -> list[Recording]:
    """Writes STEM.N.folded for each stage that was sampled. Raises NoResult and PerfError."""
    budget = _EMULATED_BUDGET if executor.accel == "tcg" else _BUDGET
    cell = replace(cell, duration_ms=max(cell.duration_ms, budget.shortest_ms))
    launch, data = observed_launch(executor, cell), executor.scratch / "profile.data"
    reader = ScriptReader()
    tallies: dict[int, dict[str, _Tally]] = defaultdict(lambda: defaultdict(_Tally))
    try:
        with (
            sampler.ticking(perf, budget.frequency) as sampling,
            attached(record_command(perf, data, sampling), launch.env),
        ):
            runs = _run_enough(executor, cell, launch, budget)
        lines = script_lines(perf, data, _FIELDS, "--ns", "--show-task-events")
        for stage, sample in _wanted(reader, reader.samples(lines), runs):
            tallies[stage][sample.event].add(sampler.interrupted(sample))
    finally:
        data.unlink(missing_ok=True)

    recordings = []
    for stage, by_event in sorted(tallies.items()):
        # A hybrid CPU has an event for each kind of core, and their periods do not add up.
        event, tally = max(by_event.items(), key=lambda entry: entry[1].samples)
        path = stem.with_name(f"{stem.name}.{stage}.folded")
        write_lines(path, sorted(map(hide_home, tally.stacks.lines())))
        recordings.append(
            Recording(
                stage,
                launch.stages[stage].name,
                path.name,
                event,
                tally.samples,
                reader.lost,
                timed_part_only=all(run.windows for run in runs),
                hottest=hottest_instruction(tally.leaves, tally.weight, executor.search_path),
                stages=len(launch.stages),
            )
        )
    return recordings


def _run_enough(executor: Executor, cell: Cell, launch: Launch, budget: _Budget) -> list[Observed]:
    runs: list[Observed] = []
    deadline = time.monotonic() + budget.elapsed_s
    while True:
        runs.append(run_observed(executor, cell, launch))
        sampled_s = sum(record.ns for run in runs for record in run.records) / 1e9
        if sampled_s >= budget.sampled_s or time.monotonic() > deadline or len(runs) == _MAX_RUNS:
            return runs


def _wanted(
    reader: ScriptReader, samples: Iterator[StackSample], runs: list[Observed]
) -> Iterator[tuple[int, StackSample]]:
    """Each sample with its stage, without those of the lab, of taskset and of set-up."""
    stages = {stage.pid: n for run in runs for n, stage in enumerate(run.outcome.exits)}
    windowed = all(run.windows for run in runs)
    windows = sorted(window for run in runs for window in run.windows)
    for sample in samples:
        if windowed:
            at = bisect(windows, sample.time_ns, key=lambda window: window[0])
            if not at or sample.time_ns >= windows[at - 1][1]:
                continue
        elif sample.pid in stages and reader.execs.get(sample.pid, 0) < 2:
            continue
        pid, seen = sample.pid, set()
        while pid not in stages and pid in reader.parents and pid not in seen:
            seen.add(pid)
            pid = reader.parents[pid]
        if pid in stages:
            yield stages[pid], sample
