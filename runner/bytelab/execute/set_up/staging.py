"""Makes a cell ready to run: its set-up, its check, its launch, and what precedes each run."""

import contextlib
import os
from collections.abc import Iterable, Iterator
from dataclasses import replace
from pathlib import Path

from bytelab.execute.processes.failures import NoResult
from bytelab.execute.processes.launch import Launch
from bytelab.execute.processes.resolver import Resolver
from bytelab.execute.processes.trace import Trace
from bytelab.execute.set_up.preparations import Preparation, Preparations
from bytelab.execute.spawner import Spawner
from bytelab.execute.timing.timers import untimed_adapter
from bytelab_analysis.model import Cell, Params, Pipeline
from bytelab_analysis.modes import ON_HOST

_EMULATION_PATIENCE = 4  # times the time limit


class Staging:
    """Each executor has one. The executors of a session share their `preparations`."""

    def __init__(self, spawner: Spawner, preparations: Preparations) -> None:
        self.spawner, self._preparations = spawner, preparations
        self._once: dict[str, Params | NoResult] = {}
        self._enrolled: set[tuple[Preparation, str]] = set()

    def scratch(self, cell: Cell) -> Path:
        own = self._preparation(cell)
        return own.scratch if own and cell.prepare else self.spawner.scratch

    def resolver(self, cell: Cell, seed: int = 0) -> Resolver:
        spawner = self.spawner
        scratch, moved = self.scratch(cell), spawner.timing(cell).bytes
        return Resolver(
            cell, spawner.search_path, scratch, spawner.tree, moved, seed, spawner.user_space
        )

    def launch(self, cell: Cell, pipeline: Pipeline, seed: int = 0, strict: bool = True) -> Launch:
        """Returns one of the cell's pipelines, with its tokens, programs and CPUs resolved."""
        spawner, timed, resolver = self.spawner, pipeline is cell.command, self.resolver(cell, seed)
        launch = resolver.launch(
            pipeline, spawner.placer, strict and not (timed and cell.before_each)
        )
        launch.env.update(spawner.guard.mark if spawner.guard else {})
        if spawner.mode.emulated:
            launch = replace(launch, timeout_s=launch.timeout_s * _EMULATION_PATIENCE)
        if not timed:
            return launch
        return replace(
            launch,
            stdin=os.path.join(launch.cwd or "", resolver.fill(cell.stdin or os.devnull)),
            drain_stdout=cell.stdout == "pipe",
            ignore_failure=cell.ignore_failure,
            setting=lambda: self.around_run(cell),
        )

    def command_launch(self, cell: Cell) -> Launch:
        """Makes the cell ready, and returns its command for an untimed run."""
        self.ready(cell)
        launch = self.launch(cell, cell.command)
        return untimed_adapter(cell).adjust(launch, self.spawner.timing(cell))

    def typed_programs(self, cell: Cell) -> dict[str, str]:
        """Returns the file that each stage's first word leads to, where there is one."""
        try:
            launch = self.launch(cell, cell.command, strict=False)
        except NoResult:
            return {}
        fill, stages = self.resolver(cell).fill, zip(cell.command, launch.stages, strict=True)
        found = {fill(words[0]): stage.argv[-len(words)] for words, stage in stages}
        return {word: path for word, path in found.items() if os.path.isfile(path)}

    def ready(self, cell: Cell) -> Params:
        facts: Params = {}
        with _doing("preparing"):
            if own := self._preparation(cell):
                self._enrol(own, cell)
                self._preparations.ensure(own)
                facts |= own.facts
            elif cell.prepare:
                facts |= self._run_once(cell, cell.prepare)
        with _doing("the check"):
            return facts | (self._run_once(cell, cell.check) if cell.check else {})

    def stands_alone(self, cell: Cell) -> bool:
        own = self._preparation(cell)
        return bool(cell.before_each or cell.cold or (own and own.rivals))

    def learn(self, cell: Cell, command: Trace) -> bool:
        """Takes in what a cell's command did. Returns True if it ran on another cell's set-up."""
        own = self._preparation(cell)
        return bool(own and self._preparations.learn(own, command))

    def set_up(self, cell: Cell) -> tuple[Trace, int]:
        """Returns what a cell's set-up was seen to do, and how many times it has been run."""
        own = self._preparation(cell)
        return (own.seen.set_up or Trace(), own.made) if own else (Trace(), 0)

    def expect(self, cells: Iterable[Cell]) -> None:
        """Makes known all the cells of a round, before any is made ready."""
        distinct = set(map(self._preparation, cells))
        # Builds and guests need a set-up's whole trace, even where it can clash with nothing.
        plain_host = self.spawner.mode is ON_HOST and not self.spawner.tree
        self._preparations.only_one = plain_host and len(distinct) == 1

    def discard(self, cell: Cell) -> None:
        """Takes down the set-up of a cell that is being replaced by a changed copy."""
        if cell.prepare and (own := self._preparation(cell)):
            self._preparations.discard(own)

    @contextlib.contextmanager
    def around_run(self, cell: Cell, seen: Trace | None = None) -> Iterator[None]:
        """Runs `before_each`, adding its trace to `seen`, and evicts the files that must be cold.

        What `before_each` leaves running is ended after the one run.
        """
        if cell.is_users or cell.cleanup:
            self.ready(cell)  # the perf pass makes all its cells ready before it runs any
        with contextlib.ExitStack() as stack:
            if cell.before_each:
                with _doing("preparing the run"):
                    launch = self.launch(cell, cell.before_each)
                    running, _ = self.spawner.run_untimed(replace(launch, watched=seen is not None))
                stack.callback(running.close)
                if seen and running.outcome.trace:
                    seen.add(running.outcome.trace)
            if cell.cold:
                from bytelab.execute.set_up.cold import evict  # ctypes is slow to import

                fill = self.resolver(cell).fill
                for name in cell.cold:
                    evict(Path(fill(cell.cwd), fill(name)))
            yield

    def _preparation(self, cell: Cell) -> Preparation | None:
        """The lab's own cells need no preparation: they share inputs that are named by content."""
        if not (cell.cleanup or cell.is_users):
            return None
        sized = "@{bytes}" in repr((cell.prepare, cell.env)) and cell.bytes
        env = (cell.prepare or cell.cleanup) and cell.env
        key = repr(
            (cell.prepare, env, cell.cwd, sized, self.spawner.tree, self.spawner.search_path)
        )
        # An allocator or a libc changes a server, but not the files that a set-up makes.
        space = self.spawner.user_space
        made_with = repr((space.variables, space.python, space.rebuilt, space.missing))
        shared = self._preparations.find(key + (made_with if cell.prepare else ""), cell.name)
        if shared.seen.serves and shared.environment != space.name:
            return self._preparations.find(key + space.name, cell.name)
        return shared

    def _enrol(self, own: Preparation, cell: Cell) -> None:
        if (own, cell.id) in self._enrolled:
            return
        command = self.launch(cell, cell.command, strict=False)
        if cell.prepare and not own.launch:
            own.launch = self.launch(cell, cell.prepare)
            own.environment = self.spawner.user_space.name
        if cell.cleanup:
            own.cleanups[repr(cell.cleanup)] = self.launch(cell, cell.cleanup, strict=False)
        self._preparations.enrol(own, command)
        self._enrolled.add((own, cell.id))

    def _run_once(self, cell: Cell, pipeline: Pipeline) -> Params:
        where = cell.cwd, cell.min_cpus, cell.placement, self.scratch(cell)
        key = repr((pipeline, cell.env, cell.bytes, where))
        if key not in self._once:
            try:
                launch = self.launch(cell, list(pipeline))
                running, self._once[key] = self.spawner.run_untimed(launch)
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
