"""Knows which cells change files or servers that other cells use, and which of them ran last."""

from collections import defaultdict
from collections.abc import Hashable
from itertools import count

from bytelab.execute.processes.trace import Trace


class Neighbours:
    """The executors of a session share one. A key stands for one cell on one target."""

    def __init__(self) -> None:
        self._needs: dict[Hashable, set[str]] = {}
        self._changes: dict[Hashable, set[str]] = {}
        self._writers: dict[str, set[Hashable]] = defaultdict(set)
        self._unseen: set[Hashable] = set()
        self._last_run: dict[Hashable, int] = {}
        self._latest: Hashable = None
        self._clock = count(1)

    def learn(self, key: Hashable, trace: Trace) -> None:
        """What a cell changes is taken from its latest trace, as a first run may fill a cache."""
        for path in self._changes.get(key, ()):
            self._writers[path].discard(key)
        self._needs[key] = self._needs.get(key, set()) | trace.needs | trace.daemons
        self._changes[key] = trace.changed | trace.daemons  # any request may change a server
        for path in self._changes[key]:
            self._writers[path].add(key)
        if trace.unseen:
            self._unseen.add(key)

    def forget(self, key: Hashable) -> None:
        self.learn(key, Trace())

    def shared_files(self, key: Hashable) -> list[str]:
        """Lists the files and servers that this cell uses and another changes."""
        used = self._needs.get(key, set()) & self._writers.keys()
        return sorted(path for path in used if self._writers[path] - {key})

    def disturbers(self, key: Hashable) -> set[Hashable]:
        return {other for path in self.shared_files(key) for other in self._writers[path]} - {key}

    def was_disturbed(self, key: Hashable) -> bool:
        """Whether a cell that changes what this one uses has run since this one last did."""
        if key in self._unseen:
            return self._latest != key
        own = self._last_run.get(key, 0)
        return any(self._last_run.get(other, 0) > own for other in self.disturbers(key))

    def ran(self, key: Hashable) -> None:
        self._last_run[key], self._latest = next(self._clock), key
