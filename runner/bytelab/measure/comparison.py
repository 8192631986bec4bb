"""Warms the commands up, learns from that how many rounds can be afforded, and runs them."""

import sys
import time
from collections.abc import Sequence
from pathlib import Path

from bytelab.experiments.expand import Definition
from bytelab.launcher import Request
from bytelab.measure.cells import EXPERIMENT, Settings, define
from bytelab.plan import ROUNDS
from bytelab.session import open_session
from bytelab_analysis.model import Trial
from bytelab_analysis.rundir import Run, require_unused

# Pairs of a number of rounds and the seconds that may be spent to reach it. A short command is the
# noisiest, and its rounds are the cheapest.
_BUDGETS = ((100, 1.5), (30, 15.0))


def run_comparison(
    commands: Sequence[str],
    settings: Settings,
    rounds: int | None = None,
    cpus: Sequence[int] = (),
    seed: int | None = None,
    out: Path | None = None,
) -> Run:
    definition = define(commands, settings)
    if out:
        require_unused(out)
    if not settings.placement and definition.cells[0][0].placement == "auto":
        print("Each program is pinned to one CPU; threads need --placement free.", file=sys.stderr)
    round_s = _warm_up(definition, cpus)
    request = Request(
        rounds=rounds or affordable_rounds(round_s),
        cpus=list(cpus),
        seed=seed,
        no_profile=not settings.profile,
        kernels=(),
        accel="auto",
        out=out,
        dry_run=False,
    )
    run = request.carry_out(request.plan([definition]), label=EXPERIMENT)
    assert run, "only a dry run gives none"
    return run


def _warm_up(definition: Definition, cpus: Sequence[int]) -> float:
    """The seconds that one round will take. A failure is left for the run to record."""
    seconds = []
    with open_session(cpus) as session:
        for cell, _ in definition.cells:
            began = time.monotonic()
            session.executor.run(cell, Trial(cell.id, cell.id, round=0))
            seconds.append(time.monotonic() - began)
    return sum(seconds) + seconds[0]  # the first runs twice, as the A/A control


def affordable_rounds(round_s: float) -> int:
    """Fixed before anything is timed: stopping when the verdict looks good would bias it."""
    return max(ROUNDS["default"], *(min(most, int(s / round_s)) for most, s in _BUDGETS))
