"""Starts pipelines on one target, and waits for them. It knows nothing of set-ups or samples."""

import contextlib
import time
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path

from bytelab.execute.processes import resolver
from bytelab.execute.processes.failures import NoResult, require_success
from bytelab.execute.processes.guard import Guard
from bytelab.execute.processes.launch import Launch, Outcome
from bytelab.execute.processes.running import Running, why_unwatchable
from bytelab.execute.processes.trace import unseen
from bytelab.execute.processes.user_space import UserSpace
from bytelab.execute.timing.records import parse_records, reported_facts
from bytelab.execute.timing.timers import Timing
from bytelab.host.placement import Placer
from bytelab.restrictions import refusals
from bytelab_analysis.model import Cell, Params
from bytelab_analysis.modes import Mode

_EMULATION_SHRINK = 64


class Spawner:
    """Every pipeline passes through `start` and `wait`, which a guest's executor overrides."""

    def __init__(
        self,
        search_path: str,
        scratch: Path,
        cpus: Sequence[int],
        mode: Mode,
        guard: Guard | None,
        tree: Path | None,
    ) -> None:
        self.search_path = search_path
        self.scratch = scratch
        self.mode = mode
        self.guard = guard
        self.tree = tree  # the value of @{tree}
        self.user_space = UserSpace()  # an environment's target sets it before anything runs
        self.placer = Placer.for_this_process(cpus)
        self.busy_ns = 0  # spent inside child processes, as opposed to in the runner

    def timing(self, cell: Cell) -> Timing:
        """An emulated guest is slow, so a run there moves fewer bytes."""
        if self.mode.emulated and cell.sized_by_bytes:
            return Timing(-(-cell.bytes // _EMULATION_SHRINK), self.scratch, cell.score)
        return Timing(cell.bytes, self.scratch, cell.score)

    def find(self, name: str, cwd: str | None = None) -> str:
        """Returns the path of one of the lab's workloads or tools; a missing one is a skip."""
        return resolver.find(name, self.search_path, cwd)

    def start(self, launch: Launch) -> Running:
        """The caller enters `launch.setting` first, and closes the pipeline afterwards."""
        try:
            if launch.watched and (why := "it is counted" if self.mode.counted else _hindrance()):
                running = Running(replace(launch, watched=False), self.guard)
                running.outcome.trace = unseen(why)
                return running
            return Running(launch, self.guard)
        except OSError as error:
            about = f"{error.filename}: " if error.filename else ""
            why = f"{about}{error.strerror}"
        except ValueError as error:
            why = str(error)
        raise NoResult("failed", f"could not start {launch.stages[0].name}: {why}")

    def wait(self, running: Running) -> bool:
        """Returns True if the pipeline asks for a turn, and False once it is over."""
        began = time.monotonic_ns()
        asked = running.wait()
        self.busy_ns += time.monotonic_ns() - began
        return asked

    def run_to_end(self, launch: Launch) -> Outcome:
        """Runs a pipeline, whether or not it succeeds, and leaves none of its processes."""
        with launch.setting(), contextlib.closing(self.start(launch)) as running:
            self.wait(running)
        return running.outcome

    def execute(self, launch: Launch) -> Outcome:
        """Runs a pipeline to its end, and raises NoResult unless every stage succeeded."""
        outcome = self.run_to_end(launch)
        require_success(outcome, launch.ignore_failure)
        return outcome

    def run_untimed(self, launch: Launch) -> tuple[Running, Params]:
        """Runs a set-up, check or clean-up, and returns it with the facts that it reported.

        What it left running, such as a server, stays until the caller closes it.
        """
        with contextlib.ExitStack() as stack:
            running = self.start(replace(launch, reports=True, lasting=True))
            stack.callback(running.close)
            self.wait(running)
            if not running.outcome.left:
                running.close()
            require_success(running.outcome)
            records = [record for stage in running.outcome.exits for record in parse_records(stage)]
            if running.outcome.left:
                running.discard_output()
            stack.pop_all()
        return running, reported_facts([record for record in records if not record.ns])


def _hindrance() -> str:
    """Says why no run can be watched here, with the remedy where that is a refusal of ptrace."""
    why = why_unwatchable()
    return f"{why} ({refusals.of_ptrace()})" if why == refusals.PTRACE_REFUSED else why
