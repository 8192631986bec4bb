"""Records the stacks of cells with perf."""

import shutil
import time
from bisect import bisect
from collections.abc import Iterable, Iterator, Mapping
from dataclasses import dataclass, replace
from itertools import groupby
from pathlib import Path

from bytelab.execute.executor import Executor
from bytelab.execute.processes.failures import NoResult
from bytelab.execute.processes.launch import Launch
from bytelab.perf.access import recording
from bytelab.perf.go_programs import keeping_go_programs
from bytelab.perf.naming import Namer, open_namer
from bytelab.perf.parts import Part, save_part, wanted_samples
from bytelab.perf.python_programs import remove_maps, showing_python_functions
from bytelab.perf.run import Observed, run_observed
from bytelab.perf.sampler import Sampler
from bytelab_analysis.model import Cell
from bytelab_analysis.perf.layout import Recording
from bytelab_analysis.perf.script import ScriptReader
from bytelab_analysis.perf.tool import PerfError, script_lines

_FIELDS = "--fields=comm,pid,tid,time,period,event,ip,sym,symoff,dso"
_MAX_RUNS = 200
_MOST_SAMPLES = 50_000  # of long commands in one recording; reading them takes a few seconds
_LOWEST_FREQUENCY = 199

Job = tuple[Executor, Cell]  # a cell, and the executor of the target that runs it
_Prepared = tuple[Executor, Cell, Launch]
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
    prepared: dict[Path, _Prepared] = {}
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

    try:
        go_programs.mkdir(exist_ok=True)
        with open_namer(first.search_path) as namer:
            recorder = _Recorder(perf, data, sampler, budget, namer)
            parts, problems = recorder.record(prepared)
            if budget is _BUDGET:
                parts |= recorder.find_python_functions(prepared, parts)
            search_path = first.search_path if budget.finds_hottest else None
            saved = {
                stem: save_part(part, stem, namer, search_path) for stem, part in parts.items()
            }
        return results | problems | saved
    finally:
        shutil.rmtree(go_programs, ignore_errors=True)


@dataclass(frozen=True)
class _Recorder:
    perf: str
    data: Path
    sampler: Sampler
    budget: _Budget
    namer: Namer

    def record(
        self, cells: Mapping[Path, _Prepared], unwinds: bool = False
    ) -> tuple[dict[Path, Part], dict[Path, NoResult]]:
        """Makes one recording, in which the cells take turns."""
        parts: dict[Path, Part] = {}
        problems: dict[Path, NoResult] = {}
        reader, env = ScriptReader(), next(launch.env for *_, launch in cells.values())
        frequency = _frequency((job[:2] for job in cells.values()), self.budget)
        try:
            with (
                self.sampler.ticking(self.perf, frequency) as sampling,
                recording(self.perf, self.data, sampling, env, unwinds),
            ):
                for stem, (executor, cell, launch) in cells.items():
                    began_ns = time.monotonic_ns()
                    try:
                        runs = _run_enough(executor, cell, launch, self.budget)
                        parts[stem] = Part(launch, began_ns, runs)
                    except NoResult as problem:
                        problems[stem] = problem
            options = [_FIELDS, "--ns", "--show-task-events", *self.namer.script_options]
            self._tally(reader, script_lines(self.perf, self.data, *options), [*parts.values()])
        finally:
            self.data.unlink(missing_ok=True)
            runs = [run for part in parts.values() for run in part.runs]
            stages = (stage.pid for run in runs for stage in run.outcome.exits)
            pythons = remove_maps({*reader.parents, *stages})
        for part in parts.values():
            part.in_python = sum(part.by_process[pid] for pid in pythons)
        return parts, problems

    def find_python_functions(
        self, cells: Mapping[Path, _Prepared], parts: Mapping[Path, Part]
    ) -> dict[Path, Part]:
        """Records again where a Python had a trampoline, but no frame pointers to lead perf to it.

        Returns the parts that then name more of its samples.
        """
        hidden = {stem: cells[stem] for stem, part in parts.items() if part.hides_python}
        try:
            again = self.record(hidden, unwinds=True)[0] if hidden else {}
        except PerfError:  # this perf cannot unwind
            return {}
        return {s: new for s, new in again.items() if new.with_function > parts[s].with_function}

    def _tally(self, reader: ScriptReader, lines: Iterator[str], parts: list[Part]) -> None:
        """Gives each sample to the part during which it fell, since process ids get reused."""
        starts = [part.began_ns for part in parts]
        for begun, samples in groupby(reader.samples(lines), lambda s: bisect(starts, s.time_ns)):
            if begun:
                part, lost_before = parts[begun - 1], reader.lost
                for stage, sample in wanted_samples(reader, samples, part.runs):
                    part.add(stage, self.namer.named(self.sampler.interrupted(sample)))
                part.lost += reader.lost - lost_before


def _last_ns(jobs: Iterable[Job]) -> list[int]:
    return [on.cutoff.whole_ns.get((cell.experiment, cell.name), 0) for on, cell in jobs]


def _frequency(jobs: Iterable[Job], budget: _Budget) -> int:
    """Long commands are sampled less often, by how long their last timed runs took."""
    ns = sum(_last_ns(jobs))
    affordable = round(_MOST_SAMPLES * 1e9 / max(ns, 1)) | 1  # odd, to be out of step with timers
    return min(budget.frequency, max(affordable, _LOWEST_FREQUENCY))


def _run_enough(executor: Executor, cell: Cell, launch: Launch, budget: _Budget) -> list[Observed]:
    runs: list[Observed] = []
    deadline = time.monotonic() + budget.elapsed_s
    while True:
        runs.append(run_observed(executor, cell, launch))
        sampled_s = sum(record.ns for run in runs for record in run.records) / 1e9
        if sampled_s >= budget.sampled_s or time.monotonic() > deadline or len(runs) == _MAX_RUNS:
            return runs
