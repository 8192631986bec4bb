"""Times the cells of a round in short turns, next to each other (workloads/common/turns.h).

The cells that are alive at the same time are a batch. A process's turns share its addresses and
pages, so they are not independent: each process gives one sample, which is its middle turn.
"""

import contextlib
import random
from collections import defaultdict
from collections.abc import Iterator, Sequence

from bytelab.execute.executor import MAX_TRIES, Executor
from bytelab.execute.footprints.watching import survey
from bytelab.execute.processes import suspension
from bytelab.execute.processes.failures import NoResult
from bytelab.execute.timing.records import Record
from bytelab.execute.turns.process import TurnProcess
from bytelab_analysis.model import Cell, Sample, Trial, Value

Entry = tuple[Executor, Cell, Trial]

_FEWEST_TURNS, _MOST_TURNS = 3, 5
MAX_ALIVE = 16


def run_side_by_side(entries: Sequence[Entry]) -> Iterator[list[Sample]]:
    """Yields each trial's samples once, though not in the order of `entries`.

    Nothing is running while the caller has a trial's samples.
    """
    survey((executor.watcher, cell) for executor, cell, _ in entries)
    experiments: dict[str, list[Entry]] = defaultdict(list)
    for entry in entries:
        executor, cell, trial = entry
        executor.tell_pinning(cell, trial)
        experiments[cell.experiment].append(entry)
    for group in experiments.values():
        staying = [entry for entry in group if _takes_turns(entry)]
        together = [entry for entry in staying if not entry[0].stands_alone(entry[1])]
        for batch in batches([cell for _, cell, _ in together]):
            yield from _run_batch([together[index] for index in batch])
        for entry in staying:
            if not any(entry is other for other in together):
                yield from _run_batch([entry])
        for entry in group:
            if not _takes_turns(entry):
                executor, cell, trial = entry
                yield executor.run(cell, trial)


def _takes_turns(entry: Entry) -> bool:
    executor, cell, _ = entry
    return cell.turn_ms > 0 and cell.timer == "self" and executor.mode.real_time


def _run_batch(entries: list[Entry]) -> list[list[Sample]]:
    """Runs one batch, and again if the lab was suspended meanwhile, or counting slowed it."""
    rng = random.Random(entries[0][2].id)
    for _ in range(MAX_TRIES):
        processes, suspensions = [TurnProcess(*entry) for entry in entries], suspension.count()
        results = _give_turns(processes, rng)
        if suspension.count() == suspensions:
            break
    else:
        problem = NoResult("failed", f"it was suspended in each of {MAX_TRIES} tries")
        results = [problem for _ in entries]
    disturbed = [
        each.was_disturbed(result) for each, result in zip(processes, results, strict=True)
    ]
    if any(disturbed):
        return _run_batch(entries)
    return [process.samples(result) for process, result in zip(processes, results, strict=True)]


def _give_turns(processes: list[TurnProcess], rng: random.Random) -> list[list[Record] | NoResult]:
    with contextlib.ExitStack() as stack:
        # They start one at a time, as start-ups side by side would interleave physical pages.
        for process in processes:
            stack.callback(process.close)
            process.start()
        for _ in range(_turns_for([process for process in processes if process.waiting])):
            for process in rng.sample(processes, len(processes)):
                process.take_turn()
        for process in processes:
            process.dismiss()
        return [process.finish() for process in processes]


def _turns_for(processes: list[TurnProcess]) -> int:
    """More turns are worth their time where starting a process costs far more than a turn."""
    turn_ns = sum(process.turn_cost_ns for process in processes)
    start_ns = sum(process.cost_ns for process in processes)
    return _MOST_TURNS if start_ns > 2 * _MOST_TURNS * turn_ns else _FEWEST_TURNS


def batches(cells: Sequence[Cell]) -> list[list[int]]:
    """Divides one experiment's cells into batches, and returns each batch's indices in order.

    A cell shares a batch with its control and with itself on other targets. Cells that differ only
    in their name, and then those that differ only in their last parameter, are kept together.
    """
    if len(cells) <= MAX_ALIVE:
        return [list(range(len(cells)))] if cells else []
    copies: dict[str, list[int]] = defaultdict(list)
    for index, cell in enumerate(cells):
        copies[cell.name].append(index)
    # Values rank by first appearance, so that the plan's shuffle moves the batches' edges.
    ranks: dict[tuple[str, Value], int] = {}

    def position(indices: list[int]) -> list[int]:
        params = cells[indices[0]].params
        keys = sorted(params, key=lambda key: key == "name")
        return [ranks.setdefault((key, params[key]), len(ranks)) for key in keys]

    even_size = len(cells) / -(-len(cells) // MAX_ALIVE)
    result: list[list[int]] = [[]]
    for indices in sorted(copies.values(), key=position):
        size = len(result[-1])
        if size and (size >= even_size or size + len(indices) > MAX_ALIVE):
            result.append([])
        result[-1] += indices
    return [sorted(batch) for batch in result]
