"""Keeps what users' cells prepared, so that each runs on its own though the cells take turns.

Cells that prepare alike share one preparation. Each preparation has a scratch folder to itself,
but two can still meet in the same file elsewhere, or on the same port. Those are rivals: only one
stands at a time, and each change runs the one's clean-up and the other's preparation.
"""

import contextlib
import re
import time
from collections.abc import Callable
from dataclasses import dataclass, field
from difflib import SequenceMatcher
from pathlib import Path

from bytelab.execute import footprint
from bytelab.execute.process import Launch
from bytelab.execute.running import Running
from bytelab.execute.verdicts import NoResult
from bytelab_analysis.model import Params

_LOG = re.compile(r""">>\s*['"]?([^\s'";|&<>()]+)""")
_ALIKE = 0.7  # the share of their words that two scripts have in common
_TIMESTAMP_TICK_S = 0.011  # two writes that are closer can leave a file the same ctime


@dataclass(eq=False)
class Preparation:
    scratch: Path
    label: str  # its first cell's name
    launch: Launch | None = None  # None where there is only something to clean up
    cleanups: dict[str, Launch] = field(default_factory=dict)
    commands: set[str] = field(default_factory=set)  # of its cells, as they are started
    planned: set[str] = field(default_factory=set)  # the same, as they were written
    words: set[str] = field(default_factory=set)  # the arguments of those commands
    facts: Params = field(default_factory=dict)
    problem: NoResult | None = None
    made: int = 0  # how many times
    stands: bool = False
    written: dict[str, object] = field(default_factory=dict)  # see footprint.contents
    servers: Running | None = None
    serves: bool = False
    seen: bool = False  # if not, it changed what cannot be watched: a setting, or a far file
    gives_way: bool = False  # to a cell that prepares nothing
    rivals: set["Preparation"] = field(default_factory=set)


Make = Callable[[Launch], tuple[Running, Params]]  # raises NoResult


