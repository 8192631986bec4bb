"""Watches each of a user's cells once before it is timed, and keeps what was seen.

The lab's own cells are watched only to check an environment, and nothing else follows from it.
"""

import contextlib
import os
import time
from collections import Counter
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, field, replace

from bytelab.execute.digests import sha256
from bytelab.execute.footprints.effect import why_unaffected
from bytelab.execute.footprints.footprint import Places, footprint_of
from bytelab.execute.footprints.libraries import not_loaded
from bytelab.execute.footprints.neighbours import Neighbours
from bytelab.execute.footprints.pacing import paces_itself, runs_to_tell
from bytelab.execute.processes.failures import NoResult, require_success
from bytelab.execute.processes.launch import Launch, Outcome
from bytelab.execute.processes.trace import Trace, is_under, unseen
from bytelab.execute.set_up.staging import Staging
from bytelab.execute.timing.cutoff import Cutoff
from bytelab.install import lab
from bytelab_analysis.model import Cell, Footprint, State

_MOST_SECOND_LOOK_NS = 10**9  # a longer run is not made only to learn whether it may be pinned


@dataclass(eq=False)
class Sighting:
    """What was seen of one cell on one target. The cell's A/A control shares it."""

    cell: Cell
    launch: Launch
    outcome: Outcome
    command: Trace  # with what is run before each run
    set_up: Trace
    places: Places
    succeeded: bool
    footprint: Footprint = field(default_factory=Footprint)
    paces_itself: bool | None = None  # None until it has been tried
    hashes: dict[str, str | None] = field(default_factory=dict)  # by path
    prepared: int = 0  # how many times its set-up had been made, when it last ran
    took_ns: int = 0  # with what is run before each run
    opened: Trace | None = None  # what a revision's target saw it open, where ptrace is refused

    @property
    def used(self) -> Trace:
        """All that is known of whose files it used."""
        trace = self.whole
        if self.opened:
            trace.add(self.opened)
            if self.succeeded:
                trace.unseen.clear()
        return trace

    @property
    def whole(self) -> Trace:
        """The trace of the set-up and the command together."""
        trace = Trace()
        trace.add(self.set_up)
        trace.add(self.command)
        return trace


