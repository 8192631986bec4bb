"""Records the stacks of cells, and folds them stage by stage."""

import shutil
import time
from bisect import bisect
from collections import Counter, defaultdict
from collections.abc import Iterable, Iterator, Mapping
from dataclasses import dataclass, field, replace
from itertools import groupby
from pathlib import Path

from bytelab.execute.executor import Executor
from bytelab.execute.processes.failures import NoResult
from bytelab.execute.processes.launch import Launch
from bytelab.perf.access import recording
from bytelab.perf.go_programs import keeping_go_programs
from bytelab.perf.hottest import hottest_instruction
from bytelab.perf.naming import Namer, open_namer
from bytelab.perf.python_programs import remove_maps, showing_python_functions
from bytelab.perf.run import Observed, run_observed
from bytelab.perf.sampler import Sampler
from bytelab.privacy import redactor
from bytelab_analysis.model import Cell
from bytelab_analysis.perf.folded import Folder
from bytelab_analysis.perf.layout import KERNEL_MARK, Origin, Recording, write_lines
from bytelab_analysis.perf.script import Frame, ScriptReader, StackSample
from bytelab_analysis.perf.tool import script_lines

_FIELDS = "--fields=comm,pid,tid,time,period,event,ip,sym,symoff,dso"
_MAX_RUNS = 200
_MOST_SAMPLES = 50_000  # of long commands in one recording; reading them takes a few seconds
_LOWEST_FREQUENCY = 199

Job = tuple[Executor, Cell]  # a cell, and the executor of the target that runs it
Recorded = list[Recording] | Exception  # of one cell: its stages, or why it has none


@dataclass(frozen=True)
class _Budget:
    frequency: int
    sampled_s: float  # the command is run again until its timed parts add up to this
    elapsed_s: float  # or this much time has gone by
    shortest_ms: int = 0  # for @{ms}, where starting a process costs more than the run itself
    finds_hottest: bool = True  # the instruction, which takes a run of objdump


# 2,000 samples of a busy stage put a share within about 2 points, 19 times in 20.
_BUDGET = _Budget(4999, 0.4, 1.0)
_EMULATED_BUDGET = _Budget(499, 2.0, 6.0, shortest_ms=2000)
_QUICK_BUDGET = _Budget(7993, 0.2, 0.3, finds_hottest=False)
# The same number of samples sooner, for commands that can be run twice in that time.
_QUICKEST_BUDGET = _Budget(19997, 0.08, 0.2, finds_hottest=False)


@dataclass
class _Tally:
    """A tally adds up the samples of one event in one stage."""

    stacks: Folder = field(default_factory=Folder)
    leaves: Counter[Frame] = field(default_factory=Counter)
    frames: set[Frame] = field(default_factory=set)
    samples: int = 0
    weight: int = 0

    def add(self, sample: StackSample) -> None:
        self.stacks.add(sample.folded(), sample.period)
        self.frames.update(sample.frames)
        self.samples += 1
        self.weight += sample.period
        if sample.frames:
            self.leaves[sample.frames[0]] += sample.period


@dataclass
class _Part:
    """This is the part of a recording during which one cell ran."""

    launch: Launch
    began_ns: int  # on CLOCK_MONOTONIC, as perf's samples are
    runs: list[Observed]
    tallies: dict[int, dict[str, _Tally]] = field(
        default_factory=lambda: defaultdict(lambda: defaultdict(_Tally))
    )
    lost: int = 0


def record_cells(
    jobs: Mapping[Path, Job], perf: str, sampler: Sampler, quick: bool = False
) -> dict[Path, Recorded]:
    """For each STEM, writes STEM.N.folded for every stage that was sampled. Raises PerfError.

    The cells take turns in one recording, because perf reads all of the kernel's symbols each time
    that it starts, which takes nearly as long as sampling a cell.
    """
    if not jobs:
        return {}
    first, _ = next(iter(jobs.values()))
    budget = _EMULATED_BUDGET if first.mode.emulated else _QUICK_BUDGET if quick else _BUDGET
    if (
        budget is _QUICK_BUDGET
        and 0 < max(_last_ns(jobs.values())) < _QUICKEST_BUDGET.sampled_s * 1e9 / 2
    ):
        budget = _QUICKEST_BUDGET
    data, go_programs = first.scratch / "profile.data", first.scratch / "go-programs"
    results: dict[Path, Recorded] = {}
    prepared: dict[Path, tuple[Executor, Cell, Launch]] = {}
    for stem, (executor, cell) in jobs.items():
        lengthened = replace(cell, duration_ms=max(cell.duration_ms, budget.shortest_ms))
        try:
            launch = executor.command_launch(lengthened)
        except NoResult as problem:
            results[stem] = problem
            continue
        if cell.is_users:
            launch = keeping_go_programs(launch, go_programs)
        prepared[stem] = executor, lengthened, showing_python_functions(launch)
    if not prepared:
        return results

    env = next(launch.env for *_, launch in prepared.values())
    parts: dict[Path, _Part] = {}
    reader = ScriptReader()
    try:
        go_programs.mkdir(exist_ok=True)
        with (
            sampler.ticking(perf, _frequency(jobs.values(), budget)) as sampling,
            recording(perf, data, sampling, env),
        ):
            for stem, (executor, cell, launch) in prepared.items():
                began_ns = time.monotonic_ns()
                try:
                    parts[stem] = _Part(
                        launch, began_ns, _run_enough(executor, cell, launch, budget)
                    )
                except NoResult as problem:
                    results[stem] = problem
        with open_namer(first.search_path) as namer:
            options = [_FIELDS, "--ns", "--show-task-events", *namer.script_options]
            lines = script_lines(perf, data, *options)
            _tally(reader, reader.samples(lines), [*parts.values()], sampler, namer)
        search_path = first.search_path if budget.finds_hottest else None
        return results | {s: _save(part, s, namer, search_path) for s, part in parts.items()}
    finally:
        data.unlink(missing_ok=True)
        stages = (s.pid for part in parts.values() for run in part.runs for s in run.outcome.exits)
        remove_maps({*reader.parents, *stages})
        shutil.rmtree(go_programs, ignore_errors=True)


