"""Decides whether two set-ups can stand side by side. Their traces must show that they can."""

import os
from dataclasses import dataclass, field

from bytelab.execute.digests import contents
from bytelab.execute.processes.trace import Trace, is_under


@dataclass(eq=False)
class Evidence:
    """What has been seen of one set-up, and of the commands that rely on it."""

    scratch: str
    set_up: Trace | None = None  # None until it has run, and for cells that prepare nothing
    commands: Trace = field(default_factory=Trace)
    identities: set[str] = field(default_factory=set)  # of those commands, as they are started
    serves: bool = False  # the set-up leaves something running
    undoable: bool = False  # the set-up has a clean-up
    _contents: dict[str, object] = field(default_factory=dict)

    def learn_set_up(self, trace: Trace, serves: bool) -> None:
        self.set_up = self.set_up or Trace()
        self.set_up.add(trace)
        self.serves |= serves
        self._contents |= contents(p for p in trace.changed if not is_under(p, self.scratch))

    @property
    def is_opaque(self) -> bool:
        """Whether the set-up has an effect that its trace does not show."""
        if not (trace := self.set_up):
            return False
        if trace.unseen or trace.settings or trace.daemons:
            return True
        return not trace.bound if self.serves else not (trace.changed or trace.made)

    def disturbs(self, other: "Evidence") -> bool:
        """Whether this set-up, or its commands, could change what the other's commands meet."""
        if not (ours := self.set_up):
            return False
        if self.identities & other.identities:  # one command cannot tell two set-ups apart
            return True
        theirs, needs = other.set_up or Trace(), _with_folders(other.commands.needs)
        if not other.set_up and not self.undoable:
            return False  # nothing could be done about it
        if self.is_opaque or ours.bound & theirs.bound:
            return True
        if self.commands.changed & theirs.changed & other.commands.read:
            return True
        if self.undoable and self._shows_up_in(other.commands, theirs):
            return True
        differing = {
            path
            for path, content in self._contents.items()
            if path not in other._contents or content != other._contents[path]
        }
        if other.commands.unseen or other.commands.daemons - theirs.bound:
            return bool(differing)  # any of them may be read out of sight
        for path in differing & other._contents.keys():  # a listing shows which of them exist
            removed = None in (self._contents[path], other._contents[path])
            if removed and os.path.dirname(path) in other.commands.listed:
                return True
        if other.serves:  # a server reads after it was watched, too
            needs |= theirs.needs | theirs.written
        return bool(differing & needs)

    def _shows_up_in(self, commands: Trace, set_up: Trace) -> bool:
        """A file can matter just by being there, until the clean-up removes it."""
        assert self.set_up
        made = self.set_up.made - set_up.changed
        sought = commands.looked | set_up.needs
        return bool(made & sought or set(map(os.path.dirname, made)) & commands.listed)


def clash(one: Evidence, other: Evidence) -> bool:
    return one.disturbs(other) or other.disturbs(one)


def _with_folders(paths: set[str]) -> set[str]:
    """Renaming a folder changes every path under it."""
    found, level = set(paths), paths
    while level := set(map(os.path.dirname, level)) - found:
        found |= level
    return found
