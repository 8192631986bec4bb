"""Runs the perf pass, which takes cells' stacks and counters apart from their timed trials."""

import shutil
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import replace
from pathlib import Path

from bytelab.execute.executor import Executor
from bytelab.execute.processes.failures import NoResult
from bytelab.perf.access import ALLOW, INSTALL, diagnosed
from bytelab.perf.budget import Job
from bytelab.perf.record import Recorded, record_cells
from bytelab.perf.sampler import Sampler
from bytelab.perf.stat import count_cell
from bytelab_analysis.model import Cell
from bytelab_analysis.perf.layout import CellProfile, file_stem, write_profile
from bytelab_analysis.perf.tool import PerfError

_CELLS_IN_A_RECORDING = 16  # which bounds the size of perf.data, and what an interruption costs
_PROBLEMS = (PerfError, NoResult, ValueError)


def profile_cells(
    executor: Executor,
    cells: Sequence[Cell],
    target: str,
    folder: Path,
    sampler: Sampler | None = None,
) -> Iterator[Cell]:
    """Writes the profiles that `folder` lacks, and yields each cell as it ends.

    A cell that cannot be profiled gets the reason in its file, and is no failure.
    """
    for start in range(0, len(cells), _CELLS_IN_A_RECORDING):
        batch = [
            (folder / file_stem(cell.experiment, cell.name, target), cell)
            for cell in cells[start : start + _CELLS_IN_A_RECORDING]
        ]
        lacking = {s: c for s, c in batch if not c.control and not s.with_suffix(".json").exists()}
        wanted = {stem: (executor, cell) for stem, cell in lacking.items() if cell.profile}
        recorded = record_jobs(wanted, sampler or Sampler())
        taken = [stages for stages in recorded.values() if isinstance(stages, list)]
        user_only = any(recording.user_only for stages in taken for recording in stages)
        for stem, cell in batch:
            if lacking.get(stem) is cell:
                profile = CellProfile(cell.experiment, cell.name, target, cell.params)
                if cell.profile:
                    profile = _with_stacks(profile, executor, cell, recorded[stem], user_only)
                if cell.counters:
                    profile = _with_counters(profile, executor, cell)
                write_profile(folder, profile)
            yield cell


def record_jobs(
    jobs: Mapping[Path, Job], sampler: Sampler, quick: bool = False
) -> dict[Path, Recorded]:
    """Records all the jobs together. If perf is missing or fails, each gets that as its result."""
    if not jobs:
        return {}
    executor, _ = next(iter(jobs.values()))
    try:
        return record_cells(jobs, _find_perf(executor), sampler, quick)
    except _PROBLEMS as problem:
        return dict.fromkeys(jobs, problem)


def _with_stacks(
    profile: CellProfile, executor: Executor, cell: Cell, recorded: Recorded, user_only: bool
) -> CellProfile:
    if isinstance(recorded, Exception):
        return replace(profile, why_no_stacks=reason_for(executor, recorded))
    sampled = {recording.stage for recording in recorded}
    idle = [Path(words[0]).name for n, words in enumerate(cell.command) if n not in sampled]
    why = f"{' and '.join(idle)} used too little CPU time to be sampled" if idle else ""
    if why and user_only:
        why += f" in user space, which is all that perf may see; {ALLOW}"
    return replace(profile, recordings=recorded, why_no_stacks=why)


def _with_counters(profile: CellProfile, executor: Executor, cell: Cell) -> CellProfile:
    try:
        return replace(profile, counters=count_cell(executor, cell, _find_perf(executor)))
    except _PROBLEMS as problem:
        return replace(profile, why_no_counters=reason_for(executor, problem))


def _find_perf(executor: Executor) -> str:
    if not (perf := shutil.which("perf", path=executor.search_path)):
        raise NoResult("skipped", f"perf was not found; {INSTALL}")
    return perf


def reason_for(executor: Executor, problem: Exception) -> str:
    if isinstance(problem, PerfError):
        return executor.scrub(f"perf failed: {diagnosed(problem)}")
    return executor.scrub(str(problem))
