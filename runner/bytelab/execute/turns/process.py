"""The process of one trial in a batch. It is stopped except during its own turns."""

import contextlib
import os
import signal
import time
from dataclasses import replace

from bytelab.execute.counters.trials import Run
from bytelab.execute.executor import Executor
from bytelab.execute.processes import tree
from bytelab.execute.processes.failures import NoResult, require_success
from bytelab.execute.processes.launch import Outcome
from bytelab.execute.processes.running import Running
from bytelab.execute.throttling import Held
from bytelab.execute.timing.records import Record, measurements, middle_turns
from bytelab.execute.timing.samples import with_usage
from bytelab_analysis.model import Cell, Params, Sample, Trial

_WARM_SHARE = 0.5  # of a turn's length, spent untimed before it


class TurnProcess:
    _running: Running

    def __init__(self, executor: Executor, cell: Cell, trial: Trial, twin: bool = False) -> None:
        """A `twin` is there for its hardware counters, and its time is not used."""
        self._executor, self._cell, self._trial, self._is_twin = executor, cell, trial, twin
        self._timed_ns = round(cell.turn_ms * 1e6)
        self._warm_ns = round(self._timed_ns * _WARM_SHARE)
        self._stack = contextlib.ExitStack()
        self._problem: NoResult | None = None
        self._facts: Params = {}
        self._marks: list[list[int]] = []  # how much each stage had reported, at each request
        self._pids: list[int] = []
        self._strays: list[int] = []  # the processes that have left the pipeline's group
        self._cpu_before: dict[int, int] = {}
        self._in_turns_ns = 0
        self._busy_cpus = 0.0
        self._held = Held()
        self.waiting = False
        self.cost_ns = 0
        self.turn_cost_ns = 0

    def start(self) -> None:
        """Starts the process, and gives it a first turn, which warms it up and is discarded."""
        began = time.monotonic_ns()
        try:
            launch, self._facts = self._executor.stage(self._cell, self._trial)
            if self._is_twin:
                launch = self._executor.counters.counted(self._cell, launch)
            else:
                launch = self._executor.counters.for_timing(self._cell, self._trial, launch)
            self._stack.enter_context(launch.setting())
            with self._executor.throttling.timing(self._cell.experiment, self._held):
                self._running = self._executor.start(replace(launch, turns=True))
                self._stack.callback(self._running.close)
                self._wait()
        except NoResult as problem:
            self._problem = problem
        else:
            if self.waiting:
                self._held = Held()  # its start is timed only if it takes no turns
                settle_ns = round(self._cell.settle_ms * 1e6)
                self.turn_cost_ns = max(self._turn(self._warm_ns + settle_ns) - settle_ns, 0)
            if self.waiting:
                self._find_processes()
        self.cost_ns += time.monotonic_ns() - began

    def take_turn(self) -> None:
        if self.waiting:
            if not self._in_turns_ns:
                self._cpu_before = tree.cpu_ns(self._pids)
            with self._executor.throttling.timing(self._cell.experiment, self._held):
                spent = self._turn(self._warm_ns)
            self._in_turns_ns += spent
            self.cost_ns += spent

    def dismiss(self) -> None:
        """Lets the process exit, without waiting for that."""
        if self.waiting:
            used = tree.cpu_ns(self._pids).items()
            in_turns = sum(ns - self._cpu_before.get(pid, ns) for pid, ns in used)
            self._busy_cpus = in_turns / self._in_turns_ns
            self._running.end_turns()
            self._signal(signal.SIGCONT)

    def finish(self) -> list[Record] | NoResult:
        began = time.monotonic_ns()
        try:
            return self._problem or [
                replace(record, facts=self._facts | record.facts) for record in self._records()
            ]
        except NoResult as problem:
            return problem
        finally:
            self.cost_ns += time.monotonic_ns() - began

    def was_disturbed(self, result: list[Record] | NoResult) -> bool:
        """Whether counting it cost so much that its time cannot be used."""
        return not isinstance(result, NoResult) and self._executor.counters.was_disturbed(
            self._cell, self._trial, (result, self._running.outcome), self._turns
        )

    def samples(self, result: list[Record] | NoResult) -> list[Sample]:
        """No process of the batch may be left, as this one's twin may have to run."""
        if not isinstance(result, NoResult):
            run, counters = (result, self._running.outcome), self._executor.counters
            result = counters.added(self._cell, self._trial, run, self._run_twin, self._turns)
        samples = self._executor.samples(self._cell, self._trial, result, self.cost_ns)
        for sample in samples:
            sample.turns = self._turns if sample.status == "ok" else 0
        return self._executor.throttling.judged(samples, self._held)

    def close(self) -> None:
        self._stack.close()

    @property
    def _turns(self) -> int:
        return max(len(self._marks) - 2, 0)

    def _run_twin(self) -> Run:
        twin = TurnProcess(self._executor, self._cell, self._trial, twin=True)
        with contextlib.closing(twin):
            twin.start()
            twin.take_turn()
            twin.dismiss()
            result = twin.finish()
        self.cost_ns += twin.cost_ns
        if isinstance(result, NoResult):
            raise result
        return result, twin._running.outcome

    def _find_processes(self) -> None:
        self._pids = tree.descendants(self._running.keeper.pid)
        for pid in self._pids:
            with contextlib.suppress(ProcessLookupError):
                if os.getpgid(pid) != self._running.outcome.exits[0].pid:
                    self._strays.append(pid)
        self._signal(signal.SIGSTOP)

    def _signal(self, number: signal.Signals) -> None:
        self._running.signal_group(number)
        if self._strays:  # they are looked for afresh, as an ended one's id may be another's now
            living = tree.descendants(self._running.keeper.pid)
            tree.send([pid for pid in living if pid in self._strays], number)

    def _turn(self, warm_ns: int) -> int:
        began = time.monotonic_ns()
        self._running.give_turn(warm_ns, self._timed_ns)
        self._signal(signal.SIGCONT)
        if self._wait():
            self._signal(signal.SIGSTOP)
        return time.monotonic_ns() - began

    def _wait(self) -> bool:
        self.waiting = self._executor.wait(self._running)
        if self.waiting:
            self._marks.append([len(stage.report) for stage in self._running.outcome.exits])
        else:
            self.close()
        return self.waiting

    def _records(self) -> list[Record]:
        outcome, stayed = self._running.outcome, self.waiting
        if stayed and self._wait():
            self.close()
            raise NoResult("failed", "it asked for another turn after the last")
        require_success(outcome, self._cell.ignore_failure)
        if not self._marks:
            return with_usage(measurements(outcome), self._cell, outcome)
        if not stayed:
            return _skips(outcome)
        records = middle_turns(outcome, self._marks)
        # The memory cannot be split among the points of a sweep.
        memory = {"peak_rss_bytes": outcome.peak_rss_bytes} if len(records) == 1 else {}
        return [
            replace(r, metrics={"cpu_ns": round(r.ns * self._busy_cpus)} | memory | r.metrics)
            if r.ns
            else r
            for r in records
        ]


def _skips(outcome: Outcome) -> list[Record]:
    """A pipeline may leave before its last turn only to say that it cannot run here."""
    with contextlib.suppress(NoResult):
        if all(record.skip for record in measurements(outcome)):
            return measurements(outcome)
    raise NoResult("failed", f"{outcome.exits[-1].name} ended before its last turn")
