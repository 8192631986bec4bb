"""Times the cells of a round in short turns, next to each other (workloads/common/turns.h).

A process's turns share its addresses and pages, so they are not independent: each process gives
one sample, which is its middle turn.
"""

import contextlib
import random
from collections import defaultdict
from collections.abc import Iterator, Sequence

from bytelab.execute import suspension
from bytelab.execute.executor import MAX_TRIES, Executor
from bytelab.execute.heats import heats
from bytelab.execute.player import Player
from bytelab.execute.records import Record
from bytelab.execute.verdicts import NoResult
from bytelab.execute.watching import survey
from bytelab_analysis.model import Cell, Sample, Trial

Entry = tuple[Executor, Cell, Trial]

_FEWEST_TURNS, _MOST_TURNS = 3, 5


def run_side_by_side(entries: Sequence[Entry]) -> Iterator[list[Sample]]:
    """Yields each trial's samples once, though not in the order of `entries`.

    Nothing is running while the caller has a trial's samples.
    """
    survey((executor.watcher, cell) for executor, cell, _ in entries)
    experiments: dict[str, list[Entry]] = defaultdict(list)
    for entry in entries:
        experiments[entry[1].experiment].append(entry)
    for group in experiments.values():
        staying = [entry for entry in group if _takes_turns(entry)]
        together = [entry for entry in staying if not entry[0].stands_alone(entry[1])]
        for heat in heats([cell for _, cell, _ in together]):
            yield from _run_heat([together[index] for index in heat])
        for entry in staying:
            if not any(entry is other for other in together):
                yield from _run_heat([entry])
        for entry in group:
            if not _takes_turns(entry):
                executor, cell, trial = entry
                yield executor.run(cell, trial)


def _takes_turns(entry: Entry) -> bool:
    executor, cell, _ = entry
    return cell.turn_ms > 0 and cell.timer == "self" and executor.mode.real_time


def _run_heat(entries: list[Entry]) -> list[list[Sample]]:
    """It is run again if the lab was suspended meanwhile."""
    rng = random.Random(entries[0][2].id)
    for _ in range(MAX_TRIES):
        players, suspensions = [Player(*entry) for entry in entries], suspension.count()
        results = _play(players, rng)
        if suspension.count() == suspensions:
            break
    else:
        results = [NoResult("failed", f"it was suspended in each of {MAX_TRIES} tries")] * len(
            entries
        )
    return [player.samples(result) for player, result in zip(players, results, strict=True)]


def _play(players: list[Player], rng: random.Random) -> list[list[Record] | NoResult]:
    with contextlib.ExitStack() as stack:
        # One at a time: start-ups side by side would interleave their physical pages.
        for player in players:
            stack.callback(player.close)
            player.start()
        for _ in range(_turns_for([player for player in players if player.waiting])):
            for player in rng.sample(players, len(players)):
                player.take_turn()
        for player in players:
            player.dismiss()
        return [player.finish() for player in players]


def _turns_for(players: list[Player]) -> int:
    """More turns are worth their time where starting a process costs far more than a turn."""
    turn_ns = sum(player.turn_cost_ns for player in players)
    start_ns = sum(player.cost_ns for player in players)
    return _MOST_TURNS if start_ns > 2 * _MOST_TURNS * turn_ns else _FEWEST_TURNS
