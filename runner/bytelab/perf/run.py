"""Runs a cell for perf to watch: as in a trial, and held to the same checks."""

from dataclasses import dataclass

from bytelab.execute.executor import Executor
from bytelab.execute.processes.failures import NoResult
from bytelab.execute.processes.launch import Launch, Outcome
from bytelab.execute.timing.records import Record
from bytelab.execute.timing.timers import untimed_adapter
from bytelab_analysis.model import Cell


@dataclass(frozen=True)
class Observed:
    outcome: Outcome
    records: list[Record]

    @property
    def windows(self) -> list[tuple[int, int]]:
        """The timed parts, on CLOCK_MONOTONIC, are known only if each record says when it began."""
        timed = [record for record in self.records if record.ns]
        known = all(record.start_ns for record in timed)
        return [(r.start_ns, r.start_ns + r.ns) for r in timed if known]


def run_observed(executor: Executor, cell: Cell, launch: Launch) -> Observed:
    outcome = executor.execute(launch)
    records = untimed_adapter(cell).read(outcome, executor.timing(cell))
    if all(record.skip for record in records):
        raise NoResult("skipped", records[0].skip)
    return Observed(outcome, records)
