"""A pinned kernel as a place to time trials: a boot for each round, and one for the profiles."""

import base64
import sys
from collections import defaultdict, deque
from collections.abc import Callable, Iterator, Sequence
from contextlib import closing
from dataclasses import replace
from pathlib import Path
from typing import Any, TypeVar

from bytelab.kernels.catalogue import Kernel
from bytelab.run.session import Session
from bytelab.run.target import Batch
from bytelab.targets.guest.boot import Guest, GuestLost
from bytelab.targets.guest.facts import describe_guest, explain_loss
from bytelab.targets.guest.launcher import Launcher
from bytelab.targets.guest.machine import choose_machine
from bytelab.targets.guest.protocol import ProfileCell, RunTrials
from bytelab.targets.guest.side import GuestSide
from bytelab_analysis.files.atomic import replacing
from bytelab_analysis.model import Cell, Sample, Trial
from bytelab_analysis.modes import Mode

T = TypeVar("T")
_Group = list[tuple[Cell, Trial]]  # trials that a guest is asked for at once

# How long a guest may stay silent beyond the time limit of the program that it is running.
_TRIAL_PATIENCE_S = 20
_PROFILE_PATIENCE_S = 300


def timed_targets(
    sides: Sequence[GuestSide], asked: Mode | None, session: Session
) -> list["TimedTarget"]:
    launcher = Launcher(choose_machine(sides[0].kernel, asked, session), session)
    spaces = {side.name: side.environment.space for side in sides}
    nothing_yet = RunTrials([], spaces, {name: set() for name in spaces})
    return [TimedTarget(side, launcher, nothing_yet) for side in sides]


class TimedTarget:
    def __init__(self, side: GuestSide, launcher: Launcher, request: RunTrials) -> None:
        """All the targets of a run share `request`, which lacks only its trials."""
        self.name, self._kernel, self._side = side.name, side.kernel, side
        self._launcher, self._request = launcher, request

    def describe(self, run: Path) -> dict[str, Any]:
        try:
            facts, host = self._boot(self._launcher.inspect, run)
        except GuestLost as lost:
            reason = explain_loss(lost, self.name, run)
            raise ChildProcessError(f"{run}: kernel {self.name}: {reason}") from lost
        described = describe_guest(facts, self._kernel, self._launcher.machine, self.name, run)
        return described | host | self._side.described()

    def run(self, trials: Batch, run: Path) -> Iterator[list[Sample]]:
        """A lost guest costs the trial that it was running; a new one takes the rest."""
        return self._run_groups(_groups(trials), run)

    def _run_groups(self, groups: list[_Group], run: Path) -> Iterator[list[Sample]]:
        pending = deque(groups)
        while pending:
            try:
                guest = self._boot(self._launcher.fresh_guest, run)
            except GuestLost as lost:
                yield from self._unmeasured([t for group in pending for t in group], lost, run)
                return
            try:
                with closing(guest):
                    while pending:
                        yield from _run_group(guest, replace(self._request, trials=pending[0]))
                        pending.popleft()
            except GuestLost as lost:
                yield from self._after_loss(pending.popleft(), lost, run)

    def _after_loss(self, suspects: _Group, lost: GuestLost, run: Path) -> list[list[Sample]]:
        """If several trials were taking turns, each is tried again alone, to learn which it was.

        If it was none, they all bear the loss: a kernel that crashes only at times must not pass.
        """
        if len(suspects) > 1:
            described = set(self._request.described[self.name])
            alone = list(self._run_groups([[suspect] for suspect in suspects], run))
            if any(samples[0].status == lost.status for samples in alone):
                return alone
            self._request.described[self.name] = described
        return list(self._unmeasured(suspects, lost, run))

    def profile(self, cells: Sequence[Cell], run: Path) -> Iterator[Cell]:
        folder = (run / "profiles").resolve()
        pending = deque(cells)
        while pending:
            try:
                with closing(self._boot(self._launcher.fresh_guest, run)) as guest:
                    while pending:
                        space = self._side.environment.space
                        request = ProfileCell(pending[0], self.name, str(folder), space)
                        _save(guest.ask(request, dict[str, str], _PROFILE_PATIENCE_S), folder)
                        yield pending.popleft()
            except GuestLost as lost:
                cell = pending.popleft()
                missing = f"no profile of {cell.experiment}/{cell.name} under {self.name}"
                print(f"warning: {missing}: {explain_loss(lost, self.name, run)}", file=sys.stderr)
                yield cell

    def _boot(self, start: Callable[[Kernel], T], run: Path) -> T:
        """An emulated boot that is lost is tried once more, since QEMU can be the cause.

        Under QEMU 7.2 a sound kernel has panicked with flags that no CPU could hold. An emulated
        run gives no verdict, so a kernel that only sometimes boots cannot pass by this.
        """
        try:
            return start(self._kernel)
        except GuestLost as lost:
            if self._launcher.machine.mode.real_time or not lost.console:
                raise
            reason = explain_loss(lost, self.name, run)
            print(f"warning: booting kernel {self.name} again: {reason}", file=sys.stderr)
        return start(self._kernel)

    def _unmeasured(self, trials: Batch, lost: GuestLost, run: Path) -> Iterator[list[Sample]]:
        reason = explain_loss(lost, self.name, run)
        for cell, trial in trials:
            sample = self._launcher.session.executor.unmeasured(cell, trial, lost.status, reason)
            sample.accel = self._launcher.machine.mode.name
            yield [sample]


def _groups(trials: Batch) -> list[_Group]:
    """An experiment's cells that take turns go together, and any other alone."""
    groups: dict[str | tuple[str], _Group] = defaultdict(list)
    for cell, trial in trials:
        groups[(cell.experiment,) if cell.turn_ms else trial.id].append((cell, trial))
    return list(groups.values())


def _run_group(guest: Guest, request: RunTrials) -> Iterator[list[Sample]]:
    """Takes each trial out of `request` as it ends, and notes the cells that have a footprint."""
    group = request.trials
    samples = guest.ask(request, list[Sample], _TRIAL_PATIENCE_S)
    while True:
        for cell, trial in group:
            if samples[0].footprint and trial.id == samples[0].trial:
                request.described[trial.target].add((cell.experiment, cell.name))
        group[:] = [entry for entry in group if entry[1].id != samples[0].trial]
        yield samples
        if not group:
            return
        samples = guest.next_result(list[Sample], _TRIAL_PATIENCE_S)


def _save(files: dict[str, str], folder: Path) -> None:
    """Each file appears whole or not at all, and only inside `folder`."""
    for name, content in files.items():
        path = (folder / name).resolve()
        if not path.is_relative_to(folder):
            raise ChildProcessError(f"a guest sent the file {name!r}, which is outside {folder}")
        path.parent.mkdir(parents=True, exist_ok=True)
        with replacing(path) as draft:
            draft.write_bytes(base64.b64decode(content))
