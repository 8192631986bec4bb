"""A pinned kernel as a place to run trials: a boot for each round, and one for the profiles."""

import base64
import hashlib
import itertools
import sys
from collections import deque
from collections.abc import Iterator, Sequence
from contextlib import closing
from pathlib import Path
from typing import Any

from bytelab.kernels.catalogue import Kernel, find_kernel
from bytelab.kernels.matching import settings
from bytelab.session import Session
from bytelab.targets import Target
from bytelab.vm.guest import GuestLost
from bytelab.vm.launcher import Launcher
from bytelab.vm.machine import choose_machine
from bytelab.vm.protocol import ProfileCell, RunTrial
from bytelab_analysis.atomic import replacing
from bytelab_analysis.model import Cell, Sample, Trial

# How long a guest may stay silent beyond the time limit of the program that it is running.
_TRIAL_PATIENCE_S = 20
_PROFILE_PATIENCE_S = 300


def open_targets(kernels: Sequence[str], accel: str, session: Session) -> list[Target]:
    built = [find_kernel(name) for name in kernels]
    if len({kernel.compiler for kernel in built}) > 1:
        made = "; ".join(f"{kernel.name} by {kernel.compiler}" for kernel in built)
        print(f"warning: the kernels also differ in their compiler: {made}", file=sys.stderr)
    launcher = Launcher(choose_machine(built[0], accel, session), session)
    return [GuestTarget(kernel, launcher) for kernel in built]


class GuestTarget:
    def __init__(self, kernel: Kernel, launcher: Launcher) -> None:
        self.name = kernel.name
        self._kernel = kernel
        self._launcher = launcher

    def describe(self, run: Path) -> dict[str, Any]:
        (run / "kernels").mkdir(exist_ok=True)
        try:
            facts = self._launcher.inspect(self._kernel)
        except GuestLost as lost:
            raise ChildProcessError(
                f"{run}: kernel {self.name}: {self._explain(lost, run)}"
            ) from lost
        (run / "kernels" / f"{self.name}.config").write_text(facts.config or "")
        machine = self._launcher.machine
        return {
            **facts.machine,
            "accel": machine.accel,
            "variant": self._kernel.variant.name,
            "image_sha256": hashlib.sha256(self._kernel.image.read_bytes()).hexdigest(),
            "settings": settings(facts.running),
            "host_cpus": machine.cpus,
            # What the guest counts varies a little from boot to boot.
            "memory_mib": machine.memory_mib,
        }

    def run(self, trials: Sequence[tuple[Cell, Trial]], run: Path) -> Iterator[list[Sample]]:
        """A lost guest costs the trial that it was running; a new one takes the rest."""
        pending = deque(trials)
        while pending:
            try:
                guest = self._launcher.fresh_guest(self._kernel)
            except GuestLost as lost:
                yield from self._unmeasured(pending, lost, run)
                return
            with closing(guest):
                try:
                    while pending:
                        yield guest.ask(RunTrial(*pending[0]), list[Sample], _TRIAL_PATIENCE_S)
                        pending.popleft()
                except GuestLost as lost:
                    yield from self._unmeasured([pending.popleft()], lost, run)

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
                print(f"warning: {missing}: {self._explain(lost, run)}", file=sys.stderr)
                yield cell

    def _unmeasured(
        self, trials: Sequence[tuple[Cell, Trial]], lost: GuestLost, run: Path
    ) -> Iterator[list[Sample]]:
        reason = self._explain(lost, run)
        for cell, trial in trials:
            sample = self._launcher.session.executor.unmeasured(cell, trial, lost.status, reason)
            sample.accel = self._launcher.machine.accel
            yield [sample]

    def _explain(self, lost: GuestLost, run: Path) -> str:
        """Saves the console's log in the run, and names it."""
        if not lost.console:
            return str(lost)
        logs = (Path("kernels", f"{self.name}.console-{n}.log") for n in itertools.count(1))
        log = next(log for log in logs if not (run / log).exists())
        (run / log).write_text(lost.console)
        return f"{lost} (see {log} in the run)"


def _save(files: dict[str, str], folder: Path) -> None:
    """Each file appears whole or not at all, and only inside `folder`."""
    for name, content in files.items():
        path = (folder / name).resolve()
        if not path.is_relative_to(folder):
            raise ChildProcessError(f"a guest sent the file {name!r}, which is outside {folder}")
        path.parent.mkdir(parents=True, exist_ok=True)
        with replacing(path) as draft:
            draft.write_bytes(base64.b64decode(content))
