"""Runs the perf pass, which takes cells' stacks and counters apart from their timed trials."""

import shutil
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import replace
from pathlib import Path

from bytelab.execute.executor import Executor
from bytelab.execute.processes.failures import NoResult
from bytelab.perf.access import ALLOW, INSTALL, remedy_for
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
        wanted = {stem: cell for stem, cell in lacking.items() if cell.profile}
        recorded = _record(executor, wanted, sampler or Sampler())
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


def _record(
    executor: Executor, cells: Mapping[Path, Cell], sampler: Sampler
) -> dict[Path, Recorded]:
    try:
        return record_cells(executor, cells, _find_perf(executor), sampler)
    except _PROBLEMS as problem:
        return dict.fromkeys(cells, problem)


def _with_stacks(
    profile: CellProfile, executor: Executor, cell: Cell, recorded: Recorded, user_only: bool
) -> CellProfile:
    if isinstance(recorded, Exception):
        return replace(profile, why_no_stacks=_reason(executor, recorded))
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
        return replace(profile, why_no_counters=_reason(executor, problem))


def _find_perf(executor: Executor) -> str:
    if not (perf := shutil.which("perf", path=executor.search_path)):
        raise NoResult("skipped", f"perf was not found; {INSTALL}")
    return perf


def _reason(executor: Executor, problem: Exception) -> str:
    if isinstance(problem, PerfError):
        return executor.scrub(f"perf failed: {problem}; {remedy_for(problem)}")
    return executor.scrub(str(problem))