class Preparations:
    """One for all the executors of a session."""

    def __init__(self, scratch: Path, make: Make, notify: Callable[[str], None]) -> None:
        self._scratch, self._make, self._notify = scratch, make, notify
        self._all: dict[str, Preparation] = {}
        self.failed_cleanups = 0

    def find(self, key: str, label: str) -> Preparation:
        if key not in self._all:
            folder = self._scratch / f"prepared-{len(self._all):05}"
            folder.mkdir(exist_ok=True)
            self._all[key] = Preparation(folder, label)
        return self._all[key]

    def enrol(self, own: Preparation, command: Launch, planned: str) -> None:
        """Makes known one more command that relies on it."""
        own.commands.add(identity(command))
        own.planned.add(planned)
        own.words |= {command.stdin, *(word for stage in command.stages for word in stage.argv[1:])}
        if any(_must_clash(own, other) for other in self._standing(own)):
            self._take_down(own)

    def ensure(self, own: Preparation) -> None:
        """Afterwards `own` stands, and none of its rivals does. Raises NoResult."""
        if own.problem:
            raise NoResult(own.problem.status, str(own.problem))
        if own.servers and own.servers.keeper.poll() is not None:
            self._lost_servers(own)
        while not own.stands:
            self._set_against(own, [p for p in self._standing(own) if _must_clash(own, p)])
            for rival in own.rivals:
                self._take_down(rival)
            if not own.launch:
                own.stands = True
            elif clashing := self._build(own, own.launch):
                self._set_against(own, clashing)
                for preparation in (*clashing, own):  # a clean-up may remove the other's files
                    self._take_down(preparation, quietly=True)

    def make_way(self, command: str, label: str) -> None:
        """For a cell that prepares nothing: its command must not find another cell's set-up."""
        for other in self._all.values():
            if other.stands and other.launch and command in other.commands:
                undone = "its clean-up" if other.cleanups else "nothing, as it has no clean-up"
                self._notify(
                    f"'{label}' runs the same command as '{other.label}', but without its set-up; "
                    f"between their turns that is undone by {undone}"
                )
                other.gives_way = True
                self._take_down(other)

    def close(self) -> None:
        for preparation in self._all.values():
            self._take_down(preparation)

    def _standing(self, own: Preparation) -> list[Preparation]:
        return [p for p in self._all.values() if p is not own and p.stands and p.launch]

    def _build(self, own: Preparation, launch: Launch) -> list[Preparation]:
        """Returns those that it turned out to clash with."""
        others, cwd = self._standing(own), launch.cwd or "."
        words = [word for stage in launch.stages for word in stage.argv[1:]]
        watched = {path for preparation in (own, *others) for path in preparation.written}
        if not own.made:
            watched |= {cwd, *footprint.named_paths([*words, *own.words], cwd)}
            time.sleep(_TIMESTAMP_TICK_S * bool(others))
        before = footprint.survey(watched)
        own.stands = True
        try:
            running, own.facts = self._make(launch)
        except NoResult as problem:
            # It may have stumbled over what another made, such as a folder or a socket.
            if blockers := [p for p in others if (p.cleanups or p.serves) and _near(own, p)]:
                return blockers
            own.problem = problem
            raise
        own.made += 1
        if running.outcome.left:
            own.servers, own.serves = running, True
        changed = footprint.changes(before, footprint.survey(watched))
        own.seen |= bool(changed or own.serves or any(own.scratch.iterdir()))
        changed -= _logs([*words, *own.words], cwd)
        changed = {path for path in changed if not path.startswith(f"{own.scratch}/")}
        own.written |= footprint.contents(changed)
        return [
            other
            for other in others
            if _must_clash(own, other)
            or any(
                other.written.get(path, own.written[path]) != own.written[path] for path in changed
            )
        ]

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
                self._notify(
                    f"the set-ups of '{other.label}' and '{own.label}' may undo each other, so "
                    "each is run again when its turn comes; separate files would be quicker"
                )
            own.rivals.add(other)
            other.rivals.add(own)

    def _take_down(self, preparation: Preparation, quietly: bool = False) -> None:
        if not preparation.stands:
            return
        preparation.stands = False
        with contextlib.ExitStack() as stack:
            if preparation.servers:
                stack.callback(preparation.servers.close)
                preparation.servers = None
            for launch in preparation.cleanups.values():
                try:
                    self._make(launch)[0].close()
                except NoResult as problem:
                    if not (quietly or preparation.problem):
                        self.failed_cleanups += 1
                        self._notify(f"cleaning up after '{preparation.label}' failed: {problem}")


def identity(command: Launch) -> str:
    """Equal for two commands that can only reach the same things."""
    argvs, env = [stage.argv for stage in command.stages], dict(command.env)
    if "BYTELAB_SCRATCH" not in repr(argvs):
        del env["BYTELAB_SCRATCH"]
    return repr((argvs, env, command.cwd, command.stdin))


def _must_clash(one: Preparation, other: Preparation) -> bool:
    """The same command cannot tell two preparations apart, whatever it is that they changed."""
    if not one.made:
        return False
    if one.serves and other.serves and one.planned & other.planned:
        return True
    # Of two like scripts, the one without a server has probably found its port taken.
    if one.serves != other.serves and _likeness(one, other) > _ALIKE:
        return True
    return bool(one.commands & other.commands) or (
        _near(one, other) and not (one.seen and other.seen)
    )


def _likeness(*pair: Preparation) -> float:
    one, other = (
        [word for stage in p.launch.stages for word in " ".join(stage.argv).split()]
        if p.launch
        else []
        for p in pair
    )
    return SequenceMatcher(None, one, other).ratio()


def _near(one: Preparation, other: Preparation) -> bool:
    return bool(one.launch and other.launch and one.launch.cwd == other.launch.cwd)


def _logs(words: list[str], cwd: str) -> set[str]:
    """Files that the words only ever append to, and so do not read."""
    appended = footprint.named_paths([name for word in words for name in _LOG.findall(word)], cwd)
    return appended - footprint.named_paths([_LOG.sub("", word) for word in words], cwd)
