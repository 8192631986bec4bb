"""The cliff finder as a step of a run."""

from pathlib import Path

from bytelab.execute.executor import Executor
from bytelab_analysis.cliffs.model import CLIFFS, write_cliffs


def add_cliffs(executor: Executor, run: Path, seed: int, quick: bool = False) -> None:
    """Write RUN/cliffs.json, unless an earlier attempt at the run did."""
    from bytelab.cliffs.finder import find_cliffs  # numpy would slow every other run

    if not (run / CLIFFS).exists():
        write_cliffs(run / CLIFFS, find_cliffs(executor, seed, seconds=8 if quick else 20))
