"""What one executor does for a cell before its command runs, all of it untimed."""

import contextlib
from collections.abc import Iterable, Iterator
from dataclasses import replace
from pathlib import Path
from typing import TYPE_CHECKING

from bytelab.execute.preparations import Preparation
from bytelab.execute.trace import Trace
from bytelab.execute.verdicts import NoResult
from bytelab_analysis.model import Cell, Params, Pipeline

if TYPE_CHECKING:
    from bytelab.execute.executor import Executor


class Staging:
    def __init__(self, executor: "Executor") -> None:
        self._executor = executor
        self._once: dict[str, Params | NoResult] = {}
        self._enrolled: set[tuple[Preparation, str]] = set()

    def scratch(self, cell: Cell) -> Path:
        own = self._preparation(cell)
        return own.scratch if own and cell.prepare else self._executor.scratch

    def ready(self, cell: Cell) -> Params:
        facts: Params = {}
        with _doing("preparing"):
            if own := self._preparation(cell):
                self._enrol(own, cell)
                self._executor.preparations.ensure(own)
                facts |= own.facts
            elif cell.prepare:
                facts |= self._run_once(cell, cell.prepare)
        with _doing("the check"):
            return facts | (self._run_once(cell, cell.check) if cell.check else {})

    def stands_alone(self, cell: Cell) -> bool:
        own = self._preparation(cell)
        return bool(cell.before_each or cell.cold or (own and own.rivals))

    def learn(self, cell: Cell, command: Trace) -> bool:
        """Takes in what its command did. True if that ran on another cell's set-up."""
        own = self._preparation(cell)
        return bool(own and self._executor.preparations.learn(own, command))

    def set_up(self, cell: Cell) -> tuple[Trace, int]:
        """What its set-up was seen to do, and how many times that has been run."""
        own = self._preparation(cell)
        return (own.seen.set_up or Trace(), own.made) if own else (Trace(), 0)

    def expect(self, cells: Iterable[Cell]) -> None:
        """Makes known all the cells of a round, before any is made ready."""
        executor, distinct = self._executor, set(map(self._preparation, cells))
        on_host = (
            executor.mode.name == "native" and not executor.tree
        )  # others need the whole trace
        executor.preparations.only_one = on_host and len(distinct) == 1

    def discard(self, cell: Cell) -> None:
        """For a cell that is given up for another form of it."""
        if cell.prepare and (own := self._preparation(cell)):
            self._executor.preparations.discard(own)

    @contextlib.contextmanager
    def around_run(self, cell: Cell, seen: Trace | None = None) -> Iterator[None]:
        """What `before_each` leaves running lasts for the one run. What it does goes in `seen`."""
        executor = self._executor
        if cell.is_users or cell.cleanup:
            self.ready(cell)  # the perf pass makes all its cells ready before it runs any
        with contextlib.ExitStack() as stack:
            if cell.before_each:
                with _doing("preparing the run"):
                    launch = executor.launch(cell, cell.before_each)
                    running, _ = executor.run_untimed(replace(launch, watched=seen is not None))
                stack.callback(running.close)
                if seen and running.outcome.trace:
                    seen.add(running.outcome.trace)
            if cell.cold:
                from bytelab.execute.cold import evict  # ctypes is slow to import

                fill = executor.resolver(cell).fill
                for name in cell.cold:
                    evict(Path(fill(cell.cwd), fill(name)))
            yield

    def _preparation(self, cell: Cell) -> Preparation | None:
        """The lab's own cells need none: they name each input by what it holds, and share it."""
        if not (cell.cleanup or cell.is_users):
            return None
        executor = self._executor
        sized = "@{bytes}" in repr((cell.prepare, cell.env)) and cell.bytes
        env = (cell.prepare or cell.cleanup) and cell.env
        key = repr((cell.prepare, env, cell.cwd, sized, executor.tree, executor.search_path))
        return executor.preparations.find(key, cell.name)

    def _enrol(self, own: Preparation, cell: Cell) -> None:
        executor = self._executor
        if (own, cell.id) in self._enrolled:
            return
        command = executor.launch(cell, cell.command, strict=False)
        if cell.prepare and not own.launch:
            own.launch = executor.launch(cell, cell.prepare)
        if cell.cleanup:
            own.cleanups[repr(cell.cleanup)] = executor.launch(cell, cell.cleanup, strict=False)
        executor.preparations.enrol(own, command)
        self._enrolled.add((own, cell.id))

    def _run_once(self, cell: Cell, pipeline: Pipeline) -> Params:
        where = cell.cwd, cell.min_cpus, cell.placement, self.scratch(cell)
        key = repr((pipeline, cell.env, cell.bytes, where))
        if key not in self._once:
            try:
                launch = self._executor.launch(cell, list(pipeline))
                running, self._once[key] = self._executor.run_untimed(launch)
                running.close()
            except NoResult as problem:
                self._once[key] = problem
        result = self._once[key]
        if isinstance(result, NoResult):
            raise NoResult(result.status, str(result))
        return result


@contextlib.contextmanager
def _doing(purpose: str) -> Iterator[None]:
    try:
        yield
    except NoResult as problem:
        prefix = "" if problem.status == "skipped" else f"{purpose} failed: "
        raise NoResult(problem.status, f"{prefix}{problem}") from None
