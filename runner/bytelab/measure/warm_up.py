"""Runs each command once, untimed, and learns from that how many rounds can be afforded."""

import time
from collections.abc import Sequence

from bytelab.experiments.expand import Definition
from bytelab.plan import ROUNDS
from bytelab.session import open_session
from bytelab_analysis.model import Trial

# Pairs of a number of rounds and the seconds that may be spent to reach it. A short command is the
# noisiest, and its rounds are the cheapest.
_BUDGETS = ((100, 1.5), (30, 15.0))


def warm_up(definition: Definition, cpus: Sequence[int]) -> float:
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
