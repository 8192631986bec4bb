"""Keeps what users' cells prepared, so that each runs on its own though the cells take turns.

Cells that prepare alike share one preparation. Each preparation has a scratch folder to itself,
but two can still meet in the same file elsewhere, or on the same port. Those are rivals: only one
stands at a time, and each change runs the one's clean-up and the other's preparation.
"""

import contextlib
import os
from collections.abc import Callable
from dataclasses import dataclass, field, replace
from itertools import count
from pathlib import Path

from bytelab.execute.processes.failures import NoResult
from bytelab.execute.processes.launch import Launch
from bytelab.execute.processes.running import Running
from bytelab.execute.processes.trace import Trace
from bytelab.execute.set_up.clashes import Evidence, clash
from bytelab_analysis.model import Params


@dataclass(eq=False)
class Preparation:
    scratch: Path
    label: str  # its first cell's name
    seen: Evidence
    launch: Launch | None = None  # None for cells that prepare nothing
    environment: str = ""  # the name of the one that `launch` is in
    cleanups: dict[str, Launch] = field(default_factory=dict)
    facts: Params = field(default_factory=dict)
    problem: NoResult | None = None
    made: int = 0  # how many times its set-up has been run
    stands: bool = False
    servers: Running | None = None
    rivals: set["Preparation"] = field(default_factory=set)


Make = Callable[[Launch], tuple[Running, Params]]  # raises NoResult


class Preparations:
    """The executors of a session share one."""

    def __init__(self, scratch: Path, make: Make, notify: Callable[[str], None]) -> None:
        self._scratch, self._make, self._notify = scratch, make, notify
        self._all: dict[str, Preparation] = {}
        self._numbers = count()
        self.failed_cleanups = 0
        self.only_one = False  # the round has one preparation, which can clash with nothing

    def find(self, key: str, label: str) -> Preparation:
        if key not in self._all:
            folder = self._scratch / f"prepared-{next(self._numbers):05}"
            folder.mkdir(exist_ok=True)
            self._all[key] = Preparation(folder, label, Evidence(os.path.realpath(folder)))
        return self._all[key]

    def enrol(self, own: Preparation, command: Launch) -> None:
        """Makes known one more command that relies on a preparation."""
        own.seen.identities.add(_identity(command))
        own.seen.undoable = bool(own.cleanups)
        self._part_from_new_rivals(own)

    def learn(self, own: Preparation, command: Trace) -> bool:
        """Takes in what a preparation's command did. Returns True if it ran on another's set-up."""
        own.seen.commands.add(command)
        return self._part_from_new_rivals(own)

    def ensure(self, own: Preparation) -> None:
        """Afterwards `own` stands, and none of its rivals does. Raises NoResult."""
        if own.problem:
            raise NoResult(own.problem.status, str(own.problem))
        if own.servers and own.servers.keeper.poll() is not None:
            self._lost_servers(own)
        while not own.stands:
            self._set_against(own, self._clashing(own))
            for rival in own.rivals:
                self._take_down(rival)
            own.stands = True
            if own.launch:
                self._build(own, own.launch)

    def discard(self, own: Preparation) -> None:
        """Takes down and forgets a preparation that no cell needs any more."""
        self._take_down(own)
        self._all = {key: other for key, other in self._all.items() if other is not own}

    def close(self) -> None:
        for preparation in self._all.values():
            self._take_down(preparation)

    def _standing(self, own: Preparation) -> list[Preparation]:
        return [other for other in self._all.values() if other is not own and other.stands]

    def _clashing(self, own: Preparation) -> list[Preparation]:
        return [other for other in self._standing(own) if clash(own.seen, other.seen)]

    def _build(self, own: Preparation, launch: Launch) -> None:
        """Runs a set-up, watched the first time. One that clashes or was spoilt is taken down."""
        try:
            running, own.facts = self._make(
                replace(launch, watched=not own.made, glanced_at=self.only_one)
            )
        except NoResult as problem:
            # It may have stumbled over what another made, such as a folder or a socket.
            if blockers := [p for p in self._standing(own) if p.cleanups or p.seen.serves]:
                self._part(own, blockers)
                return
            own.problem = problem
            raise
        own.made += 1
        if running.outcome.left:
            own.servers = running
        if trace := running.outcome.trace:
            own.seen.learn_set_up(trace, serves=bool(own.servers))
            if not self._part_from_new_rivals(own) and trace.spoilt:
                self._take_down(own, quietly=True)

    def _part_from_new_rivals(self, own: Preparation) -> bool:
        rivals = self._clashing(own) if own.stands else []
        if rivals:
            self._part(own, rivals)
        return bool(rivals)

    def _part(self, own: Preparation, others: list[Preparation]) -> None:
        """Makes preparations rivals, and takes all down, since each may have spoilt the others."""
        self._set_against(own, others)
        for preparation in (*others, own):
            self._take_down(preparation, quietly=True)

    def _lost_servers(self, own: Preparation) -> None:
        """A server that could not bind its port has left its clients to another's server."""
        assert own.servers
        own.servers.close()
        own.servers = None
        if serving := [other for other in self._standing(own) if other.servers]:
            self._set_against(own, serving)
            self._take_down(own, quietly=True)

    def _set_against(self, own: Preparation, others: list[Preparation]) -> None:
        for other in others:
            if not own.rivals and not other.rivals:
                self._notify(_rivalry(own, other))
            own.rivals.add(other)
            other.rivals.add(own)

    def _take_down(self, preparation: Preparation, quietly: bool = False) -> None:
        if not preparation.stands:
            return
        preparation.stands = False
        others = [other for other in self._standing(preparation) if other.seen.set_up]
        removed: set[str] = set()
        with contextlib.ExitStack() as stack:
            if preparation.servers:
                stack.callback(preparation.servers.close)
                preparation.servers = None
            for launch in preparation.cleanups.values():
                try:
                    running, _ = self._make(replace(launch, watched=bool(others)))
                    running.close()
                    removed |= running.outcome.trace.written if running.outcome.trace else set()
                except NoResult as problem:
                    if not (quietly or preparation.problem):
                        self.failed_cleanups += 1
                        self._notify(f"cleaning up after '{preparation.label}' failed: {problem}")
        for other in others:  # two set-ups may have made one file alike
            if other.seen.set_up and removed & other.seen.set_up.changed:
                self._take_down(other, quietly=True)


def _identity(command: Launch) -> str:
    """Returns a text that is equal for two commands which can only reach the same things."""
    argvs, env = [stage.argv for stage in command.stages], dict(command.env)
    if "BYTELAB_SCRATCH" not in repr(argvs):
        del env["BYTELAB_SCRATCH"]
    return repr((argvs, env, command.cwd, command.stdin))


def _rivalry(own: Preparation, other: Preparation) -> str:
    plain, prepared = sorted((own, other), key=lambda preparation: bool(preparation.launch))
    if not plain.launch:
        undone = "its clean-up" if prepared.cleanups else "nothing, as it has no clean-up"
        return (
            f"'{plain.label}' could run on the set-up of '{prepared.label}'; between their turns "
            f"that is undone by {undone}"
        )
    return (
        f"the set-ups of '{other.label}' and '{own.label}' may undo each other, so each is run "
        "again when its turn comes; separate files would be quicker"
    )
