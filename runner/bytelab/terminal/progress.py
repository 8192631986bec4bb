"""A progress bar on a terminal, and plain lines in a log.

It draws only between trials and has no thread, so it never runs while something is being timed.
"""

import time
from collections import Counter
from collections.abc import Iterable, Mapping, Sequence
from typing import Self

import rich.progress

from bytelab.terminal.console import console
from bytelab_analysis.files.text import printable
from bytelab_analysis.model import NATIVE, Cell, Sample, Trial
from bytelab_analysis.results.costs import Slot, budget_left
from bytelab_analysis.rundir import Run

# First guesses, in seconds, until the real thing has been seen.
_TRIAL_OVERHEAD = 0.03
_TURNS = 8
_CLIFFS = 12.0
_PROFILE = 1.0
_REDRAW_EVERY = 0.25
_WORTH_FORETELLING = 5.0
_LOGGED_ROUNDS = 20
_LOG_EVERY = 10.0  # after those, as there may be thousands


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
        self._cost = {
            cell.id: (cell.turn_ms * _TURNS or cell.duration_ms) / 1000 + _TRIAL_OVERHEAD
            for cell in plan.cells
        }
        self._budget_left = budget_left(plan, run.samples)
        self._cell_of: dict[str, str] = {}
        self._pending: Counter[str] = Counter()
        # A guest counts all of a cell's rounds at once, and no guess at its time would be close.
        self._counting = plan.counted
        self._counted = self._to_count = 0
        done = run.finished_trials
        self._expect(trial for trial in plan.trials if trial.id not in done)
        profiled = sum(cell.profile + cell.counters for cell in plan.cells) * plan.profile
        self._profiles_left = profiled * len(plan.targets) * _PROFILE
        self._cliffs_left = _CLIFFS * plan.cliffs
        self._stage = self._phase = ""
        self._open = 0
        self._logged = ""
        self._machines = {target: plan.machine_of(target) for target in plan.targets}
        self._has_environments = bool(plan.environments)
        self._reported: set[tuple[str, str]] = set()
        self._began = self._last_log = self._last_draw = time.monotonic()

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

    def expect_more(self, trials: Sequence[Trial]) -> None:
        self._stage = "confirming, "
        self._open = len({trial.cell for trial in trials})
        self._expect(trials)

    def foresee(
        self, trials: Sequence[Trial], trial_s: Mapping[Slot, float], least: float, most: float
    ) -> None:
        """Takes the first real guesses, for a run that is now to have these trials."""
        self._pending.clear()
        self._expect(trials)
        self._cost |= {cell: seconds for (cell, _), seconds in trial_s.items()}
        if most <= _WORTH_FORETELLING:
            return
        low, high = _rough(least), _rough(most)
        if low == high:
            self.say(f"The trials will take about {high}.")
        else:
            self.say(f"The trials will take from {low}, if the answer is clear, to about {high}.")

    def begin_round(self, first: Trial) -> None:
        if self._counting:
            return
        added = first.round >= self._rounds and not first.screen
        if first.screen:
            phase = f"screening, pass {first.round + 1}"
        elif added:
            phase = f"round {first.round + 1}" + (
                f", for {self._open} open cells" if self._open > 1 else ""
            )
        else:
            phase = f"{self._stage}round {first.round + 1}"
            phase += f" of {self._rounds}" if self._rounds > 1 or self._budget_left <= 0 else ""
        if (machine := self._machines[first.target]) != NATIVE:
            phase += f" under {machine}"
        self._begin(phase, _LOG_EVERY if added or first.round >= _LOGGED_ROUNDS else 0)

    def counted(self, done: int, left: int, running: Sequence[str]) -> None:
        self._phase, self._counted, self._to_count = "counting", done, left
        line, moment = f"counting; {self._left()}", time.monotonic()
        if self._console.is_terminal:
            if moment - self._last_draw > _REDRAW_EVERY:
                self._draw(", ".join(dict.fromkeys(running)))
        elif line != self._logged and (not self._logged or moment - self._last_log >= _LOG_EVERY):
            self._logged, self._last_log = line, moment
            self.say(line)

    def begin_cliffs(self) -> None:
        self._budget_left = 0
        self._begin("looking for cliffs")
        self._cliffs_left = 0

    def begin_profiles(self, target: str) -> None:
        self._budget_left = 0
        if not self._counting:
            self._begin("profiling" if target == NATIVE else f"profiling under {target}")

    def measured(self, samples: list[Sample]) -> None:
        first, moment = samples[0], time.monotonic()
        cell = self._cell_of[first.trial]
        self._pending[cell] -= 1
        self._budget_left -= first.cost_ns / 1e9
        if not (first.status == "skipped" and self._has_environments):  # it may run in the others
            self._cost[cell] = first.cost_ns / 1e9
        if first.status in ("failed", "timeout") and (cell, first.reason) not in self._reported:
            self._reported.add((cell, first.reason))
            where = f" in {first.target}" if self._has_environments else ""
            self.say(f"{first.status}: {first.experiment} {first.cell}{where}: {first.reason}")
        if moment - self._last_draw > _REDRAW_EVERY:
            self._draw(first.experiment)

    def profiled(self, cell: Cell) -> None:
        self._profiles_left -= (cell.profile + cell.counters) * _PROFILE
        self._draw(cell.experiment)

    def _seconds_left(self) -> float:
        """How long the run has to go. With a budget, this is the most that it can take."""
        trials = sum(self._cost[cell] * count for cell, count in self._pending.items())
        return max(trials, self._budget_left) + self._cliffs_left + max(self._profiles_left, 0)

    def _left(self) -> str:
        if self._counting:
            return f"{self._to_count} of {self._counted + self._to_count} cells left"
        bound = "up to" if self._budget_left > 0 else "about"
        return f"{bound} {_clock(self._seconds_left())} left"

    def _begin(self, phase: str, at_most_every: float = 0) -> None:
        self._phase, moment = phase, time.monotonic()
        if self._console.is_terminal:
            if not at_most_every:
                self._draw("")
        elif phase != self._logged and moment - self._last_log >= at_most_every:
            self._logged, self._last_log = phase, moment
            self.say(f"{phase}; {self._left()}")

    def _draw(self, detail: str) -> None:
        self._last_draw = time.monotonic()
        if not self._console.is_terminal:
            return
        spent, left = self._last_draw - self._began, self._seconds_left()
        if self._counting:
            spent, left = self._counted, self._to_count
        self._bar.update(
            self._task,
            total=spent + left,
            completed=spent,
            left=self._left(),
            description=f"{self._phase}  {detail}",
            refresh=True,
        )

    def say(self, line: str) -> None:
        self._console.print(printable(line), soft_wrap=True)


def _rough(seconds: float) -> str:
    return f"{max(round(seconds), 1)} s" if seconds < 100 else f"{round(seconds / 60)} min"


def _clock(seconds: float) -> str:
    minutes, rest = divmod(round(seconds), 60)
    return f"{minutes}:{rest:02}"
