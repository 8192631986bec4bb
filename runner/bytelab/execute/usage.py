"""Adds to a run's records what the keeper saw of its whole process tree."""

from dataclasses import replace

from bytelab.execute.process import Outcome
from bytelab.execute.records import Record
from bytelab_analysis.files.text import printable
from bytelab_analysis.model import EARLIER_STATUS, EXIT_STATUS, Cell, Params

LEFT_RUNNING = "left_running"
_MOSTLY = 0.8  # of a run's wall time


def with_usage(records: list[Record], cell: Cell, outcome: Outcome) -> list[Record]:
    """Adds to a run's records what the keeper saw of its whole process tree.

    What a workload reports itself stands. Under hyperfine, the totals would include hyperfine's.
    """
    facts: Params = {}
    if outcome.left:
        facts[LEFT_RUNNING] = printable(", ".join(dict.fromkeys(outcome.left)))
    if cell.ignore_failure and (status := max(stage.code for stage in outcome.exits)) > 0:
        facts[EXIT_STATUS] = status
        if (earlier := max((stage.code for stage in outcome.exits[:-1]), default=0)) > 0:
            facts[EARLIER_STATUS] = earlier
    metrics: dict[str, int | float] = {}
    if len(records) == 1 and records[0].ns and cell.timer != "hyperfine":
        metrics = _totals(records[0], cell, outcome)
    return [replace(r, facts=facts | r.facts, metrics=metrics | r.metrics) for r in records]


def _totals(record: Record, cell: Cell, outcome: Outcome) -> dict[str, int | float]:
    totals: dict[str, int | float] = {"peak_rss_bytes": outcome.peak_rss_bytes}
    wait_ns = record.start_ns - outcome.began_ns
    into_reader = cell.is_users and outcome.exits[-1].name == "pipe-read"
    if into_reader and 0 <= wait_ns <= outcome.wall_ns:
        totals["first_byte_ns"] = wait_ns
    # A workload's own set-up would be charged to its bytes, unless it is a small part of the run.
    if into_reader or record.ns >= _MOSTLY * outcome.wall_ns or cell.timer == "pv":
        totals |= {"user_ns": outcome.user_ns, "system_ns": outcome.system_ns}
        totals["cpu_ns"] = outcome.user_ns + outcome.system_ns
    return totals