def _last_ns(jobs: Iterable[Job]) -> list[int]:
    return [on.cutoff.whole_ns.get((cell.experiment, cell.name), 0) for on, cell in jobs]


def _frequency(jobs: Iterable[Job], budget: _Budget) -> int:
    """Long commands are sampled less often, by how long their last timed runs took."""
    ns = sum(_last_ns(jobs))
    affordable = round(_MOST_SAMPLES * 1e9 / max(ns, 1)) | 1  # odd, to be out of step with timers
    return min(budget.frequency, max(affordable, _LOWEST_FREQUENCY))


def _tally(
    reader: ScriptReader,
    recorded: Iterator[StackSample],
    parts: list[_Part],
    sampler: Sampler,
    namer: Namer,
) -> None:
    """Gives each sample to the part during which it fell, since process ids get reused."""
    starts = [part.began_ns for part in parts]
    for begun, samples in groupby(recorded, lambda s: bisect(starts, s.time_ns)):
        if begun:
            part, lost_before = parts[begun - 1], reader.lost
            for stage, sample in _wanted(reader, samples, part.runs):
                part.tallies[stage][sample.event].add(namer.named(sampler.interrupted(sample)))
            part.lost += reader.lost - lost_before


def _save(part: _Part, stem: Path, namer: Namer, search_path: str | None) -> list[Recording]:
    """Without a `search_path` for objdump, the hottest instruction is left out."""
    recordings, redact = [], redactor()
    for stage, by_event in sorted(part.tallies.items()):
        # A hybrid CPU has an event for each kind of core, and their periods do not add up.
        event, tally = max(by_event.items(), key=lambda entry: entry[1].samples)
        path = stem.with_name(f"{stem.name}.{stage}.folded")
        write_lines(path, sorted(map(redact, tally.stacks.lines())))
        hottest = None
        if search_path is not None:
            hottest = hottest_instruction(tally.leaves, tally.weight, search_path)
        recordings.append(
            Recording(
                stage,
                part.launch.stages[stage].name,
                path.name,
                event,
                tally.samples,
                part.lost,
                timed_part_only=all(run.windows for run in part.runs),
                hottest=hottest,
                stages=len(part.launch.stages),
                origins=_origins(tally, namer),
            )
        )
    return recordings


def _origins(tally: _Tally, namer: Namer) -> dict[str, Origin]:
    """Where functions share a name, as overloads do, the most sampled one stands for them."""
    ranked = sorted(tally.frames, key=lambda frame: (tally.leaves[frame], frame.file, frame.symbol))
    frames = {frame.name: frame for frame in ranked if not frame.name.endswith(KERNEL_MARK)}
    origins, redact = {}, redactor()
    for name, frame in sorted(frames.items()):
        found = namer.origin(frame)
        origins[redact(name)] = Origin(redact(found.file), redact(found.symbol), found.language)
    return origins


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
    """Yields each sample with its stage, leaving out those of the lab, the keeper and set-up."""
    stages = {stage.pid: n for run in runs for n, stage in enumerate(run.outcome.exits)}
    windowed = all(run.windows for run in runs)
    windows = sorted(window for run in runs for window in run.windows)
    for sample in samples:
        if windowed:
            at = bisect(windows, sample.time_ns, key=lambda window: window[0])
            if not at or sample.time_ns >= windows[at - 1][1]:
                continue
        elif sample.pid in stages and reader.execs.get(sample.pid, 0) < 1:
            continue
        pid, seen = sample.pid, set()
        while pid not in stages and pid in reader.parents and pid not in seen:
            seen.add(pid)
            pid = reader.parents[pid]
        if pid in stages:
            yield stages[pid], sample
