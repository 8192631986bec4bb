"""Makes samples from a trial's records and the keeper's totals, and says what is odd in them."""

from collections.abc import Iterator
from dataclasses import replace

from bytelab.execute.processes.launch import Outcome
from bytelab.execute.timing.records import Record
from bytelab.privacy import redact, scrub, scrub_table
from bytelab_analysis.files.text import printable
from bytelab_analysis.model import (
    EARLIER_STATUS,
    EXIT_STATUS,
    Cell,
    Params,
    Sample,
    Trial,
    cell_name,
)
from bytelab_analysis.modes import Accel

SLOWER_INTO_PIPE = "slower_into_pipe"
LEFT_RUNNING = "left_running"
MOSTLY = 0.8  # of a run's wall time


def sample_of(cell: Cell, trial: Trial, accel: Accel, record: Record, of: int = 1) -> Sample:
    point = {k: v for k, v in scrub_table(record.point, redact).items() if k not in cell.params}
    names = ([cell.name] if cell.params or not point else []) + (
        [cell_name(point)] if point else []
    )
    return Sample(
        trial=trial.id,
        experiment=cell.experiment,
        cell=",".join(names),
        round=trial.round,
        status="skipped" if record.skip else "ok",
        bytes=record.bytes,
        ns=record.ns,
        ops=record.ops,
        params=cell.params | point,
        facts=scrub_table(record.facts),
        reason=scrub(record.skip),
        target=trial.target,
        accel=accel,
        control=cell.control,
        screen=trial.screen,
        of=of,
        metrics=record.metrics,
        launch_ns=record.launch_ns,
        scale=record.scale,
    )


def notices(sample: Sample) -> Iterator[str]:
    if left := sample.facts.get(LEFT_RUNNING):
        yield (
            f"'{sample.cell}' left {left} running, which is not waited for and is ended after "
            "each run; start a server in the set-up instead"
        )
    if status := sample.facts.get(EXIT_STATUS):
        yield f"'{sample.cell}' exited with status {status}, which is ignored as asked"
    if factor := sample.facts.get(SLOWER_INTO_PIPE):
        yield (
            f"'{sample.cell}' may be skipping its work because its output is /dev/null: into a "
            f'pipe it took {factor}x as long. Use --output pipe (in a file: stdout = "pipe")'
        )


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
    if record.scale:  # a harness chooses how much work to do, so its CPU time says nothing
        return totals
    wait_ns = record.start_ns - outcome.began_ns
    into_reader = cell.is_users and outcome.exits[-1].name == "pipe-read"
    if into_reader and 0 <= wait_ns <= outcome.wall_ns:
        totals["first_byte_ns"] = wait_ns
    # A workload's own set-up would be charged to its bytes, unless it is a small part of the run.
    if into_reader or record.ns >= MOSTLY * outcome.wall_ns or cell.timer == "pv":
        totals |= {"user_ns": outcome.user_ns, "system_ns": outcome.system_ns}
        totals["cpu_ns"] = outcome.user_ns + outcome.system_ns
    return totals
