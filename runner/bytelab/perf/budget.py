"""Decides how often a recording samples, and how long each cell runs for it."""

import contextlib
import math
import time
from collections.abc import Callable, Collection
from dataclasses import dataclass, replace

from bytelab.execute.executor import Executor
from bytelab.execute.processes.failures import NoResult
from bytelab.execute.processes.launch import Launch
from bytelab.perf.run import Observed, run_observed
from bytelab_analysis.model import Cell

_MAX_RUNS = 200
_MOST_SAMPLES = 50_000  # of long commands in one recording; reading them takes a few seconds
_LOWEST_FREQUENCY = 199
_TOO_THIN = 0.25  # of the time to be sampled

Job = tuple[Executor, Cell]  # a cell, and the executor of the target that runs it


@dataclass(frozen=True)
class Budget:
    frequency: int
    sampled_s: float  # the command is run again until its timed parts add up to this
    elapsed_s: float  # or this much time has gone by
    shortest_ms: int = 0  # for @{ms}, where starting any process costs more than the run itself
    finds_hottest: bool = True  # the instruction, which takes a run of objdump

    def frequency_for(self, jobs: Collection[Job]) -> int:
        """Long commands are sampled less often, by how long their last timed runs took."""
        ns = max(sum(_last_ns(jobs)), 1)
        affordable = round(_MOST_SAMPLES * 1e9 / ns) | 1  # odd, to be out of step with timers
        return min(self.frequency, max(affordable, _LOWEST_FREQUENCY))

    def spend(
        self, job: Job, launch: Launch, relaunch: Callable[[Executor, Cell], Launch]
    ) -> list[Observed]:
        """Runs a cell. One that spent the time on starting gets a last run, with a longer @{ms}."""
        executor, cell = job
        runs: list[Observed] = []
        sampled_s, deadline = 0.0, time.monotonic() + self.elapsed_s
        while sampled_s < self.sampled_s and len(runs) < _MAX_RUNS:
            runs.append(run_observed(executor, cell, launch))
            sampled_s += sum(record.ns for record in runs[-1].records) / 1e9
            if time.monotonic() > deadline:
                break
        # Where whole processes are sampled, a longer run would change the share of their start.
        if sampled_s < self.sampled_s * _TOO_THIN and _takes_ms(cell) and runs[0].windows:
            times = max(sampled_s * 1000 / len(runs) / cell.duration_ms, 1)  # as in a sweep
            longer = replace(cell, duration_ms=math.ceil(self.sampled_s * 1000 / times))
            if longer.duration_ms > cell.duration_ms:
                with contextlib.suppress(NoResult):  # its time limit, say, allows no longer run
                    runs.append(run_observed(executor, longer, relaunch(executor, longer)))
        return runs


# 2,000 samples of a busy stage put a share within about 2 points, 19 times in 20.
USUAL = Budget(4999, 0.4, 1.0)
_EMULATED = Budget(499, 2.0, 6.0, shortest_ms=2000)
_QUICK = Budget(7993, 0.2, 0.3, finds_hottest=False)
# The same number of samples sooner, for commands that can be run twice in that time.
_QUICKEST = Budget(19997, 0.08, 0.2, finds_hottest=False)


def choose_budget(jobs: Collection[Job], quick: bool) -> Budget:
    if any(executor.mode.emulated for executor, _ in jobs):
        return _EMULATED
    if not quick:
        return USUAL
    return _QUICKEST if 0 < max(_last_ns(jobs)) < _QUICKEST.sampled_s * 1e9 / 2 else _QUICK


def _last_ns(jobs: Collection[Job]) -> list[int]:
    return [on.cutoff.whole_ns.get((cell.experiment, cell.name), 0) for on, cell in jobs]


def _takes_ms(cell: Cell) -> bool:
    texts = [*(word for words in cell.command for word in words), *cell.env.values()]
    return cell.duration_ms > 0 and any("@{ms}" in text for text in texts)