class Watcher:
    """Each executor has one. The watchers of a session share their `neighbours`."""

    def __init__(self, staging: Staging, cutoff: Cutoff, neighbours: Neighbours) -> None:
        self.staging, self.neighbours = staging, neighbours
        self.spent_ns: Counter[tuple[str, str]] = Counter()  # by cell, until a trial is charged
        self._spawner, self._cutoff = staging.spawner, cutoff
        self._sightings: dict[tuple[str, str], Sighting | None] = {}
        self.checked: dict[tuple[str, str], Footprint | None] = {}  # the lab's own cells

    def sighting(self, cell: Cell) -> Sighting | None:
        """Returns what was seen of a cell: None for the lab's own, or one that cannot start."""
        return self._sightings.get((cell.experiment, cell.name))

    def is_due(self, cell: Cell) -> bool:
        """Whether a cell is still to be watched. A counted guest's cells are watched elsewhere."""
        watchable = cell.is_users and not self._spawner.mode.counted
        return watchable and (cell.experiment, cell.name) not in self._sightings

    def watch(self, cell: Cell) -> Sighting | None:
        """Watches a cell once, and again if it turns out to have run on another cell's set-up."""
        with self._charging(cell):
            self.forget(cell)
            self._sightings[cell.experiment, cell.name] = None
            with contextlib.suppress(NoResult):  # its trial meets the same problem, and tells it
                sighting = self._run(cell)
                while self.staging.learn(cell, sighting.command):
                    sighting = self._run(cell)
                self._sightings[cell.experiment, cell.name] = sighting
                self.neighbours.learn(sighting, sighting.command)
                self.neighbours.ran(sighting)
        return self.sighting(cell)

    def must_check(self, cell: Cell) -> bool:
        """Whether one of the lab's own cells is still to be watched, to check its environment."""
        wanted = self._spawner.user_space.changes_something and not self._spawner.mode.counted
        return wanted and (cell.experiment, cell.name) not in self.checked

    def check_environment(self, cell: Cell) -> None:
        key = cell.experiment, cell.name
        self.checked[key] = None
        with self._charging(cell), contextlib.suppress(NoResult):
            self.checked[key] = brief(self._run(cell).footprint)

    def forget(self, cell: Cell) -> None:
        if known := self._sightings.pop((cell.experiment, cell.name), None):
            self.neighbours.forget(known)

    def watch_again(self, sighting: Sighting) -> None:
        """Shows whether a cell changes its files on every run, or only filled a cache."""
        with self._charging(sighting.cell), contextlib.suppress(NoResult):
            again = self._run(sighting.cell)
            serial = sighting.footprint.serial and again.footprint.serial
            sighting.footprint = replace(sighting.footprint, serial=serial)
            self.neighbours.learn(sighting, again.command)
            self.neighbours.ran(sighting)

    def try_pacing(self, sighting: Sighting) -> None:
        """Finds out whether a cell paces itself, which fools only a time taken from outside."""
        cell = sighting.cell
        sighting.paces_itself = False
        if self._needs_pacing(sighting):
            with self._charging(cell):
                launch, outcome = sighting.launch, sighting.outcome
                sighting.paces_itself = paces_itself(launch, outcome, self._spawner.start)
            self.neighbours.ran(sighting)

    def run_s(self, cell: Cell) -> float:
        """About how long one more run of a cell takes, to judge by its watched run."""
        sighting = self.sighting(cell)
        return (self._cutoff.limit_ns(cell) or sighting.took_ns) / 1e9 if sighting else 0

    def untimed_s(self, cell: Cell) -> float:
        """About how long the runs take that come between a cell's watched run and its trials."""
        if not (sighting := self.sighting(cell)):
            return 0
        pacing = runs_to_tell(sighting.outcome) if self._needs_pacing(sighting) else 0
        return self.run_s(cell) * (pacing + max(cell.warmup - 1, 0))

    def footprint(self, sighting: Sighting) -> Footprint:
        shared = self.neighbours.shared_files(sighting)
        return replace(
            sighting.footprint,
            paces_itself=bool(sighting.paces_itself),
            shared=sighting.places.listed(shared),
            state="shared" if shared else sighting.footprint.state,
        )

    def digest(self, path: str) -> str | None:
        """Hashes a program that neither the cell nor its set-up made. A guest asks its host."""
        return sha256(path)

    def replaced_programs(self) -> list[str]:
        """Lists the programs that have changed since they were watched, but by no set-up."""
        return sorted(
            {
                sighting.places.shown(path)
                for sighting in filter(None, self._sightings.values())
                for path, old in sighting.hashes.items()
                if old and sha256(path) not in (old, None)
            }
        )

    def _needs_pacing(self, sighting: Sighting) -> bool:
        cell = sighting.cell
        from_outside = cell.timer in ("wall", "hyperfine") and not self._spawner.mode.emulated
        return from_outside and sighting.succeeded and not self._cutoff.limit_ns(cell)

    @contextlib.contextmanager
    def _charging(self, cell: Cell) -> Iterator[None]:
        began = time.monotonic_ns()
        yield
        self.spent_ns[cell.experiment, cell.name] += time.monotonic_ns() - began

    def _run(self, cell: Cell) -> Sighting:
        """Makes the watched run. As a cell's only warm-up, it writes to a pipe (warm_up.py)."""
        spawner, command = self._spawner, Trace()
        launch = self.staging.command_launch(cell)
        piped = launch.drain_stdout or (cell.warmup == 1 and cell.timer == "wall")
        began = time.monotonic_ns()
        with self.staging.around_run(cell, command):
            watched = replace(launch, watched=True, drain_stdout=piped)
            with contextlib.closing(spawner.start(watched)) as running:
                spawner.wait(running)
        outcome, succeeded = running.outcome, True
        self._cutoff.note(cell, outcome.wall_ns, outcome.timed_out)
        command.add(outcome.trace or Trace())
        if launch.stdin != os.devnull:
            command.add(Trace(read={os.path.realpath(launch.stdin)}))
        try:
            require_success(outcome, launch.ignore_failure)
        except NoResult:
            succeeded = False
            if not command.unseen:
                command.add(unseen("it did not run to its end while it was watched"))
        cwd, scratch = os.path.realpath(launch.cwd or "."), os.path.realpath(spawner.scratch)
        places = Places(cwd, scratch, str(spawner.tree or ""))
        set_up, prepared = self.staging.set_up(cell)
        sighting = Sighting(cell, launch, outcome, command, set_up, places, succeeded)
        sighting.prepared, sighting.took_ns = prepared, time.monotonic_ns() - began
        self._describe(sighting)
        return sighting

    def _describe(self, sighting: Sighting) -> None:
        cell, command, set_up = sighting.cell, sighting.command, sighting.set_up
        typed = self.staging.typed_programs(cell)
        space, own = self._spawner.user_space, self.staging.resolver(cell).variables
        unaffected = why_unaffected(space, command, own, set_up if set_up.bound else None)
        command.executed.update(map(os.path.realpath, typed.values()))  # known even if unwatched
        stderr = b"".join(stage.stderr for stage in sighting.outcome.exits)
        inherited = lab.user_environment(self._spawner.search_path)
        missing = not_loaded(
            replace(cell, env=space.variables | cell.env), command, stderr, inherited
        )
        missing = [name for name in missing if not (space.loader and name == space.loader.library)]
        footprint, sighting.hashes = footprint_of(
            command, set_up, sighting.places, typed, self.digest
        )
        sighting.footprint = replace(
            footprint,
            exit_status=max(stage.code for stage in sighting.outcome.exits),
            not_loaded=[sighting.places.shown(name) for name in missing],
            state=_state(command, sighting.places),
            serial=_is_serial(sighting),
            unaffected=sighting.places.shown(unaffected),
        )


