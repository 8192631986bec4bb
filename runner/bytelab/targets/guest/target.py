"""A pinned kernel as a place to run trials: a boot for each round, and one for the profiles."""

import base64
import sys
from collections import defaultdict, deque
from collections.abc import Iterator, Mapping, Sequence
from contextlib import closing
from pathlib import Path
from typing import Any

from bytelab.kernels.catalogue import Kernel, find_kernel
from bytelab.kernels.needs import lacking
from bytelab.run.session import Session
from bytelab.targets.guest.facts import describe_guest, explain_loss
from bytelab.targets.guest.guest import Guest, GuestLost
from bytelab.targets.guest.launcher import Launcher
from bytelab.targets.guest.machine import choose_machine
from bytelab.targets.guest.protocol import ProfileCell, RunTrials
from bytelab.targets.host import Target
from bytelab_analysis.errors import InputError
from bytelab_analysis.files.atomic import replacing
from bytelab_analysis.model import Cell, Sample, Trial

_Batch = list[tuple[Cell, Trial]]

# How long a guest may stay silent beyond the time limit of the program that it is running.
_TRIAL_PATIENCE_S = 20
_PROFILE_PATIENCE_S = 300


def open_targets(kernels: Sequence[str], accel: str, session: Session) -> list[Target]:
    return guest_targets({name: find_kernel(name) for name in kernels}, accel, session)


def guest_targets(kernels: Mapping[str, Kernel], accel: str, session: Session) -> list[Target]:
    """One target for each kernel, under the name that `kernels` gives it."""
    for name, kernel in kernels.items():
        if missing := lacking(kernel.options, counted=accel == "count"):
            raise InputError(f"--accel {accel} cannot boot kernel {name}, which needs {missing}")
    if len({kernel.compiler for kernel in kernels.values()}) > 1:
        made = "; ".join(f"{name} by {kernel.compiler}" for name, kernel in kernels.items())
        print(f"warning: the kernels also differ in their compiler: {made}", file=sys.stderr)
    if accel == "count":
        from bytelab.targets.counted.target import counted_targets  # a timed run has no use for it

        return [*counted_targets(kernels, session)]
    launcher = Launcher(choose_machine(next(iter(kernels.values())), accel, session), session)
    return [GuestTarget(name, kernel, launcher) for name, kernel in kernels.items()]


class GuestTarget:
    def __init__(self, name: str, kernel: Kernel, launcher: Launcher) -> None:
        self.name = name
        self._kernel = kernel
        self._launcher = launcher
        self._described: set[tuple[str, str]] = set()

    def describe(self, run: Path) -> dict[str, Any]:
        try:
            facts, host = self._launcher.inspect(self._kernel)
        except GuestLost as lost:
            reason = explain_loss(lost, self.name, run)
            raise ChildProcessError(f"{run}: kernel {self.name}: {reason}") from lost
        return describe_guest(facts, self._kernel, self._launcher.machine, self.name, run) | host

    def run(self, trials: Sequence[tuple[Cell, Trial]], run: Path) -> Iterator[list[Sample]]:
        """A lost guest costs the trial that it was running; a new one takes the rest.

        If several were taking turns, each is tried again alone, to learn which it was.
        """
        pending = deque(_batches(trials))
        while pending:
            try:
                guest = self._launcher.fresh_guest(self._kernel)
            except GuestLost as lost:
                yield from self._unmeasured([t for batch in pending for t in batch], lost, run)
                return
            with closing(guest):
                try:
                    while pending:
                        yield from _run_batch(guest, pending[0], self._described)
                        pending.popleft()
                except GuestLost as lost:
                    suspects = pending.popleft()
                    if len(suspects) > 1:
                        pending.extendleft([suspect] for suspect in suspects)
                    else:
                        yield from self._unmeasured(suspects, lost, run)

    def profile(self, cells: Sequence[Cell], run: Path) -> Iterator[Cell]:
        folder = (run / "profiles").resolve()
        pending = deque(cells)
        while pending:
            try:
                with closing(self._launcher.fresh_guest(self._kernel)) as guest:
                    while pending:
                        request = ProfileCell(pending[0], self.name, str(folder))
                        _save(guest.ask(request, dict[str, str], _PROFILE_PATIENCE_S), folder)
                        yield pending.popleft()
            except GuestLost as lost:
                cell = pending.popleft()
                missing = f"no profile of {cell.experiment}/{cell.name} under {self.name}"
                print(f"warning: {missing}: {explain_loss(lost, self.name, run)}", file=sys.stderr)
                yield cell

    def _unmeasured(
        self, trials: Sequence[tuple[Cell, Trial]], lost: GuestLost, run: Path
    ) -> Iterator[list[Sample]]:
        reason = explain_loss(lost, self.name, run)
        for cell, trial in trials:
            sample = self._launcher.session.executor.unmeasured(cell, trial, lost.status, reason)
            sample.accel = self._launcher.machine.accel
            yield [sample]


def _batches(trials: Sequence[tuple[Cell, Trial]]) -> list[_Batch]:
    """An experiment's cells that take turns go together, and any other alone."""
    batches: dict[str | tuple[str], _Batch] = defaultdict(list)
    for cell, trial in trials:
        batches[(cell.experiment,) if cell.turn_ms else trial.id].append((cell, trial))
    return list(batches.values())


def _run_batch(
    guest: Guest, batch: _Batch, described: set[tuple[str, str]]
) -> Iterator[list[Sample]]:
    """Takes each trial out of `batch` as it ends, and notes the cells that have a footprint."""
    samples = guest.ask(RunTrials(batch, described), list[Sample], _TRIAL_PATIENCE_S)
    while True:
        if samples[0].footprint:
            described |= {(c.experiment, c.name) for c, t in batch if t.id == samples[0].trial}
        batch[:] = [entry for entry in batch if entry[1].id != samples[0].trial]
        yield samples
        if not batch:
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
