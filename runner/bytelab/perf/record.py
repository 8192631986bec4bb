"""Records the stacks of cells with perf."""

import shutil
import time
from bisect import bisect
from collections.abc import Callable, Iterator, Mapping
from dataclasses import dataclass, replace
from functools import partial
from itertools import groupby
from pathlib import Path

from bytelab.execute.executor import Executor
from bytelab.execute.processes.failures import NoResult
from bytelab.execute.processes.launch import Launch
from bytelab.perf.access import recording
from bytelab.perf.budget import USUAL, Budget, Job, choose_budget
from bytelab.perf.go_programs import keeping_go_programs
from bytelab.perf.naming import Namer, open_namer
from bytelab.perf.parts import Part, save_part, wanted_samples
from bytelab.perf.python_programs import remove_maps, showing_python_functions
from bytelab.perf.sampler import Sampler
from bytelab_analysis.model import Cell
from bytelab_analysis.perf.layout import Recording
from bytelab_analysis.perf.script import ScriptReader
from bytelab_analysis.perf.tool import PerfError, script_lines

_FIELDS = "--fields=comm,pid,tid,time,period,event,ip,sym,symoff,dso"

_Prepared = tuple[Job, Launch]
Recorded = list[Recording] | Exception  # of one cell: its stages, or why it has none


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
    budget = choose_budget(jobs.values(), quick)
    data, go_programs = first.scratch / "profile.data", first.scratch / "go-programs"
    launch_of = partial(_launch, go_programs)
    results: dict[Path, Recorded] = {}
    prepared: dict[Path, _Prepared] = {}
    for stem, (executor, cell) in jobs.items():
        lengthened = replace(cell, duration_ms=max(cell.duration_ms, budget.shortest_ms))
        try:
            prepared[stem] = (executor, lengthened), launch_of(executor, lengthened)
        except NoResult as problem:
            results[stem] = problem
    if not prepared:
        return results

    try:
        go_programs.mkdir(exist_ok=True)
        with open_namer(first.search_path) as namer:
            recorder = _Recorder(perf, data, sampler, budget, namer, launch_of)
            parts, problems = recorder.record(prepared)
            if budget is USUAL:
                parts |= recorder.find_python_functions(prepared, parts)
            search_path = first.search_path if budget.finds_hottest else None
            saved = {
                stem: save_part(part, stem, namer, search_path) for stem, part in parts.items()
            }
        return results | problems | saved
    finally:
        shutil.rmtree(go_programs, ignore_errors=True)


def _launch(go_programs: Path, executor: Executor, cell: Cell) -> Launch:
    launch = showing_python_functions(executor.command_launch(cell))
    return keeping_go_programs(launch, go_programs) if cell.is_users else launch


@dataclass(frozen=True)
class _Recorder:
    perf: str
    data: Path
    sampler: Sampler
    budget: Budget
    namer: Namer
    launch_of: Callable[[Executor, Cell], Launch]

    def record(
        self, cells: Mapping[Path, _Prepared], unwinds: bool = False
    ) -> tuple[dict[Path, Part], dict[Path, NoResult]]:
        """Makes one recording, in which the cells take turns."""
        parts: dict[Path, Part] = {}
        problems: dict[Path, NoResult] = {}
        reader, env = ScriptReader(), next(launch.env for _, launch in cells.values())
        frequency = self.budget.frequency_for([job for job, _ in cells.values()])
        try:
            with (
                self.sampler.ticking(self.perf, frequency) as sampling,
                recording(self.perf, self.data, sampling, env, unwinds),
            ):
                for stem, (job, launch) in cells.items():
                    began_ns = time.monotonic_ns()
                    try:
                        runs = self.budget.spend(job, launch, self.launch_of)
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
