"""Tells how often a counted guest ran the code that a patch changed."""

import functools
from collections import Counter, defaultdict
from collections.abc import Sequence
from itertools import compress

from bytelab.targets.counted.counter import Part
from bytelab.targets.counted.symbols import Symbols
from bytelab.targets.patches import ChangedCode


class Reach:
    def __init__(self, changed: Sequence[ChangedCode], symbols: Symbols) -> None:
        self._symbols = symbols
        # By a function's start, since the patch may know it by another of its names.
        self._changed: dict[int, list[tuple[str, Sequence[tuple[int, int]]]]] = defaultdict(list)
        for name, ranges, which in changed:
            starts = sorted(symbols.addresses(name))
            for start in compress(starts, which) if len(which) == len(starts) else starts:
                self._changed[start].append((name, ranges))
        self._is_changed = functools.cache(lambda address: self._start(address) in self._changed)

    def of(self, part: Part) -> dict[str, int]:
        """For each changed function that ran, the runs of its commonest changed instruction."""
        runs: Counter[int] = Counter()
        for block, counts in part.by_block.items():
            if counts.executions and (
                self._is_changed(block.address) or self._is_changed(block.last_address)
            ):
                runs.update(dict.fromkeys(block.addresses, counts.executions))
        reached: dict[str, int] = {}
        for address, times in runs.items():
            start = self._start(address)
            for name, ranges in self._changed.get(start, ()):
                is_new = any(low <= address - start < high for low, high in ranges)
                reached[name] = max(reached.get(name, 0), times if is_new else 0)
        return dict(sorted(reached.items()))

    def _start(self, address: int) -> int:
        return address - self._symbols.locate(address)[1]
