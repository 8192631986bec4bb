"""A progress bar on a terminal, and plain lines in a log.

It draws only between trials and has no thread, so it never runs while something is being timed.
"""

import time
from collections import Counter, deque
from collections.abc import Iterable
from typing import Self

import rich.progress

from bytelab.terminal.console import console
from bytelab_analysis.model import NATIVE, Cell, Sample, Trial
from bytelab_analysis.rundir import Run
from bytelab_analysis.text import printable

# First guesses, in seconds, until the real thing has been seen.
_TRIAL_OVERHEAD = 0.03
_CLIFFS = 12.0
_PROFILE = 1.0
_REDRAW_EVERY = 0.25


class Progress:
    def __init__(self, run: Run) -> None:
        plan = run.plan
        self._rounds = plan.rounds
        self._console = console(stderr=True)
        self._bar = rich.progress.Progress(
            rich.progress.BarColumn(bar_width=24),
            rich.progress.TaskProgressColumn(),
            rich.progress.TextColumn("{task.fields[left]}  {task.description}", markup=False),
            console=self._console,
            auto_refresh=False,
            transient=True,
            disable=not self._console.is_terminal,
        )
        self._task = self._bar.add_task("", left="")
        self._cost = {cell.id: cell.duration_ms / 1000 + _TRIAL_OVERHEAD for cell in plan.cells}
        self._cell_of: dict[str, str] = {}
        self._pending: Counter[str] = Counter()
        done = run.finished_trials
        self._expect(trial for trial in plan.trials if trial.id not in done)
        profiled = sum(cell.profile + cell.counters for cell in plan.cells) * plan.profile
        self._profiles_left = profiled * len(plan.targets) * _PROFILE
        self._cliffs_left = _CLIFFS * plan.cliffs
        self._stage = self._phase = ""
        self._logged: deque[str] = deque(maxlen=2)  # a gate's two builds take turns all the time
        self._reported: set[tuple[str, str]] = set()
        self._began = self._last_step = self._last_draw = time.monotonic()

    def __enter__(self) -> Self:
        self._bar.start()
        return self

    def __exit__(self, *_: object) -> None:
        if self._console.is_terminal:
            self._bar.stop()

    def _expect(self, trials: Iterable[Trial]) -> None:
        for trial in trials:
            self._cell_of[trial.id] = trial.cell
            self._pending[trial.cell] += 1

    def begin_confirming(self, trials: Iterable[Trial]) -> None:
        self._stage = "confirming, "
        self._expect(trials)

    def begin_round(self, first: Trial) -> None:
        phase = f"{self._stage}round {first.round + 1}"
        phase += f" of {self._rounds}" * (first.round < self._rounds)
        if first.screen:
            phase = f"screening, pass {first.round + 1}"
        self._begin(phase if first.target == NATIVE else f"{phase} under {first.target}")

    def begin_cliffs(self) -> None:
        self._begin("looking for cliffs")
        self._cliffs_left = 0

    def begin_profiles(self, target: str) -> None:
        self._begin("profiling" if target == NATIVE else f"profiling under {target}")

    def measured(self, samples: list[Sample]) -> None:
        first, moment = samples[0], time.monotonic()
        cell = self._cell_of[first.trial]
        self._pending[cell] -= 1
        self._cost[cell], self._last_step = moment - self._last_step, moment
        if first.status in ("failed", "timeout") and (cell, first.reason) not in self._reported:
            self._reported.add((cell, first.reason))
            self._say(f"{first.status}: {first.experiment} {first.cell}: {first.reason}")
        if moment - self._last_draw > _REDRAW_EVERY:
            self._draw(first.experiment)

    def profiled(self, cell: Cell) -> None:
        self._profiles_left -= (cell.profile + cell.counters) * _PROFILE
        self._draw(cell.experiment)

    def _seconds_left(self) -> float:
        trials = sum(self._cost[cell] * count for cell, count in self._pending.items())
        return trials + self._cliffs_left + max(self._profiles_left, 0)

    def _begin(self, phase: str) -> None:
        self._phase = phase
        if self._console.is_terminal:
            self._draw("")
        elif phase not in self._logged:
            self._logged.append(phase)
            self._say(f"{phase}; about {_clock(self._seconds_left())} left")
        self._last_step = time.monotonic()

    def _draw(self, detail: str) -> None:
        self._last_draw = time.monotonic()
        if not self._console.is_terminal:
            return
        spent, left = self._last_draw - self._began, self._seconds_left()
        self._bar.update(
            self._task,
            total=spent + left,
            completed=spent,
            left=f"{_clock(left)} left",
            description=f"{self._phase}  {detail}",
            refresh=True,
        )

    def _say(self, line: str) -> None:
        self._console.print(printable(line), soft_wrap=True)


def _clock(seconds: float) -> str:
    minutes, rest = divmod(round(seconds), 60)
    return f"{minutes}:{rest:02}"