def brief(seen: Footprint) -> Footprint:
    """What a run keeps of a footprint of one of the lab's own cells."""
    kept = Footprint(seen.programs, seen.libc, seen.executed, seen.mapped)
    return replace(kept, not_loaded=seen.not_loaded, unaffected=seen.unaffected)


def _is_serial(sighting: Sighting) -> bool:
    """A server works beside its client, and the reader of a pipe beside its writer."""
    cell, command = sighting.cell, sighting.command
    if command.unseen or command.connected or cell.stdout == "pipe" or cell.timer == "pv":
        return False
    if _finds_own_files(command) and sighting.took_ns > _MOST_SECOND_LOOK_NS:
        return False
    return sighting.succeeded and sighting.outcome.serial


def _finds_own_files(command: Trace) -> bool:
    """Whether a run looked for files that it then wrote, so that the next may do other work.

    A file that it only appends to is taken for a log.
    """
    return bool(((command.written | command.made) - command.appended) & command.needs)


def _state(command: Trace, places: Places) -> State:
    """Says where a run can leave something that makes the next one slower or faster."""
    private = [root for root in (places.tree, places.scratch) if root]
    files = command.changed | command.made
    if command.unseen or command.daemons or command.settings:
        return "shared"
    if not files:
        return "none"
    return "own" if all(any(is_under(p, root) for root in private) for p in files) else "shared"


def watch_new(entries: Iterable[tuple[Watcher, Cell]]) -> None:
    """Watches the cells that are new, those with a set-up first."""
    pairs = [(watcher, cell) for watcher, cell in entries if cell.is_users]
    if any(watcher.is_due(cell) for watcher, cell in pairs):
        pairs[0][0].staging.expect(cell for _, cell in pairs)
    for watcher, cell in sorted(pairs, key=lambda pair: not pair[1].prepare):
        if watcher.is_due(cell):
            watcher.watch(cell)


def survey(entries: Iterable[tuple[Watcher, Cell]]) -> None:
    """Watches the cells that are new, and learns how they bear on each other."""
    pairs = []
    for watcher, cell in entries:
        if cell.is_users:
            pairs.append((watcher, cell))
        elif watcher.must_check(cell):
            watcher.check_environment(cell)
    watch_new(pairs)
    known = {s: watcher for watcher, cell in pairs if (s := watcher.sighting(cell))}
    new = {s: watcher for s, watcher in known.items() if s.paces_itself is None}
    writers = {other for s, watcher in new.items() for other in watcher.neighbours.disturbers(s)}
    for sighting, watcher in new.items():
        entangled = sighting in writers or watcher.neighbours.disturbers(sighting)
        may_differ = sighting.footprint.serial and _finds_own_files(sighting.command)
        if sighting.succeeded and (entangled or may_differ):
            watcher.watch_again(sighting)
    for sighting, watcher in new.items():
        watcher.try_pacing(sighting)
