"""Makes the lines of samples.jsonl from a trial's records, and says what is odd in them."""

from collections.abc import Iterator

from bytelab.execute.records import Record
from bytelab.execute.usage import LEFT_RUNNING
from bytelab.privacy import redact, scrub, scrub_table
from bytelab_analysis.model import EXIT_STATUS, Cell, Sample, Trial, cell_name
from bytelab_analysis.modes import Accel

SLOWER_INTO_PIPE = "slower_into_pipe"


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
