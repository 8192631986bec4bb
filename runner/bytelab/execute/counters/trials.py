"""Adds instructions and cycles to a trial's records, without changing its time.

The kernel programs the PMU at each context switch of a counted task, and in a VM that traps to the
hypervisor. So a timed run is counted only while its cell is seen to switch seldom. Otherwise the
counts come from a twin: the same trial, run once more and not timed.
"""

from collections import defaultdict
from collections.abc import Callable
from dataclasses import replace

from bytelab.execute.counters import access, coverage
from bytelab.execute.counters.readings import Withheld, figures
from bytelab.execute.processes.failures import NoResult
from bytelab.execute.processes.launch import Launch, Outcome
from bytelab.execute.timing.records import Record
from bytelab_analysis.model import Cell, Params, Trial, cell_name, why_missing_fact
from bytelab_analysis.modes import Mode

COUNTED_IN = "counted_in"  # the fact that says "timed run" or "twin run"
Run = tuple[list[Record], Outcome]

_TOLERATED = 0.005  # what counting may add to a time
_FUTILE_TWINS = 3  # in a row that failed, or did not cover the timed work; no more are run
_START_SWITCHES = 20  # what giving the counters to a process and collecting them costs, in switches


class TrialCounters:
    """Remembers the cells that are cheap to count.

    A session's executors share one, so that a cell runs as often on each build or environment.
    """

    def __init__(self, mode: Mode) -> None:
        self.enabled = mode.real_time
        self._cheap: dict[tuple[str, str], bool] = {}
        self._futile: dict[tuple[str, str], list[str]] = defaultdict(list)  # their reasons

    def wanted(self, trial: Trial) -> bool:
        return self.enabled and not trial.screen and bool(access.counter_access().events)

    def counted(self, cell: Cell, launch: Launch) -> Launch:
        """Returns the launch with the keeper's order to count (tools/keeper/counters.h)."""
        stages = len(launch.stages) - coverage.has_added_reader(cell)
        events = (f"{e.type}:{e.config}:{e.user_only:d}" for e in access.counter_access().events)
        shared = coverage.reads_for_itself(cell)
        return replace(launch, events=" ".join([str(stages), f"{shared:d}", *events]))

    def for_timing(
        self, cell: Cell, trial: Trial, launch: Launch, watched: Outcome | None = None
    ) -> Launch:
        """Returns the launch of a timed run. A watched run, if any, spares the first twin."""
        if self.wanted(trial) and not self.needs_twin(cell, trial, watched):
            return self.counted(cell, launch)
        return launch

    def needs_twin(self, cell: Cell, trial: Trial, watched: Outcome | None) -> bool:
        if not self.wanted(trial):
            return False
        seems_cheap = watched is not None and _is_cheap(
            watched.sleeps - watched.stops + _START_SWITCHES, watched.wall_ns
        )
        cheap = self._cheap.get((cell.experiment, cell.name), seems_cheap)
        return cell.timer == "hyperfine" or not cheap

    def was_disturbed(self, cell: Cell, trial: Trial, run: Run, turns: int = 0) -> bool:
        """Learns from a timed run. True if it was counted at too high a cost, and must be repeated.

        A cell that was dear to count once is never again counted while it is timed.
        """
        if not self.wanted(trial):
            return False
        (records, outcome), key = run, (cell.experiment, cell.name)
        timed_ns = sum(r.ns for r in records) if cell.timer == "self" else outcome.wall_ns
        switches = outcome.sleeps + outcome.preemptions
        if turns:  # the start, and stopping every stage between turns, are outside the timed parts
            switches -= 3 * (turns + 2) * len(outcome.exits)
        else:
            switches += _START_SWITCHES
        cheap = _is_cheap(switches, timed_ns * (turns or 1))
        self._cheap[key] = cheap and self._cheap.get(key, True)
        return bool(outcome.counters) and not cheap

    def added(
        self, cell: Cell, trial: Trial, run: Run, twin: Callable[[], Run], turns: int = 0
    ) -> list[Record]:
        """Returns a timed run's records with their counts, or with the reason for having none."""
        records, outcome = run
        if not (self.wanted(trial) and any(record.ns for record in records)):
            return records
        key, covered = (cell.experiment, cell.name), False
        where: Params = {COUNTED_IN: "timed run" if outcome.counters else "twin run"}
        try:
            coverage.require_known_work(cell, records)
            if not outcome.counters and len(self._futile[key]) >= _FUTILE_TWINS:
                raise Withheld(self._futile[key][-1])
            counted, outcome = run if outcome.counters else twin()
            coverage.require_known_work(cell, counted)
        except Withheld as why:
            return [_without_counts(record, str(why)) for record in records]
        except NoResult:
            why_not = "the run that was to count it failed, though the timed one did not"
            self._futile[key].append(why_not)
            return [_without_counts(record, why_not) for record in records]
        by_point = {cell_name(record.point): record for record in counted if record.ns}
        alone, results, why_not = len(counted) == 1 and not turns, [], ""
        for record in records:
            try:
                if not (same := by_point.get(cell_name(record.point))):
                    raise Withheld("the run that was to count it did not report this point")
                readings, work, extent = coverage.covering(cell, same, outcome, alone)
                covered = True
                counts, facts = figures(access.counter_access().events, readings, extent)
                results.append(_with(record, counts, work, facts | where if counts else facts))
            except Withheld as why:
                results.append(_without_counts(record, why_not := str(why)))
        self._futile[key] = [] if covered else [*self._futile[key], why_not]
        return results


def _is_cheap(switches: int, timed_ns: int) -> bool:
    """`switches` is an estimate that may fall below 0, so no run is taken to have had none."""
    return max(switches, 1) * access.counter_access().switch_ns <= _TOLERATED * timed_ns


def _without_counts(record: Record, why: str) -> Record:
    names = access.counter_access().names
    return _with(record, {}, 1, {why_missing_fact(name): why for name in names})


def _with(record: Record, counts: dict[str, int], work: int, facts: Params) -> Record:
    """Puts counts for `work` into the record's own bytes or operations, as a twin's may differ.

    A program that reports a metric of the same name keeps it, and gets none of the lab's.
    """
    if not record.ns or record.metrics.keys() & access.NAMES:
        return record
    here, own = access.counter_access(), coverage.work_of(record)
    absent: Params = {why_missing_fact(name): why for name, why in here.missing.items()}
    metrics = {name: n if own == work else n * own / work for name, n in counts.items()}
    return replace(record, metrics=record.metrics | metrics, facts=record.facts | absent | facts)
