"""The perf pass: stacks and counters of cells, apart from their timed trials."""

import shutil
from collections.abc import Callable, Iterator, Sequence
from dataclasses import replace
from pathlib import Path
from typing import TypeVar

from bytelab.execute.executor import Executor
from bytelab.execute.perf_access import INSTALL, remedy_for
from bytelab.execute.perf_record import record_cell
from bytelab.execute.perf_sampler import Sampler
from bytelab.execute.perf_stat import count_cell
from bytelab.execute.verdicts import NoResult
from bytelab.privacy import scrub
from bytelab_analysis.model import Cell
from bytelab_analysis.perf.layout import CellProfile, file_stem, write_profile
from bytelab_analysis.perf.tool import PerfError

T = TypeVar("T")


def profile_cells(
    executor: Executor,
    cells: Sequence[Cell],
    target: str,
    folder: Path,
    sampler: Sampler | None = None,
) -> Iterator[Cell]:
    """Adds what `folder` lacks, and yields each cell as it ends.

    A cell that cannot be profiled gets the reason in its file, and is no failure.
    """
    for cell in cells:
        stem = folder / file_stem(cell.experiment, cell.name, target)
        if not cell.control and not stem.with_suffix(".json").exists():
            write_profile(folder, _profile(executor, cell, target, stem, sampler or Sampler()))
        yield cell


def _profile(
    executor: Executor, cell: Cell, target: str, stem: Path, sampler: Sampler
) -> CellProfile:
    profile = CellProfile(cell.experiment, cell.name, target, cell.params)
    if cell.profile:
        recordings, why = _attempt(
            executor, lambda perf: record_cell(executor, cell, perf, stem, sampler)
        )
        sampled = {recording.stage for recording in recordings or []}
        idle = [Path(words[0]).name for n, words in enumerate(cell.command) if n not in sampled]
        if idle and not why:
            why = f"{' and '.join(idle)} used too little CPU time to be sampled"
        profile = replace(profile, recordings=recordings or [], why_no_stacks=why)
    if cell.counters:
        counters, why = _attempt(executor, lambda perf: count_cell(executor, cell, perf))
        profile = replace(profile, counters=counters, why_no_counters=why)
    return profile


def _attempt(executor: Executor, work: Callable[[str], T]) -> tuple[T | None, str]:
    """The result of `work(perf)`, or the reason for there being none."""
    if not (perf := shutil.which("perf", path=executor.search_path)):
        return None, f"perf was not found; {INSTALL}"
    try:
        return work(perf), ""
    except PerfError as error:
        reason = f"perf failed: {error}; {remedy_for(error)}"
    except (NoResult, ValueError) as problem:
        reason = str(problem)
    return None, scrub(reason.replace(str(executor.scratch), "SCRATCH"))
