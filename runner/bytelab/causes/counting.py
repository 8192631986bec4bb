"""Counts a side's system calls and page faults, in untimed runs under the keeper."""

import time
from collections.abc import Sequence
from dataclasses import replace

from bytelab.causes.call_names import call_name
from bytelab.execute.executor import Executor
from bytelab.perf.run import run_observed
from bytelab_analysis.causes.finding import work_done
from bytelab_analysis.causes.model import Work
from bytelab_analysis.causes.tallies import Tally
from bytelab_analysis.model import Cell

_LEAST_MS, _MOST_MS = 300, 2000  # of the keeper's CPU time in one run
_QUICK_S = 0.1  # a run that is shorter is counted twice, to show which counts vary by themselves


def take_tallies(executor: Executor, cell: Cell, per: Work, run_s: float) -> Sequence[Tally]:
    """`run_s` is how long a plain run takes. Raises NoResult."""
    limit_ms = min(max(round(run_s * 1000), _LEAST_MS), _MOST_MS)
    launch = replace(executor.command_launch(cell), tallied=True, tally_ms=limit_ms)

    def tally() -> Tally:
        run = run_observed(executor, cell, launch)
        calls = {call_name(number): count for number, count in run.outcome.calls.items()}
        work = work_done(per, sum(r.bytes for r in run.records), sum(r.ops for r in run.records))
        return Tally(calls, run.outcome.calls_complete, run.outcome.faults, work)

    began = time.monotonic()
    first = tally()
    return [first, tally()] if time.monotonic() - began < _QUICK_S else [first]
